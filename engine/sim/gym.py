"""Gymnasium adapters: one game, and a native batch."""

import os
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from ..errors import InputError
from . import evidence
from .game import Game
from .scenarios import load_scenario
from .simulator import Simulator, name_costs

SEEDS = 1 << 63

Array = NDArray[Any]


class _Games:
    """What the single and the batched environment share."""

    def __init__(
        self,
        games: int,
        rules: str,
        max_steps: int,
        red: str = "b_line",
        scenario: str | os.PathLike[str] = "cage2",
        green: bool | None = None,
        block: bool = False,
    ) -> None:
        game = Game(load_scenario(os.fspath(scenario)), rules, block, green)
        self.simulator = Simulator(game, games, red, max_steps)
        self.action_names = game.action_names
        self.host_names = game.scenario.host_names

    def _spaces(self) -> tuple[spaces.Space[Array], spaces.Space[Any]]:
        game = self.simulator.game
        size = game.observation_size
        observations = spaces.Box(0, 1, (size,), np.float32) if game.rules == "thesis" else spaces.MultiBinary(size)
        return observations, spaces.Discrete(len(game.actions))

    def evidence(self, game: int = 0) -> dict[str, evidence.HostEvidence]:
        """The latest step's raw evidence on each host."""
        return evidence.gather(self.simulator.game, self.simulator.state, game)

    def costs(self, game: int = 0) -> dict[str, dict[str, float]]:
        """The latest reward, by host and cause. The costs are positive and add up to minus the reward."""
        episodes, hosts, sight, *_ = (array[[game]] for array in self.simulator.state)
        return name_costs(self.host_names, self.simulator.itemise(episodes, hosts, sight)[0])


class CageEnv(_Games, gymnasium.Env[Array, int]):
    def __init__(self, render_mode: None = None, **settings: Any) -> None:
        if render_mode is not None:
            raise TypeError("Watchfloor's environments take no render_mode; watch a game with `watchfloor play`.")
        super().__init__(1, **settings)
        self.observation_space, self.action_space = self._spaces()
        self._ended = True

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.simulator.reset([self.np_random.integers(SEEDS)])
        self._ended = False
        return self.simulator.observe()[0], {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if self._ended:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset() first.")
        rewards, ended = self.simulator.step((action,))
        self._ended = ended.item()
        return self.simulator.observe()[0], rewards.item(), False, self._ended, {}


class CageVectorEnv(_Games, VectorEnv[Array, Array, Array]):
    def __init__(self, num_envs: int = 1, **settings: Any) -> None:
        super().__init__(num_envs, **settings)
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = num_envs
        self.single_observation_space, self.single_action_space = self._spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._started = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        """Reset every game, or those marked in `options["reset_mask"]`."""
        super().reset(seed=seed)
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, np.bool_)))
        if mask.shape != (self.num_envs,) or mask.dtype != np.bool_:
            raise InputError(f"reset_mask must be an array of {self.num_envs} booleans.")
        self.simulator.reset(self.np_random.integers(SEEDS, size=mask.sum()), mask)
        self._started |= bool(mask.all())
        return self.simulator.observe(), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        if not self._started:
            raise gymnasium.error.ResetNeeded("Call reset() on all the games before step().")
        rewards, ended = self.simulator.step(actions)
        return self.simulator.observe(), rewards, np.zeros(self.num_envs, np.bool_), ended, {}
