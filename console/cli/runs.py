"""The commands that list, open, stop and compare existing runs."""

import os
import time
from pathlib import Path

import click

from ...engine.errors import InputError
from .options import json_option, print_json, run_argument, trust_option
from .terminal import open_console, prepare_console, require_terminal

STOP_SECONDS = 60


@click.command()
@run_argument
@trust_option
def attach(run: str, trusted: tuple[str, ...]) -> None:
    """Watch and steer RUN, a name or the path of a run file."""
    _open(run, replay=False, trusted=trusted)


@click.command()
@run_argument
@trust_option
def replay(run: str, trusted: tuple[str, ...]) -> None:
    """Replay RUN from its first step."""
    _open(run, replay=True, trusted=trusted)


def _open(run: str, replay: bool, trusted: tuple[str, ...]) -> None:
    from ...engine.store.catalogue import find_run

    reader = find_run(run)
    require_terminal()
    prepare_console()
    open_console(reader, replay, trusted)


@click.command()
@json_option
def runs(as_json: bool) -> None:
    """List the runs, the newest first, with each branch and each kept agent under the run that it came from."""
    from ...engine.store.listing import list_runs
    from .. import ascii
    from ..reports.listing import table

    found = list_runs(in_parallel=True)
    if as_json:
        print_json(found)
    elif not found:
        click.echo("There are no runs yet. Start one with `watchfloor train`.")
    else:
        text = "\n".join(table(found))
        click.echo(ascii.plain(text) if ascii.wanted() else text)


@click.command()
@run_argument
@json_option
def stop(run: str, as_json: bool) -> None:
    """Stop RUN. Its log and its agent are kept."""
    from ...engine.store.catalogue import find_run
    from ...engine.store.commands import Stop, why_not_steerable
    from ...engine.store.summary import summarise
    from ..text import inert

    reader = find_run(run)
    was_live = reader.status().live
    if was_live and (refusal := why_not_steerable(reader.header, Stop)):
        raise InputError(f"{refusal} Interrupt that script, and the run is kept whole.")
    try:
        if was_live:
            reader.channel.send(Stop())
    except FileNotFoundError:  # the run ended just now
        was_live = False
    except OSError as error:
        raise InputError(f"{run} cannot be stopped: {error.strerror}. Only its owner can steer a run.") from error
    deadline = time.monotonic() + STOP_SECONDS
    while was_live and reader.channel.engine_lives():
        if time.monotonic() > deadline:
            raise click.ClickException(f"{inert(run)} is still busy. It will stop when its update is done.")
        time.sleep(0.02)
    summary = summarise(reader.path)
    if as_json:
        print_json(summary)
    else:
        state = summary.state if was_live else f"was not running: it is {summary.state}"
        click.echo(inert(f"{summary.name} {state}, after {summary.episodes_done} of {summary.episodes} episodes."))


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="RUN|EXPERIMENT...")
@click.option(
    "--out",
    "files",
    type=Path,
    multiple=True,
    metavar="FILE",
    help="Write the figure as .png, .svg or .pdf, or its points as .csv. Repeat it for several. None is overwritten.",
)
@click.option(
    "--smoothing",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help="Draw running means of N episodes. By default N is from 10 to 48, as suits the runs' length.",
)
@json_option
def compare(names: tuple[str, ...], files: tuple[Path, ...], smoothing: int | None, as_json: bool) -> None:
    """Show runs, or an experiment's variants, on one plot, and how their specs differ. Or write that plot to files."""
    from ...engine import paths
    from ...engine.store import comparison
    from ...engine.store.catalogue import find_run
    from ...engine.store.overview import Sampling
    from ..text import inert

    def locate(name: str) -> Path:
        """Return an experiment's folder, or else a run's file."""
        for folder in (paths.absolute(name), paths.home() / "experiments" / name):
            if (folder / "runs").is_dir():
                return folder
        return find_run(name).path

    _check_figure_files(files)
    if smoothing and as_json and not files:
        raise InputError("--smoothing changes only the plot, which --json leaves out. Add --out to write the plot.")
    found = list(map(locate, names))
    compared = comparison.compare(found)  # what cannot be compared is refused before the console opens
    if files:
        from ..reports.figures import write_comparison

        write_comparison(dict(enumerate(compared.groups)), Sampling(smoothing=smoothing), files)
        click.echo(inert(f"Wrote {', '.join(map(str, files))}."), err=as_json)
        if compared.left_out:
            click.echo(f"Runs that are unfinished or unreadable were left out: {compared.left_out}.", err=True)
    if as_json:
        groups = [
            {
                "label": group.label,
                "game": group.game,
                "runs": group.runs,
                "final": group.final,
                "error": group.final_error or 0.0,
                "margin": group.final_margin,
            }
            for group in compared.groups
        ]
        print_json({"measure": compared.groups[0].measure, "groups": groups, "differences": compared.differences()})
    if as_json or files:
        return
    require_terminal("Or add --json, or --out FILE.png.")
    prepare_console()
    from ..screens.compare import CompareScreen

    open_console(lambda: CompareScreen(found, compared, smoothing))


def _check_figure_files(files: tuple[Path, ...]) -> None:
    """Refuse a bad name before any file has been written."""
    from ...engine.store.comparison import FIGURE_FORMATS

    for place, file in enumerate(files):
        if file.suffix.lower().removeprefix(".") not in FIGURE_FORMATS:
            raise InputError(f"{file}: a figure's name must end in .png, .svg, .pdf or .csv.")
        if os.path.lexists(file):
            raise InputError(f"{file} cannot be written: it exists, and was left as it is.")
        if not file.parent.is_dir():
            raise InputError(f"{file} cannot be written: there is no folder {file.parent}.")
        if file in files[:place]:
            raise InputError(f"{file} is named twice.")
