"""Hands the terminal to the console, and says how the run stands when the console closes."""

from __future__ import annotations

import gc
import importlib
import os
import shlex
import signal
import sys
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

import click

from ...engine.errors import InputError

if TYPE_CHECKING:
    from ...engine.store.reader import RunReader
    from ..screens.page import Page


def require_terminal(otherwise: str = "") -> None:
    """Refuse to go on if the console cannot be drawn. `otherwise` tells the user what to do instead."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        problem = "The console needs a terminal as its input and its output (over SSH, use ssh -t)."
    elif os.environ.get("TERM", "") in ("", "dumb", "unknown"):
        problem = "The console cannot draw while TERM is dumb or unset. Set it, as in TERM=xterm-256color."
    else:
        return
    raise InputError(f"{problem} {otherwise}".strip())


def prepare_console() -> None:
    """Import the console. Call this before starting an engine, whose own imports would slow this one down."""
    # Starting makes little garbage, so collecting it is not worth the wait. The console turns this back on later.
    gc.disable()
    # A dialog takes two or three frames to appear. Only changes are drawn, so a high rate costs nothing.
    os.environ.setdefault("TEXTUAL_FPS", "240")
    importlib.import_module("..app", __package__)


def open_console(
    first: RunReader | Callable[[], Page] | None, replay: bool = False, trusted: Collection[str] = ()
) -> None:
    """Run the console on a run, on a page or on the list of runs, and then exit with its status."""
    from ..app import Console
    from ..driver import exit_status

    # Until the console holds the terminal, Ctrl+C is only noted, so that the user is still told of a run that started.
    interruptions: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: interruptions.append(number))
    console = Console(first, replay, trusted)
    console.call_later(lambda: console.action_interrupt() if interruptions else None)
    console.run()
    if console.problem:
        raise console.problem
    if console.reader and console.reader.path.exists() and console.return_code != exit_status(signal.SIGHUP):
        _say_where_it_stands(console.reader)
    sys.exit(console.return_code)


def _say_where_it_stands(run: RunReader) -> None:
    from ..text import inert

    name = inert(shlex.quote(run.name))
    status = run.status()
    if status.live and status.state != "no_model":
        pace = f"running at {status.speed:g} step(s) a second" if status.speed else "running flat out"
        if status.touring:
            pace = "running"
        click.echo(f"{name} is still {'paused' if status.paused else pace}.")
        click.echo(f"  watchfloor attach {name}\n  watchfloor stop {name}")
    elif status.position:
        click.echo(f"To see it again: watchfloor replay {name}")
