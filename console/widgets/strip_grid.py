"""One of the post-mortem's two grids of hosts by steps."""

import math
from collections.abc import Sequence
from itertools import count, groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.style import Style

from ..text import FAINT
from .canvas import Canvas
from .signs import LOST, Sign

AT_CURSOR = Style(reverse=True)

# Indices into a list of signs that runs from the mildest to the gravest.
Levels = NDArray[np.int64]


class Grid(NamedTuple):
    """Each of its `columns` holds some steps, counted from 0, and is `cell` characters wide."""

    canvas: Canvas
    corner: tuple[int, int]
    columns: Sequence[range]
    cell: int
    cursor: int

    @property
    def x(self) -> int:
        return self.corner[0]

    @property
    def y(self) -> int:
        return self.corner[1]

    def steps_at(self) -> dict[int, int]:
        cells = range(len(self.columns) * self.cell)
        return {self.x + offset: self.columns[offset // self.cell].start + 1 for offset in cells}

    def _column_of(self, step: int) -> int | None:
        first = self.columns[0]
        return (step - 1 - first.start) // len(first) if first.start < step <= self.columns[-1].stop else None

    def _gravest(self, levels: Levels) -> list[int]:
        starts = [steps.start for steps in self.columns]
        return list(np.maximum.reduceat(levels[: self.columns[-1].stop], starts).tolist())

    def _write(self, column: int, offset: int, row: int, text: str, style: Style) -> None:
        if self.cursor - 1 in self.columns[column]:
            style = style + AT_CURSOR
        self.canvas.write(self.x + column * self.cell + offset, self.y + row, text, style)

    def row(self, row: int, levels: Levels, signs: Sequence[Sign], solid: bool = False) -> None:
        gravest, column = self._gravest(levels), 0
        for level, alike in groupby(gravest):
            sign, length = signs[level], len(list(alike))
            text = sign.glyph.ljust(self.cell, sign.glyph if solid and level else " ")
            self.canvas.write(self.x + column * self.cell, self.y + row, text * length, sign.style)
            column += length
        # A bar in reverse would read as its opposite, so the cursor passes it by.
        if (pointed := self._column_of(self.cursor)) is not None and not (solid and gravest[pointed]):
            sign = signs[gravest[pointed]]
            self._write(pointed, 0, row, sign.glyph.ljust(min(2, self.cell)), sign.style)

    def overlay(self, row: int, levels: Levels, signs: Sequence[Sign]) -> None:
        """Write these signs beside those in the row or, if a column has room for only one, over them."""
        for column, level in enumerate(self._gravest(levels)):
            if level:
                self._write(column, min(1, self.cell - 1), row, signs[level].glyph, signs[level].style)

    def ruler(self, lost_at: int | None) -> None:
        """Number some steps, each from its own column on, and point at the one at which the episode was lost."""
        first, last, width = self.columns[0].start + 1, self.columns[-1].stop, len(self.columns) * self.cell
        least = (len(str(last)) + 2) * len(self.columns[0]) / self.cell
        every = next(step for power in count() for digit in (1, 2, 5) if (step := digit * 10**power) >= least)
        taken: set[int] = set()
        if lost_at and (column := self._column_of(lost_at)) is not None:
            self.canvas.write(self.x + column * self.cell, self.y + 1, LOST.glyph, LOST.style)
            taken.update((column * self.cell - 1, column * self.cell))  # A number just before it would read as its own.
        for step in [*range(math.ceil(first / every) * every, last + 1, every), first]:
            start, label = (step - first) // len(self.columns[0]) * self.cell, str(step)
            if start + len(label) <= width + 1 and taken.isdisjoint(range(start, start + len(label))):
                taken.update(range(start - 1, start + len(label) + 1))
                self.canvas.write(self.x + start, self.y + 1, label, FAINT)
