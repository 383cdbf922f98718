"""The `watchfloor` command. Each subcommand imports what it needs when it runs, so that starting is quick."""

import os
from typing import Any

import click

from ...engine.errors import InputError
from ...models.llm.protocol import ModelError
from . import doctor, evaluate, evolve, experiment, explain, export, fit, runs, scenario, start, teacher, tune


class _Refusal(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, ModelError) as error:
            from ..text import inert_lines

            raise _Refusal(inert_lines(str(error))) from error


@click.group(cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="watchfloor")
@click.option("--ascii", "plain", is_flag=True, help="Draw the console in ASCII alone, as WATCHFLOOR_ASCII=1 does.")
@click.pass_context
def main(context: click.Context, plain: bool) -> None:
    """Train, steer and review cyber-defence agents on CAGE Challenge 2.

    With no command, opens the list of runs, or on first use a live run in which an LLM guides PPO.
    """
    if plain:
        os.environ["WATCHFLOOR_ASCII"] = "1"
    if context.invoked_subcommand is None:
        start.home()


for _command in (
    start.train,
    start.play,
    start.resume,
    runs.attach,
    runs.replay,
    runs.runs,
    runs.stop,
    runs.compare,
    evaluate.evaluate,
    experiment.experiment,
    teacher.teacher,
    tune.tune,
    export.export,
    export.branch,
    fit.fit,
    evolve.evolve,
    doctor.doctor,
    doctor.completion,
    explain.explain,
    scenario.scenario,
):
    main.add_command(_command)
