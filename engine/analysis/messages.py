"""What the console asks the analysis worker about a logged step, and what comes back."""

from collections.abc import Sequence

from msgspec import Struct

from ..games.cage2.planner.forecast import Forecast
from ..store.records import Position


class Successor(Struct, frozen=True):
    """Who should play on after the action that is priced: the `agent` of this name, or by default the run's own.

    `trusted` holds the code and the servers that the operator has named.
    """

    agent: str | None = None
    trusted: tuple[str, ...] = ()


class PlaysOn(Struct, frozen=True):
    """Who did play on. If that is not the agent that was wanted, `why_not` gives the reason."""

    agent: str
    checkpoint: int | None = None  # if it is the run's own learner: after how many episodes
    why_not: str = ""


class WhatIf(Struct, frozen=True, tag=True):
    """Asks the planner what some actions would cost. With no actions and no `search`, it asks only for the belief."""

    position: Position
    actions: tuple[int, ...] = ()
    search: bool = False
    successor: Successor = Successor()


class Outlook(Struct, frozen=True, tag=True):
    """The planner's belief at a step, with its forecast over `horizon` steps for each action that was asked about."""

    position: Position
    compromised: list[float]
    attackers: dict[str, float]
    mended: int
    horizon: int
    forecasts: list[Forecast]
    plays_on: PlaysOn | None  # if there are forecasts


class Inspect(Struct, frozen=True, tag=True):
    """Asks for one host's services, decoys and raw evidence."""

    position: Position
    host: int


class Attribute(Struct, frozen=True, tag=True):
    """Asks LIME why an agent chose as it did."""

    position: Position
    agent: int = 0


class Score(Struct, frozen=True, tag=True):
    """Asks for the scorecard's next few steps, when so many are `done`."""

    done: int = 0
    successor: Successor = Successor()


class Regret(Struct, frozen=True):
    """How much more an action costs than the best one known, with the half-width of that figure's 95% interval."""

    action: int
    cost: float
    margin: float


class ScoredStep(Struct, frozen=True):
    """The choices at one step. `regrets` has one for each of `operator`, `teacher` and `agent` that chose."""

    position: Position
    chosen_by: str | None  # whose action the operator played, if the operator decided this step
    regrets: dict[str, Regret]
    plays_on: PlaysOn
    rough: bool = False  # the planner had to force its states to fit some of what blue saw before this step


class Scores(Struct, frozen=True, tag=True):
    """Some more of the scorecard's steps, and how many it has in all."""

    steps: list[ScoredStep]
    total: int


class Suspect(Struct, frozen=True, tag=True):
    """Asks the detector of compromised drones what one drone can tell of the others."""

    position: Position
    agent: int = 0


class Suspicions(Struct, frozen=True, tag=True):
    """By drone, the probability that red holds it. The list is empty if red holds the one that was asked."""

    position: Position
    agent: int
    red: list[float]
    any_red: float
    threshold: float  # the detector calls a drone red from this probability up
    detector: str
    made_from: str


class Section(Struct, frozen=True):
    """A table with a title."""

    title: str
    rows: Sequence[tuple[str, ...]]


class Findings(Struct, frozen=True, tag=True):
    """An answer that is shown as tables."""

    sections: list[Section]


class Refusal(Struct, frozen=True, tag=True):
    """Says why a request cannot be answered."""

    reason: str


Request = WhatIf | Inspect | Attribute | Score | Suspect
Finding = Outlook | Scores | Suspicions | Findings | Refusal
