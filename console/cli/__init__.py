"""The `watchfloor` command. Each subcommand imports what it needs when it runs, so that starting is quick."""

from typing import Any

import click

from ...engine.errors import InputError
from . import experiment, explain, runs, scenario, start, tune


class _Refusal(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            from ..text import inert_lines

            raise _Refusal(inert_lines(str(error))) from error


@click.group(cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="watchfloor")
@click.pass_context
def main(context: click.Context) -> None:
    """Train, steer and review cyber-defence agents on CAGE Challenge 2.

    With no command, opens the list of runs, or on first use a live run in which an LLM guides PPO.
    """
    if context.invoked_subcommand is None:
        start.home()


for _command in (
    start.train,
    start.play,
    runs.attach,
    runs.replay,
    runs.runs,
    runs.stop,
    experiment.experiment,
    tune.tune,
    explain.explain,
    scenario.scenario,
):
    main.add_command(_command)
