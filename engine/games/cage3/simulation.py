"""CAGE 3 as the Gymnasium and PettingZoo adapters play it. A drone that returns nothing in the original has zeros."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from ...errors import InputError
from ...protocols import NOTHING, Array, TimeStep
from ..simulation import Simulation
from .env import Cage3Env
from .game import Cage3
from .inbox import as_records
from .outside_red import latest_actions
from .simulator import Simulator
from .terms import DRONES, OBSERVATION_SIZE, SIDE, Field, Result

# How many values each number of an observation can take, as the original declares them.
_POSITION = [SIDE + 1] * 2
_VALUES = np.array(
    [len(Result), *[2] * DRONES, 2, *[3] * DRONES, *_POSITION, *[DRONES, *_POSITION, 2] * (DRONES - 1)],
)


class Cage3Simulation(Simulation):
    no_message = NOTHING

    game: Cage3
    simulator: Simulator

    def __init__(self, game: Cage3, num_envs: int, red: str, steps: int) -> None:
        env = Cage3Env(game, num_envs, red, steps)
        self.game, self.env, self.simulator = game, env, env.simulator

    def observation_space(self) -> spaces.Space[Array]:
        return spaces.Box(0, np.tile(_VALUES - 1, (DRONES, 1)), dtype=np.int8)

    def own_space(self, agent: int, padded: bool) -> spaces.Space[Array]:
        return spaces.MultiDiscrete(_VALUES)

    def reset(self, seeds: Array, envs: NDArray[np.bool_]) -> None:
        self._observations = self.simulator.reset(seeds, envs)

    def step(self, actions: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        self._observations, rewards, ended = self.simulator.step(actions)
        return rewards, ended

    def step_with(self, actions: ArrayLike, messages: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        if not self.game.messages:
            raise InputError("messages: this environment was made with messages=False, so no agent may send one.")
        self._observations, rewards, ended = self.simulator.step(actions, messages)
        return rewards, ended

    def observations(self) -> Array:
        return self._observations

    def terminated(self) -> NDArray[np.bool_]:
        return self.simulator.wiped_out()

    def acting(self) -> NDArray[np.bool_]:
        return self.simulator.held()

    def red_moves(self) -> Array | None:
        return latest_actions(self.simulator.scenes) if self.simulator.outside else None

    def time_step(self, with_evidence: bool) -> TimeStep:
        evidence = self.simulator.evidence().reshape(-1, DRONES, len(Field)) if with_evidence else None
        time_step = TimeStep.of(self._observations.reshape(-1, OBSERVATION_SIZE), evidence=evidence)
        return time_step._replace(acting=self.acting().ravel())

    def starting(self) -> NDArray[np.bool_]:
        return np.asarray(self.simulator.scenes["step"] == 0)

    def seeds(self) -> Array:
        return self.simulator.worlds["seed"]

    def evidence(self, env_index: int) -> dict[str, Any]:
        [inboxes] = self.simulator.evidence(slice(env_index, env_index + 1 or None))
        return dict(zip(self.game.agents, map(as_records, inboxes), strict=True))
