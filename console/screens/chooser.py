"""A searchable list to choose from."""

import re
from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.widgets import Input

from ..text import FAINT, PLAIN, Line, first_that_fits, spread
from ..widgets.rows import ROW_KEYS, Rows
from .dialogs import Dialog, label


def search(names: Sequence[str], order: Sequence[int], query: str) -> list[int]:
    """Those that match every word, the closest first. `res ent1` finds Restore Enterprise1."""
    if not (words := query.casefold().split()):
        return list(order)
    # Each letter takes its first chance, so that no name makes the search slow.
    loose = [
        re.compile(r"\b" + re.escape(w[0]) + "".join(rf"[^\s{re.escape(c)}]*+{re.escape(c)}" for c in w[1:]))
        for w in words
    ]
    found = []
    for place in order:
        name = names[place].casefold()
        if all(word in name or pattern.search(name) for word, pattern in zip(words, loose, strict=True)):
            closeness = sum(part in f" {name} " for word in words for part in (word, f" {word}", f" {word} "))
            found.append((-closeness, place))
    return [place for _, place in sorted(found, key=lambda match: match[0])]


class Chooser(Dialog[int | None]):
    """It is mounted once, and filled anew each time that it is opened."""

    BINDINGS: ClassVar[list[BindingType]] = [*ROW_KEYS]

    def __init__(self) -> None:
        super().__init__()
        self._query = Input(compact=True, max_length=60)
        self.rows = Rows(lambda place, width: self._draw(self.found[place], width), lambda width: self._heading(width))
        self._box = Vertical(self._query, self.rows, classes="dialog chooser")
        self.found: list[int] = []
        self.on_view: Callable[[], None] = lambda: None
        self.offer("", "", [])

    def compose(self) -> ComposeResult:
        yield self._box

    def offer(
        self,
        title: str,
        verb: str,
        names: Sequence[str],
        draw: Callable[[int, int], Line] | None = None,
        order: Sequence[int] | None = None,
        heading: Callable[[int], list[Line]] = lambda _: [],
        hint: str = "Type to search",
    ) -> None:
        """`verb` says what enter does. `draw` takes a name's number and the width."""
        self._title, self._verb, self._names, self._heading = title, verb, names, heading
        self._draw = draw or (lambda place, width: [(first_that_fits(width, names[place]), PLAIN)])
        self._searched = ""
        if self.is_mounted:
            self._query.value = ""
        self._query.placeholder = hint
        self.reorder(range(len(names)) if order is None else order)

    def title_starts(self, words: str) -> bool:
        return self._title.startswith(words)

    def reorder(self, order: Sequence[int], title: str | None = None) -> None:
        self._order, self._title = order, title or self._title
        self.found = search(self._names, order, self._searched)
        count = f"{len(self.found):,} of {len(self._names):,} · enter {self._verb}" if self.found else "nothing matches"
        label(self._box, self._title, f"{count} · esc cancels")
        self.rows.fill(len(self.found), 0)

    def on_input_changed(self) -> None:
        if self._query.value != self._searched:
            self._searched = self._query.value
            self.reorder(self._order)
            self.on_view()

    def action_move(self, rows: int) -> None:
        self.rows.move(rows)
        self.on_view()

    def on_rows_moved(self, event: Rows.Moved) -> None:
        self.on_input_submitted() if event.chosen else self.on_view()

    def on_input_submitted(self) -> None:
        self.on_input_changed()
        if self.found and self.is_active:
            self.dismiss(self.found[self.rows.cursor])


def with_notes(names: Sequence[str], notes: Sequence[str]) -> Callable[[int, int], Line]:
    def draw(place: int, width: int) -> Line:
        name = first_that_fits(width - len(notes[place]) - 1, names[place])
        return spread([(name, PLAIN)], [(notes[place], FAINT)], width)

    return draw
