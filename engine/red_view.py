"""Red's side of the seam between a game and the rest of Watchfloor: what an attacker is shown, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError, suggest

# The first of a game's `red_actions` does nothing, and is always allowed.
RED_SLEEPS = 0


@dataclass(frozen=True)
class RedView:
    """What red knows. A row is one red agent that must now choose, in one of a batch of environments.

    A row is made only from that agent's own sessions, its own moves and their outcomes. The arrays are copies, which
    the attacker may keep or change.
    """

    features: tuple[str, ...]  # the game's `red_features`
    hosts: NDArray[np.bool_]  # `[rows, features, hosts]`
    action_mask: NDArray[np.bool_]  # `[rows, actions]`, true for the game's `red_actions` that red can try now
    step: NDArray[np.int64]  # how many steps of the episode have been played
    last_action: NDArray[np.int64]
    succeeded: NDArray[np.bool_]  # whether red was told that its last action succeeded
    random: NDArray[np.float64]  # a number from 0 up to 1, which is fixed by the episode's seed, step and agent
    env: NDArray[np.int64]  # which environment the row is in
    agent: NDArray[np.int64]  # which of the game's `red_agents` it is
    batch_shape: tuple[int, int]  # how many environments and red agents there are, whether or not they have a row

    def __len__(self) -> int:
        return len(self.step)

    def __getitem__(self, feature: str) -> NDArray[np.bool_]:
        """Return one feature of every host, as `[rows, hosts]`."""
        if feature not in self.features:
            raise InputError(
                f"Red's view has no feature {feature!r} in this game. {suggest(str(feature), self.features)}"
            )
        return self.hosts[:, self.features.index(feature)]

    @cached_property
    def observations(self) -> NDArray[np.float32]:
        """The hosts' features as floats in `[rows, features * hosts]`, which is what a learner is shown."""
        return self.hosts.reshape(len(self), -1).astype(np.float32)

    def or_sleep(self, actions: ArrayLike) -> NDArray[np.int64]:
        """Return these actions, with Sleep in place of each that the mask does not allow."""
        chosen = self.as_actions(actions)
        return np.where(self.allows(chosen), chosen, RED_SLEEPS)

    def allows(self, actions: NDArray[np.int64]) -> NDArray[np.bool_]:
        return np.asarray(self.action_mask[np.arange(len(self)), actions])

    def as_actions(self, actions: ArrayLike) -> NDArray[np.int64]:
        """Return one of red's actions for each row, or refuse anything else."""
        given, count = np.asarray(actions), self.action_mask.shape[1]
        if given.shape != (len(self),) or given.dtype.kind not in "iu":
            raise InputError(f"Red takes {len(self)} whole-number action(s), not {given.dtype} of shape {given.shape}.")
        if given.min() < 0 or given.max() >= count:
            wrong = given[(given < 0) | (given >= count)][0]
            raise InputError(f"There is no action {wrong}: red's actions run from 0 to {count - 1}.")
        return given.astype(np.int64)


class Attacker(Protocol):
    """Chooses red's moves from outside a game. A game that has `red_actions` asks it at most once in a step."""

    def reset(self, seeds: NDArray[Any]) -> None:
        """Get ready for a batch of episodes that start from these seeds."""

    def choose(self, view: RedView) -> NDArray[np.int64]:
        """Return an action for each row. The view's mask allows each of them."""


class LoggedAttacker:
    """Repeats red's moves of one logged episode, so that it can be played again without the code that chose them.

    Each step has a move for each red agent, in order. That of an agent which is not asked is passed over.

    If another attacker is to play on `afterwards`, it is shown these steps too, since it may be keeping notes.
    """

    def __init__(self, moves: Sequence[int], afterwards: Attacker | None = None) -> None:
        self._moves, self._afterwards = moves, afterwards
        self._batches = 0

    def reset(self, seeds: NDArray[Any]) -> None:
        self._batches += 1
        if self._afterwards:
            self._afterwards.reset(seeds)

    def choose(self, view: RedView) -> NDArray[np.int64]:
        rows = np.flatnonzero(view.env == 0)
        steps = view.step[rows]
        places = steps * view.batch_shape[1] + view.agent[rows]
        actions = self._afterwards.choose(view) if self._afterwards else np.full(len(view), RED_SLEEPS)
        if self._afterwards and (self._batches > 1 or (places >= len(self._moves)).all()):
            return actions
        for row, step, place in zip(rows, steps, places, strict=True):
            if place >= len(self._moves) or self._moves[place] not in np.flatnonzero(view.action_mask[row]):
                raise InputError(f"This episode cannot be played again: red's move at step {step + 1} does not fit it.")
            actions[row] = self._moves[place]
        return actions
