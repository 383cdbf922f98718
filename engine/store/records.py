"""What a run file holds, as the console and users' code read it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct, field
from numpy.typing import NDArray

from ..config.spec import RunSpec
from ..errors import InputError
from ..games import Scenario
from ..games.events import RedMove
from ..games.status import Access, Activity, Belief
from ..protocols import Game
from .swarm import Swarm

# `no_model`: the engine waits for the operator, because the LLM cannot be had. `lost`: it died without a word.
State = Literal["starting", "no_model", "paused", "running", "finished", "stopped", "failed", "lost"]
LIVE_STATES = ("starting", "no_model", "paused", "running")

# From this weight on, a teacher's mask does most of the choosing.
LEADING_WEIGHT = 0.5
# The attacker's name, for as long as a blind run lasts.
WITHHELD = "withheld"

# Copies of the files that a run or an agent depends on, by the names that its spec has for them.
Attachments = Mapping[str, bytes]
NO_ATTACHMENTS: Attachments = {}

# The depth and text of each of a tree's nodes.
Outline = tuple[tuple[int, str], ...]


class Parent(Struct, frozen=True):
    """The run, and the step of it, from which a branch took another action."""

    name: str
    path: str
    created: datetime
    episode: int
    step: int


class Labels(Struct, frozen=True):
    """What the user calls a run. With no `name`, a new run is given one."""

    name: str = ""
    tags: tuple[str, ...] = ()
    note: str = ""


NO_LABELS = Labels()


class RunHeader(Struct, frozen=True, dict=True):
    """What a run is, as opposed to how far it has got."""

    name: str
    created: datetime
    preset: str
    spec: RunSpec
    scenario: Scenario | None = None  # if its game is played on one
    versions: dict[str, str] = {}
    model: str | None = None
    model_sha256: str | None = None
    parent: Parent | None = None
    fingerprints: dict[str, str] = {}  # of all that its agent and teacher are made from, by name
    tree: Outline | None = None  # if a tree plays, or else if one advises
    threshold: float | None = None  # the OOD detector's, if there is one: a step no likelier than this is unfamiliar
    blind: bool = False  # whether all that blue cannot know is withheld until the run ends
    # The step at which a blind run first ended, if it was resumed. From there on, the operator may know the truth.
    revealed_episode: int | None = None
    revealed_step: int | None = None
    tags: tuple[str, ...] = ()
    note: str = ""

    @property
    def labels(self) -> Labels:
        return Labels(self.name, self.tags, self.note)

    @cached_property
    def game(self) -> Game:
        return self.spec.game.on(self.scenario)

    @property
    def withheld(self) -> bool:
        """Whether this was read from a blind run that had not ended, and so lacks the seed and the attacker."""
        return self.spec.game.red == WITHHELD

    def require_simulated(self, done_to_it: str) -> None:
        """Refuse something that needs an episode to be played again, if this run was emulated."""
        if self.spec.emulate:
            raise InputError(f"{self.name} cannot be {done_to_it}: an emulated episode cannot be played again.")


class Position(NamedTuple):
    """A step of a run. Episodes and steps count from 1."""

    episode: int
    step: int


class Scripted(NamedTuple):
    """A move that is played again as it was logged."""

    action: int
    chosen_by: str
    steered: bool


class Script(NamedTuple):
    """What the operator decided, so that a run can be played again the same way."""

    moves: dict[Position, dict[int, Scripted]]  # by step, and then by agent
    weights: dict[int, float | None]  # the teacher's, from so many episodes on; None gives it back to its schedule

    def weight_after(self, episodes: int) -> float | None:
        """Return the weight that the operator has set for the time after so many episodes, if any."""
        return self.weights.get(max((start for start in self.weights if start <= episodes), default=-1))


class History(NamedTuple):
    """All that it takes to rebuild what blue knew at a logged step."""

    seed: int
    red: str
    steps: int  # the length at which the episode is cut off
    moves: NDArray[np.int64]  # `[steps played, agents]`
    sight: NDArray[np.uint8]  # `[steps played + 1, hosts, 4]`, in the order of `SIGHT_COLUMNS`
    evidence: NDArray[np.uint8] | None = None  # `[steps played + 1, hosts, fields]`, if it was logged
    red_moves: tuple[int, ...] = ()  # if the user's code chose them


class Breakpoints(Struct, frozen=True):
    """When a run waits for the operator."""

    disagreement: bool = False  # the agent's likeliest action is not the teacher's
    unsure: Annotated[float, Meta(ge=0, le=1)] = 0.0  # no action is this likely
    unfamiliar: bool = False
    hosts: tuple[Annotated[int, Meta(ge=0)], ...] = ()  # blue has just seen an intruder on one of these
    intruder: bool = False  # or on any host
    phase: bool = False  # a new phase of the mission starts
    # Until the run next waits, it goes flat out, and also waits for an intruder, a new phase or a new episode.
    running_on: bool = False

    def __bool__(self) -> bool:
        return self != Breakpoints()


def misread(answers: Mapping[str, int]) -> str:
    """Say how many of the LLM's answers lacked the form asked for, given how many were read in each way."""
    guessed, lost = answers.get("meaning", 0), answers.get("failed", 0)
    words = f"{guessed + lost} of {sum(answers.values())} unparsed ({guessed} read by meaning, {lost} lost)"
    return words if guessed + lost else ""


