"""Curves in braille dots, between two axes with ticks."""

import math
from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.style import Style

from ..text import FAINT, PLAIN, Line
from .signs import ON_SCREEN, TEACHER_LEVEL, Sign

BRAILLE = 0x2800
# The bit for each dot of a Braille character, which has four rows of two.
DOTS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])
# The upright axis and its labels take this many columns.
MARGIN = 7
# From this height on, the time axis has its labels on a row of their own.
TALL = 9
# The range that is drawn is at least this share of the values' size, so that short labels can tell its ticks apart.
LEAST_RANGE = 0.02

Array = NDArray[np.float64]
Span = tuple[float, float]


class Curve(NamedTuple):
    """Values at places along the time axis, with NaN for a gap. The label is written at the curve's end."""

    places: Array
    values: Array
    style: Style
    label: str = ""

    def at(self, place: float | None) -> float | None:
        """Return the value at the point that is nearest to a place, or else the last value. Past the end is None."""
        known = np.flatnonzero(np.isfinite(self.values))
        if not len(known):
            return None
        if place is None:
            return float(self.values[known[-1]])
        nearest = np.abs(self.places - place).argmin()
        return float(self.values[nearest]) if nearest in known and place <= self.places[-1] else None


def figure(value: float) -> str:
    """Write a number in a few characters."""
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            decimals = 1 if abs(value) < 9.95 * size else 0
            return f"{value / size:.{decimals}f}{unit}"
    if 0 < abs(value) < 0.01:
        return f"{value:.1e}".replace("e-0", "e-")
    if 0 < abs(value) < 0.1:
        return f"{value:.3f}"
    return f"{value:.2f}" if abs(value) < 9.995 else f"{value:.1f}"


def place_at(column: int, span: Span, width: int) -> float:
    """Return the place along the time axis that a column of a plot stands for."""
    share = (column - MARGIN) / max(1, width - MARGIN - 1)
    return span[0] + min(1, max(0, share)) * (span[1] - span[0])


