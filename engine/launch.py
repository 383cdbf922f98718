"""Makes a run file, and starts an engine on it."""

import os
import sqlite3
import subprocess
import sys
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from . import paths
from .channel import Channel
from .errors import InputError
from .preflight import check
from .records import RunHeader, Status
from .sim.game import Game
from .spec import RunSpec, load_spec
from .store import catalogue
from .store.writer import RunWriter


class NewRun(NamedTuple):
    path: Path
    lock: int  # whoever holds this descriptor is the run's engine


def create_run(
    spec: RunSpec, game: Game, preset: str, status: Status, out: Path | None = None, link: bool = True
) -> NewRun:
    """Make the file of a run whose spec has been checked. One made elsewhere gets a `link` in the home folder."""
    name = catalogue.unused_name()
    listed = paths.home() / f"{name}.db"
    path = paths.absolute(out) if out else listed
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
    except OSError as error:
        cure = "It was left as it is; choose another name." if path.exists() else "Choose another place with --out."
        raise InputError(f"{path}: {error.strerror}. {cure}") from error
    try:
        _unlist(path)
        channel = Channel(path)
        channel.remove()  # left by an engine that was killed, whose run has since been deleted
        lock = channel.open()
        writer = RunWriter(path)
        writer.create(RunHeader(name, datetime.now(UTC), preset, spec, game.scenario, {}), status)
        writer.close()
        if link and (path.suffix != ".db" or path.parent.resolve() != listed.parent.resolve()):
            listed.parent.mkdir(parents=True, exist_ok=True)
            listed.symlink_to(path)
    except (OSError, sqlite3.Error) as error:
        discard(path)
        raise InputError(f"{path}: the run cannot be made: {error}.") from error
    return NewRun(path, lock)


def discard(path: Path) -> None:
    """Remove a run that is of no use, with its journals."""
    Channel(path).remove()
    for journal in ("wal", "shm", "journal"):
        path.with_name(f"{path.name}-{journal}").unlink(missing_ok=True)
    _unlist(path)
    path.unlink(missing_ok=True)


def _unlist(path: Path) -> None:
    """Remove the links to this place, so that a deleted run's name never comes to mean a new one."""
    for link in paths.home().glob("*.db"):
        if link != path and link.is_symlink() and link.resolve() == path.resolve():
            link.unlink()


def detach(run: NewRun) -> None:
    """Start the engine in a process of its own, which outlives this one and its terminal."""
    with Channel(run.path).error_log.open("wb") as log:
        engine = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.runner", str(run.path)],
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


def start_paced_run() -> Path:
    """The run that a newcomer sees first: the default preset, at a step a second."""
    run = create_run(*check(load_spec("guided")), "guided", Status(speed=1.0))
    detach(run)
    return run.path
