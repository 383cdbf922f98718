"""Plays a user's episodes again in one batch, so that they are logged by the same code as any other run's."""

import mmap
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple, cast

import numpy as np

from ...errors import InputError
from ...games import GameSettings
from ...games.journal import Episode
from ...protocols import Array, Env, Game, TimeStep
from ...red_view import RED_SLEEPS, RedView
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


class _AsPlayed:
    """An `Env` that truncates each episode where the user's was truncated."""

    def __init__(self, env: Env, lengths: Array) -> None:
        """`lengths` has an entry for each row."""
        self._env, self._lengths, self._step = env, lengths, 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def step_as_submitted(self, actions: Array) -> TimeStep:
        time_step = self._env.step_as_submitted(actions)
        self._step += 1
        over = self._step >= self._lengths
        if not over.any():
            return time_step
        return time_step._replace(
            reward=np.where(self._step > self._lengths, 0.0, time_step.reward),
            truncated=time_step.truncated | over,
            acting=time_step.acting & ~over,
        )


class _NotedAttacker:
    """Repeats the moves of the user's attacker. That code is busy in the user's own thread, so it is never called."""

    def __init__(self, notes: Sequence[Noted], steps: int, agents: int) -> None:
        self._moves = np.full((steps, len(notes), agents), RED_SLEEPS)
        for env_index, noted in enumerate(notes):
            moves = np.asarray(noted.episode.red_moves).reshape(-1, agents)
            self._moves[: len(moves), env_index] = moves

    def reset(self, seeds: Array) -> None:
        pass

    def choose(self, view: RedView) -> Array:
        return view.or_sleep(self._moves[view.step, view.env, view.agent])


def tables_of(game: Game, settings: GameSettings, game_actions: Array, notes: Sequence[Noted]) -> dict[str, Columns]:
    """Return the rows of these episodes, which follow each other, for each table of the log.

    `game_actions` gives, for each agent, the game's action that each of the learner's choices stands for.
    """
    lengths = np.array([len(noted.episode.actions) for noted in notes])
    if notes[0].episode.red_moves is None:
        whole = game.make_env(len(notes), settings.red, settings.steps)
    else:
        attacker = _NotedAttacker(notes, settings.steps, len(game.red_agents))
        whole = game.make_env_against(attacker, len(notes), settings.steps)
    actions: Array = np.full((settings.steps, len(notes), len(game.agents)), game.idle_action)
    for env_index, noted in enumerate(notes):
        actions[: lengths[env_index], env_index] = noted.episode.actions
    actions = actions.reshape(settings.steps, -1)
    env = cast(Env, _AsPlayed(whole, lengths.repeat(len(game.agents))))
    with closing(env):
        seeds = np.array([noted.episode.seed for noted in notes])
        rollout = Rollout(game, env, settings, seeds, notes[0].number, teacher_weight=0.0)
        rollout.probabilities = _zeros_for_few_rows(rollout.probabilities)
        _play(rollout, actions, notes)
        kept = np.flatnonzero([noted.kept for noted in notes])
        for env_index in kept.tolist():
            _add_policy(rollout, env_index, notes[env_index], game_actions)
        own: Columns = {"seconds": [noted.seconds for noted in notes], "batch": [noted.batch for noted in notes]}
        steps = step_tables(rollout, None, kept, 0, pending=False) if len(kept) else {}
        return {"episodes": episode_columns(rollout, 0.0) | own} | steps


def _zeros_for_few_rows(like: Array) -> Array:
    """Return zeros of this `[steps, rows, actions]` shape, in which only the rows that are written to take memory.

    NumPy would ask for huge pages, so the few kept episodes would make the kernel clear the whole array.
    """
    steps, rows, actions = like.shape
    memory = mmap.mmap(-1, like.nbytes, mmap.MAP_PRIVATE)
    return np.frombuffer(memory, like.dtype).reshape(rows, steps, actions).swapaxes(0, 1)


def _play(rollout: Rollout, actions: Array, notes: Sequence[Noted]) -> None:
    """Play the noted actions, and refuse episodes that do not come out as they did for the user."""
    rewards = np.zeros((rollout.steps, rollout.num_envs))
    for env_index, noted in enumerate(notes):
        steps, rows = len(noted.episode.actions), rollout.rows_of(env_index)
        rewards[:steps, env_index] = noted.episode.rewards
        rollout.shaped_rewards[:steps, rows] = noted.shaped_rewards[:, None]
    while not rollout.over:
        rollout.actions[rollout.played] = rollout.proposed[rollout.played] = actions[rollout.played]
        rollout.play(while_busy=actions[rollout.played])
    differs = ~np.isclose(rollout.team_rewards(rollout.rewards), rewards[: rollout.played]).all(axis=0)
    if differs.any():
        raise InputError(
            f"Episode {notes[int(differs.argmax())].number} went another way when it was played again from its seed "
            "and actions, so it cannot be logged. Nothing but `reset` and `step` may change the simulator."
        )


def _add_policy(rollout: Rollout, env_index: int, noted: Noted, game_actions: Array) -> None:
    """Add the learner's probabilities and values. Where it gave none, the action that it chose has all the weight."""
    actions, rows = noted.episode.actions, rollout.rows_of(env_index)
    probabilities = rollout.game.certain_of(actions.ravel()).reshape(*actions.shape, -1)
    if noted.probabilities is not None:
        given = ~np.isnan(noted.probabilities[..., 0])
        widened = np.zeros_like(probabilities)
        for agent, own in enumerate(game_actions):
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
