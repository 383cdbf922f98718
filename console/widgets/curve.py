"""The learning curve, and any other series of a run."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from textual import events
from textual.message import Message

from ...engine.store.overview import Learning
from ..text import AGENT, FAINT, first_that_fits
from .panel import Contents, Panel, paragraph
from .plot import MARGIN, Curve, Span, figure, place_at, plot
from .signs import CURSOR, HANDOVER, ON_SCREEN, TEACHER_LEVEL, Sign


class TimeAxis(NamedTuple):
    """The episodes that a plot runs over, and those that are marked. Plots that share one line up."""

    span: Span
    cursor: int | None = None
    on_screen: int | None = None
    handover: int | None = None

    @property
    def marks(self) -> list[tuple[float, Sign]]:
        places = (self.handover, HANDOVER), (self.on_screen, ON_SCREEN), (self.cursor, CURSOR)
        return [(place, sign) for place, sign in places if place and self.span[0] <= place <= self.span[1]]


class CurvePanel(Panel):
    """A panel that holds one plot."""

    class Clicked(Message):
        """Says that the operator clicked on an episode."""

        def __init__(self, episode: int) -> None:
            super().__init__()
            self.episode = episode

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self._axis = TimeAxis((1, 1))
        self._contents: Callable[[TimeAxis, int, int], Contents] | None = None
        self._on_screen = 0
        self._width = 0  # inside the border

    def on_click(self, event: events.Click) -> None:
        if self._contents and self._width > MARGIN:
            column = event.x - (self.size.width - self._width) // 2
            self.post_message(self.Clicked(round(place_at(column, self._axis.span, self._width))))

    def draw(self, axis: TimeAxis, contents: Callable[[TimeAxis, int, int], Contents]) -> None:
        """Show what `contents` returns for the axis, a width and a height."""
        self._axis = axis
        self._contents = contents

        def sized(width: int, height: int) -> Contents:
            self._width = width
            return contents(axis, width, height)

        self.fill(sized)

    def update(self, learning: Learning) -> None:
        """Plot the whole run's return per episode: the one, raw or normalised, that the game is measured by."""
        last = max(1, learning.episodes.last)
        axis = TimeAxis((1, last), on_screen=min(self._on_screen, last), handover=learning.handover)
        self.draw(axis, partial(learning_curve, learning, learning.column))

    def mark(self, episode: int) -> None:
        """Point at the episode that is on screen, or at none for 0. One that is still being played is at the end."""
        self._on_screen = episode
        axis = self._axis._replace(on_screen=min(episode, int(self._axis.span[1])))
        if self._contents and axis != self._axis:
            self.draw(axis, self._contents)


def describe_smoothing(window: int) -> str:
    return f"means of {window:,}" if window > 1 else "unsmoothed"


def series_plot(
    title: str, curves: Sequence[Curve], if_empty: str, footnote: str, axis: TimeAxis, width: int, height: int
) -> Contents:
    """Plot some curves. The title has their values at the cursor, or else their latest."""
    drawn = [curve for curve in curves if np.isfinite(curve.values).any()]
    if not drawn or width <= MARGIN:
        return Contents(title, paragraph(if_empty, width, FAINT))
    subtitle = first_that_fits(width - len(title) - 5, *_readings(drawn, axis.cursor))
    lines = plot(drawn[::-1], axis.span, (width, height), marks=axis.marks)
    return Contents(title, lines, subtitle, first_that_fits(width - 2, footnote, ""))


def _readings(curves: Sequence[Curve], cursor: float | None) -> tuple[str, ...]:
    """Word the curves' values, from the longest way to the shortest. An old value is called so, or is left out."""
    named, figures, old = [], [], []
    for curve in curves:
        if (value := curve.at(cursor)) is None:
            continue
        reading = f"{curve.label} {figure(value)}".strip()
        if cursor is None and not np.isfinite(curve.values[-1]):
            old.append(f"{reading} (last known)")
        else:
            named.append(reading)
            figures.append(figure(value))
    return ", ".join(named + old), ", ".join(named), ", ".join(figures)


def learning_curve(learning: Learning, column: str, axis: TimeAxis, width: int, height: int) -> Contents:
    """Plot a return per episode, with the teacher's level. The title has the final return, or that at the cursor."""
    curve = Curve(learning.episodes.places, learning.episodes.means[column], AGENT)
    value = f"final {learning.final[column]:.1f}" if column in learning.final else ""
    if axis.cursor and (at_cursor := curve.at(axis.cursor)) is not None:
        value = f"{at_cursor:.1f}"
    kind = column.removesuffix("_return").title()
    short = "Norm." if kind == "Normalised" else kind
    title = first_that_fits(max(5, width - len(value) - 5), f"{kind} return per episode", f"{kind} return", kind, short)
    if not np.isfinite(curve.values).any() or width <= MARGIN:
        return Contents(title, paragraph("The curve starts when the first episode ends.", width, FAINT))
    level = learning.levels.get(column)
    levels = [] if level is None else [(level, TEACHER_LEVEL.style)]
    lines = plot([curve], axis.span, (width, height), levels, axis.marks)
    short_key = [f"{sign.glyph} {sign.meaning}" for _, sign in axis.marks if sign is not CURSOR]
    key = list(short_key)
    if level is not None:
        short_key.insert(0, f"{TEACHER_LEVEL.glyph} {TEACHER_LEVEL.meaning}")
        key.insert(0, f"{short_key[0]} {level:.1f}")
    means = describe_smoothing(min(learning.episodes.window, learning.episodes.last))
    footnote = first_that_fits(width - 2, "  ".join([*key, means]), "  ".join(key), " ".join(key), " ".join(short_key))
    return Contents(title, lines, value, footnote)
