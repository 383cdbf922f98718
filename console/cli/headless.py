"""Runs the engine in the foreground, with a progress bar."""

import os
import shlex
import sys

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from ...engine import launch
from ...engine.curve import FINAL, MEASURES
from ...engine.errors import InputError
from ...engine.records import Status
from ...engine.runner import Engine
from ...engine.store.reader import RunReader
from ...engine.store.summary import summarise
from ...models.llm.protocol import ModelError
from ..text import inert, inert_lines
from .options import INTERRUPTED, print_json


def run_headless(run: launch.NewRun, as_json: bool) -> None:
    reader = RunReader(run.path)
    episodes = reader.header.spec.episodes
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    errors = Console(stderr=True)
    with Progress(
        *columns, console=errors, transient=True, refresh_per_second=4, disable=not errors.is_terminal
    ) as bar:
        preparing, playing = bar.add_task("Starting", total=None), bar.add_task("", total=episodes, visible=False)

        def show(status: Status) -> None:
            starting = status.state == "starting"
            total = None if status.progress is None else 1
            bar.update(
                preparing,
                description=inert(status.message),
                total=total,
                completed=status.progress or 0,
                visible=starting,
            )
            where = f"{reader.name}  {'paused at ' * status.paused}episode {status.episodes_done}/{episodes}"
            bar.update(playing, description=inert(where), completed=status.episodes_done, visible=not starting)

        engine = Engine(run.path, attended=False, on_status=show)
        with engine.stopping_on_signals():
            status = engine.run()
    os.close(run.lock)
    if engine.error and status.position is None and isinstance(engine.error, InputError | ModelError):
        launch.discard(run.path)
        offer = " To go on without it, add --teacher rules." if isinstance(engine.error, ModelError) else ""
        raise InputError(f"{engine.error}{offer}")
    _report(reader, as_json)
    if status.state == "failed":
        click.echo(f"Error: {inert_lines(status.message)}", err=True)
    sys.exit({"finished": 0, "stopped": INTERRUPTED}.get(status.state, 1))


def _report(reader: RunReader, as_json: bool) -> None:
    run = summarise(reader.path)
    if as_json:
        print_json(run)
        return
    lines = [f"{run.name} {run.state}: {run.episodes_done} episodes in {run.seconds or 0:.1f} s, in {run.path}"]
    if run.score is not None:
        lines.append(f"Mean {MEASURES[run.rules]} return of the last {min(FINAL, run.episodes_done)}: {run.score:.1f}")
    lines.append(f"To see it: watchfloor replay {shlex.quote(run.name)}")
    click.echo("\n".join(map(inert, lines)))
