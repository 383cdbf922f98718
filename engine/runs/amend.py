"""Changes that the console makes to a run: its labels, its bookmarks, and its removal."""

import os
import time
from contextlib import suppress
from pathlib import Path

from ..agents.attachments import attach
from ..config.players import base_of
from ..config.spec import RunSpec, map_files
from ..errors import InputError
from ..store.catalogue import run_file, run_files
from ..store.channel import Channel
from ..store.commands import Relabel
from ..store.labels import require_free, require_well_named
from ..store.reader import RunReader
from ..store.records import Labels, Position
from ..store.saved import split_checkpoint
from .launch import amending, discard

RELABEL_SECONDS = 5


def relabel(run: RunReader, labels: Labels) -> None:
    """Change a run's name, tags and note, whether or not it is live.

    A new name is a link. The file stays where it is, so the run's branches still find it.
    """
    renamed = labels.name != run.header.name
    if renamed:
        require_well_named(labels.name)
        require_free(labels.name, owner=run.path)
    real, new, old = run.path.resolve(), run_file(labels.name), run_file(run.name)
    if not _engine_relabels(run, labels):
        before = real.stat()
        with amending(run) as writer:
            writer.labels(labels)
        with suppress(OSError):  # `operator` takes the newest run by this time, which a new label must not change
            os.utime(real, ns=(before.st_atime_ns, before.st_mtime_ns))
    if not renamed:
        return
    if not os.path.lexists(new):
        new.parent.mkdir(parents=True, exist_ok=True)
        new.symlink_to(real.name if real.parent == new.parent.resolve() else real)
    if old != new and old.parent == new.parent and old.is_symlink():
        old.unlink()


def _engine_relabels(run: RunReader, labels: Labels) -> bool:
    """Have a live run's engine write the labels, and wait for it. Return False if there is no engine to do so."""
    if not run.channel.engine_lives():
        return False
    with suppress(FileNotFoundError):  # the run ended just now
        run.channel.send(Relabel(labels))
    deadline = time.monotonic() + RELABEL_SECONDS
    while run.channel.engine_lives() and run.read_header().labels != labels:
        if time.monotonic() > deadline:
            return True  # It is in a long update, and will take the command after that.
        time.sleep(0.02)
    return run.read_header().labels == labels


def delete(path: Path) -> None:
    if Channel(path).engine_lives():
        raise InputError("This run is live. Stop it first.")
    _hand_over(path.resolve())
    try:
        discard(path.resolve())
    except OSError as error:
        raise InputError(f"{path} cannot be deleted: {error.strerror}.") from error


def _hand_over(doomed: Path) -> None:
    """Give each listed run that names this one, but is from before format 3 and so has no copy, its own copy."""
    for file in run_files():
        try:
            run = RunReader(file)
        except InputError:
            continue
        named, copies = _naming(run.header.spec, doomed), dict[str, bytes]()
        for name in named - run.attachments().keys() if named else ():
            with suppress(InputError):  # the checkpoint that it names has gone already
                copies |= attach(RunSpec(teacher=name), run.header.game)[1]
        if not copies:
            continue
        try:
            with amending(run) as writer:
                writer.attach(copies)
        except InputError as error:
            raise InputError(f"{run.name} needs this run, and cannot be given a copy of it: {error}") from error


def _naming(spec: RunSpec, run: Path) -> set[str]:
    """Return the names in a spec that stand for one of a run's agents, or for its overrides."""
    names = set()

    def note(_: str, name: str) -> str:
        if split_checkpoint(base_of(name).removeprefix("operator@"))[0] == str(run):
            names.add(name)
        return name

    map_files(spec, note)
    return names


def bookmark(run: RunReader, position: Position, note: str | None) -> None:
    with amending(run) as writer:
        writer.bookmark(position, note)
