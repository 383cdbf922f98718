"""Small screens that stand over a page: something to read, a question, and a line to type."""

import sys
import textwrap
from collections.abc import Callable, Iterable
from typing import ClassVar, TypeVar

from rich.cells import chop_cells, set_cell_size
from rich.segment import Segment
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.geometry import Region
from textual.screen import ModalScreen
from textual.strip import Strip
from textual.widgets import Input, Label, Static

from ...engine.errors import InputError
from ...engine.store.records import RunHeader
from ..text import FAINT, Line, inert, inert_lines, width_of
from ..widgets.panel import Lines, paragraph

Result = TypeVar("Result")

# Text from a run's file can be of any length, so a dialog shows no more than this.
MOST_LINES = 5000
LONGEST_LINE = 20_000
LONGEST_QUESTION = 1200
REVEALS = "That reveals the truth, and blind play cannot be taken up again."
# These have priority, so that what is typed just after a tab goes to the next field.
FIELD_KEYS = [
    Binding("tab,down", "app.focus_next", key_display="↑ ↓ tab", tooltip="move between fields", priority=True),
    Binding("shift+tab,up", "app.focus_previous", priority=True),
]


class Dialog(ModalScreen[Result]):
    """A box over a page, which esc or a click outside it closes. As on a page, q quits, unless it is being typed.

    It draws the page behind it as faint text. It then opens in 3.6 ms, against 5.7 ms with Textual's see-through
    background (benchmarks/textual_parts.py).
    """

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss"), Binding("q", "app.quit")]

    def on_screen_resume(self) -> None:
        self.refresh()

    def render_line(self, y: int) -> Strip:
        text = ""
        for widget, top in self._behind:
            if 0 <= y - top < len(widget.lines):
                text += "".join(part for part, _ in widget.lines[y - top])
        return Strip([Segment(set_cell_size(inert(text), self.size.width), FAINT)], self.size.width)

    def render_lines(self, crop: Region) -> list[Strip]:
        page = next(screen for screen in reversed(self.app.screen_stack) if not screen.is_modal)
        self._behind = [(widget, widget.region.y) for widget in page.walk_children(Lines) if widget.region]
        return super().render_lines(crop)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self and self.is_active:
            self.dismiss()


def set_titles(box: Vertical, title: str, subtitle: str) -> None:
    box.border_title = Content(inert(title))
    box.border_subtitle = Content(inert(subtitle))


class Reading(Dialog[None]):
    """A dialog with lines to scroll through. It is mounted once, and draws only the lines in sight.

    It opens 200 lines in 9 ms, where Textual's `VerticalScroll` takes 24 ms (benchmarks/textual_parts.py).
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "dismiss"),
        Binding("down", "scroll(1)"),
        Binding("up", "scroll(-1)"),
        Binding("pagedown,space", "scroll(15)"),
        Binding("pageup", "scroll(-15)"),
        Binding("end", f"scroll({sys.maxsize})"),
        Binding("home", f"scroll({-sys.maxsize})"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._text = Lines("reading")
        self._box = Vertical(self._text, classes="dialog reading")
        self._title = ""
        self._draw: Callable[[int], list[Line]] = lambda _: []
        self._folded: list[Line] = []
        self._folded_width: int | None = None
        self._start = 0
        self._folded_start = 0
        self._first = 0  # the first of the folded lines that is in sight, counted from the start

    def compose(self) -> ComposeResult:
        yield self._box

    def read(
        self, title: str, lines: list[Line] | Callable[[int], list[Line]], keep_place: bool = False, start: int = 0
    ) -> None:
        """Show these lines, or those that a function draws for the dialog's width, from the index `start`."""
        self._title = title
        self._draw = lines if callable(lines) else lambda _: _not_too_many(lines)
        self._folded_width = None
        self._start = start
        if not keep_place:
            self._first = 0
        set_titles(self._box, title, "esc closes")
        self.action_scroll(0)

    def action_scroll(self, rows: int) -> None:
        self._first += rows
        self._text.show(self._page)

    def on_mouse_scroll_down(self) -> None:
        self.action_scroll(3)

    def on_mouse_scroll_up(self) -> None:
        self.action_scroll(-3)

    def _page(self, width: int, height: int) -> list[Line]:
        if self._folded_width != width:
            parts = [_fold(line, width) for line in self._draw(width)]
            self._folded = [part for line in parts for part in line]
            self._folded_start = sum(map(len, parts[: self._start]))
            self._folded_width = width
        total, start = len(self._folded), self._folded_start
        top = max(0, min(start + self._first, max(start, total - height)))
        self._first = top - start
        where = f"↑↓ {top + 1}-{min(total, top + height)} of {total} · " if top or total > height else ""
        set_titles(self._box, self._title, f"{where}esc closes")
        return self._folded[top : top + height]


