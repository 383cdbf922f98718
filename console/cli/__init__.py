"""The `watchfloor` command. Each subcommand imports what it needs when it runs, so that starting is quick."""

try:
    import errno
    import os
    import sys
    from typing import Any

    import click
    from click.shell_completion import get_completion_class

    from ...engine.errors import OUT_OF_MEMORY, InputError, is_out_of_memory
    from ...models.llm.protocol import ModelError
    from . import (
        doctor,
        evaluate,
        evolve,
        experiment,
        explain,
        export,
        fit,
        runs,
        scenario,
        start,
        teach,
        teacher,
        tune,
    )
    from .options import INTERRUPTED
    from .streams import prepare_streams
except KeyboardInterrupt:  # these imports are most of the time that a quick command takes
    raise SystemExit(130) from None

# The exit status that a shell reports for a program that SIGPIPE ended.
PIPE_CLOSED = 141
# These errors come from a full or failing disk. They are no fault of the program's, so they get no traceback.
DEVICE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO)


class _Refusal(click.ClickException):
    """Bad input, which click prints as one message, with the exit status of a usage error."""

    exit_code = 2


def _discard_output() -> None:
    """Send standard output nowhere. Python flushes it on exit, and would report the same failure again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Commands(click.Group):
    """The group of all commands. It turns each expected failure into a message and an exit status."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        prepare_streams()
        try:
            return super().main(*arguments, **options)
        except OSError as error:
            from ..text import current_folder_exists, describe_os_error, inert

            if error.errno not in DEVICE_ERRORS and current_folder_exists():
                raise
            click.echo(f"Error: {inert(describe_os_error(error))}", err=True)
            _discard_output()
            sys.exit(1 if error.errno in DEVICE_ERRORS else _Refusal.exit_code)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            sys.exit(INTERRUPTED)
        except BrokenPipeError:
            _discard_output()
            sys.exit(PIPE_CLOSED)
        except (InputError, ModelError) as error:
            from ..text import inert_lines

            raise _Refusal(inert_lines(str(error))) from error
        except (MemoryError, RuntimeError) as error:
            from ...engine.games.emulation import RangeError
            from ..text import inert_lines

            if isinstance(error, RangeError):
                raise click.ClickException(inert_lines(str(error))) from error
            if not is_out_of_memory(error):
                raise
            raise click.ClickException(OUT_OF_MEMORY) from error


@click.group(cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="watchfloor")
@click.option("--ascii", "plain", is_flag=True, help="Draw the console in ASCII alone, as WATCHFLOOR_ASCII=1 does.")
@click.pass_context
def main(context: click.Context, plain: bool) -> None:
    """Train, steer and review cyber-defence agents on CAGE Challenges 2, 3 and 4.

    With no command, opens the list of runs, or on first use a live run in which an LLM guides PPO.
    """
    if plain:
        os.environ["WATCHFLOOR_ASCII"] = "1"
        prepare_streams()
    if context.invoked_subcommand is None:
        start.home()


@main.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the shell's completion script. In ~/.bashrc: eval "$(watchfloor completion bash)"."""
    script = get_completion_class(shell)
    assert script
    click.echo(script(context.find_root().command, {}, "watchfloor", "_WATCHFLOOR_COMPLETE").source())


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
    start.branch,
    teach.teach,
    fit.fit,
    evolve.evolve,
    doctor.doctor,
    explain.explain,
    scenario.scenario,
):
    main.add_command(_command)
