"""Whether the step that is about to be played is one at which the operator asked to wait."""

from .records import Breakpoints
from .rollout import Rollout
from .sim.terms import NOTHING, Belief


def hit(breakpoints: Breakpoints, rollout: Rollout, game: int, threshold: float) -> str | None:
    """Says why, if it is."""
    step = rollout.played
    probabilities, advised = rollout.probabilities[step, game], rollout.advised[step, game]
    if breakpoints.unfamiliar and step and rollout.familiarity is not None:  # noqa: SIM102 - too long for one line
        if rollout.familiarity[step - 1, game] <= threshold:
            return "the last step was unfamiliar"
    for host in breakpoints.hosts if step else ():
        before, now = rollout.sight["belief"][step - 1 : step + 1, game, host]
        if before < Belief.USER <= now:
            return f"{rollout.simulator.game.scenario.host_names[host]} is flagged"
    if breakpoints.disagreement and advised not in (NOTHING, probabilities.argmax()):
        return "the agent and the teacher disagree"
    if probabilities.max() < breakpoints.unsure:
        return f"the agent is only {probabilities.max():.0%} sure"
    return None
