"""A searchable list to choose from."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widgets import Input

from ..text import FAINT, PLAIN, Line, first_that_fits, spread
from ..widgets.rows import ROW_KEYS, Rows
from .dialogs import Dialog, set_titles

_NUMBER = re.compile(r"\d+")


def search(names: Sequence[str], order: Sequence[int], query: str) -> list[int]:
    """Return the indices in `order` whose names match every word of the query, with the closest matches first.

    A word matches if the name contains it, or if it abbreviates a word of the name: `res ent1` finds Restore
    Enterprise1. This takes 2.5 ms for 2,400 names, where Textual's fuzzy matcher takes 5.4 ms
    (benchmarks/textual_parts.py).
    """
    if not (words := query.casefold().split()):
        return list(order)
    patterns = [_abbreviation_pattern(word) for word in words]
    numbers = _NUMBER.findall(query)  # so `ret 4` puts drone_4 before drone_14
    closeness: dict[int, int] = {}
    for index in order:
        name = names[index].casefold()
        if all(word in name or pattern.search(name) for word, pattern in zip(words, patterns, strict=True)):
            # A word scores once for being in the name, again for starting one of its words, and again for being one.
            closeness[index] = sum(part in f" {name} " for word in words for part in (word, f" {word}", f" {word} "))
            closeness[index] += sum(number in _NUMBER.findall(name) for number in numbers)
    return sorted(closeness, key=lambda index: -closeness[index])


def _abbreviation_pattern(word: str) -> re.Pattern[str]:
    """Match a word that starts with this one's first letter, and has its other letters in order.

    The pattern never backtracks, so no name can make a search slow.
    """
    first, *others = map(re.escape, word)
    return re.compile(rf"\b{first}" + "".join(rf"[^\s{letter}]*+{letter}" for letter in others))


@dataclass(frozen=True)
class Choices:
    """What a `Chooser` offers. Each choice is known by its index in `names`."""

    title: str
    verb: str  # what enter does, as in "enter plays"
    names: Sequence[str]
    draw: Callable[[int, int], Line] | None = None  # draws a row from its index and the width, in place of its name
    order: Sequence[int] | None = None  # the indices to offer; by default, all of them
    heading: Callable[[int], list[Line]] = lambda _: []  # draws the lines above the rows, from the width
    hint: str = "Type to search"
    on_view: Callable[[], None] = lambda: None  # is called when other rows may have come into sight
    folded: Collection[int] = ()  # indices in `order` that are listed only in answer to a search
    tab: tuple[str, Callable[[], object]] | None = None  # what tab does, in words, and a function that does it


class Chooser(Dialog[int | None]):
    """A dialog that filters a list as the operator types. It is mounted once, and filled anew each time it opens."""

    BINDINGS: ClassVar[list[BindingType]] = [*ROW_KEYS, Binding("tab", "tab", priority=True)]

    def __init__(self) -> None:
        super().__init__()
        self.choices = Choices("", "", [])
        self.found: list[int] = []  # the indices that match the search, as they are listed
        self.rows = Rows(self._draw_row, lambda width: self.choices.heading(width))
        self._query = Input(compact=True, max_length=60)
        self._searched = ""
        self._box = Vertical(self._query, self.rows, classes="dialog chooser")

    def compose(self) -> ComposeResult:
        yield self._box

    def offer(self, choices: Choices) -> None:
        """Show these choices, with nothing typed."""
        self._searched = ""
        if self.is_mounted:
            self._query.value = ""
        self._query.placeholder = choices.hint
        self.update(choices)

    def update(self, choices: Choices, cursor_on: int | None = None) -> None:
        """Show those of these choices that match what has been typed. The cursor goes to an index, or to the top."""
        self.choices = choices
        order = range(len(choices.names)) if choices.order is None else choices.order
        self.found = search(choices.names, order, self._searched)
        if not self.is_searching:
            self.found = [index for index in self.found if index not in choices.folded]
        count = f"{len(self.found):,} of {len(order):,} · enter {choices.verb}" if self.found else "nothing matches"
        tab = f" · tab {choices.tab[0]}" if choices.tab else ""
        set_titles(self._box, choices.title, f"{count}{tab} · esc cancels")
        self.rows.fill(len(self.found), cursor=self.found.index(cursor_on) if cursor_on in self.found else 0)

    @property
    def is_searching(self) -> bool:
        return bool(self._searched.strip())

    def action_tab(self) -> None:
        if self.choices.tab and self.is_active:
            _, act = self.choices.tab
            self.dismiss(None)
            self.app.call_later(act)

    def _draw_row(self, row: int, width: int) -> Line:
        index = self.found[row]
        if self.choices.draw:
            return self.choices.draw(index, width)
        return [(first_that_fits(width, self.choices.names[index]), PLAIN)]

    def on_input_changed(self) -> None:
        if self._query.value != self._searched:
            self._searched = self._query.value
            self.update(self.choices)
            self.choices.on_view()

    def action_move(self, rows: int) -> None:
        self.rows.move(rows)
        self.choices.on_view()

    def on_rows_moved(self, event: Rows.Moved) -> None:
        if event.chosen:
            self.on_input_submitted()
        else:
            self.choices.on_view()

    def on_input_submitted(self) -> None:
        self.on_input_changed()  # Enter can overtake the news of the last letter.
        if self.found and self.is_active:
            self.dismiss(self.found[self.rows.cursor])


def with_notes(names: Sequence[str], notes: Sequence[str]) -> Callable[[int, int], Line]:
    """Return a function that draws a name on the left of its row, and its note faintly on the right."""

    def draw(index: int, width: int) -> Line:
        name = first_that_fits(width - len(notes[index]) - 1, names[index])
        return spread([(name, PLAIN)], [(notes[index], FAINT)], width)

    return draw
