"""The searchable list from which the operator overrides a step."""

import re
from typing import ClassVar

import numpy as np
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

from ...engine.records import Frame
from ...engine.sim.game import Game
from ..text import percent

MOST_SHOWN = 150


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


class Picker(ModalScreen[int | None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss"),
        Binding("down", "move(1)"),
        Binding("up", "move(-1)"),
    ]

    def __init__(self, game: Game, frame: Frame) -> None:
        super().__init__()
        self._names, self._frame = game.action_names, frame
        self._query = Input(placeholder="Type to search, as in: res ent1", compact=True, max_length=60)
        self._options = OptionList(compact=True)
        self._options.can_focus = False
        self._dialog = Vertical(self._query, self._options, classes="dialog picker")
        self._listed = ""

    def compose(self) -> ComposeResult:
        self._list()
        yield self._dialog

    def show(self, frame: Frame) -> None:
        """The engine may play a step more before its pause takes hold."""
        if frame.position != self._frame.position:
            self._frame = frame
            self._list()

    def on_input_changed(self) -> None:
        if self._query.value != self._listed:
            self._list()

    def _list(self) -> None:
        decision, none = self._frame.decision, np.zeros(len(self._names), np.float32)
        own = decision.agent if decision else none
        advice = decision.teacher if decision and decision.teacher is not None else None
        order = np.argsort(-own - (none if advice is None else advice), kind="stable").tolist()
        self._listed = self._query.value
        found = search(self._names, order, self._listed)
        self._options.set_options(
            Option(
                Content.assemble(
                    self._names[action].ljust(34),
                    (f" agent {percent(own[action])}", "ansi_cyan"),
                    ("" if advice is None else f"  teacher {percent(advice[action])}", "ansi_magenta"),
                ),
                id=str(action),
            )
            for action in found[:MOST_SHOWN]
        )
        self._options.highlighted = 0 if found else None
        self._dialog.border_title = "Override episode {}, step {}".format(*self._frame.position)
        count = f"{len(found):,} of {len(self._names):,} · enter plays" if found else "no action matches"
        self._dialog.border_subtitle = f"{count} · esc cancels"

    def action_move(self, direction: int) -> None:
        (self._options.action_cursor_down if direction > 0 else self._options.action_cursor_up)()

    def on_input_submitted(self) -> None:
        self.on_input_changed()
        self._options.action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if self.is_active:
            self.dismiss(int(str(event.option_id)))
