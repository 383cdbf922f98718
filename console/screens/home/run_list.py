"""What home lists: it reads the summaries, and searches and sorts them."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, get_args

from rich.cells import cell_len

from ....engine.store import catalogue
from ....engine.store.records import LIVE_STATES, State
from ....engine.store.summary import Summary, summarise
from ...reports.listing import cells, family_order

# Runs are read for this long at a time, so that keys are answered in between.
SLICE_SECONDS = 0.012
_STATES = (*get_args(State), "agent", "experiment", "unreadable")


class Order(NamedTuple):
    """A way to sort. With no `key`, it is the order in which the home folder is listed."""

    column: str
    words: str
    key: Callable[[Summary], Any] | None = None
    descending: bool = False


ORDERS = (
    Order("", "last change"),
    Order("name", "name", lambda run: run.name.casefold()),
    # Raw and normalised returns cannot be ranked together.
    Order("return", "final return", lambda run: None if run.score is None else (run.measure, run.score), True),
    Order("started", "start", lambda run: run.created, True),
    Order("episodes", "episodes", lambda run: run.episodes_done, True),
    Order("game", "game", lambda run: run.game_name or None),
    Order("agent", "agent", lambda run: cells(run).get("agent")),
    Order("state", "state", lambda run: _STATES.index(run.state)),
)


class Row(NamedTuple):
    """A line of the list. `lead` is the lines that join its name to its parent's."""

    path: Path
    lead: str


class RunList:
    """Lists the files at once and reads their summaries a few at a time, so home opens quickly with any number."""

    def __init__(self) -> None:
        self.paths: list[Path] = []
        self.known: dict[Path, Summary] = {}
        self.widths: dict[str, int] = {}  # of the widest text that each column has held
        self.order = ORDERS[0]
        self.reversed = False
        self._searchable: dict[Path, str] = {}
        self._stale: set[Path] = set()
        self._stamp: object = None  # the home folder's, when it was last listed

    def catch_up(self, in_sight: Iterable[Path]) -> None:
        """List the home folder again if it has changed, and note that the live runs in sight are to be read again."""
        if (stamp := catalogue.stamp()) != self._stamp:
            self._stamp = stamp
            self.paths = catalogue.run_files() + catalogue.agent_files() + catalogue.experiment_folders()
            self.known = {path: run for path in self.paths if (run := self.known.get(path))}
        for path in in_sight:
            was_live = path in self.known and self.known[path].state in LIVE_STATES
            if was_live or catalogue.has_control_folder(path):
                self._stale.add(path)

    def forget(self, path: Path) -> None:
        """Have this file read again."""
        self._stale.add(path)

    def read_some(self, first: list[Path]) -> bool:
        """Read missing and stale summaries for one slice of time, these `first`. Return whether more may be left."""
        deadline = time.perf_counter() + SLICE_SECONDS
        for path in [path for path in first if path.exists()] + self.paths:
            if path not in self.known or path in self._stale:
                self._read(path)
                if time.perf_counter() > deadline:
                    return True
        return False

    def _read(self, path: Path) -> None:
        run = self.known[path] = summarise(path, trend=True)
        self._stale.discard(path)
        texts = cells(run)
        for key, text in texts.items():
            self.widths[key] = max(self.widths.get(key, 0), cell_len(text))
        named = (texts.get(key, "") for key in ("name", "state", "game", "red", "agent", "teacher", "tags"))
        self._searchable[path] = " ".join([*named, run.preset, run.note, ""]).casefold()

    def next_order(self) -> None:
        self.order = ORDERS[(ORDERS.index(self.order) + 1) % len(ORDERS)]
        self.reversed = False

    @property
    def descending(self) -> bool:
        return self.order.descending != self.reversed

    def rows(self, query: str) -> list[Row]:
        """Return those that hold each word of the query, in order. A word that starts with # must be a whole tag."""
        words = [f"{word} " if word.startswith("#") and word != "#" else word for word in query.casefold().split()]

        def matches(path: Path) -> bool:
            text = self._searchable.get(path) or path.stem.casefold()
            return all(word in text for word in words)

        found = self._sorted(list(filter(matches, self.paths)) if words else self.paths)
        listed = family_order(list(map(self.known.get, found)), by_first_member=self.order.key is None)
        return [Row(found[index], lead) for index, lead in listed]

    def _sorted(self, paths: list[Path]) -> list[Path]:
        """Sort these files. Whichever way it goes, those that have no value to sort by come last."""
        if (key := self.order.key) is None:
            return paths[::-1] if self.reversed else paths
        values = {path: value for path in paths if (run := self.known.get(path)) and (value := key(run)) is not None}
        ranked = sorted(values, key=values.__getitem__, reverse=self.descending)
        return ranked + [path for path in paths if path not in values]
