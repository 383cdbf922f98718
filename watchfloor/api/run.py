"""Runs, as a program finds, follows and reads them."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from msgspec import structs

from ..engine.config.spec import RunSpec
from ..engine.config.trust import named_in
from ..engine.errors import InputError, RunFailed, speaking_python, suggest
from ..engine.runs import launch
from ..engine.store import listing
from ..engine.store.catalogue import find_run
from ..engine.store.commands import Stop, why_not_steerable
from ..engine.store.reader import RunReader
from ..engine.store.records import Breakpoints, Status
from ..engine.store.summary import Summary, summarise_run
from ..engine.store.tables import TABLES, read_table
from .arguments import Name, Trust, names, plain, progress_bar
from .frames import frame_of_pages, frame_of_rows

if TYPE_CHECKING:
    from pandas import DataFrame

Table = Literal["episodes", "steps", "updates", "llm_calls", "actions"]

POLL_SECONDS = 0.05
# The bar is brought up to date at one poll in so many, since that opens the run.
POLLS_PER_READ = 5


class Run:
    """A run's file, live or finished. Each property is read from it anew, so it is never out of date.

    It stands for its file wherever one is taken, so it can be evaluated, loaded as an agent, or named as a teacher.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        try:
            run = self.summary
        except InputError:
            return f"<Run {self.path}: unreadable>"
        return f"<Run {run.name}: {run.state}, {run.episodes_done:,} of {run.episodes:,} episodes>"

    @property
    def name(self) -> str:
        """What finds the run in `open_run` and on the command line."""
        return RunReader(self.path).name

    @property
    def spec(self) -> RunSpec:
        """Every setting of the run."""
        return RunReader(self.path).header.spec

    @property
    def state(self) -> str:
        """Where it stands: starting, running, paused, finished, stopped, failed, or lost if its engine was killed."""
        return RunReader(self.path).status().state

    @property
    def summary(self) -> Summary:
        """The run at a glance, as `watchfloor runs --json` gives it. Its `score` is the final return."""
        return summarise_run(RunReader(self.path))

    def table(self, name: Table = "episodes") -> DataFrame:
        """Read one of the run's tables as it now stands, with the columns that `watchfloor export` gives it."""
        if name not in TABLES:
            raise InputError(f"There is no table '{name}'. {suggest(name, TABLES)}")
        return frame_of_pages(*read_table(RunReader(self.path), name))

    def wait(self, timeout: float | None = None, *, progress: bool = True) -> Self:
        """Wait until the run has ended or been stopped, and raise `RunFailed` if it failed.

        After `timeout` seconds this raises a `TimeoutError`. Neither that nor an interrupt stops the run.
        """
        status = self._await_engine(timeout, progress)
        if status.state in ("failed", "lost"):
            raise RunFailed(f"{self.name} failed: {status.message or 'its engine was killed.'}")
        return self

    def _await_engine(self, timeout: float | None, progress: bool) -> Status:
        reader, started, polls = RunReader(self.path), time.monotonic(), 0
        with progress_bar(reader.name, reader.header.spec.episodes, progress) as bar:
            while reader.channel.engine_lives():
                if timeout is not None and time.monotonic() - started >= timeout:
                    raise TimeoutError(f"{reader.name} is still running after {timeout:g} seconds.")
                if not bar.disable and polls % POLLS_PER_READ == 0:
                    status = reader.status()
                    bar.set_postfix_str(repr(status.message)[1:-1], refresh=False)
                    bar.update(status.episodes_done - bar.n)
                polls += 1
                time.sleep(POLL_SECONDS)
        return reader.status()

    def stop(self) -> Self:
        """Stop the run, if it is live, and wait until it has. Its log and its agent are kept, and it can be resumed."""
        reader = RunReader(self.path)
        channel = reader.channel
        if channel.engine_lives() and (refusal := why_not_steerable(reader.header, Stop)):
            raise InputError(f"{refusal} Close its environment.")
        if channel.engine_lives():
            with suppress(FileNotFoundError):  # it ended just now
                channel.send(Stop())
            self._await_engine(None, progress=False)
        return self

    def resume(
        self, episodes: int | None = None, *, trust: Trust = (), wait: bool = True, progress: bool = True
    ) -> Self:
        """Carry on as if the run had never stopped or, with `episodes`, extend it to so many in all.

        The code and the servers that it uses must be named in `trust`. `wait` is as for `train`.
        """
        with speaking_python():
            pace = {"paused": False, "speed": None, "breakpoints": Breakpoints()}
            start(launch.reopen(RunReader(self.path), names(trust), plain(episodes), **pace), wait, progress)
        return self


def start(new: launch.NewRun, wait: bool, progress: bool) -> Run:
    """Start an engine in a process of its own. While this waits for it, an interrupt stops the run."""
    launch.detach(new, for_program=True)
    run = Run(new.path)
    if not wait:
        return run
    try:
        status = run._await_engine(None, progress)
    except KeyboardInterrupt as interrupt:
        run.stop()
        trust = f"trust={needed!r}" if (needed := named_in(run.spec)) else ""
        interrupt.add_note(f"The run was stopped. To go on: watchfloor.open_run({run.name!r}).resume({trust})")
        raise
    is_refusal = status.message and not status.message.startswith("Traceback")
    if is_refusal and new.new and status.position is None:  # as on the command line, it leaves no file behind
        launch.discard(new.path)
        raise InputError(status.message)
    if is_refusal and status.state != "failed":  # it would not have gone on as it began
        raise InputError(status.message)
    return run.wait(progress=False)


def open_run(run: Name) -> Run:
    """Find a run by its name or its path. This runs none of the code that it names."""
    return Run(find_run(os.fspath(run)).path)


def list_runs() -> DataFrame:
    """Return a row for each run and each kept agent in the home folder, as `watchfloor runs` lists them."""
    columns = [*(name for name in Summary.__struct_fields__ if name != "trend"), "score"]
    rows = (
        structs.asdict(run) | {"score": run.score, "parent": run.parent and run.parent.name}
        for run in listing.list_runs()
    )
    return frame_of_rows(rows, columns)
