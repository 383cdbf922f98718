"""A list with a cursor, and functions that set text in columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest

from rich.cells import cell_len, set_cell_size
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.message import Message

from ..text import PLAIN, Line, width_of
from .panel import Lines

CURSOR = Style(reverse=True)
# A screen that has these keys defines `action_move`.
ROW_KEYS = [
    Binding("down", "move(1)", key_display="↑ ↓", tooltip="move; also pageup and pagedown"),
    Binding("up", "move(-1)"),
    Binding("pagedown", "move(10)"),
    Binding("pageup", "move(-10)"),
]
# A page's letters have priority. Without it, its arrows would be overtaken by a letter typed just after.
PAGE_ROW_KEYS = [replace(binding, priority=True) for binding in ROW_KEYS]


class Rows(Lines):
    """A list with a cursor. It asks only for the rows in sight, so it is as quick with thousands as with ten.

    Filling it with 2,400 rows takes 3.5 ms, where Textual's `OptionList` takes 34 ms (benchmarks/textual_parts.py).
    """

    class Moved(Message):
        """Says that the mouse moved the cursor. A click on the row that already has the cursor chooses that row."""

        def __init__(self, chosen: bool) -> None:
            super().__init__()
            self.chosen = chosen

    def __init__(
        self, draw_row: Callable[[int, int], Line], heading: Callable[[int], list[Line]] = lambda _: [], unlit: str = ""
    ) -> None:
        """`draw_row` draws a row from its index and the width, and `heading` draws the lines above the rows.

        The cursor leaves alone any part of its row that starts with one of the `unlit` characters. It would turn a
        sparkline upside down.
        """
        super().__init__("rows")
        self._draw_row = draw_row
        self._heading = heading
        self._unlit = tuple(unlit)
        self.count = 0
        self.cursor = 0
        self.in_sight = range(0)
        self._heading_height = 0

    def fill(self, count: int, cursor: int | None = None) -> None:
        """Show this many rows. Unless a `cursor` is given, it stays where it is."""
        self.count = count
        self.cursor = max(0, min(self.cursor if cursor is None else cursor, count - 1))
        self.redraw()

    def redraw(self) -> None:
        self.show(self._page)

    def move(self, rows: int) -> None:
        self.fill(self.count, self.cursor + rows)

    def _page(self, width: int, height: int) -> list[Line]:
        lines = self._heading(width)
        self._heading_height = len(lines)
        page_size = max(1, height - len(lines))
        first = self.cursor - self.cursor % page_size
        self.in_sight = range(first, min(first + page_size, self.count))
        for index in self.in_sight:
            row = self._draw_row(index, width - 2)
            if index == self.cursor:
                lit = [(text, style if text.startswith(self._unlit) else CURSOR) for text, style in row]
                lines.append([("▸ ", CURSOR), *lit, (" " * (width - 2 - width_of(row)), CURSOR)])
            else:
                lines.append([("  ", PLAIN), *row])
        return lines

    def on_click(self, event: events.Click) -> None:
        if (index := self.in_sight.start + event.y - self._heading_height) in self.in_sight:
            chosen = index == self.cursor
            self.fill(self.count, index)
            self.post_message(self.Moved(chosen))

    def on_mouse_scroll_down(self, event: events.MouseEvent) -> None:
        self._turn_wheel(event, 1)

    def on_mouse_scroll_up(self, event: events.MouseEvent) -> None:
        self._turn_wheel(event, -1)

    def _turn_wheel(self, event: events.MouseEvent, rows: int) -> None:
        event.stop()
        self.move(rows)
        self.post_message(self.Moved(chosen=False))


def cell(text: str, width: int) -> str:
    """Pad text to exactly this width. If it is longer, cut it and end it with an ellipsis."""
    return set_cell_size(text, width) if cell_len(text) <= width else set_cell_size(text, max(0, width - 1)) + "…"


def aligned(rows: Sequence[Sequence[str]], most: int = 200) -> list[str]:
    """Set rows of text in columns, each as wide as its widest cell but no wider than `most`."""
    widths = [min(most, max(map(cell_len, column))) for column in zip_longest(*rows, fillvalue="")]
    return ["  ".join(map(cell, row, widths)).rstrip() for row in rows]
