"""The base of the console's widgets: they draw lines of styled text, and only changed lines are sent."""

import re
import textwrap
from collections.abc import Callable
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from ..text import FAINT, KEY, PLAIN, STRONG, Line, inert, width_of

# In a terminal of at least this width, panels have a space inside their borders.
ROOMY_COLUMNS = 100
LONGEST_PARAGRAPH = 4000
SHORTCUTS = "¹²³⁴⁵⁶⁷⁸⁹"


class Lines(Widget):
    """A widget that shows whatever lines a function draws for its size. It repaints only the lines that change."""

    ALLOW_SELECT = False

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._draw: Callable[[int, int], list[Line]] = lambda *_: []
        self.lines: list[Line] = []

    def show(self, draw: Callable[[int, int], list[Line]]) -> None:
        """Show the lines that `draw` returns for a width and a height. It is called again after each resize."""
        self._draw = draw
        width, height = self.size
        if width and height:
            before = self.lines
            self.lines = draw(width, height)
            for row in range(height):
                if before[row : row + 1] != self.lines[row : row + 1]:
                    self.refresh(Region(0, row, width, 1))

    def on_resize(self) -> None:
        self.show(self._draw)

    def on_show(self) -> None:
        self.show(self._draw)

    def render_line(self, y: int) -> Strip:
        line = self.lines[y] if y < len(self.lines) else []
        return Strip([Segment(inert(text), style) for text, style in line]).adjust_cell_length(self.size.width, PLAIN)


class Contents(NamedTuple):
    """What a panel shows. The title and subtitle go in its top border, and the footnote in its bottom border."""

    title: str
    lines: list[Line]
    subtitle: str = ""
    footnote: str = ""


class Panel(Lines):
    """Lines inside a border with titles.

    The border is drawn as lines too, so a new title repaints one line. That takes 1.8 ms, against 3.1 ms with
    Textual's border (benchmarks/textual_parts.py).
    """

    def __init__(self, id: str, accent: Style = PLAIN) -> None:
        super().__init__(id)
        self._accent = accent + STRONG
        self.shortcut = " "  # The key that hides the panel, if one does, stands before its title.

    def fill(self, draw: Callable[[int, int], Contents]) -> None:
        """Show the contents that `draw` returns for the width and the height inside the border."""

        def framed(width: int, height: int) -> list[Line]:
            padding = " " if self.app.size.width >= ROOMY_COLUMNS else ""
            inner_width = max(1, width - 2 - 2 * len(padding))
            inner_height = max(1, height - 2)
            title, lines, subtitle, footnote = draw(inner_width, inner_height)
            top = [(self.shortcut, KEY), (f"{title} ", self._accent), (f"· {subtitle} " if subtitle else "", PLAIN)]
            bottom = [(f" {footnote} " if footnote else "", FAINT)]
            rows = [[("╭", FAINT), *fitted(top, width - 2, "─"), ("╮", FAINT)]]
            for line in padded(lines, inner_height)[:inner_height]:
                rows.append([(f"│{padding}", FAINT), *fitted(line, inner_width), (f"{padding}│", FAINT)])
            rows.append([("╰", FAINT), *fitted(bottom, width - 2, "─"), ("╯", FAINT)])
            return rows

        self.show(framed)


def fitted(line: Line, width: int, filler: str = " ") -> Line:
    """Cut a line to this width, or fill it up to it."""
    kept: Line = []
    for raw_text, style in line:
        text = inert(raw_text)
        size = cell_len(text)
        if size > width:
            return [*kept, (set_cell_size(text, width), style)]
        kept.append((text, style))
        width -= size
    return [*kept, (filler * width, PLAIN if filler == " " else FAINT)]


def padded(lines: list[Line], height: int) -> list[Line]:
    """Add blank lines until there are at least `height`."""
    return lines + [[] for _ in range(height - len(lines))]


def flowed(line: Line, width: int) -> list[Line]:
    """Wrap a line of several styles at its spaces."""
    lines: list[Line] = [[]]
    for text, style in line:
        for word in re.findall(r"\s*\S+\s*", text):
            if lines[-1] and width_of(lines[-1]) + cell_len(word.rstrip()) > width:
                lines.append([])
            lines[-1].append((word if lines[-1] else word.lstrip(), style))
    return lines


def paragraph(text: str, width: int, style: Style = PLAIN) -> list[Line]:
    return [[(line, style)] for line in textwrap.wrap(inert(text[:LONGEST_PARAGRAPH]), width)]
