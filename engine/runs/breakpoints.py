"""Finds the environments of a batch whose next step is one at which the operator asked to wait."""

from collections.abc import Iterator

import numpy as np

from ..games.status import flagged_from
from ..protocols import NOTHING, Array, Snapshot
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
    if breakpoints.hosts or breakpoints.intruder or breakpoints.phase or breakpoints.running_on:
        yield from _news(breakpoints, rollout)
    acting, probabilities, advised = rollout.view.time_step.acting, rollout.probabilities[step], rollout.advised[step]
    names = ("the agent",) if rollout.agents == 1 else game.agents
    if breakpoints.disagreement:
        for row in np.flatnonzero(acting & (advised != NOTHING) & (advised != probabilities.argmax(axis=1))).tolist():
            yield row // rollout.agents, f"{names[row % rollout.agents]} and the teacher disagree"
    if breakpoints.unsure:
        confidence = probabilities.max(axis=1)
        for row in np.flatnonzero(acting & (confidence < breakpoints.unsure)).tolist():
            yield row // rollout.agents, f"{names[row % rollout.agents]} is only {confidence[row]:.0%} sure"


def _news(breakpoints: Breakpoints, rollout: Rollout) -> Iterator[tuple[int, str]]:
    """Yield what has changed since the latest decision. A flagged host waits until its defender is free to choose."""
    game, env = rollout.game, rollout.env
    running_on = (np.arange(rollout.num_envs) == rollout.watched) & breakpoints.running_on
    if not rollout.played:
        if breakpoints.running_on:
            yield rollout.watched, "a new episode starts"
        return
    acting, now = rollout.by_env(rollout.acting()), rollout.snapshot(rollout.played)
    anyone = np.asarray(acting.any(axis=2))
    if (belief := env.hosts(now).get("belief")) is not None:
        wanted = np.zeros(belief.shape, np.bool_)
        wanted[:, list(breakpoints.hosts)] = True
        wanted[running_on | breakpoints.intruder] = True
        wanted &= belief >= flagged_from(game)
        for agent in range(1 if game.defenders is None else rollout.agents):
            deciding = anyone if game.defenders is None else acting[..., agent]
            if (flagged := wanted & game.hosts_of(agent) & deciding[-1, :, None]).any():
                flagged &= env.hosts(_at_latest_decision(rollout, deciding))["belief"] < flagged_from(game)
            for env_index, host in np.argwhere(flagged).tolist():
                yield env_index, f"{game.host_names[host]} is {game.wording.flagged}"
    if game.mission:
        phases, before = (env.situation(state)["phase"] for state in (now, _at_latest_decision(rollout, anyone)))
        for env_index in np.flatnonzero((running_on | breakpoints.phase) & (phases != before)).tolist():
            yield env_index, f"{game.mission.phases[phases[env_index]]} starts"


def _at_latest_decision(rollout: Rollout, deciding: Array) -> Snapshot:
    """Return each environment's latest earlier state of those marked in `deciding[state, env_index]`."""
    return rollout.snapshot(rollout.played - 1 - deciding[-2::-1].argmax(axis=0), np.arange(rollout.num_envs))