class Help(Reading):
    """The dialog that holds a page's help. It is wider than the others, so that it has room for two columns."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark", "dismiss")]


def _not_too_many(lines: list[Line]) -> list[Line]:
    if len(lines) <= MOST_LINES:
        return lines
    return [*lines[:MOST_LINES], [(f"… and {len(lines) - MOST_LINES:,} more lines.", FAINT)]]


def _fold(line: Line, width: int) -> list[Line]:
    """Break a line to fit the width. Even spaces are kept, because a prompt must be seen exactly."""
    if width_of(line) <= width:
        return [line]
    text = "".join(text for text, _ in line)[:LONGEST_LINE]
    rows = textwrap.wrap(inert(text), width, drop_whitespace=False, break_on_hyphens=False)
    return [[(part, line[-1][1])] for row in rows for part in chop_cells(row, width)]


def prose(text: str) -> list[Line]:
    """Wrap text to the width of a dialog, keeping its blank lines."""
    return [line for part in text.splitlines() for line in paragraph(part, 72) or [[]]]


def _keys(keys: Iterable[tuple[str, str]]) -> Content:
    return Content("   ").join(Content.assemble((key, "bold ansi_blue"), f" {does}") for key, does in keys)


class Question(Dialog[str | None]):
    """A dialog that says something and waits for one of a few keys. Its result is that key, or None after esc."""

    def __init__(self, title: str, text: str, answers: dict[str, str]) -> None:
        super().__init__()
        self._title = title
        self._text = text
        self._answers = answers

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title = Content(inert(self._title))
            yield Static(Content(inert_lines(self._text[-LONGEST_QUESTION:]) + "\n"))
            yield Static(_keys(self._answers.items()))

    def on_key(self, event: events.Key) -> None:
        if event.key in self._answers and self.is_active:
            event.stop()
            self.dismiss(event.key)


class Fields(Dialog[None]):
    """A dialog with some lines to type, which enter hands to `submit` by their labels.

    If `submit` raises an `InputError`, the dialog shows it and stays open.
    """

    BINDINGS: ClassVar[list[BindingType]] = [*FIELD_KEYS]

    def __init__(
        self, title: str, fields: dict[str, tuple[str, str]], submit: Callable[[dict[str, str]], None]
    ) -> None:
        """Each of the `fields` has a label, what it holds at first, and a hint that shows while it is empty."""
        super().__init__()
        self._submit = submit
        self._inputs = {
            label: Input(inert(value), hint, compact=True, max_length=500) for label, (value, hint) in fields.items()
        }
        rows = (labelled(label, field) if label else field for label, field in self._inputs.items())
        self._problem = Static(classes="problem")
        self._box = Vertical(*rows, self._problem, classes="dialog")
        moves = "tab moves · " if len(fields) > 1 else ""
        set_titles(self._box, title, f"{moves}enter confirms · esc cancels")

    def compose(self) -> ComposeResult:
        yield self._box

    def on_input_submitted(self) -> None:
        if not self.is_active:
            return
        try:
            self._submit({label: field.value.strip() for label, field in self._inputs.items()})
        except InputError as error:
            self._problem.update(Content(inert(str(error))))
        else:
            self.dismiss()


class Entry(Fields):
    """A dialog with just one line to type."""

    def __init__(self, title: str, hint: str, submit: Callable[[str], None], value: str = "") -> None:
        super().__init__(title, {"": (value, hint)}, lambda typed: submit(typed[""]))


def labelled(label: str, field: Input) -> Horizontal:
    return Horizontal(Label(label), field, classes="field")


def stop_question(name: str, header: RunHeader) -> Question:
    """Return the question whether to stop a run, which `y` confirms."""
    text = "Its log and its agent are kept, and it can be resumed."
    if header.spec.emulate:
        text = "Its log is kept, but an emulated run cannot be resumed."
    if header.withheld:
        text = f"Stopping ends this blind run. {REVEALS}\n\n{text}"
    return Question(f"Stop {name}?", text, {"y": "stop", "n": "carry on"})