def plot(
    curves: Sequence[Curve],
    span: Span,
    size: tuple[int, int],
    levels: Sequence[tuple[float, Style]] = (),
    marks: Sequence[tuple[float, Sign]] = (),
    unit: str = "ep",
) -> list[Line]:
    """Draw curves over a `span` of time, with horizontal `levels`, and upright `marks` at places in time.

    Each curve is drawn over those before it. The time axis has ticks at whole numbers, unless its `unit` is `s`.
    """
    width = max(1, size[0] - MARGIN)
    axis_rows = 2 if size[1] >= TALL else 1
    height = max(1, size[1] - axis_rows)
    points = [_resample(curve, span, 2 * width) for curve in curves]
    high, scale, ticks = _value_axis(np.concatenate([*points, [level for level, _ in levels]]), height)

    def row_of(value: float) -> int:
        return round((high - value) * scale) // 4

    grid = _Grid(width, height + axis_rows)
    columns = [(_column(place, span, width), sign) for place, sign in marks if span[0] <= place <= span[1]]
    for level, style in levels:
        grid.paint((row_of(level), slice(None)), ord(TEACHER_LEVEL.glyph), style)
    for x, sign in columns:
        if sign is not ON_SCREEN:
            grid.paint((slice(height), x), ord(sign.glyph), sign.style)
    for curve, values in zip(curves, points, strict=True):
        cells = _dots(np.rint((high - values) * scale), height)
        lit = np.nonzero(cells)
        grid.paint(lit, BRAILLE + cells[lit], curve.style)
    for curve, values in zip(curves, points, strict=True):
        if curve.label and len(known := np.flatnonzero(np.isfinite(values))):
            grid.label(known[-1] // 2, row_of(values[known[-1]]), curve.label, curve.style, height)
    pointers = [x for x, sign in columns if sign is ON_SCREEN]
    _draw_time_axis(grid, height, span, pointers, whole_numbers=unit != "s")

    margins = [f"{ticks[y]:>5} "[:6] + "┤" if y in ticks else "│" for y in range(height)]
    margins += ["╰", f"{unit}  "] if axis_rows == 2 else [f"{unit} ╰"]
    return [[(margin.rjust(MARGIN), FAINT), *line] for margin, line in zip(margins, grid.lines(), strict=True)]


class _Grid:
    """Characters and their styles as arrays, so that a whole curve is painted at once."""

    def __init__(self, width: int, height: int) -> None:
        self.codes = np.full((height, width), ord(" "), np.uint32)
        self._styles = [PLAIN]
        self._style_of = np.zeros((height, width), np.intp)
        self._labelled = np.zeros((height, width), bool)

    def paint(
        self, cells: tuple[int | slice | NDArray[np.intp], ...], codes: int | NDArray[np.int64], style: Style
    ) -> None:
        if style not in self._styles:
            self._styles.append(style)
        self.codes[cells] = codes
        self._style_of[cells] = self._styles.index(style)

    def write(self, x: int, y: int, text: str, style: Style) -> None:
        fitting = text[: self.codes.shape[1] - x]
        self.paint((y, slice(x, x + len(fitting))), np.array([ord(letter) for letter in fitting]), style)

    def label(self, end: int, y: int, text: str, style: Style, rows: int) -> None:
        """Write a label after this column, or else as far right as it fits, on the nearest row that has no other."""
        x = max(0, min(end + 1, self.codes.shape[1] - len(text)))
        free = (row for row in range(rows) if not self._labelled[row, x : x + len(text)].any())
        row = min(free, key=lambda row: abs(row - y), default=y)
        self._labelled[row, x : x + len(text)] = True
        self.write(x, row, text, style)

    def lines(self) -> Iterator[Line]:
        """Yield the rows. A blank takes the style before it, since each change of style is sent to the terminal."""
        inked = np.where(self.codes == ord(" "), 0, np.arange(self.codes.shape[1]))
        style_of = np.take_along_axis(self._style_of, np.maximum.accumulate(inked, axis=1), axis=1)
        for codes, styles in zip(self.codes, style_of, strict=True):
            text = "".join(map(chr, codes.tolist()))
            edges = [0, *(np.flatnonzero(np.diff(styles)) + 1).tolist(), len(text)]
            yield [(text[start:end], self._styles[styles[start]]) for start, end in pairwise(edges)]


def _resample(curve: Curve, span: Span, points: int) -> Array:
    """Return a curve's value at each of so many points across the span. It is NaN where the curve does not reach."""
    if not len(curve.places):
        return np.full(points, np.nan)
    across = np.linspace(*span, points)
    slack = (span[1] - span[0]) / points  # This keeps a curve of one point from falling between two dots.
    reached = (across >= curve.places[0] - slack) & (across <= curve.places[-1] + slack)
    return np.where(reached, np.interp(across, curve.places, curve.values), np.nan)


def _range(values: Array) -> Span:
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    least = LEAST_RANGE * max(abs(low), abs(high))
    if least < 1e-30:
        return 0, 1
    lacking = max(0, least - (high - low))
    return low - lacking / 2, high + lacking / 2


def _column(place: float, span: Span, width: int) -> int:
    return round((place - span[0]) / ((span[1] - span[0]) or 1) * (2 * width - 1)) // 2


def _round_numbers(low: float, high: float, least_step: float) -> Iterator[list[float]]:
    """Yield the multiples of a round step that lie in a range, for ever larger steps."""
    for power in count(math.floor(math.log10(least_step))):
        for step in (digit * 10.0**power for digit in (1, 2, 5)):
            if step >= least_step:
                first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
                yield [multiple * step for multiple in range(first, last + 1)]


def _value_axis(values: Array, rows: int) -> tuple[float, float, dict[int, str]]:
    """Return the value at the top dot, the dots to a unit, and the label of each row that has a tick.

    Ticks are round numbers, a whole number of rows apart, and each is exactly at the middle of its row. Of the scales
    that allow this and hold the values, the one that draws them largest is taken.
    """
    low, high = _range(values)
    if rows < 2:
        return high, 3 / (high - low), {0: figure((low + high) / 2)[: MARGIN - 1]}
    closest = 1 if rows < 6 else 2 if rows < 16 else 3
    power = math.floor(math.log10((high - low) / rows))
    steps = [digit * 10.0**exponent for exponent in range(power, power + 4) for digit in (1, 2, 5)]
    spacings = range(closest, min(rows, 2 * closest + 3))
    for per_row, step, apart in sorted((step / apart, step, apart) for step in steps for apart in spacings):
        # Rows are counted upwards from the one that holds 0. A row's dots reach 3/8 of a row from its middle.
        lowest, highest = math.floor(low / per_row + 0.375), math.ceil(high / per_row - 0.375)
        if (spare := rows - 1 - (highest - lowest)) < 0:
            continue
        top = highest + (spare if lowest == 0 else 0 if highest == 0 else spare // 2)
        ticked = [row for row in range(rows) if (top - row) % apart == 0]
        labels = _labels([(top - row) // apart * step for row in ticked])
        if len(ticked) >= 2 and max(map(len, labels)) < MARGIN:
            return (top + 0.375) * per_row, 4 / per_row, dict(zip(ticked, labels, strict=True))
    return high, (4 * rows - 1) / (high - low), {0: f"{high:.0e}"[: MARGIN - 1], rows - 1: f"{low:.0e}"[: MARGIN - 1]}


def _labels(values: Sequence[float]) -> list[str]:
    """Write round numbers exactly and alike, with as few decimals as they need."""
    greatest = max(map(abs, values), default=0)
    if 0 < greatest < 0.002 or greatest >= 1e12:
        written = (np.format_float_scientific(value, precision=3, trim="-", exp_digits=1) for value in values)
        return [
            text.replace("+", "").replace(".e", "e") if value else "0"
            for value, text in zip(values, written, strict=True)
        ]
    size, unit = next(
        (pair for pair in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if greatest >= 10 * pair[0] - 1e-6), (1, "")
    )
    scaled = [value / size for value in values]
    decimals = next((digits for digits in range(6) if all(abs(round(x, digits) - x) < 1e-9 for x in scaled)), 6)
    return [f"{x:.{decimals}f}{unit}" if x else "0" for x in scaled]


def _draw_time_axis(grid: _Grid, y: int, span: Span, pointers: list[int], whole_numbers: bool) -> None:
    """Draw the axis on this row, with the `pointers` on it. Its labels go underneath if there is a row for them."""
    rows, width = grid.codes.shape
    inline = y == rows - 1
    grid.write(0, y, "─" * width, FAINT)
    least_step = max((span[1] - span[0]) * 4 / width, 1 if whole_numbers else 1e-3)
    for places in _round_numbers(*span, least_step):
        labels = _labels(places)
        room = max(map(len, labels), default=0) + (3 if width < 60 else 7)
        if len(places) < 2 or _column(places[1], span, width) - _column(places[0], span, width) >= room:
            break
    ticks = list(zip(places, labels, strict=True))
    if len(ticks) < 3:
        ticks += [(end, f"{end:.0f}" if whole_numbers else f"{end:.2g}") for end in span]
    taken = set(pointers) if inline else set()
    for place, label in ticks:
        x = _column(place, span, width)
        if inline:
            choices = (x, f"┴{label}"), (x - len(label), f"{label}┴")
        else:
            choices = ((max(0, min(x - len(label) // 2, width - len(label))), label),) * 2
        for start, text in choices:
            if 0 <= start <= width - len(text) and taken.isdisjoint(range(start, start + len(text))):
                taken.update(range(start - 1, start + len(text) + 1))
                grid.write(x, y, "┬", FAINT)
                grid.write(start, rows - 1, text, FAINT)
                break
    for x in pointers:
        grid.write(x, y, ON_SCREEN.glyph, ON_SCREEN.style)


def _dots(rows: Array, height: int) -> NDArray[np.int64]:
    """Return each cell's Braille bits, given the row of dots of each point. Each point is joined to the one before."""
    previous = np.append(rows[0], rows[:-1])
    every_row = np.arange(4 * height)[:, None]
    between = (every_row > np.minimum(rows, previous)) & (every_row < np.maximum(rows, previous))
    lit = (every_row == rows) | between
    return np.asarray(np.einsum("ybxa,ba->yx", lit.reshape(height, 4, len(rows) // 2, 2), DOTS))
