"""Notes the seeds and actions of a user's episodes, which is all that it takes to play them again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..protocols import NOTHING, Array, Game


class Episode(NamedTuple):
    """One episode as it was played. Playing it again must give the same `rewards`."""

    seed: int
    actions: Array  # the game's own, as `[steps, agents]`
    rewards: Array  # the team's, for each step
    red_moves: Array | None = None  # if the user's code chose them, since it need not choose the same again


class Journal:
    """Follows a batch of environments, whose episodes need not start together. A step costs two appends."""

    def __init__(self, game: Game, num_envs: int, resets_at_once: bool) -> None:
        """With `resets_at_once`, the next episode has begun by the time that anyone hears of the last one's end."""
        self._shape, self._resets_at_once = (num_envs, len(game.agents)), resets_at_once
        self._own_actions = game.own_actions
        # Each step's numbers are kept as bytes, which are the quickest to copy and to join.
        self._actions: list[bytes] = []
        self._rewards: list[bytes] = []
        self._red_moves: list[Array] = []
        self._seeds = np.zeros(num_envs, np.int64)
        self._first = np.full(num_envs, NOTHING)  # where in those lists each episode starts
        self._previous: dict[int, Episode | None] = {}

    def start(self, seeds: Any, env_indices: Array | None = None) -> None:
        """Note that an episode has started from each seed, in every environment or in the given ones."""
        chosen = np.arange(len(self._first)) if env_indices is None else env_indices
        if self._resets_at_once:
            self._previous.update(zip(chosen.tolist(), self.under_way(chosen.tolist()), strict=True))
        self._seeds[chosen] = seeds
        self._first[chosen] = len(self._actions)
        begun = self._first != NOTHING
        spent = int(self._first[begun].min(initial=len(self._actions)))
        del self._actions[:spent], self._rewards[:spent], self._red_moves[:spent]
        self._first[begun] -= spent

    def step(self, actions: ArrayLike, rewards: NDArray[np.float64], red_moves: Array | None = None) -> None:
        """Note each row's action, by its original's index, and each team's reward. Red's moves must not change."""
        self._actions.append(np.asarray(actions, np.int64).tobytes())
        self._rewards.append(rewards.tobytes())
        if red_moves is not None:
            self._red_moves.append(red_moves)

    def ended(self, env_indices: Sequence[int]) -> list[Episode | None]:
        """Return the episodes that have just ended, with None for one that began before this journal."""
        if self._resets_at_once:
            return [self._previous.get(index) for index in env_indices]
        return self.under_way(env_indices)

    def under_way(self, env_indices: Sequence[int]) -> list[Episode | None]:
        """Return the latest episodes as far as they have got, with None for one that began before this journal."""
        steps, (num_envs, agents) = len(self._actions), self._shape
        actions = np.frombuffer(b"".join(self._actions), np.int64).reshape(steps, num_envs, agents)
        if self._own_actions is not None:
            actions = self._own_actions[np.arange(agents), actions]
        rewards = np.frombuffer(b"".join(self._rewards), np.float64).reshape(steps, num_envs)
        red = np.array(self._red_moves) if self._red_moves else None
        episodes: list[Episode | None] = []
        for index in env_indices:
            first = self._first[index]
            red_moves = None if red is None else red[first:, index]
            episode = Episode(int(self._seeds[index]), actions[first:, index], rewards[first:, index], red_moves)
            episodes.append(None if first == NOTHING else episode)
        return episodes
