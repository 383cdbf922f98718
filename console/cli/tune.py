"""`watchfloor tune`."""

import hashlib
import sys
from pathlib import Path
from typing import Any

import click

from ...engine.errors import InputError
from .jobs import job_options, open_job_runner
from .options import gather_changes, print_json

TRIALS = 20
DIFFERENT_GAMES = "The trials play different games. Their returns show which game is easier, so no trial is the best."


@click.command()
@click.argument("preset", default="guided", metavar="[PRESET|FILE.toml]")
@click.option("--vary", multiple=True, required=True, metavar="KEY=VALUES", help="a,b,c or low..high or low..high:log.")
@click.option("--trials", type=click.IntRange(1), help=f"How many settings Optuna tries; by default {TRIALS}.")
@click.option("--grid", is_flag=True, help="Try every combination of the listed values instead.")
@click.option("--seeds", type=click.IntRange(1, 10_000), default=3, show_default=True, help="Runs for each trial.")
@job_options
def tune(
    preset: str,
    vary: tuple[str, ...],
    trials: int | None,
    grid: bool,
    seeds: int,
    changes: tuple[str, ...],
    jobs: int | None,
    cluster: str | None,
    out: Path | None,
    as_json: bool,
    **fields: Any,
) -> None:
    """Search any settings for the best return over the last 30 episodes.

    If you run the same command again, perhaps with more --trials, it carries on from where it stopped.
    """

    from ...engine import paths
    from ...engine.config.loading import load_spec, preset_for
    from ...engine.experiments.tuning import Search, parse_dimension, rank
    from ...engine.runs.preflight import game_of
    from ..reports.tuning import caveat_on, print_trials, train_command, write_trials
    from ..text import inert

    if grid and trials:
        raise InputError("--grid tries every combination, so it takes no --trials. Give only one of them.")
    trials = trials or TRIALS
    given = gather_changes(changes, fields)
    preset = preset_for(preset, given)
    spec = load_spec(preset, {"log.steps_every": 1000, "log.checkpoints": []} | given)
    dimensions = [parse_dimension(text, spec) for text in vary]
    search = Search(spec, dimensions, seeds, given)
    folder = out or paths.home() / "tuning" / Path(preset).stem.lower()
    with open_job_runner(folder, jobs, cluster, 0 if grid else trials * seeds) as job_runner:
        tried = search.grid(job_runner) if grid else search.optimise(job_runner, trials)
    keys = [dimension.key for dimension in dimensions]
    # Several searches can share a folder, so each table is named after its own.
    digest = hashlib.sha256(repr((spec, vary, grid, seeds)).encode()).hexdigest()
    table = job_runner.folder / f"trials-{digest[:8]}.csv"
    write_trials(table, keys, tried)
    ranked, tied = rank(tried)
    comparable = not any(key.lower().partition(".")[0] == "game" for key in keys)
    caveat = None
    if ranked:
        caveat = caveat_on(ranked, tied, seeds) if comparable else DIFFERENT_GAMES
    if as_json:
        best = ranked[0] if ranked and comparable else None
        print_json({"table": str(table), "best": best, "tied": tied, "caveat": caveat, "trials": tried})
    elif ranked:
        print_trials(keys, ranked, game_of(spec).measure)
        click.echo(caveat)
        click.echo(inert(f"Every trial is in {table}."))
        if comparable:
            click.echo(inert(f"To train with the first: {train_command(preset, given | ranked[0].settings)}"))
    sys.exit(0 if ranked else 1)
