"""`watchfloor doctor`."""

import sys
from typing import Any

import click

from .options import gather_changes, json_option, model_option, print_json

COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@click.command()
@model_option
@json_option
def doctor(as_json: bool, **fields: Any) -> None:
    """Check the terminal, the storage, this processor's builds, the emulator and the model. A fault gives status 1."""
    from ...engine.config.loading import load_spec
    from ...engine.experiments.doctor import run_checks
    from ..text import inert

    checks = []
    for check in run_checks(load_spec("guided", gather_changes((), fields)).llm):
        checks.append(check)
        if not as_json:
            state = click.style(check.state.ljust(8), COLOURS[check.state])
            click.echo(f"{state}{check.name:11}{inert(check.detail)}")
    if as_json:
        print_json(checks)
    sys.exit(any(check.state == "fault" for check in checks))
