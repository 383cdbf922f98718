"""Finds the environments of a batch whose next step is one at which the operator asked to wait."""

from collections.abc import Iterator

import numpy as np

from ..games.status import Belief
from ..protocols import NOTHING
from ..store.records import Breakpoints
from ..training.rollout import Rollout


def hits(breakpoints: Breakpoints, rollout: Rollout, threshold: float) -> dict[int, str]:
    """Say why each environment that meets a breakpoint should wait. `threshold` is the OOD detector's."""
    deciding = rollout.view.time_step.acting.reshape(rollout.num_envs, rollout.agents)
    reasons: dict[int, str] = {}
    for env_index, reason in _conditions_met(breakpoints, rollout, threshold):
        if deciding[env_index].any():
            where = f" in episode {rollout.first_episode + env_index}" if rollout.num_envs > 1 else ""
            reasons.setdefault(env_index, reason + where)
    return dict(sorted(reasons.items()))


def _conditions_met(breakpoints: Breakpoints, rollout: Rollout, threshold: float) -> Iterator[tuple[int, str]]:
    """Yield an environment and a reason for each condition that is met. Each rests only on what blue can know."""
    step, game = rollout.played, rollout.game
    if breakpoints.unfamiliar and step and rollout.familiarity is not None:
        for row in np.flatnonzero(rollout.familiarity[step - 1] <= threshold).tolist():
            yield row // rollout.agents, "the last step was unfamiliar"
    if breakpoints.hosts and step:
        before, now = (rollout.env.hosts(rollout.snapshot(each)).get("belief") for each in (step - 1, step))
        if before is not None and now is not None:
            flagged = (before < Belief.USER) & (now >= Belief.USER)
            for env_index, place in np.argwhere(flagged[:, list(breakpoints.hosts)]).tolist():
                yield env_index, f"{game.host_names[breakpoints.hosts[place]]} is flagged"
    acting, probabilities, advised = rollout.view.time_step.acting, rollout.probabilities[step], rollout.advised[step]
    names = ("the agent",) if rollout.agents == 1 else game.agents
    if breakpoints.disagreement:
        for row in np.flatnonzero(acting & (advised != NOTHING) & (advised != probabilities.argmax(axis=1))).tolist():
            yield row // rollout.agents, f"{names[row % rollout.agents]} and the teacher disagree"
    if breakpoints.unsure:
        confidence = probabilities.max(axis=1)
        for row in np.flatnonzero(acting & (confidence < breakpoints.unsure)).tolist():
            yield row // rollout.agents, f"{names[row % rollout.agents]} is only {confidence[row]:.0%} sure"
