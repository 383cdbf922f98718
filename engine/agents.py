"""Agents: whatever turns an observation into an action."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError
from .sim.game import Game
from .sim.scenario import load_scenario
from .sim.view import BlueView
from .spec import AGENTS, LLMSettings
from .store.catalogue import find_agent
from .store.reader import RunReader
from .teachers import Teacher, make_teacher

if TYPE_CHECKING:
    from ..models.ppo import ActorCritic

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
        certain[:, self.game.blocks.get("Unisolate", 0)] = 1
        return certain


class RandomAgent(Agent):
    explores = True

    def probabilities(self, observations: NDArray[Any]) -> Probabilities:
        count = len(self.game.actions)
        return np.full((len(observations), count), 1 / count, np.float32)


class TeacherAgent(Agent):
    def __init__(self, teacher: Teacher) -> None:
        super().__init__(teacher.game)
        self.teacher = teacher

    def probabilities(self, observations: NDArray[Any]) -> Probabilities:
        return self.teacher.advise(BlueView.read(self.game, observations))


class NetworkAgent(Agent):
    def __init__(self, game: Game, hidden: tuple[int, ...], seed: int = 0, explores: bool = False) -> None:
        from ..models.ppo import ActorCritic

        super().__init__(game)
        self.model: ActorCritic = ActorCritic(game.observation_size, len(game.actions), hidden, seed)
        self.explores = explores

    def probabilities(self, observations: NDArray[Any]) -> Probabilities:
        return self.model.probabilities(observations)

    def values(self, observations: NDArray[Any]) -> NDArray[np.float32]:
        return self.model.values(observations)


def make_agent(name: str, game: Game, llm: LLMSettings) -> Agent:
    if name == "sleep":
        return SleepAgent(game)
    if name == "random":
        return RandomAgent(game)
    if name in AGENTS:
        return TeacherAgent(make_teacher(name, game, llm))
    return _trained_agent(find_agent(name, game), game)


def load_agent(name: str, rules: str | None, scenario: str | None) -> Agent:
    built_in = str(name).lower() in AGENTS
    header = None if built_in else find_agent(str(name)).header
    game = Game(
        header.scenario if header and not scenario else load_scenario(str(scenario or "cage2")),
        rules or (header.spec.game.rules if header else "official"),
    )
    return make_agent(name.lower() if built_in else str(name), game, LLMSettings())


def _trained_agent(run: RunReader, game: Game) -> NetworkAgent:
    from ..models import checkpoint

    agent = NetworkAgent(game, run.header.spec.ppo.hidden)
    try:
        checkpoint.load(agent.model, *run.checkpoint())
    except ValueError as error:
        raise InputError(f"{run.path}: the agent is damaged: {error}.") from error
    return agent
