"""The searchable list from which the operator overrides a step."""

import re
from typing import ClassVar

import numpy as np
from rich.style import Style
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widgets import Input

from ...engine.records import Frame
from ...engine.sim.game import Game
from ..text import AGENT, PLAIN, TEACHER, Line, percent, spread
from ..widgets.panel import Lines
from .dialogs import Dialog

CURSOR = Style(reverse=True)


def search(names: tuple[str, ...], order: list[int], query: str) -> list[int]:
    """Actions that match every word, the closest first. `res ent1` finds Restore Enterprise1."""
    words = query.casefold().split()
    loose = [re.compile(r"\b" + r"\S*?".join(map(re.escape, word)), re.ASCII) for word in words]
    found = []
    for action in order:
        name = names[action].casefold()
        if all(word in name or pattern.search(name) for word, pattern in zip(words, loose, strict=True)):
            closeness = sum(part in f" {name} " for word in words for part in (word, f" {word}", f" {word} "))
            found.append((-closeness, action))
    return [action for _, action in sorted(found, key=lambda match: match[0])]


class Picker(Dialog[int | None]):
    """It draws only the rows in sight, so it is as quick with thousands of actions as with 78."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss"),
        Binding("down", "move(1)"),
        Binding("up", "move(-1)"),
        Binding("pagedown", "move(10)"),
        Binding("pageup", "move(-10)"),
    ]

    def __init__(self, game: Game, frame: Frame) -> None:
        super().__init__()
        self._names, self._frame = game.action_names, frame
        self._query = Input(placeholder="Type to search, as in: res ent1", compact=True, max_length=60)
        self._rows = Lines("actions")
        self._dialog = Vertical(self._query, self._rows, classes="dialog picker")
        self._search()

    def compose(self) -> ComposeResult:
        yield self._dialog

    def reopen(self, frame: Frame) -> None:
        self._frame, self._query.value = frame, ""
        self._search()

    def show(self, frame: Frame) -> None:
        """The engine may play a step more before its pause takes hold."""
        if frame.position != self._frame.position:
            self._frame = frame
            self._search()
            self.refresh()

    def on_input_changed(self) -> None:
        if self._query.value != self._searched:
            self._search()

    def _search(self) -> None:
        decision, none = self._frame.decision, np.zeros(len(self._names), np.float32)
        self._own = decision.agent if decision else none
        self._advice = decision.teacher if decision else None
        order = np.argsort(-self._own - (none if self._advice is None else self._advice), kind="stable").tolist()
        self._searched, self._cursor = self._query.value, 0
        self._found = search(self._names, order, self._searched)
        count = f"{len(self._found):,} of {len(self._names):,} · enter plays" if self._found else "no action matches"
        self._dialog.border_title = "Override episode {}, step {}".format(*self._frame.position)
        self._dialog.border_subtitle = f"{count} · esc cancels"
        self._rows.show(self._draw)

    def _draw(self, width: int, height: int) -> list[Line]:
        first, lines = self._cursor - self._cursor % height, []
        for place, action in enumerate(self._found[first : first + height], first):
            shares = [(f"agent {percent(self._own[action])}", AGENT)]
            if self._advice is not None:
                shares.append((f"  teacher {percent(self._advice[action])}", TEACHER))
            name = (
                (f"▸ {self._names[action]} ", CURSOR) if place == self._cursor else (f"  {self._names[action]}", PLAIN)
            )
            lines.append(spread([name], shares, width))
        return lines

    def action_move(self, rows: int) -> None:
        self._cursor = max(0, min(self._cursor + rows, len(self._found) - 1))
        self._rows.show(self._draw)

    def on_input_submitted(self) -> None:
        self.on_input_changed()
        if self._found and self.is_active:
            self.dismiss(self._found[self._cursor])
