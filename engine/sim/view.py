"""What blue can know. It is read from blue's observations and moves, so nothing built on it can peek."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .game import Game
from .terms import PATCH_UNIT, Belief

# How the thesis's observation writes each activity and belief.
ACTIVITY_LEVELS = np.array([0, 0.3, 1], np.float32)
BELIEF_LEVELS = np.array([0, 0.3, 0.6, 1], np.float32)

# What blue remembers of a host. A time is the number of a step, or 0 for never.
MEMORY = np.dtype(
    [
        ("last_activity", "i4"),
        ("last_exploit", "i4"),
        ("last_target", "i4"),  # of any of blue's actions
        ("last_analysed", "i4"),
        ("last_restored", "i4"),
        ("scans", "u1"),  # counted up to 255
        ("decoys", "u1"),  # the ports that decoys hold open, one bit for each exploit
        ("decoys_scanned", "u1"),  # those that were open at the latest scan
    ],
    align=True,
)


class Past(NamedTuple):
    """An episode so far: for each step the moves of all games, and the observations that followed them."""

    moves: Sequence[NDArray[Any]] = ()
    observations: Sequence[NDArray[Any]] = ()


class BlueView:
    """A batch of observations, and the same facts by host: each of those is `[games, hosts]`."""

    def __init__(
        self, game: Game, observations: NDArray[Any], step: int = 0, memory: Any = None, past: Past | None = None
    ) -> None:
        """`step` counts the steps played. Given observations alone, it is as if blue had only just arrived."""
        self.game, self.observations, self.step, self.past = game, observations, step, past or Past()
        self.memory: NDArray[Any] = np.zeros((len(observations), game.hosts), MEMORY) if memory is None else memory
        self._columns = by_host(game, observations).transpose(2, 0, 1)

    def __len__(self) -> int:
        return len(self.observations)

    def only(self, games: slice) -> "BlueView":
        past = Past(*([row[games] for row in rows] for rows in self.past))
        return BlueView(self.game, self.observations[games], self.step, self.memory[games], past)

    def copy(self) -> "BlueView":
        """One that may be changed. The past is shared, and cannot be."""
        return BlueView(self.game, self.observations.copy(), self.step, self.memory.copy(), self.past)

    @cached_property
    def activity(self) -> NDArray[np.intp]:
        if self.game.rules == "official":
            return np.asarray(np.add(self._columns[0], self._columns[1], dtype=np.intp, casting="unsafe"))
        return _nearest(ACTIVITY_LEVELS, self._columns[0])

    @cached_property
    def belief(self) -> NDArray[np.intp]:
        if self.game.rules == "official":
            return np.asarray(np.add(self._columns[2], 2 * self._columns[3], dtype=np.intp, casting="unsafe"))
        return _nearest(BELIEF_LEVELS, self._columns[1])

    @cached_property
    def isolated(self) -> NDArray[np.intp]:
        return self._thesis_column(2, 1)

    @cached_property
    def patch(self) -> NDArray[np.intp]:
        """In twentieths."""
        return self._thesis_column(3, PATCH_UNIT)

    def _thesis_column(self, column: int, unit: int) -> NDArray[np.intp]:
        if self.game.rules == "official":
            return np.zeros(self.memory.shape, np.intp)
        return np.asarray(np.rint(self._columns[column] * unit).astype(np.intp))


def by_host(game: Game, observations: NDArray[Any]) -> NDArray[Any]:
    """The four numbers of each host, as `[games, hosts, 4]`."""
    return observations[:, : 4 * game.hosts].reshape(len(observations), game.hosts, 4)


def from_hosts(game: Game, hosts: NDArray[Any]) -> NDArray[Any]:
    """The inverse of `by_host`."""
    flat = hosts.reshape(len(hosts), 4 * game.hosts)
    if game.rules == "official":
        return flat
    _, belief, isolated, _ = hosts.transpose(2, 0, 1)
    shares = np.stack([isolated == 1, belief >= BELIEF_LEVELS[Belief.USER]], axis=2).mean(axis=1)
    return np.hstack([flat, shares], dtype=hosts.dtype)


def _nearest(levels: NDArray[np.float32], values: NDArray[Any]) -> NDArray[np.intp]:
    return np.searchsorted((levels[1:] + levels[:-1]) / 2, values)
