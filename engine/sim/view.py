"""What blue can know. It is read from the observation, so nothing built on it can peek."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .game import Game
from .terms import PATCH_UNIT, Belief

# How the thesis's observation writes each activity and belief.
ACTIVITY_LEVELS = np.array([0, 0.3, 1], np.float32)
BELIEF_LEVELS = np.array([0, 0.3, 0.6, 1], np.float32)


class BlueView(NamedTuple):
    """A batch of observations, and the same facts by host: each of those is `[games, hosts]`."""

    observations: NDArray[Any]
    activity: NDArray[np.intp]
    belief: NDArray[np.intp]
    isolated: NDArray[np.intp]
    patch: NDArray[np.intp]  # in twentieths

    @classmethod
    def read(cls, game: Game, observations: NDArray[Any]) -> "BlueView":
        columns = by_host(game, observations).transpose(2, 0, 1)
        if game.rules == "official":
            active, exploit, odd, high = columns.astype(np.intp)
            return cls(observations, active + exploit, odd + 2 * high, np.zeros_like(odd), np.zeros_like(odd))
        activity, belief, isolated, patch = columns
        return cls(
            observations,
            _nearest(ACTIVITY_LEVELS, activity),
            _nearest(BELIEF_LEVELS, belief),
            isolated.astype(np.intp),
            np.rint(patch * PATCH_UNIT).astype(np.intp),
        )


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
