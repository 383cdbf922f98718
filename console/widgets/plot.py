"""Curves in braille dots."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from rich.style import Style

from ..text import FAINT, Line
from .canvas import Canvas

BRAILLE = 0x2800
DOTS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])
MARGIN = 7


def points_in(width: int) -> int:
    return 2 * (width - MARGIN)


def resample(
    places: NDArray[np.float64], values: NDArray[np.float64], width: int, end: float | None = None
) -> NDArray[np.float64]:
    """A value for each point of a plot that runs from the first place to the `end`."""
    return np.asarray(np.interp(np.linspace(1, end or places[-1], points_in(width)), places, values, right=np.nan))


def figure(value: float) -> str:
    """In at most five characters."""
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.{int(abs(value) < 9.95 * size)}f}{unit}"[:5]
    if 0 < abs(value) < 0.01:
        return f"{value:.0e}".replace("e-0", "e-")
    return f"{value:.{2 if abs(value) < 1 else int(abs(value) < 9.95)}f}"


def plot(
    curves: Sequence[tuple[NDArray[np.float64], Style]],
    levels: Sequence[tuple[float, Style]],
    marks: Sequence[tuple[float, Style]],
    height: int,
    labels: Sequence[str] = (),
) -> list[Line]:
    """A curve has a value or NaN for each point, and covers those before it. Marks stand at shares of the width.

    A curve's label stands at its end.
    """
    shown = np.concatenate([*(values for values, _ in curves), [level for level, _ in levels]])
    shown = shown[np.isfinite(shown)]
    low, high = (shown.min(), shown.max()) if len(shown) else (0, 0)
    high = high if high > low else low + 1
    width = len(curves[0][0]) // 2
    scale = (4 * height - 1) / (high - low)

    # Two labels that would read alike get a digit more.
    top, bottom = (
        f"{edge:.4g}"[:5] if figure(low) == figure(high) and 1 <= abs(edge) < 1000 else figure(edge)
        for edge in (high, low)
    )
    canvas = Canvas(MARGIN + width, height)
    for y in range(height):
        label = f"{top} ┤" if y == 0 else f"{bottom} ┤" if y == height - 1 else "│"
        canvas.write(0, y, label.rjust(MARGIN), FAINT)
        for share, style in marks:
            canvas.write(MARGIN + int(share * width), y, "┊", style + FAINT)
    for level, style in levels:
        canvas.write(MARGIN, round((high - level) * scale) // 4, "┄" * width, style)
    for values, style in curves:
        rows = np.rint((high - values) * scale)
        previous, every = np.append(rows[0], rows[:-1]), np.arange(4 * height)[:, None]
        lit = (every == rows) | ((every > np.minimum(rows, previous)) & (every < np.maximum(rows, previous)))
        cells = np.einsum("ybxa,ba->yx", lit.reshape(height, 4, width, 2), DOTS)
        for y, x in np.argwhere(cells).tolist():
            canvas.write(MARGIN + x, y, chr(BRAILLE + cells[y, x]), style)
    for label, (values, style) in zip(labels, curves, strict=False):
        if label and len(known := np.flatnonzero(np.isfinite(values))):
            canvas.write(MARGIN + known[-1] // 2, round((high - values[known[-1]]) * scale) // 4, label, style)
    return canvas.lines()
