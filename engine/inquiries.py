"""What the console asks the analyst about a recorded step, and what comes back."""

from collections.abc import Sequence

from msgspec import Struct

from .records import Forecast, Position


class WhatIf(Struct, frozen=True, tag=True):
    """With no actions named and no `search`, it asks only for the belief."""

    position: Position
    actions: tuple[int, ...] = ()
    search: bool = False


class Outlook(Struct, frozen=True, tag=True):
    position: Position
    compromised: list[float]
    attackers: dict[str, float]
    mended: int
    forecasts: list[Forecast]


class Inspect(Struct, frozen=True, tag=True):
    position: Position
    host: int


class Attribute(Struct, frozen=True, tag=True):
    """Asks for LIME."""

    position: Position


class Score(Struct, frozen=True, tag=True):
    """Asks for the scorecard."""


class Section(Struct, frozen=True):
    title: str
    rows: Sequence[tuple[str, ...]]


class Findings(Struct, frozen=True, tag=True):
    sections: list[Section]


class Refusal(Struct, frozen=True, tag=True):
    reason: str


Inquiry = WhatIf | Inspect | Attribute | Score
Finding = Outlook | Findings | Refusal
