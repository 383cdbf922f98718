"""`watchfloor experiment`."""

import sys
from pathlib import Path
from typing import Any

import click

from ...engine.errors import InputError
from .jobs import job_options, open_executor, open_job_runner
from .options import gather_changes, print_json


@click.command()
@click.argument("name", metavar="NAME|FILE.toml")
@click.option("--seeds", type=click.IntRange(1, 10_000), help="How many seeds each variant runs on.")
@job_options
def experiment(
    name: str,
    seeds: int | None,
    changes: tuple[str, ...],
    jobs: int | None,
    cluster: str | None,
    out: Path | None,
    as_json: bool,
    **fields: Any,
) -> None:
    """Run variants of a spec over paired seeds, in parallel, and report.

    The built-in experiments are teacher-techniques, llm-guidance, network-sizes, ppo-vs-dqn, handover and
    cage4-guidance. If you run one again, it skips the runs that are finished.

    There is also neurosymbolic, which studies the trees and the OOD detector on --episodes a cell, by default 1,000.
    """
    if name.lower() == "neurosymbolic":
        if seeds or changes or fields["game"]:
            raise InputError("neurosymbolic has no variants. It takes --seed and --episodes.")
        _neurosymbolic(fields["episodes"] or 1000, fields["seed"] or 0, jobs, cluster, out, as_json)
        return
    from ...engine import paths
    from ...engine.experiments.definition import load_experiment
    from ...engine.experiments.experiment import run_experiment
    from ..reports.experiment import print_report
    from ..reports.figures import write_figures
    from ..reports.tables import write_tables
    from ..text import inert

    plan = load_experiment(name, seeds, gather_changes(changes, fields))
    with open_job_runner(out or paths.home() / "experiments" / plan.name, jobs, cluster) as job_runner:
        report = run_experiment(plan, job_runner)
    if report.rows:
        write_tables(report, job_runner.folder)
        write_figures(report, job_runner.folder)
    if as_json:
        print_json(
            {
                "folder": str(job_runner.folder),
                "measure": report.measure,
                "variants": report.rows,
                "failures": report.failures,
            }
        )
    elif report.rows:
        print_report(report)
        click.echo(inert(f"report.md, table.csv, curves.csv and curves.png, .svg and .pdf are in {job_runner.folder}"))
    sys.exit(1 if report.failures else 0)


def _neurosymbolic(
    episodes: int, seed: int, jobs: int | None, cluster: str | None, out: Path | None, as_json: bool
) -> None:
    from ...engine import paths
    from ...engine.experiments.neurosymbolic import STUDIES, run_neurosymbolic
    from ..reports.studies import print_studies, write_studies
    from .progress import Bar

    if episodes < 1 or seed < 0:
        raise InputError("--episodes counts from 1, and --seed from 0.")
    folder = paths.absolute(out or paths.home() / "experiments" / "neurosymbolic")
    executor = open_executor(jobs, cluster)
    try:
        with Bar() as bar:
            tables = run_neurosymbolic(episodes, seed, executor, bar.counter("Studying", STUDIES))
    finally:
        executor.close(at_once=True)
    if as_json:
        print_json({"folder": str(folder), "tables": tables})
    else:
        print_studies(tables)
    write_studies(tables, folder)
    click.echo(f"report.md and the tables as CSV are in {folder}", err=True)
