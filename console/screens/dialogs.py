"""Small screens that stand over the run: help, questions and the jump to a step."""

import re
from collections.abc import Iterable
from typing import ClassVar, TypeVar

from rich.cells import set_cell_size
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

from ...engine.records import Position
from ..text import FAINT, inert, inert_lines
from ..widgets.panel import Lines

Result = TypeVar("Result")

LEGEND = """
Map       ○ clean  ◌ unsure  ◐ user  ● root  ✖ service down  ★ critical
          ☠ red's foothold  ? scan  ! exploit  ⊘ isolated  # blocked
Agent     own: its probabilities  mask: after the teacher's mask
          ▸ its pick  ◆ the teacher's advice  ◈ both
Timeline  blue's move, who chose it, red's move, and the raw reward"""


def _keys(keys: Iterable[tuple[str, str]], gap: str, width: int = 0) -> Content:
    return Content(gap).join(Content.assemble((key.ljust(width), "bold ansi_blue"), f" {does}") for key, does in keys)


class Dialog(ModalScreen[Result]):
    """It shows the screen behind it as faint text. Textual's own see-through background takes 20 ms to draw."""

    def on_screen_resume(self) -> None:
        self.refresh()

    def render_line(self, y: int) -> Strip:
        lines = (widget.lines[y - top] for widget, top in self._behind if 0 <= y - top < len(widget.lines))
        row = (text for line in lines for text, _ in line)
        return Strip([Segment(set_cell_size(inert("".join(row)), self.size.width), FAINT)], self.size.width)

    def render_lines(self, crop: Region) -> list[Strip]:
        self._behind = [(widget, widget.region.y) for widget in self.app.screen_stack[1].walk_children(Lines)]
        return super().render_lines(crop)


class Help(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,question_mark,q", "dismiss")]

    def __init__(self, bindings: Iterable[BindingType], legend: bool) -> None:
        super().__init__()
        self._keys = [(b.key_display or b.key, b.tooltip) for b in bindings if isinstance(b, Binding) and b.tooltip]
        self._legend = legend

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Help", "? closes"
            yield Static(_keys(self._keys, "\n", 9))
            if self._legend:
                yield Static(Content(LEGEND))


class Question(Dialog[str | None]):
    """Says something and takes one of a few keys. Esc gives none."""

    def __init__(self, title: str, text: str, answers: dict[str, str]) -> None:
        super().__init__()
        self._title, self._text, self._answers = title, text, answers

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title = self._title
            yield Static(Content(inert_lines(self._text[-1200:]) + "\n"))
            yield Static(_keys(self._answers.items(), "   "))

    def on_key(self, event: events.Key) -> None:
        if event.key in (*self._answers, "escape") and self.is_active:
            event.stop()
            self.dismiss(None if event.key == "escape" else event.key)


class Jump(Dialog[Position | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]

    def __init__(self, episode: int) -> None:
        super().__init__()
        self._episode = episode

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Jump", "enter goes · esc cancels"
            yield Input(placeholder="41 for an episode, 41:12 for its step 12, :12 for a step here", compact=True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if not self.is_active:
            return
        if match := re.fullmatch(r"(\d{1,15})?\s*(?:[:. ]\s*(\d{1,15}))?", event.value.strip(), re.ASCII):
            self.dismiss(Position(int(match[1] or self._episode), int(match[2] or 1)) if match[0] else None)
        else:
            self.query_one(".dialog").border_subtitle = "write an episode, or episode:step"
