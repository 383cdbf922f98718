"""Runs the engine in the foreground, with a progress bar."""

import os
import shlex
import sys

import click

from ...engine.config.trust import named_in
from ...engine.errors import InputError
from ...engine.runs import launch
from ...engine.runs.process import Engine
from ...engine.runs.replay_check import Changed
from ...engine.store.curve import FINAL
from ...engine.store.reader import RunReader
from ...engine.store.records import Status, misread
from ...engine.store.summary import summarise
from ...engine.user_code import is_code
from ...models.llm.protocol import ModelError
from ..reports.gap import describe_emulation
from ..text import inert, inert_lines
from .options import INTERRUPTED, print_json
from .progress import Bar


def run_headless(run: launch.NewRun, as_json: bool) -> None:
    """Run to the end, print a summary, and exit with a status that says how the run ended."""
    reader = RunReader(run.path)
    episodes = reader.header.spec.episodes
    name = reader.name
    with Bar() as bar:

        def show(status: Status) -> None:
            if status.state == "starting":
                bar.waiting(status.message, status.progress)
            else:
                where = "paused at episode" if status.paused else "episode"
                bar.show(f"{name}  {where} {status.episodes_done}/{episodes}", status.episodes_done, episodes)

        engine = Engine(run.path, attended=False, on_status=show)
        with engine.stopping_on_signals():
            status = engine.run()
    os.close(run.lock)
    # A new run that was refused before its first step leaves no file behind.
    if run.new and status.position is None and isinstance(engine.error, InputError | ModelError):
        launch.discard(run.path)
        offer = " To go on without it, use --teacher rules." if isinstance(engine.error, ModelError) else ""
        raise InputError(f"{engine.error}{offer}")
    if engine.error and (isinstance(engine.error, Changed) or status.state == "finished"):  # it was not extended
        raise engine.error
    _report(reader, as_json)
    if status.state == "failed":
        click.echo(f"Error: {inert_lines(status.message)}", err=True)
    sys.exit({"finished": 0, "stopped": INTERRUPTED}.get(status.state, 1))


def _ways_on(reader: RunReader, name: str, failed: bool) -> list[str]:
    """Return the lines that tell the user how to go on with a run that did not finish."""
    spec = reader.header.spec
    if spec.emulate:
        return ["An emulated run cannot be resumed. To play more, start a new one."]
    arguments = [name]
    for needed in named_in(spec):
        arguments += ["--trust", needed]
    resume = f"watchfloor resume {shlex.join(arguments)}"
    if not (failed and any(map(is_code, named_in(spec)))):
        return [f"To go on: {resume}"]
    if not reader.status().episodes_done:
        return ["No episode had ended. Mend the cause, and start a new run."]
    anew = f"train anew with --set policy.start_from={shlex.quote(name)}" if reader.checkpoints() else "start a new run"
    return [f"To go on with your code as it is: {resume}", f"If you must mend that code, {anew}"]


def _report(reader: RunReader, as_json: bool) -> None:
    run = summarise(reader.path)
    if as_json:
        print_json(run)
        return
    played = "1 episode" if run.episodes_done == 1 else f"{run.episodes_done} episodes"
    lines = [f"{run.name} {run.state}: {played} in {run.seconds or 0:.1f} s, in {run.path}"]
    if run.emulated:
        lines.append(describe_emulation(reader.header.spec.gap))
    if run.score is not None:
        over = f", the mean of the last {min(FINAL, run.episodes_done)}" if run.episodes_done > 1 else ""
        lines.append(f"Final {run.measure} return{over}: {run.score:.1f}")
    if unparsed := misread(reader.status().answers):
        lines.append(f"The model's answers: {unparsed}. The view llm_calls has each.")
    if run.state != "finished":
        lines += _ways_on(reader, run.name, failed=run.state == "failed")
    lines.append(f"To see it: watchfloor replay {shlex.quote(run.name)}")
    click.echo("\n".join(map(inert, lines)))
