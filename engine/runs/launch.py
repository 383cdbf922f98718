"""Makes a run file, and starts an engine on it."""

import errno
import os
import re
import sqlite3
import subprocess
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from .. import documents, paths
from ..config.footprint import require_memory
from ..config.spec import RunSpec
from ..config.trust import require_named
from ..errors import InputError
from ..store import catalogue, tensorboard
from ..store.blind import ENDED
from ..store.channel import Channel, Taken
from ..store.labels import require_free
from ..store.reader import RunReader
from ..store.records import NO_LABELS, Labels, Parent, RunHeader, Status
from ..store.writer import RunWriter
from .preflight import Checked, require_fit

# The module that an engine's process runs.
ENGINE = f"{__package__}.process"
# How the job runner names its runs: by a label, the seed, and a hash of the spec.
JOB_FILE = re.compile(r".*\.seed\d+\.[0-9a-f]{10}\.db")


class NewRun(NamedTuple):
    """A run that is ready for an engine. It is not `new` if it is being resumed."""

    path: Path
    lock: int  # whoever holds this descriptor is the run's engine
    new: bool = True


def create_run(
    checked: Checked,
    preset: str,
    status: Status,
    out: Path | None = None,
    link: bool = True,
    parent: Parent | None = None,
    blind: bool = False,
    labels: Labels = NO_LABELS,
) -> NewRun:
    """Make a run's file. One that is made elsewhere gets a `link` in the home folder.

    The file is built in the control folder and then moved, so under its name there is a whole run or nothing.
    """
    name = labels.name or catalogue.unused_name()
    require_free(name)
    listed = catalogue.run_file(name)
    path = paths.absolute(out) if out else listed
    header = RunHeader(name, datetime.now(UTC), preset, checked.spec, checked.scenario, parent=parent, blind=blind)
    header = structs.replace(header, tags=labels.tags, note=labels.note)
    if checked.spec.log.tensorboard and not os.path.lexists(path):
        if blind:
            raise InputError("TensorBoard would show the returns that a blind run withholds. Export them afterwards.")
        tensorboard.require_installed()
        tensorboard.require_unused(tensorboard.folder_beside(path))
    channel = Channel(path)
    lock = _claim(path)
    try:
        draft = channel.folder / "draft.db"
        _remove_journals(draft)
        draft.unlink(missing_ok=True)
        with closing(RunWriter(draft)) as writer:
            writer.create(header, status, checked.attachments)
        _remove_journals(path)
        _unlist(path)
        is_listed = path.suffix == ".db" and path.parent.resolve() == listed.parent.resolve()
        if link and not (is_listed and labels.name in ("", path.stem)):
            listed.parent.mkdir(parents=True, exist_ok=True)
            listed.symlink_to(path.name if is_listed else path)
        draft.rename(path)
    except BaseException as error:
        discard(path)
        os.close(lock)
        if isinstance(error, OSError | sqlite3.Error):
            raise InputError(f"{path}: the run cannot be made: {error}.") from error
        raise
    return NewRun(path, lock)


def _claim(path: Path) -> int:
    """Take the lock of a run that does not exist yet."""
    taken = InputError(f"{path}: File exists. It was left as it is; choose another name.")
    if os.path.lexists(path):
        raise taken
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = Channel(path).open()
    except Taken:
        raise InputError(f"{path}: the engine of a run that has this name is going. Choose another.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Choose another place with --out.") from error
    if os.path.lexists(path):
        os.close(lock)
        raise taken
    return lock


@contextmanager
def held(run: RunReader) -> Iterator[tuple[RunWriter, int]]:
    """Become the one writer of a run that has no engine, in today's format. The lock is the caller's to close."""
    try:
        if not os.access(run.path, os.W_OK):
            raise PermissionError(errno.EACCES, "the file is read-only")
        lock = run.channel.open()
    except Taken:
        raise InputError(f"{run.name} is running. To watch it: watchfloor attach {run.name}") from None
    except OSError as error:
        raise InputError(
            f"{run.path} cannot be written: {error.strerror or error}. Copy it to your own folder."
        ) from error
    try:
        with run.open() as db:
            if db.execute("SELECT 1 FROM sqlite_master WHERE type = 'trigger'").fetchone():
                raise ValueError("it has triggers, which Watchfloor never makes")
        header, writer = run.read_header(), RunWriter(run.path)
        with closing(writer):
            with writer.atomic():
                writer.upgrade()
                writer.header(header)
            yield writer, lock
    except BaseException as error:
        run.channel.remove()
        os.close(lock)
        if isinstance(error, sqlite3.Error):
            raise InputError(f"{run.path} cannot be written: {error}.") from error
        raise


