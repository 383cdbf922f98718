"""CAGE 2 as the Gymnasium and PettingZoo adapters play it."""

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from ....spaces import Bits
from ...protocols import Array, TimeStep
from ..simulation import Simulation
from .env import Cage2Env
from .evidence import HostEvidence, gather
from .game import Cage2
from .simulator import Simulator


class Cage2Simulation(Simulation):
    endless = True
    game: Cage2
    simulator: Simulator

    def __init__(self, game: Cage2, num_envs: int, red: str, steps: int) -> None:
        env = Cage2Env(game, num_envs, red, steps)
        self.game, self.env, self.simulator = game, env, env.simulator

    def observation_space(self) -> spaces.Space[Array]:
        shape = (self.game.observation_size,)
        return spaces.Box(0, 1, shape, np.float32) if self.game.rules == "thesis" else Bits(shape)

    def reset(self, seeds: Array, envs: NDArray[np.bool_]) -> None:
        self.simulator.reset(seeds, envs)

    def step(self, actions: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        return self.simulator.step(actions)

    def observations(self) -> Array:
        return self.simulator.observe_floats()

    def red_moves(self) -> Array | None:
        return self.simulator.outside.latest_actions() if self.simulator.outside else None

    def time_step(self, with_evidence: bool) -> TimeStep:
        return TimeStep.of(self.simulator.observe(), evidence=self.simulator.evidence() if with_evidence else None)

    def starting(self) -> NDArray[np.bool_]:
        return np.asarray(self.simulator.state.episodes["step"] == 0)

    def seeds(self) -> Array:
        return self.simulator.state.episodes["seed"]

    def evidence(self, env_index: int) -> dict[str, HostEvidence]:
        return gather(self.game, self.simulator.state, env_index)
