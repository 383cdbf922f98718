"""The Python side of the kernel: it holds the state of a batch of environments, and checks what it is given."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...errors import InputError
from ...protocols import NOTHING
from ..batches import Worlds, require_known, team_actions, with_seeds
from .kernel import batch
from .kernel.messages import deliver
from .outside_red import OutsideRed
from .state import WORLD
from .terms import ACTIONS, DRONES, EVERY_DRONE, MAX_STEPS, MESSAGE_BITS, OBSERVATION_SIZE, SCORED_STEPS, Field

_NO_MESSAGES = np.zeros((0, DRONES), np.int32)
_BIT_VALUES = 1 << np.arange(MESSAGE_BITS, dtype=np.int32)[::-1]


class Simulator(Worlds):
    """A batch of CAGE 3 environments that the kernel steps in one call. A single environment is a batch of one."""

    def __init__(
        self, num_envs: int, max_steps: int = SCORED_STEPS, retake_bug: bool = True, heartbeats: bool = True
    ) -> None:
        """With `heartbeats`, the agents send those in each step for which they are given no messages."""
        super().__init__("CAGE 3", WORLD, num_envs, max_steps, MAX_STEPS)
        self.worlds["retake_bug"] = retake_bug
        self.worlds["heartbeats"] = heartbeats
        self.outside: OutsideRed | None = None  # once this is set, it chooses in place of the original's worms
        self._held = np.ones((num_envs, DRONES), np.bool_)

    def reset(self, seeds: ArrayLike, env_indices: ArrayLike | None = None) -> NDArray[np.int8]:
        """Start an episode from each seed, in every environment or only in those that `env_indices` selects.

        Return the observations of all, as `[environments, drones, size]`.
        """
        chosen, seeds = with_seeds(self.num_envs, env_indices, seeds)
        observations = np.empty((self.num_envs, DRONES, OBSERVATION_SIZE), np.int8)
        self._held = np.empty_like(self._held)
        batch.reset(self.worlds, chosen, seeds, observations, self._held)
        if self.outside and len(chosen) == self.num_envs:
            self.outside.attacker.reset(seeds)
        return observations

    def step(
        self, actions: ArrayLike, messages: ArrayLike | None = None, restarts: bool = True
    ) -> tuple[NDArray[np.int8], NDArray[np.float64], NDArray[np.bool_]]:
        """Play `[environments, drones]` actions. Return the observations, the teams' rewards and which have ended.

        Each agent's message is 16 bits, or the number that they spell, with -1 for silence. An environment whose
        episode had already ended ignores its actions and, if it `restarts`, starts its next episode.
        """
        shape = self.num_envs, DRONES
        choices = team_actions(actions, shape)
        sent = _NO_MESSAGES if messages is None else _as_numbers(np.asarray(messages), shape)
        if self.outside:
            require_known(choices, ACTIONS)  # before the attacker is asked, since it may be keeping notes
            self.outside.choose(self.worlds)
        observations, held = np.empty((*shape, OBSERVATION_SIZE), np.int8), np.empty(shape, np.bool_)
        rewards, ended = np.empty(self.num_envs), np.empty(self.num_envs, np.bool_)
        given = np.ascontiguousarray(choices, np.int64)
        if not batch.step(self.worlds, given, sent, restarts, observations, held, rewards, ended):
            require_known(choices, ACTIONS)
        self._held = held
        return observations, rewards, ended

    def held(self) -> NDArray[np.bool_]:
        """Return which drones blue holds, as `[environments, drones]`. No later step changes this array."""
        return self._held

    def wiped_out(self) -> NDArray[np.bool_]:
        return np.asarray(self.scenes["red"] == EVERY_DRONE)

    def evidence(self, env_indices: slice = slice(None)) -> NDArray[np.uint8]:
        """Return each agent's inbox of the latest step, as `[environments, drones, slots, fields]`."""
        worlds = self.worlds[env_indices]
        inboxes = np.zeros((len(worlds), DRONES, DRONES, len(Field)), np.uint8)
        deliver(worlds, inboxes)
        return inboxes


def _as_numbers(messages: NDArray[Any], shape: tuple[int, int]) -> NDArray[np.int32]:
    rule = (
        f"A message is {MESSAGE_BITS} zeros and ones, or the number from 0 to {(1 << MESSAGE_BITS) - 1} that they "
        "spell. For silence, give -1 in place of the number or of every bit."
    )
    if messages.shape not in (shape, (*shape, MESSAGE_BITS)):
        raise InputError(
            f"{rule} There is one for each agent, so a batch of them is {[*shape, MESSAGE_BITS]} or {list(shape)} "
            f"here, not {list(messages.shape)}."
        )
    if messages.shape == shape:
        if messages.dtype.kind not in "iu" or messages.min() < NOTHING or messages.max() >= 1 << MESSAGE_BITS:
            raise InputError(rule)
        return np.ascontiguousarray(messages, np.int32)
    ones, silent = messages == 1, messages[..., 0] == NOTHING
    if not np.where(silent[..., None], messages == NOTHING, ones | (messages == 0)).all():
        raise InputError(rule)
    return np.ascontiguousarray(np.where(silent, NOTHING, ones @ _BIT_VALUES), np.int32)
