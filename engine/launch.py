"""Checks a spec, makes its run file, and starts an engine on it."""

import os
import sqlite3
import subprocess
import sys
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from . import paths
from .channel import Channel
from .errors import InputError, suggest
from .records import RunHeader, Status
from .sim.game import Game
from .sim.scenario import load_scenario
from .spec import AGENTS, TEACHERS, RunSpec, load_spec
from .store import catalogue
from .store.writer import RunWriter

# The probabilities of one batch of episodes are held in memory, three times over.
MAX_BATCH_PROBABILITIES = 1 << 28


class NewRun(NamedTuple):
    path: Path
    lock: int  # whoever holds this descriptor is the run's engine


def check(spec: RunSpec) -> tuple[RunSpec, Game]:
    """Refuse now what the engine would trip over later. A run named as the agent is pinned to its file."""
    game = Game(load_scenario(spec.game.scenario), spec.game.rules)
    if spec.game.red in ("b_line", "mixed"):
        game.scenario.routes()
    if spec.teacher not in TEACHERS:
        raise InputError(f"teacher: there is no teacher '{spec.teacher}'. {suggest(spec.teacher, TEACHERS)}")
    if spec.games * spec.game.steps * len(game.actions) > MAX_BATCH_PROBABILITIES:
        raise InputError(
            f"ppo.games x game.steps x {len(game.actions)} actions is past the limit of {MAX_BATCH_PROBABILITIES:,}. "
            "Play fewer games at once."
        )
    if not spec.learns and spec.agent not in AGENTS:
        spec = structs.replace(spec, agent=str(catalogue.find_agent(spec.agent, game).path.resolve()))
    return spec, game


def create_run(spec: RunSpec, game: Game, preset: str, status: Status, out: Path | None = None) -> NewRun:
    """Make the file of a run whose spec has been checked."""
    name = catalogue.unused_name()
    listed = paths.home() / f"{name}.db"
    path = out.expanduser().absolute() if out else listed
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
    except OSError as error:
        cure = "It was left as it is; choose another name." if path.exists() else "Choose another place with --out."
        raise InputError(f"{path}: {error.strerror}. {cure}") from error
    try:
        channel = Channel(path)
        channel.remove()  # left by an engine that was killed, whose run has since been deleted
        lock = channel.open()
        writer = RunWriter(path)
        writer.create(RunHeader(name, datetime.now(UTC), preset, spec, game.scenario, {}), status)
        writer.close()
        if path.suffix != ".db" or path.parent.resolve() != listed.parent.resolve():
            listed.parent.mkdir(parents=True, exist_ok=True)
            listed.symlink_to(path)
    except (OSError, sqlite3.Error) as error:
        discard(path)
        raise InputError(f"{path}: the run cannot be made: {error}.") from error
    return NewRun(path, lock)


def discard(path: Path) -> None:
    """Remove a run in which nothing was played."""
    Channel(path).remove()
    for file in (*(link for link in catalogue.run_files() if link.samefile(path)), path):
        file.unlink(missing_ok=True)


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
