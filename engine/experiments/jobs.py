"""Makes many runs in parallel, skipping those that a folder already holds."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
from filelock import FileLock, Timeout
from msgspec import structs

from ...models.llm.fetch import Progress, obtain
from ...models.settings import LLMSettings
from .. import launch, paths
from ..channel import Channel
from ..errors import InputError
from ..fingerprints import fingerprint
from ..new_file import new_file
from ..preflight import check
from ..records import Status
from ..runner import Engine
from ..sim.game import Game
from ..spec import RunSpec
from ..store.parts import locate_part
from ..store.reader import RunReader
from ..store.summary import summarise
from . import parcels
from .crew import Crew


class Job(NamedTuple):
    label: str
    spec: RunSpec
    game: Game
    path: Path


class Failure(msgspec.Struct, frozen=True):
    label: str
    seed: int
    reason: str


# Told the jobs that are about to be run, with how many were skipped; and then each job as it ends, with None.
Watcher = Callable[[Sequence[Job], int | None], None]


class Workshop:
    """A folder of runs, and the crew that fills it."""

    def __init__(self, folder: Path, crew: Crew, watcher: Watcher, progress: Progress) -> None:
        self.folder, self._watcher = paths.absolute(folder), watcher
        self._progress = progress
        self._models: dict[str, str] = {}
        self.failures: dict[Path, Failure] = {}
        self.crew = crew
        self._lock = FileLock(self.folder / "runs" / ".lock", timeout=0)

    def __enter__(self) -> Self:
        try:
            (self.folder / "runs").mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise InputError(f"{self.folder}: another command is filling this folder. Wait, or use --out.") from None
        except OSError as error:
            raise InputError(f"{self.folder}: {error.strerror}. Choose another folder with --out.") from error
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.crew.close(at_once=kind is not None)
        self._lock.release()

    def job(self, label: str, spec: RunSpec) -> Job:
        """The file's name holds a hash of all that the run depends on, so a changed spec is never taken as done."""
        spec, game = check(spec)

        def content(name: str | None) -> str | None:
            return name and fingerprint(name, spec, game) + (self._model(spec.llm) if name == "llm" else "")

        portable = structs.replace(
            spec,
            agent=content(spec.agent),
            teacher=content(spec.teacher),
            policy=structs.replace(spec.policy, start_from=content(spec.policy.start_from)),
            monitor=spec.monitor and hashlib.sha256(locate_part(spec.monitor).read_bytes()).hexdigest(),
            ppo=structs.replace(spec.ppo, critic_from=content(spec.ppo.critic_from)),
            game=structs.replace(spec.game, scenario=""),
        )
        key = hashlib.sha256(msgspec.json.encode((metadata.version("watchfloor"), portable, game.scenario))).hexdigest()
        stem = "-".join(re.findall(r"[a-z0-9]+", label.lower()))[:80]
        return Job(label, spec, game, self.folder / "runs" / f"{stem}.seed{spec.seed}.{key[:10]}.db")

    def _model(self, llm: LLMSettings) -> str:
        """Its hash. This also downloads it, once and with a progress bar."""
        if llm.model not in self._models:
            self._models[llm.model] = (
                llm.model if llm.is_server else obtain(llm.model, paths.models(), self._progress).sha256
            )
        return self._models[llm.model]

    def run(self, jobs: Sequence[Job]) -> None:
        """A run that fails is noted in `failures`, and the rest go on."""
        unique = {job.path: job for job in jobs if job.path not in self.failures}
        waiting = [job for path, job in unique.items() if not path.exists() or summarise(path).state != "finished"]
        # The longest go first, so that the workers end together.
        waiting.sort(key=lambda job: -job.spec.episodes)
        self._watcher(waiting, len(unique) - len(waiting))
        if self.crew.shares_disk:
            ended = self.crew.each(_execute, [(job.label, job.spec, job.game, job.path) for job in waiting])
        else:
            ended = self.crew.each(_execute_afar, [(job.label, parcels.pack(job.spec, job.game)) for job in waiting])
        for number, result in ended:
            job = waiting[number]
            if isinstance(result, bytes):
                _take_in(job, result)
            elif result:
                self.failures[job.path] = Failure(job.label, job.spec.seed, str(result))
            self._watcher([job], None)


def _execute_afar(label: str, parcel: parcels.Parcel) -> bytes | str:
    """Returns the run's file, or why the run did not finish."""
    with tempfile.TemporaryDirectory(prefix="watchfloor-") as folder:
        path = Path(folder, "run.db")
        return _execute(label, *parcels.unpack(parcel, Path(folder)), path) or path.read_bytes()


def _take_in(job: Job, file: bytes) -> None:
    """The worker's copy of the spec names files of its own, so the job's takes its place."""
    launch.discard(job.path)
    with new_file(job.path) as draft:
        draft.write_bytes(file)
        with launch.amending(run := RunReader(draft)) as writer:
            writer.header(structs.replace(run.header, spec=job.spec))


def _execute(label: str, spec: RunSpec, game: Game, path: Path) -> str | None:
    """Returns why the run did not finish. What an earlier attempt left is resumed or, if it cannot be, replaced."""
    if Channel(path).engine_lives():
        return "Another engine is running it."
    try:
        run = launch.reopen(RunReader(path), (spec.agent, spec.teacher, spec.llm.model), paused=False, speed=None)
    except InputError:
        launch.discard(path)
        run = launch.create_run(spec, game, label, Status(), path, link=False)
    try:
        status = Engine(path, attended=False).run()
    finally:
        os.close(run.lock)
    return None if status.state == "finished" else status.message or f"It was {status.state}."
