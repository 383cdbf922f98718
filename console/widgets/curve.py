"""The learning curve."""

import numpy as np
from numpy.typing import NDArray

from ...engine.curve import MEASURES, SMOOTHING, Curve, running_mean
from ...engine.records import RunHeader
from ..text import AGENT, FAINT, TEACHER, first_that_fits
from .panel import Contents, Panel, paragraph
from .plot import MARGIN, plot, points_in


class CurvePanel(Panel):
    def __init__(self, header: RunHeader) -> None:
        super().__init__("curve")
        self._rules = header.spec.game.rules

    def update(self, curve: Curve) -> None:
        self.fill(lambda width, height: self._contents(curve, width, height))

    def _contents(self, curve: Curve, width: int, height: int) -> Contents:
        returns = curve.returns(self._rules)
        kind = MEASURES[self._rules].title()
        title = first_that_fits(width - 13, f"{kind} return per episode", f"{kind} return", "Return")
        if not len(returns) or width <= MARGIN:
            return Contents(title, paragraph("The curve starts when the first episode ends.", width, FAINT))
        # Under a hard mask the teacher plays every move, which gives its level at no extra cost.
        taught = returns[(curve.followed_teacher == 1) & (curve.teacher_weight == 1)]
        level = float(taught.mean()) if len(taught) else None
        handover = curve.handover
        notes = [f"{len(returns):,} episode{'s' * (len(returns) > 1)}"]
        notes += [] if level is None else [f"┄ teacher {level:.1f}"]
        notes += [] if handover is None else ["┊ handover"]
        footnote = first_that_fits(width - 2, *("  ".join(notes[:count]) for count in (3, 2, 1)))
        marks = [] if handover is None else [(handover / len(returns), TEACHER)]
        lines = plot(
            [(_smooth(returns, points_in(width)), AGENT)], [] if level is None else [(level, TEACHER)], marks, height
        )
        return Contents(title, lines, f"now {returns[-SMOOTHING:].mean():.1f}", footnote)


def _smooth(returns: NDArray[np.float64], points: int) -> NDArray[np.float64]:
    """A running mean at evenly spaced episodes, over a window wide enough to leave none out."""
    means = running_mean(returns, max(SMOOTHING, -(-len(returns) // points)))
    return np.asarray(np.interp(np.linspace(0, len(means) - 1, points), np.arange(len(means)), means))
