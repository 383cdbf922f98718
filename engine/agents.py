"""Agents: whatever turns an observation into an action."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError
from .sim.game import Game
from .sim.scenarios import load_scenario
from .sim.view import BlueView
from .spec import AGENTS, LLMSettings, names_code
from .store.catalogue import find_checkpoint
from .teachers import Teacher, make_teacher

if TYPE_CHECKING:
    from ..models.learning import Model
    from .trained import Trained

Probabilities = NDArray[np.float32]


class Agent(ABC):
    """It plays its likeliest action, unless it `explores`; then it draws from its probabilities."""

    explores = False

    def __init__(self, game: Game) -> None:
        self.game = game
        self.reset(0)

    def reset(self, seed: int | None = None) -> None:
        """Call before each episode."""
        self._rng = np.random.default_rng(seed)

    def act(self, observation: ArrayLike) -> int:
        return int(self.act_batch(np.asarray(observation)[None])[0])

    def act_batch(self, observations: ArrayLike) -> NDArray[np.intp]:
        batch = np.asarray(observations)
        if batch.shape[1:] != (self.game.observation_size,):
            size = self.game.observation_size
            raise InputError(
                f"This agent plays {self.game.describe()}: it takes {size} numbers, not {batch.shape[1:]}."
            )
        return self.choose(self.probabilities(batch))

    def choose(self, probabilities: Probabilities) -> NDArray[np.intp]:
        return draw(probabilities, self._rng) if self.explores else np.argmax(probabilities, axis=1)

    @abstractmethod
    def probabilities(self, observations: NDArray[Any]) -> Probabilities: ...

    def values(self, observations: NDArray[Any]) -> NDArray[np.float32] | None:
        return None


def draw(weights: Probabilities, rng: np.random.Generator) -> NDArray[np.intp]:
    """One index from each row, in proportion to its weights."""
    totals = weights.cumsum(axis=1, dtype=np.float64)
    drawn: NDArray[np.intp] = (totals > rng.random((len(totals), 1)) * totals[:, -1:]).argmax(axis=1)
    return drawn


class SleepAgent(Agent):
    """The thesis's game has no Sleep, so there it unisolates a host that is not isolated."""

    def probabilities(self, observations: NDArray[Any]) -> Probabilities:
        certain = np.zeros((len(observations), len(self.game.actions)), np.float32)
        certain[:, self.game.first_actions.get("Unisolate", 0)] = 1
        return certain


class RandomAgent(Agent):
    explores = True

    def probabilities(self, observations: NDArray[Any]) -> Probabilities:
        count = len(self.game.actions)
        return np.full((len(observations), count), 1 / count, np.float32)


class TeacherAgent(Agent):
    def __init__(self, teacher: Teacher, explores: bool = False) -> None:
        super().__init__(teacher.game)
        self.teacher, self.explores = teacher, explores

    def probabilities(self, observations: NDArray[Any]) -> Probabilities:
        return self.teacher.advise(BlueView.read(self.game, observations))


class NetworkAgent(Agent):
    def __init__(self, game: Game, model: Model | Trained, explores: bool = False) -> None:
        super().__init__(game)
        self.model, self.explores = model, explores

    def probabilities(self, observations: NDArray[Any]) -> Probabilities:
        return self.model.probabilities(observations)

    def values(self, observations: NDArray[Any]) -> NDArray[np.float32]:
        return self.model.values(observations)


def make_agent(name: str, game: Game, llm: LLMSettings) -> Agent:
    if name == "sleep":
        return SleepAgent(game)
    if name == "random":
        return RandomAgent(game)
    if name in AGENTS or names_code(name):
        return TeacherAgent(make_teacher(name, game, llm))
    from .trained import load_trained

    return NetworkAgent(game, load_trained(name, game))


def load_agent(name: str, rules: str | None, scenario: str | None) -> Agent:
    name = str(name).lower() if str(name).lower() in AGENTS else str(name)
    game = (
        Game(load_scenario(), "official")
        if name in AGENTS or names_code(name)
        else find_checkpoint(name).run.header.game
    )
    game = replace(
        game, scenario=load_scenario(str(scenario)) if scenario else game.scenario, rules=rules or game.rules
    )
    return make_agent(name, game, LLMSettings())
