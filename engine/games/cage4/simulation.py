"""CAGE 4 as the Gymnasium and PettingZoo adapters play it. As in the original, even a busy agent pays for a Restore."""

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from ...protocols import Array, TimeStep
from ..own_terms import game_masks
from ..simulation import Simulation
from .env import Cage4Env
from .evidence import AgentEvidence
from .game import Cage4
from .gathering import draw_details, gather
from .kernel.summary import sum_up
from .simulator import Simulator
from .terms import BLUE_AGENTS, OBSERVATION_SIZE, OBSERVATION_SIZES, PHASES

# How many values each number of an observation can take: the phase comes first, and the rest are bits.
_VALUES = np.array([PHASES] + [2] * (OBSERVATION_SIZE - 1))


class Cage4Simulation(Simulation):
    game: Cage4
    simulator: Simulator

    def __init__(self, game: Cage4, num_envs: int, red: str, steps: int) -> None:
        env = Cage4Env(game, num_envs, red, steps)
        self.game, self.env, self.simulator = game, env, env.simulator
        self._agents = np.tile(np.arange(BLUE_AGENTS), num_envs)
        self._masks = self.simulator.action_masks()
        self._game_masks: NDArray[np.bool_] | None = None
        self._will_restart = np.zeros(0, np.intp)

    def observation_space(self) -> spaces.Space[Array]:
        return spaces.Box(0, np.tile(_VALUES - 1, (BLUE_AGENTS, 1)), dtype=np.int8)

    def own_space(self, agent: int, padded: bool) -> spaces.Space[Array]:
        return spaces.MultiDiscrete(_VALUES if padded else _VALUES[: OBSERVATION_SIZES[agent]])

    def reset(self, seeds: Array, envs: NDArray[np.bool_]) -> None:
        self._observations = self.simulator.reset(seeds, envs)
        self._will_restart = self._will_restart[~envs[self._will_restart]]
        self._renew_masks(np.flatnonzero(envs))

    def step(self, actions: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        return self.step_with(actions, None)

    def step_with(
        self, actions: ArrayLike, messages: ArrayLike | None
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        self._observations, rewards, ended = self.simulator.step(actions, messages)
        if len(self._will_restart):
            self._renew_masks(self._will_restart)
        [self._will_restart] = ended.nonzero()
        return rewards, ended

    def _renew_masks(self, env_indices: Array) -> None:
        """A mask is fixed for its episode, so the same array is handed out until some environment has a new network."""
        self._masks = self._masks.copy()
        self._masks[env_indices] = self.simulator.action_masks(env_indices)
        self._masks.flags.writeable = False
        self._game_masks = None

    def observations(self) -> Array:
        return self._observations

    def action_masks(self) -> NDArray[np.bool_]:
        return self._masks

    def red_moves(self) -> Array | None:
        return self.simulator.outside.latest_actions() if self.simulator.outside else None

    def time_step(self, with_evidence: bool) -> TimeStep:
        sum_up(self.simulator.worlds)
        rows = len(self._agents)
        if self._game_masks is None:
            self._game_masks = game_masks(self.game, self._agents, self._masks.reshape(rows, -1))
        evidence = self.simulator.evidence().reshape(rows, self.game.hosts, -1) if with_evidence else None
        return TimeStep.of(self._observations.reshape(rows, -1), self._game_masks, evidence)

    def starting(self) -> NDArray[np.bool_]:
        return np.asarray(self.simulator.scenes["step"] == 0)

    def seeds(self) -> Array:
        return self.simulator.worlds["seed"]

    def evidence(self, env_index: int) -> dict[str, AgentEvidence]:
        return gather(self.game, self.simulator.scenes[env_index], draw_details(int(self.seeds()[env_index])))
