"""Keeps the summaries of the home folder's runs in the cache, so that a listing opens only those that have changed."""

import hashlib
import os
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from importlib import metadata
from pathlib import Path

import msgspec

from .. import paths
from ..errors import InputError
from ..new_file import new_file
from .catalogue import agent_files, run_files
from .reader import RunReader, is_listed_as
from .records import LIVE_STATES
from .summary import Summary, summarise, summarise_run

# File times can be this coarse. A file that was changed more lately could change again and keep its times.
SETTLING_SECONDS = 2
# A process takes about as long to start as to read half this many runs.
RUNS_A_PROCESS = 1000
# It is handed so many at a time, and Ctrl+C waits for those that have been handed out.
RUNS_AT_A_TIME = 100

Stamp = tuple[int, int, int, int]


class _Entry(msgspec.Struct, array_like=True):
    stamp: Stamp
    summary: Summary
    # The name in the run's header, if that is not the file's. A link of that name would rename the summary.
    other_name: str = ""


class _Cache(msgspec.Struct):
    version: str
    entries: dict[str, _Entry]  # by the name of the file in the home folder


class Listing:
    """Sums up runs, and remembers the summary of each whose file shows when it changes.

    A remembered summary is used only while the file has the same inode, size and times. The time of its last change of
    status is among them, which no program can set back.
    """

    def __init__(self) -> None:
        self._home = paths.home()
        self._real_home = os.path.realpath(self._home)
        self._file = paths.cache() / "listings" / f"{hashlib.sha256(bytes(self._home)).hexdigest()[:16]}.msgpack"
        self._version = " ".join([metadata.version("watchfloor"), *Summary.__struct_fields__])
        self._entries: dict[str, _Entry] = {}
        self._changed = False
        with suppress(OSError, ValueError):  # there is no cache yet, or it is damaged
            cache = msgspec.msgpack.decode(self._file.read_bytes(), type=_Cache)
            self._entries = cache.entries if cache.version == self._version else {}

    def remembered(self, path: Path) -> Summary | None:
        """Return the summary of a run in the home folder, if it is known without opening the run."""
        entry = self._entries.get(path.name)
        if entry is None or entry.stamp != stamp_of(path):
            return None
        # A link may now lead to the same file by another way, as when its folder has been moved.
        is_plain = entry.summary.path == f"{self._real_home}/{path.name}"
        if not is_plain and entry.summary.path != os.path.realpath(path):
            return None
        return None if entry.other_name and is_listed_as(entry.other_name, path, self._home) else entry.summary

    def read(self, path: Path) -> Summary:
        """Open a run, a kept agent or an experiment's folder, and sum it up."""
        return self._note(path, *_read(path))

    def read_all(self, files: list[Path], in_parallel: bool) -> list[Summary]:
        """Sum up these runs. With `in_parallel`, very many are shared out among the cores."""
        read = _read_on_all_cores(files) if in_parallel and len(files) >= 2 * RUNS_A_PROCESS else map(_read, files)
        return [self._note(file, *found) for file, found in zip(files, read, strict=True)]

    def _note(self, path: Path, summary: Summary, entry: _Entry | None) -> Summary:
        if entry:
            self._entries[path.name] = entry
            self._changed = True
        return summary

    def save(self, listed: Iterable[Path]) -> None:
        """Write the cache, with only the runs that are still `listed`. Without it, the next listing is just slower."""
        names = {path.name for path in listed}
        if not self._changed and names.issuperset(self._entries):
            return
        self._entries = {name: entry for name, entry in self._entries.items() if name in names}
        self._changed = False
        with suppress(OSError, ValueError):  # as with a full disk, or a file name that is not Unicode
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with new_file(self._file, replace=True) as draft:
                draft.write_bytes(msgspec.msgpack.encode(_Cache(self._version, self._entries)))


def _read(path: Path) -> tuple[Summary, _Entry | None]:
    """Return a file's summary, and its entry for the cache if the file would show any change to it."""
    stamp = stamp_of(path)
    if path.suffix != ".db" or stamp is None or stamp[-1] > time.time_ns() - SETTLING_SECONDS * 10**9:
        return summarise(path), None
    try:
        # Opening the file is most of the work, so it is done once.
        with ExitStack() as snapshot:
            run = RunReader(path, held_by=snapshot)
            summary = summarise_run(run)
    except InputError:
        return summarise(path), None
    # The file does not show what is in a write-ahead log, nor what becomes of an engine.
    if run.has_wal or summary.state in (*LIVE_STATES, "lost") or run.channel.folder.exists():
        return summarise(path), None
    if summary.name != path.stem:
        return summary, None
    return summary, _Entry(stamp, summary, "" if run.header.name == path.stem else run.header.name)


def _read_on_all_cores(files: list[Path]) -> list[tuple[Summary, _Entry | None]]:
    from ...models.cores import usable_cores
    from ..workers import worker_pool

    with worker_pool(min(usable_cores(), len(files) // RUNS_A_PROCESS)) as pool:
        return list(pool.map(_read, files, chunksize=RUNS_AT_A_TIME))


def stamp_of(path: Path) -> Stamp | None:
    """Return what changes whenever a file does, or None if it has gone."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def list_runs(in_parallel: bool = False) -> list[Summary]:
    """Sum up the home folder's runs, the newest first, and then its kept agents.

    `in_parallel` may start processes that import the main module again, which a user's script need not allow.
    """
    listing, files = Listing(), run_files()
    found = list(map(listing.remembered, files))
    read = iter(listing.read_all([file for file, run in zip(files, found, strict=True) if run is None], in_parallel))
    listing.save(files)
    return [run or next(read) for run in found] + [summarise(file) for file in agent_files()]
