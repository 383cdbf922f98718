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

from ...models.llm.client import model_hash
from ...models.llm.fetch import Progress
from ...models.settings import LLMSettings
from .. import paths
from ..agents.fingerprints import fingerprints
from ..agents.parts import locate_part
from ..config.players import base_of, kind_of
from ..config.spec import RunSpec, map_files
from ..config.trust import code_in, named_in
from ..errors import InputError
from ..games import Scenario
from ..new_file import new_file
from ..protocols import Game
from ..runs import launch
from ..runs.preflight import Checked, check
from ..runs.process import Engine
from ..runs.replay_check import Changed
from ..store import tensorboard
from ..store.channel import Channel
from ..store.reader import RunReader
from ..store.records import Attachments, Status
from ..store.summary import summarise
from ..store.tensor_file import read_file
from .executors import Executor


class Job(NamedTuple):
    """One run to be made, with everything that a worker needs for it and the path at which it is kept."""

    label: str
    spec: RunSpec
    game: Game
    attachments: Attachments
    scenario: Scenario | None
    path: Path


class Failure(msgspec.Struct, frozen=True):
    """A job whose run did not finish, and why."""

    label: str
    seed: int
    reason: str


# A function that follows the progress of jobs. It is first called with the jobs that are about to run, and the number
# that were skipped. It is then called with each job as it ends, and None.
Watcher = Callable[[Sequence[Job], int | None], None]


class JobRunner:
    """Fills a folder with runs, which it makes on an executor. It locks the folder while it is open."""

    def __init__(self, folder: Path, executor: Executor, watcher: Watcher, progress: Progress) -> None:
        self.folder = paths.absolute(folder)
        self._watcher = watcher
        self._progress = progress
        self._model_hashes: dict[str, str] = {}
        self._copies: dict[bytes, bytes] = {}
        self._made: set[Path] = set()
        self.failures: dict[Path, Failure] = {}
        self.reused_code: set[str] = set()  # the user's code that played in runs which were skipped
        self.executor = executor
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
        self.executor.close(at_once=kind is not None)
        self._lock.release()

    def job(self, label: str, spec: RunSpec) -> Job:
        """Check a spec, and return the job for it.

        The file's name holds a hash of everything that the run depends on, so a changed spec is never taken as
        finished.
        """
        spec, game, attachments, scenario = check(spec)
        # Many jobs have the same teacher, so they share one copy of its files in memory.
        attachments = {name: self._copies.setdefault(content, content) for name, content in attachments.items()}

        def content(key: str, name: str) -> str:
            """Return a hash of the file or player that a setting names, so that its path does not matter."""
            if key == "monitor":
                return hashlib.sha256(read_file(locate_part(name), attachments)).hexdigest()
            if key == "policy.detector":
                return hashlib.sha256(attachments[name]).hexdigest()
            if key.startswith(("game.", "llm.")):  # the scenario is hashed below, and a prompt with the player `llm`
                return ""
            hashes = fingerprints(name, spec, game, attachments).values()
            model = self._model_hash(spec.llm) if base_of(name) == "llm" else ""
            return "".join(hashes) + model

        code = [content("", name) for name in code_in(spec)]
        portable = metadata.version("watchfloor"), map_files(spec, content), scenario, *code
        key = hashlib.sha256(msgspec.json.encode(portable)).hexdigest()
        stem = "-".join(re.findall(r"[a-z0-9]+", label.lower()))[:80]
        path = self.folder / "runs" / f"{stem}.seed{spec.seed}.{key[:10]}.db"
        return Job(label, spec, game, attachments, scenario, path)

    def _model_hash(self, llm: LLMSettings) -> str:
        """Return a language model's hash. This also downloads the model, so that the workers find it ready."""
        if llm.model not in self._model_hashes:
            self._model_hashes[llm.model] = model_hash(llm, paths.models(), self._progress)
        return self._model_hashes[llm.model]

    def run(self, jobs: Sequence[Job]) -> None:
        """Make the runs that are not finished yet. A run that fails is noted in `failures`, and the rest go on."""
        unique = {job.path: job for job in jobs if job.path not in self.failures}
        waiting = [job for path, job in unique.items() if not path.exists() or summarise(path).state != "finished"]
        skipped = (unique[path].spec for path in unique.keys() - {job.path for job in waiting} - self._made)
        self.reused_code.update(name for spec in skipped for name in named_in(spec) if kind_of(name) == "code")
        self._made.update(job.path for job in waiting)
        # The longest go first, so that the workers end together.
        waiting.sort(key=lambda job: -job.spec.episodes)
        self._watcher(waiting, len(unique) - len(waiting))
        work = _execute if self.executor.shares_disk else _execute_remotely
        ended = self.executor.each(work, [(job,) for job in waiting])
        for number, result in ended:
            job = waiting[number]
            if isinstance(result, bytes):
                _store_run(job, result)
            elif result:
                self.failures[job.path] = Failure(job.label, job.spec.seed, str(result))
            self._watcher([job], None)


def _execute_remotely(job: Job) -> bytes | str:
    """Make a run on a worker that does not share our disk. Return the run's file, or why it did not finish."""
    with tempfile.TemporaryDirectory(prefix="watchfloor-") as folder:
        path = Path(folder, "run.db")
        return _execute(job._replace(path=path)) or path.read_bytes()


def _store_run(job: Job, file: bytes) -> None:
    """Write the run file that a remote worker sent back."""
    launch.discard(job.path)
    with new_file(job.path) as draft:
        draft.write_bytes(file)
    if job.spec.log.tensorboard:  # the worker's own events stayed on its disk
        tensorboard.export_events(RunReader(job.path), tensorboard.folder_beside(job.path))


def _execute(job: Job) -> str | None:
    """Make a run, and return None or the reason why it did not finish.

    If an earlier attempt left a file, that run is resumed. If it cannot be resumed, it is replaced.
    """
    if Channel(job.path).engine_lives():
        return "Another engine is running it."
    try:
        run = launch.reopen(RunReader(job.path), named_in(job.spec), paused=False, speed=None)
    except InputError:
        launch.discard(job.path)
        checked = Checked(job.spec, job.game, job.attachments, job.scenario)
        run = launch.create_run(checked, job.label, Status(), job.path, link=False)
    try:
        engine = Engine(job.path, attended=False, one_core=True)
        status = engine.run()
    finally:
        os.close(run.lock)
    if isinstance(engine.error, Changed):
        launch.discard(job.path)
        return _execute(job)
    if status.state == "finished":
        return None
    return status.message or f"It was {status.state}."
