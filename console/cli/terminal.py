"""Hands the terminal to the console, and says where things stand when it comes back."""

from __future__ import annotations

import gc
import importlib
import os
import shlex
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from ...engine.errors import InputError

if TYPE_CHECKING:
    from ...engine.store.reader import RunReader
    from ..screens.page import Page


def require_terminal(otherwise: str = "") -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError(f"The console needs a terminal (over SSH, use ssh -t). {otherwise}".strip())


def prepare_console() -> None:
    gc.disable()  # start-up makes no garbage worth the wait; the console turns this back on once it is up
    # A dialog takes two or three frames to appear. Only changes are drawn, so a higher rate sends no more.
    os.environ.setdefault("TEXTUAL_FPS", "240")
    # Before any engine is started, whose own imports would slow these down.
    importlib.import_module("..app", __package__)


def open_console(first: RunReader | Callable[[], Page] | None, replay: bool = False) -> None:
    from ..app import Console
    from ..text import inert

    console = Console(first, replay)
    console.run()
    if console.problem:
        raise console.problem
    if console.reader and not console.return_code:
        name, status = inert(shlex.quote(console.reader.name)), console.reader.status()
        if status.live and status.state != "no_model":
            pace = f"running at {status.speed:g} step(s) a second" if status.speed else "running flat out"
            click.echo(f"{name} is still {'paused' if status.paused else pace}.")
            click.echo(f"  watchfloor attach {name}\n  watchfloor stop {name}")
        elif status.position:
            click.echo(f"To see it again: watchfloor replay {name}")
    sys.exit(console.return_code)