@contextmanager
def amending(run: RunReader) -> Iterator[RunWriter]:
    """Change a run that has no engine."""
    status = run.status()
    with held(run) as (writer, lock):
        if status.state != run.status().state:  # with the lock taken, it would seem to live
            writer.status(status)
        yield writer
        writer.seal()
    run.channel.remove()
    os.close(lock)


def reopen(run: RunReader, named: Collection[str] = (), episodes: int | None = None, **pace: Any) -> NewRun:
    """Ready a run for a new engine, and extend it to so many `episodes` in all if they are given.

    Code and servers in its spec must be among the `named`.
    """
    run = RunReader(run.path, whole=True)
    header, spec = run.header, run.header.spec
    if spec.external:
        raise InputError(f"{run.name} cannot be resumed: it was recorded from your own training loop. Run that again.")
    header.require_simulated("resumed or extended")
    require_named(spec, named, run.name)
    state = run.status().state
    if episodes is not None and (episodes != spec.episodes or state == "finished"):
        spec = _extended(run, episodes)
    elif state == "finished":
        raise InputError(
            f"{run.name} is finished, so there is nothing to resume. To make it longer: watchfloor resume {run.name} "
            f"--episodes {2 * spec.episodes}"
        )
    require_fit(spec, header.game)
    require_memory(spec, header.game)
    with held(run) as (writer, lock), writer.atomic():
        status = run.status()
        if (status.state == "finished") != (state == "finished") or run.read_header().spec != header.spec:
            raise InputError(f"{run.name} has just finished, or has just been extended.")
        if header.blind and header.revealed_episode is None and status.state in ENDED:
            header = structs.replace(header, revealed_episode=status.episode, revealed_step=status.step)
        writer.header(structs.replace(header, spec=spec))
        writer.status(structs.replace(status, state="starting", message="", progress=None, touring=False, **pace))
    return NewRun(run.path, lock, new=False)


def _extended(run: RunReader, episodes: int) -> RunSpec:
    spec = run.header.spec
    if episodes <= spec.episodes:
        raise InputError(
            f"--episodes counts from the start of the run, and can only make it longer. {run.name} has {spec.episodes}."
        )
    if JOB_FILE.fullmatch(run.path.resolve().name):
        raise InputError(
            f"{run.path} belongs to an experiment or a search, whose reports count on its length. Extend a copy, from "
            "`watchfloor export RUN --out COPY.db`."
        )
    changes = {"episodes": episodes, "extended_after": [*spec.extended_after, spec.episodes]}
    return documents.convert(msgspec.to_builtins(spec) | changes, RunSpec, "--episodes")


def discard(path: Path) -> None:
    """Remove a run that is of no use, with its journals."""
    Channel(path).remove()
    _unlist(path)
    tensorboard.remove_beside(path)
    path.unlink(missing_ok=True)
    _remove_journals(path)


def _remove_journals(path: Path) -> None:
    """SQLite would apply a journal that an earlier file of this name left behind."""
    for journal in ("wal", "shm", "journal"):
        path.with_name(f"{path.name}-{journal}").unlink(missing_ok=True)


def _unlist(path: Path) -> None:
    """Remove the links to this place, so that a deleted run's name never comes to mean a new one."""
    for link in paths.home().glob("*.db"):
        if link != path and link.is_symlink() and link.resolve() == path.resolve():
            link.unlink()


def detach(run: NewRun, for_program: bool = False) -> None:
    """Start the engine in a process of its own, which outlives this one and its terminal.

    One that is `for_program` never waits for an operator's answer, and finds modules wherever this process does.
    """
    environment, options = dict(os.environ), []
    if for_program:
        environment["PYTHONPATH"] = os.pathsep.join(str(paths.absolute(folder)) for folder in sys.path)
        options = ["--unattended"]
    with Channel(run.path).error_log.open("wb") as log:
        engine = subprocess.Popen(
            [sys.executable, "-P", "-m", ENGINE, str(run.path), *options],
            env=environment,
            pass_fds=[run.lock],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    # The console must answer keys even when the engine fills every core.
    os.setpriority(os.PRIO_PROCESS, engine.pid, os.getpriority(os.PRIO_PROCESS, 0) + 10)
    threading.Thread(target=engine.wait, daemon=True).start()
    os.close(run.lock)


def start_tour(checked: Checked, preset: str) -> Path:
    """Start the run that a newcomer sees first, whose engine sets its own pace."""
    run = create_run(checked, preset, Status(speed=1.0, touring=True))
    detach(run)
    return run.path
