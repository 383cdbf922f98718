"""What `experiment` and `tune` share: their options, the progress bar, and how they end."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...engine.errors import InputError
from .options import INTERRUPTED, game_option, json_option, set_option, with_options

if TYPE_CHECKING:
    from ...engine.experiments.executors import Executor
    from ...engine.experiments.jobs import Job, JobRunner

executor_options = with_options(
    click.option("--jobs", type=click.IntRange(1, 1024), help="How many processes; by default, one for each core."),
    click.option("--cluster", metavar="ADDRESS", help="Work on this Dask scheduler's cluster instead."),
)
job_options = with_options(
    click.option("--seed", type=int, help="The first seed; the others count up from it."),
    click.option("--episodes", type=int, help="How many episodes each run plays."),
    game_option,
    set_option,
    executor_options,
    click.option("--out", type=Path, metavar="FOLDER", help="Where the runs and the results go."),
    json_option,
)


def _make_executor(jobs: int | None, cluster: str | None) -> Executor:
    """Return the executor that `executor_options` ask for. A cluster says on standard error when it lacks workers."""
    from ...engine.experiments.executors import make_executor
    from ..text import inert

    # A progress bar replaces `sys.stderr`, so as to keep such lines above itself.
    return make_executor(jobs, cluster, lambda sentence: print(inert(sentence), file=sys.stderr, flush=True))


@contextmanager
def open_executor(jobs: int | None, cluster: str | None) -> Iterator[Executor]:
    """Yield an executor for work that leaves nothing on its workers, so that they are stopped at once after it."""
    executor = _make_executor(jobs, cluster)
    try:
        yield executor
    finally:
        executor.close(at_once=True)


@contextmanager
def open_job_runner(folder: Path, jobs: int | None, cluster: str | None, expected_runs: int = 0) -> Iterator[JobRunner]:
    """Open a folder of runs under a progress bar, and say at the end how many were made and which failed.

    A search plans its runs a few at a time, so it gives their total as `expected_runs`.
    """
    from ...engine.experiments.jobs import JobRunner
    from ...models.llm.protocol import ModelError
    from ..text import inert_lines
    from .progress import Bar

    bar = Bar()
    # The episodes of each job that has been planned, and of each that has ended.
    planned: list[int] = []
    ended: list[int] = []
    skipped = 0

    def watch(jobs: Sequence[Job], skips: int | None) -> None:
        nonlocal skipped
        episodes = [job.spec.episodes for job in jobs]
        if skips is None:
            ended.extend(episodes)
        else:
            planned.extend(episodes)
            skipped += skips
        runs = max(len(planned), expected_runs - skipped)
        if planned:  # the bar counts episodes, since runs differ in length
            bar.show(f"{len(ended)}/{runs} runs", sum(ended), sum(planned) * runs // len(planned))

    try:
        with bar, JobRunner(folder, _make_executor(jobs, cluster), watch, bar.waiting) as job_runner:
            yield job_runner
    except ModelError as error:
        raise InputError(f"{error} To go on without it, add --set teacher=rules.") from error
    except KeyboardInterrupt:
        click.echo("Interrupted. Finished runs are kept: the same command carries on from here.", err=True)
        sys.exit(INTERRUPTED)
    click.echo(f"{len(ended) - len(job_runner.failures)} runs made, {skipped} already finished.", err=True)
    for name in sorted(job_runner.reused_code):
        kept = f"The runs of {name} were kept, since its code is unchanged. If a file that it reads has changed"
        click.echo(inert_lines(f"{kept}, they are out of date: use another --out."), err=True)
    for failure in job_runner.failures.values():
        click.echo(inert_lines(f"Failed: {failure.label}, seed {failure.seed}: {failure.reason}"), err=True)
