"""Makes many runs in parallel, skipping those that a folder already holds."""

import hashlib
import multiprocessing
import os
import re
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from importlib import metadata
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
from filelock import FileLock, Timeout
from msgspec import structs

from ...models.llm.fetch import Progress, obtain
from ...models.settings import LLMSettings
from ...prompts.template import PARTS
from .. import launch, paths
from ..errors import InputError
from ..preflight import check
from ..records import Status
from ..runner import Engine
from ..sim.game import Game
from ..spec import RunSpec, is_saved, names_code
from ..store.saved import find_saved
from ..store.summary import summarise
from ..teachers.briefing import load_template
from ..teachers.policy import source_of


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
    """A folder of runs, and the worker processes that fill it. Each worker pays for its imports once."""

    def __init__(self, folder: Path, workers: int, watcher: Watcher, progress: Progress) -> None:
        self.folder, self._watcher = paths.absolute(folder), watcher
        self._progress = progress
        self._models: dict[str, str] = {}
        self.failures: dict[Path, Failure] = {}
        # One pool a worker: a pool whose process dies fails all its work, and this way that is one run.
        self._pools = [_pool() for _ in range(workers)]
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
        for worker in multiprocessing.active_children() if kind else ():
            worker.terminate()
        for pool in self._pools:
            pool.shutdown()
        self._lock.release()

    def job(self, label: str, spec: RunSpec) -> Job:
        """The file's name holds a hash of all that the run depends on, so a changed spec is never taken as done."""
        spec, game = check(spec)

        def content(name: str | None) -> str | None:
            return name and (self._fingerprint(name, spec.llm) or name)

        portable = structs.replace(
            spec,
            agent=content(spec.agent),
            teacher=content(spec.teacher),
            policy=structs.replace(spec.policy, start_from=content(spec.policy.start_from)),
            ppo=structs.replace(spec.ppo, critic_from=content(spec.ppo.critic_from)),
            game=structs.replace(spec.game, scenario=""),
        )
        key = hashlib.sha256(msgspec.json.encode((metadata.version("watchfloor"), portable, game.scenario))).hexdigest()
        stem = "-".join(re.findall(r"[a-z0-9]+", label.lower()))[:80]
        return Job(label, spec, game, self.folder / "runs" / f"{stem}.seed{spec.seed}.{key[:10]}.db")

    def _fingerprint(self, name: str, llm: LLMSettings) -> str | None:
        """A hash of what a teacher's or an agent's name stands for, if that can change under the same name."""
        if name == "llm":
            if (
                llm.model not in self._models and not llm.is_server
            ):  # this also downloads it, once and with a progress bar
                self._models[llm.model] = obtain(llm.model, paths.models(), self._progress).sha256
            prompts = load_template(llm.prompt).source, *(file.read_text() for file in sorted(PARTS.iterdir()))
            return self._models.get(llm.model, "") + hashlib.sha256("".join(prompts).encode()).hexdigest()
        if names_code(name):
            return name + hashlib.sha256(source_of(name)).hexdigest()
        return find_saved(name).weights()[1] if is_saved(name) else None

    def run(self, jobs: Sequence[Job]) -> None:
        """A run that fails is noted in `failures`, and the rest go on."""
        unique = {job.path: job for job in jobs if job.path not in self.failures}
        waiting = [job for path, job in unique.items() if not path.exists() or summarise(path).state != "finished"]
        # The longest go first, so that the workers end together.
        waiting.sort(key=lambda job: -job.spec.episodes)
        self._watcher(waiting, len(unique) - len(waiting))
        idle = list(range(len(self._pools)))
        running: dict[Future[str | None], tuple[int, Job]] = {}
        while waiting or running:
            while waiting and idle:
                worker, job = idle.pop(), waiting.pop(0)
                running[self._submit(worker, job)] = worker, job
            for ended in wait(running, return_when=FIRST_COMPLETED).done:
                worker, job = running.pop(ended)
                if reason := _why_it_failed(ended):
                    self.failures[job.path] = Failure(job.label, job.spec.seed, reason)
                idle.append(worker)
                self._watcher([job], None)

    def _submit(self, worker: int, job: Job) -> Future[str | None]:
        try:
            return self._pools[worker].submit(_execute, job.label, job.spec, job.path)
        except BrokenExecutor:
            self._pools[worker] = _pool()
            return self._submit(worker, job)


def _why_it_failed(ended: Future[str | None]) -> str | None:
    error = ended.exception()
    if isinstance(error, BrokenExecutor):
        return "Its process died."
    return str(error) if error else ended.result()


def _pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker)


def _start_worker() -> None:
    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is the parent's to deal with
    threading.Thread(target=leave_with_parent, daemon=True).start()


def _execute(label: str, spec: RunSpec, path: Path) -> str | None:
    """Returns why the run did not finish. What an earlier attempt left is replaced."""
    launch.discard(path)
    run = launch.create_run(*check(spec), label, Status(), path, link=False)
    try:
        status = Engine(path, attended=False).run()
    finally:
        os.close(run.lock)
    return None if status.state == "finished" else status.message or f"It was {status.state}."
