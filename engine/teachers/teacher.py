"""What every teacher does."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..records import Sighting
from ..sim.game import Game
from ..sim.view import BlueView

# A distribution over actions for each game of a batch.
Advice = NDArray[np.float32]


class Reason(NamedTuple):
    text: str
    done: bool


class LLMCall(NamedTuple):
    """A prompt is `head + rest`; many share one head."""

    purpose: str
    head: str
    rest: str
    answer: str
    seconds: float
    cached: bool


class Teacher(ABC):
    # The name and SHA-256 of its language model, if it has one.
    model: tuple[str, str] | None = None

    def __init__(self, game: Game) -> None:
        self.game = game
        self.calls: list[LLMCall] = []  # the log empties this
        self._reason: Reason | None = None

    def reset(self, seed: int) -> None:  # noqa: B027 - most teachers draw nothing at random
        """Called once, before a run."""

    @abstractmethod
    def advise(self, view: BlueView) -> Advice: ...

    @abstractmethod
    def explain(self, action: int, host: Sighting) -> None:
        """Start on the rationale for having advised `action`, given what blue knew of its host. Never waits."""

    def reason(self) -> Reason | None:
        """The rationale so far, if it has grown since the last call. Never waits."""
        news, self._reason = self._reason, None
        return news

    def close(self) -> None:  # noqa: B027 - most teachers hold nothing
        """Release whatever the teacher holds."""
