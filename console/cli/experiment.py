"""`watchfloor experiment`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...engine.errors import InputError
from .jobs import job_options, open_executor, open_job_runner
from .options import gather_changes, print_json

if TYPE_CHECKING:
    from ...engine.experiments.studies import Table

# Below this many episodes in a world, sim-to-real says that its intervals cannot be trusted.
FEW_EPISODES = 30


@click.command()
@click.argument("name", metavar="NAME|FILE.toml")
@click.option("--seeds", type=click.IntRange(1, 10_000), help="How many seeds each variant runs on.")
@click.option(
    "--agent", "agents", multiple=True, metavar="AGENT", help="For sim-to-real: who plays. Repeat it for more."
)
@job_options
def experiment(
    name: str,
    seeds: int | None,
    agents: tuple[str, ...],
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
    And sim-to-real sets six agents' play on the simulator beside their play on the emulator, by default on 50.
    """
    if name.lower() == "sim-to-real":
        if seeds:
            raise InputError("sim-to-real makes no runs, so it has no --seeds. It takes --seed and --episodes.")
        _sim_to_real(agents, gather_changes(changes, fields), jobs, cluster, out, as_json)
        return
    if agents:
        raise InputError("--agent is for sim-to-real. Any other experiment names its own agents.")
    if name.lower() == "neurosymbolic":
        if seeds or changes or fields["game"]:
            raise InputError("neurosymbolic has no variants. It takes --seed and --episodes.")
        episodes = 1000 if fields["episodes"] is None else fields["episodes"]
        _neurosymbolic(episodes, fields["seed"] or 0, jobs, cluster, out, as_json)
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
    from ...engine.experiments.neurosymbolic import STUDIES, run_neurosymbolic
    from .progress import Bar

    if episodes < 1 or seed < 0:
        raise InputError("--episodes counts from 1, and --seed from 0.")
    folder = _make_folder(out, "neurosymbolic")
    with open_executor(jobs, cluster) as executor, Bar() as bar:
        tables = run_neurosymbolic(episodes, seed, executor, bar.counter("Studying", STUDIES))
    _report_studies(tables, folder, as_json)


def _sim_to_real(
    agents: tuple[str, ...],
    given: dict[str, Any],
    jobs: int | None,
    cluster: str | None,
    out: Path | None,
    as_json: bool,
) -> None:
    from ...engine.experiments.sim_to_real import count_studies, fetch_models, plan_sim_to_real, run_sim_to_real
    from ...models.llm.protocol import ModelError
    from ..reports.gap import describe_emulation
    from ..text import inert
    from .progress import Bar

    plans = plan_sim_to_real(agents, given, lambda notice: click.echo(inert(notice), err=True))
    folder = _make_folder(out, "sim-to-real")
    with open_executor(jobs, cluster) as executor, Bar() as bar:
        try:
            fetch_models(plans, bar.waiting)
        except ModelError as error:
            raise InputError(f"{error} To go on without it, name the other agents with --agent.") from error
        tables = run_sim_to_real(plans, executor, bar.counter("Studying", count_studies(plans)))
    plan = next(iter(plans.values()))
    caution = " With so few episodes they are unreliable." if plan.episodes < FEW_EPISODES else ""
    note = f"Each margin is the half-width of a 95% interval.{caution} {describe_emulation(plan.spec.gap)}"
    _report_studies(tables, folder, as_json, note, gap=plan.spec.gap)


def _make_folder(out: Path | None, name: str) -> Path:
    """Make the folder for the results now, so that one which cannot be written costs no work."""
    from ...engine import paths
    from ..reports.studies import make_folder

    return make_folder(paths.absolute(out or paths.home() / "experiments" / name))


def _report_studies(tables: list[Table], folder: Path, as_json: bool, note: str = "", **settings: object) -> None:
    """Print the tables and write them. The `note` follows them, and JSON has the `settings` in its place."""
    from ..reports.studies import print_studies, put_away_earlier, write_studies
    from ..text import inert

    if as_json:
        print_json({"folder": str(folder), **settings, "tables": tables})
    else:
        print_studies(tables, note)
    if earlier := put_away_earlier(folder):
        click.echo(inert(f"The report that was in this folder has moved to {earlier}"), err=True)
    write_studies(tables, folder, note)
    click.echo(inert(f"report.md and the tables as CSV are in {folder}"), err=True)
