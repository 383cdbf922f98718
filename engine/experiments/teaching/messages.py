"""A fix to teach, and what is reported of it. The console imports this, so it needs no torch."""

from msgspec import Struct

from ...store.records import Position

EPISODES = 1000
# Episodes are counted by whether their return changed by less than 1, by 1 to 10, by 10 to 100, or by more.
SIZES = (1, 10, 100)


class Fix(Struct, frozen=True):
    """The action that an agent should take in the state of a logged step."""

    position: Position
    action: int
    agent_index: int = 0  # which of the game's agents met that state
    learner: str | None = None  # the trained agent to teach; by default, the run's own
    episodes: int = EPISODES  # how many to score it on
    seed: int = 0
    trusted: tuple[str, ...] = ()


class Progress(Struct, frozen=True, tag=True):
    """Says what is being done, and what share of all the work is over."""

    doing: str
    share: float


class Preference(Struct, frozen=True):
    """How much the agent favours one action in the state, before and after the fix."""

    action: str
    before: float
    after: float


class Mean(Struct, frozen=True):
    """A mean over episodes, with the half-width of its 95% interval."""

    mean: float
    margin: float


class Score(Struct, frozen=True):
    """The raw return before and after the fix, on the same episodes. `difference` is taken episode by episode."""

    red: str
    steps: int
    episodes: int
    seed: int
    before: Mean
    after: Mean
    difference: Mean
    better: int  # how many episodes gained
    worse: int
    # How many episodes gained, and how many lost, in each of the ranges that `SIZES` divides.
    gained: list[int]
    lost: list[int]
    of_emulated_run: bool = False  # these episodes are simulated all the same


class Report(Struct, frozen=True):
    """What teaching a fix did."""

    learner: str
    run: str
    position: Position
    action: str
    learned: bool  # whether the agent now plays the action in that state
    measure: str  # what `policy` holds: PPO's `probability` or DQN's `value`
    policy: list[Preference]  # the fix first, and then the actions that were or are favoured most
    changed_elsewhere: float  # the share of its decisions in other states at which it now plays another action
    score: Score
    warnings: list[str] = []


class Lesson(Struct, frozen=True, tag=True):
    """A report, with the taught agent as the content of an agent's file."""

    report: Report
    agent: bytes


class Refusal(Struct, frozen=True, tag=True):
    """Says why a fix cannot be taught."""

    reason: str


News = Progress | Lesson | Refusal
