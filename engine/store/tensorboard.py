"""Writes a run's curves as a TensorBoard event file. It reads them from the run's file, live or not."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from importlib import util
from pathlib import Path
from typing import Any

from ..errors import InputError
from .reader import BULK_SECONDS, RunReader

FOLLOW_SECONDS = 2.0
MOST_QUEUED = 1024
# The tag of each column. An episode's columns are averaged over its batch.
EPISODE_TAGS = {
    "raw_return": "episodes/raw_return",
    "normalised_return": "episodes/normalised_return",
    "shaped_return": "episodes/shaped_return",
    "steps": "episodes/length",
}
TEACHER_TAGS = {"teacher_weight": "teacher/weight", "agreed": "teacher/agreed"}
UPDATE_TAGS = {
    name: f"updates/{name}"
    for name in (
        "actor_loss", "critic_loss", "entropy", "entropy_coefficient", "approx_kl", "clip_fraction",
        "explained_variance", "epsilon", "steps_per_second",
    )
}  # fmt: skip
_ENDING = ".watchfloor"


def require_installed() -> None:
    if util.find_spec("tensorboard") is None:
        raise InputError("Event files need TensorBoard: pip install tensorboard, or Watchfloor's extra `tensorboard`.")


def folder_beside(run: Path) -> Path:
    """Return where a run writes its events while it is live. No setting chooses this, since a run may be anyone's."""
    return run.resolve().with_suffix(".tensorboard")


def require_unused(folder: Path) -> None:
    """Refuse a folder that holds anything, since TensorBoard would draw all its files as one run."""
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} cannot take this run's events: it exists, and was left as it is.")


def remove_beside(run: Path) -> None:
    """Remove the events that a run wrote, and their folder if it holds nothing else."""
    if not (folder := folder_beside(run)).is_symlink():
        with suppress(OSError):
            for file in folder.glob(f"events.out.tfevents.*{_ENDING}"):
                file.unlink()
            folder.rmdir()


class EventWriter:
    """Adds to an event file all that the run has logged since the last time. The x axis counts the steps played."""

    def __init__(self, run: RunReader, file: Any) -> None:
        """`file` is an `EventFileWriter`."""
        from tensorboard.compat.proto.event_pb2 import Event

        self._run, self._event, self._file = run, Event, file
        self._created = run.header.created.timestamp()
        self._episode_tags = EPISODE_TAGS | (TEACHER_TAGS if run.header.spec.teacher != "none" else {})
        if run.header.game.measure == "raw":
            del self._episode_tags["normalised_return"]
        self._episodes = self._update = self._steps = 0
        self.points = 0

    def catch_up(self) -> None:
        means = ", ".join(f"avg({column}) AS {column}" for column in self._episode_tags)
        with self._run.open(BULK_SECONDS) as db:
            batches = db.execute(
                f"""SELECT max(episode) AS episodes, total(steps) AS played, max(seconds) AS seconds, {means}
                    FROM episodes WHERE episode > ? GROUP BY batch ORDER BY 1""",
                [self._episodes],
            ).fetchall()
            updates = db.execute("SELECT * FROM updates WHERE id > ? ORDER BY id", [self._update]).fetchall()
            # The sort is stable, so an update comes after the batch that it learned from.
            for row in sorted([*batches, *updates], key=lambda row: row["episodes"]):
                if "played" in row.keys():  # noqa: SIM118 - a row holds its values, not its keys
                    self._episodes, self._steps = row["episodes"], self._steps + int(row["played"])
                    self._write(row, self._episode_tags | {"episodes": "episodes/count"})
                else:
                    self._update = row["id"]
                    self._write(row, UPDATE_TAGS)
        self._file.flush()

    def _write(self, row: sqlite3.Row, tags: Mapping[str, str]) -> None:
        event = self._event(wall_time=self._created + (row["seconds"] or 0), step=self._steps)
        for column, tag in tags.items():
            if row[column] is not None:
                event.summary.value.add(tag=tag, simple_value=row[column])
                self.points += 1
        self._file.add_event(event)


@contextmanager
def _writing(run: RunReader, folder: Path) -> Iterator[EventWriter]:
    """Open a new event file in a folder. It is TensorBoard's own writer that W&B looks out for, so that one is used."""
    require_installed()
    from tensorboard.summary.writer.event_file_writer import EventFileWriter

    try:
        folder.mkdir(parents=True, exist_ok=True)
        file = EventFileWriter(str(folder.absolute()), max_queue_size=MOST_QUEUED, filename_suffix=_ENDING)
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}.") from error
    with closing(file):
        yield EventWriter(run, file)


def export_events(run: RunReader, folder: Path) -> int:
    """Write the run's curves so far into a new folder. Return how many points they have."""
    run.require_revealed("An export")
    require_unused(folder)
    with _writing(run, folder) as writer:
        writer.catch_up()
    return writer.points


@contextmanager
def following(run: RunReader) -> Iterator[None]:
    """Keep the events beside a live run up to date, if its spec asks for them. A failure is raised at the end."""
    if not run.header.spec.log.tensorboard:
        yield
        return
    over, failures = threading.Event(), list[Exception]()

    def follow() -> None:
        try:
            while not over.wait(FOLLOW_SECONDS):
                writer.catch_up()
            writer.catch_up()
        except (InputError, OSError) as error:
            failures.append(error)

    if (folder := folder_beside(run.path)).is_symlink():
        raise InputError(f"{folder} is a link, and a run writes its events only beside itself. Remove the link.")
    remove_beside(run.path)  # a resumed run writes them all again
    with _writing(run, folder) as writer:
        thread = threading.Thread(target=follow, name="tensorboard", daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
    if failures:
        raise InputError(f"TensorBoard's events could not all be written: {failures[0]}. The run's own log is whole.")
