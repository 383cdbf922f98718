"""Small screens that stand over a page: something to read, a question, and a line to type."""

import textwrap
from collections.abc import Callable, Iterable
from typing import ClassVar, TypeVar

from rich.cells import chop_cells, set_cell_size
from rich.segment import Segment
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.geometry import Region
from textual.screen import ModalScreen
from textual.strip import Strip
from textual.widgets import Input, Static

from ...engine.errors import InputError
from ..text import FAINT, Line, inert, inert_lines, width_of
from ..widgets.panel import Lines, paragraph

Result = TypeVar("Result")


class Dialog(ModalScreen[Result]):
    """It shows the page behind it as faint text. Textual's own see-through background takes 20 ms to draw."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]

    def on_screen_resume(self) -> None:
        self.refresh()

    def render_line(self, y: int) -> Strip:
        lines = (widget.lines[y - top] for widget, top in self._behind if 0 <= y - top < len(widget.lines))
        row = (text for line in lines for text, _ in line)
        return Strip([Segment(set_cell_size(inert("".join(row)), self.size.width), FAINT)], self.size.width)

    def render_lines(self, crop: Region) -> list[Strip]:
        page = next(screen for screen in reversed(self.app.screen_stack) if not screen.is_modal)
        self._behind = [(widget, widget.region.y) for widget in page.walk_children(Lines)]
        return super().render_lines(crop)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self and self.is_active:
            self.dismiss()


def label(box: Vertical, title: str, subtitle: str) -> None:
    box.border_title, box.border_subtitle = Content(inert(title)), Content(inert(subtitle))


class Reading(Dialog[None]):
    """Lines to scroll through. Only those in sight are drawn."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,question_mark,enter", "dismiss"),
        *(
            Binding(key, f"scroll({rows})")
            for key, rows in (("down", 1), ("up", -1), ("pagedown,space", 15), ("pageup", -15))
        ),
        *(Binding(key, f"scroll({rows})") for key, rows in (("end", 1 << 30), ("home", -(1 << 30)))),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._text = Lines("reading")
        self._box = Vertical(self._text, classes="dialog reading")
        self._title, self._lines, self._first = "", list[Line](), 0
        self._folded: tuple[int, list[Line]] = 0, []

    def compose(self) -> ComposeResult:
        yield self._box

    def read(self, title: str, lines: list[Line]) -> None:
        self._title, self._lines, self._first, self._folded = title, lines, 0, (0, [])
        label(self._box, title, "esc closes")
        self.action_scroll(0)

    def action_scroll(self, rows: int) -> None:
        self._first += rows
        self._text.show(self._page)

    def on_mouse_scroll_down(self) -> None:
        self.action_scroll(3)

    def on_mouse_scroll_up(self) -> None:
        self.action_scroll(-3)

    def _page(self, width: int, height: int) -> list[Line]:
        if self._folded[0] != width:
            self._folded = width, [part for line in self._lines[:5000] for part in _fold(line, width)]
        lines = self._folded[1]
        self._first = max(0, min(self._first, len(lines) - height))
        where = f"↑↓ {self._first + 1}-{self._first + height} of {len(lines)} · " * (len(lines) > height)
        label(self._box, self._title, f"{where}esc closes")
        return lines[self._first : self._first + height]


def _fold(line: Line, width: int) -> list[Line]:
    """Nothing is dropped, not even a space: a prompt must be seen exactly."""
    if width_of(line) <= width:
        return [line]
    text = "".join(text for text, _ in line)[:20_000]
    rows = textwrap.wrap(inert(text), width, drop_whitespace=False, break_on_hyphens=False)
    return [[(part, line[-1][1])] for row in rows for part in chop_cells(row, width)]


def prose(text: str) -> list[Line]:
    return [line for part in text.splitlines() for line in paragraph(part, 72) or [[]]]


def _keys(keys: Iterable[tuple[str, str]]) -> Content:
    return Content("   ").join(Content.assemble((key, "bold ansi_blue"), f" {does}") for key, does in keys)


class Question(Dialog[str | None]):
    """Says something and takes one of a few keys. Esc gives none."""

    def __init__(self, title: str, text: str, answers: dict[str, str]) -> None:
        super().__init__()
        self._title, self._text, self._answers = title, text, answers

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title = Content(inert(self._title))
            yield Static(Content(inert_lines(self._text[-1200:]) + "\n"))
            yield Static(_keys(self._answers.items()))

    def on_key(self, event: events.Key) -> None:
        if event.key in self._answers and self.is_active:
            event.stop()
            self.dismiss(event.key)


class Entry(Dialog[None]):
    """A line to type. `take` acts on it, or raises an `InputError`, which is shown while the line stays."""

    def __init__(self, title: str, hint: str, take: Callable[[str], None], value: str = "") -> None:
        super().__init__()
        self._take, self._problem = take, Static(classes="problem")
        self._box = Vertical(Input(inert(value), hint, compact=True, max_length=500), self._problem, classes="dialog")
        label(self._box, title, "enter confirms · esc cancels")

    def compose(self) -> ComposeResult:
        yield self._box

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if not self.is_active:
            return
        try:
            self._take(event.value.strip())
        except InputError as error:
            self._problem.update(Content(inert(str(error))))
        else:
            self.dismiss()
