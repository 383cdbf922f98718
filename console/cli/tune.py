"""`watchfloor tune`."""

import hashlib
import json
import shlex
import sys
from pathlib import Path

import click

from .options import gather_changes, print_json
from .workshop import open_workshop, workshop_options

SHOWN = 10


@click.command()
@click.argument("preset", default="guided", metavar="[PRESET|FILE.toml]")
@click.option("--vary", multiple=True, required=True, metavar="KEY=VALUES", help="a,b,c or low..high or low..high:log.")
@click.option("--trials", type=click.IntRange(1), default=20, show_default=True, help="How many settings Optuna tries.")
@click.option("--grid", is_flag=True, help="Try every combination of the listed values instead.")
@click.option("--seeds", type=click.IntRange(1, 10_000), default=3, show_default=True, help="Runs for each trial.")
@workshop_options
def tune(
    preset: str, vary: tuple[str, ...], trials: int, grid: bool, seeds: int, changes: tuple[str, ...], jobs: int | None,
    cluster: str | None, out: Path | None, as_json: bool, **fields: int | None,
) -> None:  # fmt: skip
    """Search any settings for the best return over the last 30 episodes.

    Run again, perhaps with more --trials, it carries on from where it was.
    """
    from msgspec import structs

    from ...engine import paths
    from ...engine.experiments.statistics import Estimate
    from ...engine.experiments.tuning import Search, parse_dimension
    from ...engine.spec import load_spec
    from ..reports.printing import print_table
    from ..reports.tables import with_margin, write_csv
    from ..text import inert

    given = gather_changes(changes, fields)
    spec = load_spec(preset, {"log.steps_every": 1000, "log.checkpoints": []} | given)
    dimensions = [parse_dimension(text, spec) for text in vary]
    search = Search(spec, dimensions, seeds)
    folder = out or paths.home() / "tuning" / Path(preset).stem.lower()
    with open_workshop(folder, jobs, cluster, 0 if grid else trials * seeds) as workshop:
        tried = search.grid(workshop) if grid else search.optimise(workshop, trials)
    keys = [dimension.key for dimension in dimensions]
    # As JSON, a string starts with a quote, so no spreadsheet takes it for a formula.
    rows = [
        (t.number, *map(json.dumps, t.settings.values()), *structs.astuple(t.final or Estimate(None))) for t in tried
    ]
    table = workshop.folder / f"trials-{hashlib.sha256(repr((spec, vary, grid, seeds)).encode()).hexdigest()[:8]}.csv"
    write_csv(table, [("trial", *keys, "final", "final_low", "final_high"), *rows])
    ranked = sorted((trial for trial in tried if trial.final), key=lambda t: -((t.final and t.final.value) or 0))
    if as_json:
        print_json({"table": str(table), "best": ranked[0] if ranked else None, "trials": tried})
    elif ranked:
        best = ([str(t.number), *map(str, t.settings.values()), with_margin(t.final)] for t in ranked[:SHOWN])
        print_table(["trial", *keys, "final return"], best)
        settings = (given | ranked[0].settings).items()
        words = (
            word
            for key, value in settings
            for word in ("--set", f"{key}={value if isinstance(value, str) else json.dumps(value)}")
        )
        click.echo(inert(f"Every trial is in {table}. To train with the best:"))
        click.echo(inert(f"  watchfloor train {shlex.join([preset, *words])}"))
    sys.exit(0 if ranked else 1)