class Status(Struct, frozen=True):
    """Where a run stands and how fast it goes, as its engine last published it."""

    state: State = "starting"
    paused: bool = False  # it may be set before the engine has started
    speed: float | None = None  # steps a second; none means flat out
    episode: int = 0  # the newest frame, if there is one
    step: int = 0
    episodes_done: int = 0
    steps_per_second: float | None = None
    message: str = ""
    progress: float | None = None
    held_weight: float | None = None  # the teacher's, if the operator has set it
    breakpoints: Breakpoints = field(default_factory=Breakpoints)
    stopped_by: str | None = None  # the breakpoint at which it waits
    answers: dict[str, int] = {}  # how many of the LLM's were read in each way
    answered: tuple[int, ...] = ()  # the agents for which the operator has decided the step that waits
    touring: bool = False  # the engine sets the pace, so that a newcomer sees each stage of the run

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
    absent: bool = False  # this slot holds no host in this episode
    off: bool = False  # blue's Restore of it is still under way, which only happens on the emulator


class Truth(NamedTuple):
    """How a host truly stands."""

    access: Access
    down: bool


@dataclass(frozen=True, eq=False)
class Decision:
    """What was on offer to one agent at a step."""

    agent: NDArray[np.float32]
    masked: NDArray[np.float32] | None
    teacher: NDArray[np.float32] | None
    value: float | None
    teacher_weight: float
    proposed: int
    advised: int | None
    tree_path: str | None = None  # a digit for each node: 0 not ticked, 1 failed, 2 succeeded
    allowed: NDArray[np.bool_] | None = None  # the action mask, if the game has one

    @property
    def teacher_leads(self) -> bool:
        """Whether the teacher's mask does most of the choosing."""
        return self.masked is not None and self.teacher_weight >= LEADING_WEIGHT

    @property
    def due(self) -> int | None:
        """The action that will be played unless the operator steps in. It is None if a mask leaves that to chance."""
        if self.masked is None:
            return self.proposed
        return int(self.masked.argmax()) if self.masked.max() > 1 - 1e-6 else None


class Outcome(NamedTuple):
    """What one agent did in a step, and what red and green did."""

    step: int
    action: int
    chosen_by: str
    steered: bool
    reward: float
    red_move: str | None
    red_target: str | None
    red_success: bool
    red_exploit: str | None
    trace: str | None
    green_target: str | None
    familiarity: float | None  # the OOD detector's probability of what blue then saw
    acting: bool = True  # if not, the agent was still busy with `action`
    red_moves: tuple[RedMove, ...] = ()  # in a game with several attackers, which has no `red_move`
    phished: tuple[str, ...] = ()
    trojan: str | None = None  # the drone on which it fired


class Job(NamedTuple):
    """An action that an agent chose at an earlier step, and is still busy with."""

    action: int
    steps_left: int  # This counts the step at hand.
    decision: Decision  # what was on offer when the agent chose it
    outcome: Outcome  # of that step


class Turn(NamedTuple):
    """One agent's part in a step. It has a decision or a job, unless it is out of the game or has lost its host."""

    decision: Decision | None
    job: Job | None
    outcome: Outcome | None


# Pairs of a subnet, and another whose connections it blocks.
Firewall = frozenset[tuple[str, str]]


class Rationale(NamedTuple):
    """The logged rationale of a step."""

    step: int
    text: str
    done: bool


class Reading(NamedTuple):
    """What a language model was given for a step, what it made of that, and what it then chose."""

    step: int
    host: str | None  # None if the question was about the whole network
    given: str
    text: str
    inside: float | None  # its probability that an intruder is inside
    choice: str | None  # a kind of action, or Wait; None if the answer could not be read


class LLMCall(Struct, frozen=True):
    """A question to the language model, with its answer. The prompt is `head + rest`, and many share one head."""

    purpose: str  # advice or rationale
    question: int  # a hash, by which steps refer to it
    head: str
    rest: str
    raw: str  # the model's own words
    answer: str  # what was made of them
    read_by: str | None
    seconds: float
    cached: bool
    model_seconds: float  # what it took the model, now or when the answer was cached
    prompt_tokens: int
    answer_tokens: int
    episode: int = 0  # in which it was asked, once it has been logged
    given: str | None = None  # the question alone, without the examples and the chat template
    reading: str | None = None  # what the model wrote before it chose, if the prompt asks for that
    inside: float | None = None  # its probability that an intruder is inside, after that reading
    choice: str | None = None  # the kind of action that it then chose, or Wait

    @property
    def prompt(self) -> str:
        return self.head + self.rest


class Reason(NamedTuple):
    """A teacher's rationale, as far as it has been written."""

    text: str
    done: bool
    question: int | None = None  # that of the LLM call which wrote it


class Frame(NamedTuple):
    """One step, ready to draw: the hosts as they stood when blue chose. An episode's last frame has only hosts."""

    position: Position
    sightings: tuple[Sighting, ...]
    truths: tuple[Truth, ...]
    decision: Decision | None
    outcome: Outcome | None  # none until the step has been played
    history: tuple[Outcome, ...]  # the steps just before
    raw_return: float  # so far
    rationale: Rationale | None
    agent: int = 0  # whose decision, outcome, history and rationale these are
    over: bool = False  # no agent has a move here, so this is the episode's last frame
    reward: float = 0.0  # the team's for this step, once it has been played
    busy: bool = False  # the agent is in the game, but still at an earlier action
    evidence: Mapping[str, Sequence[str]] = {}  # in words, by host: the raw records that the step before left
    evidence_logged: bool = True  # it was not before format 4
    reading: Reading | None = None  # behind this step's advice, if the prompt asks for one
    withheld: bool = False  # a blind run is under way: there are no `truths`, no moves of red's, and rewards read 0
    team: tuple[Turn, ...] = ()  # by agent
    phase: int = 0  # of the game's mission, if it has one
    firewall: Firewall = frozenset()
    swarm: Swarm | None = None  # if the hosts move

    @property
    def latest_decision(self) -> Decision | None:
        """The agent's decision at this step or, while it is busy, the one that began its job."""
        job = self.team[self.agent].job if self.team else None
        return job.decision if job else self.decision
