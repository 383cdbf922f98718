"""`watchfloor experiment`."""

import sys
from pathlib import Path

import click

from .options import gather_changes, print_json
from .workshop import open_workshop, workshop_options


@click.command()
@click.argument("name", metavar="NAME|FILE.toml")
@click.option("--seeds", type=click.IntRange(1, 10_000), help="How many seeds each variant runs on.")
@workshop_options
def experiment(
    name: str,
    seeds: int | None,
    changes: tuple[str, ...],
    jobs: int | None,
    out: Path | None,
    as_json: bool,
    **fields: int | None,
) -> None:
    """Run variants of a spec over paired seeds, in parallel, and report.

    Built in: teacher-techniques, llm-guidance, network-sizes, ppo-vs-dqn and handover. Run again, it skips the runs
    that are finished.
    """
    from ...engine import paths
    from ...engine.experiments.definition import load_experiment
    from ...engine.experiments.report import run_experiment
    from ..reports.experiment import print_report
    from ..reports.figures import write_figures
    from ..reports.tables import write_tables
    from ..text import inert

    plan = load_experiment(name, seeds, gather_changes(changes, fields))
    with open_workshop(out or paths.home() / "experiments" / plan.name, jobs) as workshop:
        report = run_experiment(plan, workshop)
    if report.rows:
        write_tables(report, workshop.folder)
        write_figures(report, workshop.folder)
    if as_json:
        print_json(
            {
                "folder": str(workshop.folder),
                "measure": report.measure,
                "variants": report.rows,
                "failures": report.failures,
            }
        )
    elif report.rows:
        print_report(report)
        click.echo(inert(f"report.md, table.csv, curves.csv and curves.png, .svg and .pdf are in {workshop.folder}"))
    sys.exit(1 if report.failures else 0)
