"""The scorecard, which sets the operator's choices beside the teacher's and the agent's."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from ...engine.analysis.messages import PlaysOn, Regret, ScoredStep, Section
from ...engine.games.cage2.planner.forecast import HORIZON
from ...engine.protocols import Game
from ...models.intervals import margin_of_mean
from ..text import player_name, plural

CHOOSERS = {"operator": "you", "teacher": "teacher", "agent": "agent"}
# How the operator decided a step, by whose action was played.
WAYS = {"teacher": "accept", "agent": "own pick", "operator": "override"}


def name_of(plays_on: PlaysOn) -> str:
    if plays_on.checkpoint is None:
        return player_name(plays_on.agent)
    return f"the agent's checkpoint {plays_on.checkpoint:,}"


def preamble(steps: Sequence[ScoredStep], total: int) -> str:
    """Say which steps are scored, what a regret is, and who played on."""
    if not total:
        return "No step has been logged yet, so there is nothing to score."
    count = plural(total, "step") if len(steps) == total else f"{len(steps):,} so far of the {plural(total, 'step')}"
    ways = Counter(step.chosen_by for step in steps)
    if None in ways:
        which = f"You decided no step, so these are {count} drawn from all over the run."
    else:
        counts = ", ".join(plural(ways[chooser], way) for chooser, way in WAYS.items() if ways[chooser])
        which = f"These are {count} that you decided: {counts}."
    players = list(dict.fromkeys(step.plays_on for step in steps))
    checkpoints = [f"{player.checkpoint:,}" for player in players if player.checkpoint is not None]
    who = " or ".join(map(name_of, players))
    if len(checkpoints) == len(players) > 1:
        who = f"the agent's nearest checkpoint ({', '.join(checkpoints)})"
    regret = f"A regret is the cost over up to {HORIZON} steps beyond the best action found, with {who} playing on."
    reasons = dict.fromkeys(player.why_not for player in players if player.why_not)
    if rough := sum(step.rough for step in steps):
        regret += f" It is rough at {plural(rough, 'step')}, since the simulator cannot explain all that came before."
    return " ".join([which, regret, *reasons, "Each ± is a 95% interval."])


def sections(game: Game, steps: Sequence[ScoredStep]) -> list[Section]:
    if not steps:
        return []
    return [Section("In all", _summary(steps)), Section("By step", _by_step(game, steps))]


def _summary(steps: Sequence[ScoredStep]) -> list[tuple[str, ...]]:
    """Return a row for each chooser. The last column compares the operator with the others on the same steps."""
    decided = "operator" in steps[0].regrets
    rows: list[tuple[str, ...]] = [
        ("who", "choices", "mean regret", "cheapest", "yours less theirs" if decided else "")
    ]
    for chooser, who in CHOOSERS.items():
        if not (own := [step.regrets for step in steps if chooser in step.regrets]):
            continue
        wins = sum(_shown(regrets[chooser]) == min(map(_shown, regrets.values())) for regrets in own)
        gap = ""
        if decided and chooser != "operator":
            gap = _mean([regrets["operator"].cost - regrets[chooser].cost for regrets in own], "+")
        rows.append((who, f"{len(own):,}", _mean([regrets[chooser].cost for regrets in own]), f"{wins:,}", gap))
    return rows


def _shown(regret: Regret) -> float:
    return round(regret.cost, 2)


def _mean(values: list[float], sign: str = "") -> str:
    """Return a mean over steps with its interval. A single step has none."""
    margin = margin_of_mean(values)
    mean = f"{fmean(values):{sign}z.2f}"
    return mean if margin is None else f"{mean} ±{margin:.2f}"


def _by_step(game: Game, steps: Sequence[ScoredStep]) -> list[tuple[str, ...]]:
    """Return a row for each distinct action of each step, with all who chose it."""
    rows: list[tuple[str, ...]] = [("step", "", "who", "action", "regret")]
    for step in steps:
        by_regret: dict[Regret, list[str]] = {}
        for chooser, regret in step.regrets.items():
            by_regret.setdefault(regret, []).append(CHOOSERS[chooser])
        lead = "{}:{}".format(*step.position), WAYS.get(step.chosen_by or "", "")
        for regret, choosers in by_regret.items():
            who = "all three" if len(choosers) == len(CHOOSERS) else ", ".join(choosers)
            rows.append((*lead, who, game.action_names[regret.action], f"{regret.cost:.2f} ±{regret.margin:.2f}"))
            lead = "", ""
    return rows
