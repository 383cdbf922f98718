"""The base of the console's widgets: they draw lines of styled text, and only changed lines are sent."""

import textwrap
from collections.abc import Callable
from typing import NamedTuple

from rich.cells import set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from ..text import FAINT, PLAIN, STRONG, Line, inert, width_of

ROOMY_COLUMNS = 100


class Lines(Widget):
    ALLOW_SELECT = False

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._draw: Callable[[int, int], list[Line]] = lambda *_: []
        self.lines: list[Line] = []

    def show(self, draw: Callable[[int, int], list[Line]]) -> None:
        """`draw` takes the width and the height, and is called again on a resize."""
        self._draw = draw
        width, height = self.size
        if width and height:
            before, self.lines = self.lines, draw(width, height)
            for row in range(height):
                if before[row : row + 1] != self.lines[row : row + 1]:
                    self.refresh(Region(0, row, width, 1))

    def on_resize(self) -> None:
        self.show(self._draw)

    def render_line(self, y: int) -> Strip:
        line = self.lines[y] if y < len(self.lines) else []
        return Strip([Segment(inert(text), style) for text, style in line]).adjust_cell_length(self.size.width, PLAIN)


class Contents(NamedTuple):
    title: str
    lines: list[Line]
    subtitle: str = ""
    footnote: str = ""


class Panel(Lines):
    """Lines in a border. The border is drawn as lines too, so a new title costs one line, not the whole panel."""

    def __init__(self, id: str, accent: Style = PLAIN) -> None:
        super().__init__(id)
        self._accent = accent + STRONG

    def fill(self, draw: Callable[[int, int], Contents]) -> None:
        def framed(width: int, height: int) -> list[Line]:
            padding = " " if self.app.size.width >= ROOMY_COLUMNS else ""
            inner, rows = max(1, width - 2 - 2 * len(padding)), max(1, height - 2)
            title, lines, subtitle, footnote = draw(inner, rows)
            top = [(f" {title} ", self._accent), (f"· {subtitle} " if subtitle else "", PLAIN)]
            bottom = [(f" {footnote} " if footnote else "", FAINT)]
            body = [*lines[:rows], *[[]] * (rows - len(lines))]
            return [
                [("╭", FAINT), *_fit(top, width - 2, "─"), ("╮", FAINT)],
                *([(f"│{padding}", FAINT), *_fit(line, inner, " "), (f"{padding}│", FAINT)] for line in body),
                [("╰", FAINT), *_fit(bottom, width - 2, "─"), ("╯", FAINT)],
            ]

        self.show(framed)


def _fit(line: Line, width: int, filler: str) -> Line:
    fitted: Line = []
    for text, style in line:
        size = width_of([(text := inert(text), style)])
        if size > width:
            return [*fitted, (set_cell_size(text, width), style)]
        fitted.append((text, style))
        width -= size
    return [*fitted, (filler * width, PLAIN if filler == " " else FAINT)]


def paragraph(text: str, width: int, style: Style = PLAIN) -> list[Line]:
    return [[(line, style)] for line in textwrap.wrap(inert(text[:4000]), width)]
