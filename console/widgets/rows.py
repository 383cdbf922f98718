"""A list with a cursor. It draws only the rows in sight, so it is as quick with thousands as with ten."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from rich.cells import cell_len, set_cell_size
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.message import Message

from ..text import PLAIN, Line, width_of
from .panel import Lines

CURSOR = Style(reverse=True)
# For a screen whose `rows` they move.
ROW_KEYS = [
    Binding("down", "move(1)", key_display="↑ ↓", tooltip="move; also pageup and pagedown"),
    Binding("up", "move(-1)"),
    Binding("pagedown", "move(10)"),
    Binding("pageup", "move(-10)"),
]
# A page's letters have priority. Without it, its arrows would be overtaken by a letter typed just after.
PAGE_ROW_KEYS = [replace(binding, priority=True) for binding in ROW_KEYS]


class Rows(Lines):
    class Moved(Message):
        """By the mouse. A click on the row under the cursor chooses it."""

        def __init__(self, chosen: bool) -> None:
            super().__init__()
            self.chosen = chosen

    def __init__(
        self, draw_row: Callable[[int, int], Line], heading: Callable[[int], list[Line]] = lambda _: []
    ) -> None:
        """`draw_row` takes a row's number and the width."""
        super().__init__("rows")
        self._draw_row, self._heading = draw_row, heading
        self.count = self.cursor = 0
        self.in_sight = range(0)
        self._top = 0

    def fill(self, count: int, cursor: int | None = None) -> None:
        self.count = count
        self.cursor = max(0, min(self.cursor if cursor is None else cursor, count - 1))
        self.show(self._page)

    def move(self, rows: int) -> None:
        self.fill(self.count, self.cursor + rows)

    def _page(self, width: int, height: int) -> list[Line]:
        lines = self._heading(width)
        self._top, room = len(lines), max(1, height - len(lines))
        first = self.cursor - self.cursor % room
        self.in_sight = range(first, min(first + room, self.count))
        for place in self.in_sight:
            row = self._draw_row(place, width - 2)
            chosen = [("▸ ", CURSOR), *((text, CURSOR) for text, _ in row), (" " * (width - 2 - width_of(row)), CURSOR)]
            lines.append(chosen if place == self.cursor else [("  ", PLAIN), *row])
        return lines

    def on_click(self, event: events.Click) -> None:
        if (place := self.in_sight.start + event.y - self._top) in self.in_sight:
            chosen = place == self.cursor
            self.fill(self.count, place)
            self.post_message(self.Moved(chosen))

    def on_mouse_scroll_down(self, event: events.MouseEvent, rows: int = 1) -> None:
        event.stop()
        self.move(rows)
        self.post_message(self.Moved(chosen=False))

    def on_mouse_scroll_up(self, event: events.MouseEvent) -> None:
        self.on_mouse_scroll_down(event, -1)


def cell(text: str, width: int) -> str:
    """Exactly so wide, and visibly cut if it must be."""
    return set_cell_size(text, width) if cell_len(text) <= width else set_cell_size(text, max(0, width - 1)) + "…"


def aligned(rows: Sequence[Sequence[str]], most: int = 200) -> list[str]:
    widths = [
        min(most, max(cell_len(row[n]) for row in rows if n < len(row))) for n in range(max(map(len, rows), default=0))
    ]
    return ["  ".join(map(cell, row, widths)).rstrip() for row in rows]
