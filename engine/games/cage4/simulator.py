"""The Python side of the kernel: it holds the state of a batch of environments, and checks what it is given.

Actions and observations here are the original's, padded to the longest.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...errors import InputError, suggest
from ..batches import Worlds, require_known, team_actions, with_seeds
from .kernel import batch, observe, summary
from .outside_red import OutsideRed
from .state import WORLD, Table
from .terms import (
    ATTACKERS,
    BLUE_AGENTS,
    HOSTS,
    MAX_STEPS,
    MESSAGE_BITS,
    OBSERVATION_SIZE,
    ORDERS,
    Cause,
    Field,
    phase_starts,
)

_NO_MESSAGES = np.zeros((0, BLUE_AGENTS, MESSAGE_BITS), np.uint8)


class Simulator(Worlds):
    """A batch of CAGE 4 environments that the kernel steps in one call. A single environment is a batch of one."""

    def __init__(self, num_envs: int, red: str, max_steps: int) -> None:
        """The three phases share `max_steps` equally."""
        if red not in ATTACKERS:
            hint = suggest(red, ATTACKERS)
            raise InputError(f"red: CAGE 4 has no attacker '{red}'. {hint} Name your own as module:attribute.")
        super().__init__("CAGE 4", WORLD, num_envs, max_steps, MAX_STEPS)
        self.worlds["phase_starts"] = phase_starts(max_steps)
        self.worlds["red_plays"] = red != "sleep"
        self.outside: OutsideRed | None = None  # once this is set, it chooses in place of the finite-state attacker

    def reset(self, seeds: ArrayLike, env_indices: ArrayLike | None = None) -> NDArray[np.int8]:
        """Start an episode from each seed, in every environment or only in those that `env_indices` selects.

        Return the observations of all, as `[environments, agents, size]`.
        """
        chosen, seeds = with_seeds(self.num_envs, env_indices, seeds)
        observations = np.empty((self.num_envs, BLUE_AGENTS * OBSERVATION_SIZE), np.int8)
        batch.reset(self.worlds, chosen, seeds, observations)
        if self.outside and len(chosen) == self.num_envs:
            self.outside.attacker.reset(seeds)
        return observations.reshape(self.num_envs, BLUE_AGENTS, OBSERVATION_SIZE)

    def step(
        self, actions: ArrayLike, messages: ArrayLike | None = None
    ) -> tuple[NDArray[np.int8], NDArray[np.float64], NDArray[np.bool_]]:
        """Play `[environments, agents]` actions. Return the observations, the teams' rewards and which have ended.

        Each agent may send a message of eight bits. An environment whose episode had already ended ignores its actions,
        and starts its next episode.
        """
        shape = self.num_envs, BLUE_AGENTS
        choices = team_actions(actions, shape)
        sent = _NO_MESSAGES if messages is None else _checked_messages(np.asarray(messages), shape)
        if self.outside:
            require_known(choices, ORDERS.shape[1])  # before the attacker is asked, since it may be keeping notes
            self.outside.choose(self.worlds)
        observations = np.empty((self.num_envs, BLUE_AGENTS * OBSERVATION_SIZE), np.int8)
        rewards, ended = np.empty(self.num_envs), np.empty(self.num_envs, np.bool_)
        result = batch.step(self.worlds, np.ascontiguousarray(choices, np.int64), sent, observations, rewards, ended)
        if result == batch.BAD_ACTION:
            require_known(choices, ORDERS.shape[1])
        if result == batch.OVERFLOWED:
            raise OverflowError("A red agent has more sessions or ids than the simulator has room for.")
        return observations.reshape(*shape, OBSERVATION_SIZE), rewards, ended

    def action_masks(self, env_indices: NDArray[np.intp] | slice = slice(None)) -> NDArray[np.bool_]:
        """Return which actions name a host that exists, as `[environments, agents, actions]`."""
        chosen = np.ascontiguousarray(np.arange(self.num_envs)[env_indices])
        masks = np.empty((len(chosen), *ORDERS.shape), np.bool_)
        observe.write_masks(self.worlds, chosen, masks)
        return masks

    def evidence(self) -> NDArray[np.uint8]:
        """Return the counts of each agent's records of the latest step, as `[environments, agents, hosts, fields]`."""
        evidence = np.zeros((self.num_envs, BLUE_AGENTS, HOSTS, len(Field)), np.uint8)
        observe.write_evidence(self.worlds, evidence)
        return evidence


def _checked_messages(messages: NDArray[Any], shape: tuple[int, int]) -> NDArray[np.uint8]:
    rule = f"A message is {MESSAGE_BITS} zeros and ones, and there is one for each agent."
    if messages.shape != (*shape, MESSAGE_BITS):
        raise InputError(
            f"{rule} So a batch of them is [envs, {BLUE_AGENTS}, {MESSAGE_BITS}], which here is "
            f"{[*shape, MESSAGE_BITS]}, not {list(messages.shape)}."
        )
    if not ((messages == 0) | (messages == 1)).all():
        raise InputError(rule)
    return np.ascontiguousarray(messages, np.uint8)


def itemise(scenes: Table) -> NDArray[np.int32]:
    """Return the cost of the step that led to each of these scenes, as `[scenes, hosts, causes]`."""
    costs = np.zeros((len(scenes), HOSTS, len(Cause)), np.int32)
    summary.itemise(scenes, costs)
    return costs
