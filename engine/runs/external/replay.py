"""Plays a user's episodes again in one batch, so that they are logged by the same code as any other run's."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...games import GameSettings
from ...games.journal import Episode
from ...protocols import NOTHING, Array, Env, Game, Snapshot, TimeStep
from ...training.rollout import Rollout
from ..rows import Columns, episode_columns, step_tables


class Noted(NamedTuple):
    """An episode, with what the user's loop knew of it. The arrays count steps, and are NaN where nothing was given."""

    number: int
    batch: int  # the number of the first episode that ended at the same step
    seconds: float
    episode: Episode
    kept: bool  # whether its steps go into the log
    shaped_rewards: Array
    probabilities: Array | None = None  # over the learner's actions, as `[steps, agents, actions]`
    values: Array | None = None  # as `[steps, agents]`


class _CutOff(Env):
    """A batch whose episodes are each truncated where the user's was, as by a `TimeLimit`."""

    def __init__(self, env: Env, lengths: Array) -> None:
        """`lengths` has an entry for each row."""
        self._env, self._lengths, self._step = env, lengths, 0

    def reset(self, seeds: Array) -> TimeStep:
        return self._env.reset(seeds)

    def step(self, actions: Array) -> TimeStep:
        self._step += 1
        time_step, over = self._env.step(actions), self._step >= self._lengths
        if not over.any():
            return time_step
        return time_step._replace(
            reward=np.where(self._step > self._lengths, 0.0, time_step.reward),
            truncated=time_step.truncated | over,
            acting=time_step.acting & ~over,
        )

    def snapshot(self) -> Snapshot:
        return self._env.snapshot()

    def hosts(self, snapshot: Snapshot) -> dict[str, Array]:
        return self._env.hosts(snapshot)

    def costs(self, snapshot: Snapshot) -> Array:
        return self._env.costs(snapshot)

    def events(self, snapshot: Snapshot) -> dict[str, Array]:
        return self._env.events(snapshot)

    def situation(self, snapshot: Snapshot) -> dict[str, Array]:
        return self._env.situation(snapshot)

    def jobs(self, snapshot: Snapshot) -> dict[str, Array]:
        return self._env.jobs(snapshot)

    def attackers(self, snapshot: Snapshot) -> Array | None:
        return self._env.attackers(snapshot)

    def close(self) -> None:
        self._env.close()


def tables_of(game: Game, settings: GameSettings, game_actions: Array, notes: Sequence[Noted]) -> dict[str, Columns]:
    """Return the rows of these episodes, which follow each other, for each table of the log.

    `game_actions` gives, for each agent, the game's action that each of the learner's choices stands for.
    """
    lengths = np.array([len(noted.episode.actions) for noted in notes])
    env = _CutOff(game.make_env(len(notes), settings.red, settings.steps), lengths.repeat(len(game.agents)))
    with closing(env):
        seeds = np.array([noted.episode.seed for noted in notes])
        rollout = Rollout(game, env, settings, seeds, notes[0].number, teacher_weight=0.0)
        _play(rollout, notes)
        kept = np.flatnonzero([noted.kept for noted in notes])
        for env_index in kept.tolist():
            _add_policy(rollout, env_index, notes[env_index], game_actions)
        own: Columns = {"seconds": [noted.seconds for noted in notes], "batch": [noted.batch for noted in notes]}
        steps = step_tables(rollout, None, kept, 0, pending=False) if len(kept) else {}
        return {"episodes": episode_columns(rollout, 0.0) | own} | steps


def _play(rollout: Rollout, notes: Sequence[Noted]) -> None:
    """Play the noted actions, and refuse episodes that do not come out as they did for the user."""
    actions = np.full((rollout.steps, rollout.rows), rollout.game.idle_action)
    rewards = np.zeros((rollout.steps, rollout.num_envs))
    for env_index, noted in enumerate(notes):
        steps, rows = len(noted.episode.actions), rollout.rows_of(env_index)
        actions[:steps, rows] = noted.episode.actions
        rewards[:steps, env_index] = noted.episode.rewards
        rollout.shaped_rewards[:steps, rows] = noted.shaped_rewards[:, None]
    while not rollout.over:
        rollout.actions[rollout.played] = rollout.proposed[rollout.played] = actions[rollout.played]
        rollout.play()
    differs = ~np.isclose(rollout.team_rewards(rollout.rewards), rewards[: rollout.played]).all(axis=0)
    if differs.any():
        raise InputError(
            f"Episode {notes[int(differs.argmax())].number} went another way when it was played again from its seed "
            "and actions, so it cannot be logged. Nothing else may change the simulator, and your own attacker "
            "must draw its random numbers only from the seeds that it is given."
        )


def _add_policy(rollout: Rollout, env_index: int, noted: Noted, game_actions: Array) -> None:
    """Add the learner's probabilities and values. Where it gave none, the action that it chose has all the weight."""
    actions, rows = noted.episode.actions, rollout.rows_of(env_index)
    probabilities = rollout.game.certain_of(actions.ravel()).reshape(*actions.shape, -1)
    if noted.probabilities is not None:
        given = ~np.isnan(noted.probabilities[..., 0])
        widened = np.zeros_like(probabilities)
        targets = np.where(game_actions == NOTHING, rollout.game.idle_action, game_actions)
        for agent, own in enumerate(targets):
            if len(np.unique(own)) == len(own):
                widened[:, agent, own] = noted.probabilities[:, agent]
            else:  # several choices stand for one action, which takes longer to add up
                np.add.at(widened[:, agent].T, own, noted.probabilities[:, agent].T)
        probabilities[given] = widened[given] / widened[given].sum(axis=1, keepdims=True)
    rollout.probabilities[: len(actions), rows] = probabilities
    if noted.values is not None:
        if rollout.values is None:
            rollout.values = np.full(rollout.actions.shape, np.nan, np.float32)
        rollout.values[: len(actions), rows] = noted.values
