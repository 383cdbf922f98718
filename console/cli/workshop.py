"""What `experiment` and `tune` share: their options, the progress bar, and how they end."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...engine.errors import InputError
from .options import INTERRUPTED, json_option, set_option, with_options

if TYPE_CHECKING:
    from ...engine.experiments.jobs import Job, Workshop

crew_options = with_options(
    click.option("--jobs", type=click.IntRange(1, 1024), help="How many processes; by default, one for each core."),
    click.option("--cluster", metavar="ADDRESS", help="Work on this Dask scheduler's cluster instead."),
)
workshop_options = with_options(
    click.option("--seed", type=int, help="The first seed; the others count up from it."),
    click.option("--episodes", type=int, help="How many episodes each run plays."),
    set_option,
    crew_options,
    click.option("--out", type=Path, metavar="FOLDER", help="Where the runs and the results go."),
    json_option,
)


@contextmanager
def open_workshop(folder: Path, jobs: int | None, cluster: str | None, expected_runs: int = 0) -> Iterator[Workshop]:
    """`expected_runs` is for a search, whose runs come a few at a time."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

    from ...engine.experiments.crew import hire
    from ...engine.experiments.jobs import Workshop
    from ...models.llm.protocol import ModelError
    from ..text import inert_lines

    errors = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
    )
    bar = Progress(
        *columns,
        console=errors,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=1e9,
        disable=not errors.is_terminal,
    )
    task = bar.add_task("Starting", total=None)
    planned: list[int] = []
    ended: list[int] = []
    skipped = 0

    def watch(jobs: Sequence[Job], skips: int | None) -> None:
        nonlocal skipped
        skipped += skips or 0
        (ended if skips is None else planned).extend(job.spec.episodes for job in jobs)
        if skips is not None and len(planned) == len(jobs):
            bar.reset(task)  # the time estimate starts with the first run
        runs = max(len(planned), expected_runs - skipped)
        total = sum(planned) * runs / len(planned) if planned else None
        bar.update(task, description=f"{len(ended)}/{runs} runs", completed=sum(ended), total=total)

    def fetching(doing: str, share: float | None) -> None:
        bar.update(task, description=inert_lines(doing), completed=share or 0, total=1)

    try:
        with bar, Workshop(folder, hire(jobs, cluster), watch, fetching) as workshop:
            yield workshop
    except ModelError as error:
        raise InputError(f"{error} To go on without it, add --set teacher=rules.") from error
    except KeyboardInterrupt:
        click.echo("Interrupted. Finished runs are kept: the same command carries on from here.", err=True)
        sys.exit(INTERRUPTED)
    click.echo(f"{len(ended) - len(workshop.failures)} runs made, {skipped} already finished.", err=True)
    for failure in workshop.failures.values():
        click.echo(inert_lines(f"Failed: {failure.label}, seed {failure.seed}: {failure.reason}"), err=True)
