"""What a run file holds, as the console and users' code read it."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from .sim.game import Game
from .sim.scenario import Scenario
from .sim.terms import Access, Activity, Belief
from .spec import RunSpec

# `no_model`: the engine waits for the operator, because the LLM cannot be had. `lost`: it died without a word.
State = Literal["starting", "no_model", "paused", "running", "finished", "stopped", "failed", "lost"]
LIVE_STATES = ("starting", "no_model", "paused", "running")


class RunHeader(Struct, frozen=True, dict=True):
    name: str
    created: datetime
    preset: str
    spec: RunSpec
    scenario: Scenario
    versions: dict[str, str]
    model: str | None = None
    model_sha256: str | None = None

    @cached_property
    def game(self) -> Game:
        return Game(self.scenario, self.spec.game.rules, self.spec.game.block)


class Position(NamedTuple):
    """Episodes and steps count from 1."""

    episode: int
    step: int


class Status(Struct, frozen=True):
    state: State = "starting"
    paused: bool = False  # it may be set before the engine has started
    speed: float | None = None  # steps a second; none means flat out
    episode: int = 0  # the newest frame, if there is one
    step: int = 0
    episodes_done: int = 0
    steps_per_second: float | None = None
    message: str = ""
    progress: float | None = None

    @property
    def live(self) -> bool:
        return self.state in LIVE_STATES

    @property
    def position(self) -> Position | None:
        return Position(self.episode, self.step) if self.episode else None


class Sighting(NamedTuple):
    """What blue knows of a host."""

    activity: Activity
    belief: Belief
    isolated: bool
    patch: float
    decoys: int = 0
    blocks: int = 0  # how many hosts may not connect to it


class Truth(NamedTuple):
    access: Access
    down: bool


@dataclass(frozen=True, eq=False)
class Decision:
    """What was on offer at a step."""

    agent: NDArray[np.float32]
    masked: NDArray[np.float32] | None
    teacher: NDArray[np.float32] | None
    value: float | None
    teacher_weight: float
    proposed: int
    advised: int | None


class Outcome(NamedTuple):
    """What happened in a step."""

    step: int
    action: int
    chosen_by: str
    steered: bool
    reward: float
    red_move: str
    red_target: str | None
    red_success: bool
    red_exploit: str | None
    trace: str | None
    green_target: str | None


class Rationale(NamedTuple):
    step: int
    text: str
    done: bool


class Frame(NamedTuple):
    """One step, ready to draw: the hosts as they stood when blue chose. An episode's last frame has only hosts."""

    position: Position
    sightings: tuple[Sighting, ...]
    truths: tuple[Truth, ...]
    decision: Decision | None
    outcome: Outcome | None  # none until the step has been played
    history: tuple[Outcome, ...]  # the steps just before
    raw_return: float  # so far
    rationale: Rationale | None  # this step's, or else the episode's latest before it
