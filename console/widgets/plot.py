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


def plot(
    curves: Sequence[tuple[NDArray[np.float64], Style]],
    levels: Sequence[tuple[float, Style]],
    marks: Sequence[tuple[float, Style]],
    height: int,
) -> list[Line]:
    """A curve has a value or NaN for each point, and covers those before it. Marks stand at shares of the width."""
    shown = np.concatenate([*(values for values, _ in curves), [level for level, _ in levels]])
    low, high = np.floor(np.nanmin(shown)), np.floor(np.nanmax(shown)) + 1
    width = len(curves[0][0]) // 2
    scale = (4 * height - 1) / (high - low)

    canvas = Canvas(MARGIN + width, height)
    for y in range(height):
        label = f"{high:.0f} ┤" if y == 0 else f"{low:.0f} ┤" if y == height - 1 else "│"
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
    return canvas.lines()
