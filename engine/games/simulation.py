"""What a game gives the Gymnasium and PettingZoo adapters: a batch of environments that speaks its original's terms."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError
from ..protocols import Array, Env, Game, TimeStep


class Simulation(ABC):
    """A batch of environments, each of which starts its next episode at the step after its last one ends.

    Unlike an `Env`, it takes the original's action indices and makes nothing that it is not asked for. Observations and
    actions have an axis for the agents, after that for the environments, only if the game has several agents.
    """

    # Whether an episode plays the same at any length, so that a wrapper can be left to end it.
    endless: ClassVar[bool] = False
    # What stands for each bit of the message of an agent that was given none.
    no_message: ClassVar[int] = 0

    game: Game
    # The same environments. The adapters ask it for their costs and their true state, and never step it.
    env: Env
    simulator: Any

    @abstractmethod
    def __init__(self, game: Game, num_envs: int, red: str, steps: int) -> None: ...

    @abstractmethod
    def observation_space(self) -> spaces.Space[Array]:
        """Return the space of one environment's observations, in which the agents' are padded to the longest."""

    def own_space(self, agent: int, padded: bool) -> spaces.Space[Array]:
        """Return the space of one agent's observation, as the original declares it."""
        return self.observation_space()

    @abstractmethod
    def reset(self, seeds: Array, envs: NDArray[np.bool_]) -> None:
        """Start an episode from each seed, in the marked environments."""

    @abstractmethod
    def step(self, actions: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Play a step. Return the teams' rewards, and which episodes have now ended."""

    def step_with(self, actions: ArrayLike, messages: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Play a step in which each agent sends a message."""
        raise InputError(f"messages: the agents of {self.game.describe()} send none.")

    @abstractmethod
    def observations(self) -> Array:
        """Return the latest observations. No later step changes this array."""

    def terminated(self) -> NDArray[np.bool_] | bool:
        """Return which episodes have come to an end of their own, as opposed to reaching their length."""
        return False

    def acting(self) -> NDArray[np.bool_] | None:
        """Return whose next action counts, if agents drop out of the original's list. No later step changes it."""
        return None

    def action_masks(self) -> NDArray[np.bool_] | None:
        """Return the original's action masks, if it has any. The array is read-only, and no later step changes it."""
        return None

    def red_moves(self) -> Array | None:
        """Return the latest step's `red_actions`, if the user's code chose them. No later step changes this array.

        If there are several `red_agents`, they have the second axis. The entry of one that was not asked is ignored.
        """
        return None

    @abstractmethod
    def time_step(self, with_evidence: bool) -> TimeStep:
        """Return the part of a time step that a view reads."""

    @abstractmethod
    def starting(self) -> NDArray[np.bool_]:
        """Return which episodes have played no step yet."""

    @abstractmethod
    def seeds(self) -> Array:
        """Return the seed of each environment's episode."""

    @abstractmethod
    def evidence(self, env_index: int) -> dict[str, Any]:
        """Return one environment's raw evidence of the latest step, in a form that a person can read."""
