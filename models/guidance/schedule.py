"""How a teacher's weight fades."""

import math
from typing import Annotated, Literal

from msgspec import Meta, Struct

from ..settings import Count, Share

# A weight that shrinks by a factor would never reach zero, so it ends below this.
NEGLIGIBLE = 0.01


class Schedule(Struct, frozen=True):
    """Full weight for `hold` episodes, then `fade` less for each `every` episodes. A fade of 1 stops abruptly."""

    hold: Annotated[int, Meta(ge=0, le=1 << 40)] = 32
    fade: Share = 0.25
    every: Count = 8
    decay: Literal["linear", "factor"] = "linear"  # whether `fade` is subtracted, or is a share of what is left

    def fades(self, played: int) -> int:
        """How many times the weight has been lowered once `played` episodes are over."""
        return max(0, (played - self.hold) // self.every + 1)

    @property
    def last_fade(self) -> float:
        """The number of the fade that takes the weight to zero."""
        if self.fade < 1e-9:
            return math.inf
        if self.decay == "linear" or self.fade == 1:
            return math.ceil(round(1 / self.fade, 9))
        return math.floor(math.log(NEGLIGIBLE) / math.log1p(-self.fade)) + 1

    def weight(self, played: int) -> float:
        if (fades := self.fades(played)) >= self.last_fade:
            return 0.0
        return round(1 - self.fade * fades, 12) if self.decay == "linear" else (1 - self.fade) ** fades
