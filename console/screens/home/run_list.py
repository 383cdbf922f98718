"""What home lists: it reads the summaries, and searches and sorts them."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, get_args

from rich.cells import cell_len

from ....engine.store import catalogue
from ....engine.store.listing import Listing, Stamp, stamp_of
from ....engine.store.records import LIVE_STATES, State
from ....engine.store.summary import Summary, summarise
from ...reports.listing import cells, family_order

# Runs are read for this long at a time, and keys are answered in the pauses.
SLICE_SECONDS, PAUSE_SECONDS = 0.012, 0.002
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
        self._listing = Listing()
        self._stamp: object = None  # the home folder's, when it was last listed
        self._file_stamps: dict[Path, Stamp | None] = {}  # each file's, from just before it was read
        self._unchecked = deque[Path]()  # those that may have changed since they were read, if they have been
        self._drawable: set[Path] = set()  # those that were read with their trend, which only a row in sight needs

    def catch_up(self, in_sight: Iterable[Path]) -> None:
        """List the home folder again if it has changed, and note which runs in sight are to be read again."""
        if (stamp := catalogue.stamp()) != self._stamp:
            self._stamp = stamp
            self.paths = catalogue.run_files() + catalogue.agent_files() + catalogue.experiment_folders()
            self.known = {path: run for path in self.paths if (run := self.known.get(path))}
            self._drawable &= self.known.keys()
            self._unchecked = deque(self.paths)
        for path in in_sight:
            if not self._is_current(path) or catalogue.has_control_folder(path):
                self.forget(path)

    def _is_current(self, path: Path) -> bool:
        run = self.known.get(path)
        return run is not None and run.state not in LIVE_STATES and self._file_stamps[path] == stamp_of(path)

    def forget(self, path: Path) -> None:
        """Have this file read again before it is next shown."""
        self._drawable.discard(path)

    def lacks(self, in_sight: Iterable[Path]) -> list[Path]:
        """Return those of these files that must be read before their rows are right."""
        return [path for path in in_sight if path not in self._drawable and path.exists()]

    def read_some(self, in_sight: list[Path]) -> bool:
        """Read missing and stale summaries for one slice of time, those in sight first. Return whether any are left."""
        deadline = time.perf_counter() + SLICE_SECONDS
        for path in self.lacks(in_sight):
            self._note(path, stamp_of(path), summarise(path, trend=True))
            self._drawable.add(path)
            if time.perf_counter() > deadline:
                return True
        if not self._unchecked:
            return False
        shown = set(in_sight)
        while self._unchecked:
            path = self._unchecked.popleft()
            if path not in shown and not self._is_current(path):
                self._note(path, stamp_of(path), self._listing.remembered(path) or self._listing.read(path))
                self.forget(path)
            if time.perf_counter() > deadline and self._unchecked:
                return True
        self.save()
        return False

    def save(self) -> None:
        """Keep what has been read so far for the next listing."""
        if self._stamp is not None:
            self._listing.save(self.paths)

    def _note(self, path: Path, stamp: Stamp | None, run: Summary) -> None:
        self.known[path] = run
        self._file_stamps[path] = stamp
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
