"""Runs tasks in parallel, in processes on this machine or on the workers of a Dask cluster."""

import math
import multiprocessing
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from importlib import metadata
from typing import Any, Protocol

from ...models.cores import usable_cores
from ..errors import InputError
from ..workers import worker_pool

CONNECT_SECONDS = 15
# While no task ends, the scheduler is asked this often whether it has any workers.
LOOK_SECONDS = 2


class Executor(Protocol):
    """Runs one function on many tasks in parallel. `shares_disk` says whether its workers see our files."""

    shares_disk: bool

    def each(self, work: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        """Call `work(*task)` for each task. As each ends, yield its index with its result or its exception."""

    def close(self, at_once: bool) -> None:
        """Stop the workers. With `at_once`, do not wait for the tasks that are under way."""


def make_executor(workers: int | None, cluster: str | None, tell: Callable[[str], None]) -> Executor:
    """Return an executor on the Dask cluster at this address, or else on local processes, by default one a core.

    A cluster has a sentence to `tell` whenever its work starts to wait for workers, and when one has come.
    """
    if workers and cluster:
        raise InputError("--jobs counts processes on this machine, and a --cluster has its own workers. Give only one.")
    return _Cluster(cluster, tell) if cluster else _Processes(workers or usable_cores())


class _Processes:
    """An executor on local processes, which live as long as it does, so that each does its imports only once.

    Each process has a pool of its own, because a pool fails all its tasks when one of its processes dies.
    """

    shares_disk = True

    def __init__(self, count: int) -> None:
        self._pools = [worker_pool(1) for _ in range(count)]

    def each(self, work: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        waiting = deque(enumerate(tasks))
        idle = list(range(len(self._pools)))
        running: dict[Future[Any], tuple[int, int]] = {}
        while waiting or running:
            while waiting and idle:
                worker = idle.pop()
                number, task = waiting.popleft()
                running[self._submit(worker, work, task)] = worker, number
            for ended in wait(running, return_when=FIRST_COMPLETED).done:
                worker, number = running.pop(ended)
                idle.append(worker)
                error = ended.exception()
                if isinstance(error, BrokenExecutor):
                    error = RuntimeError("Its process died.")
                yield number, error or ended.result()

    def _submit(self, worker: int, work: Callable[..., Any], task: tuple[Any, ...]) -> Future[Any]:
        """Give a task to a worker. If the worker's process has died, start another in its place."""
        try:
            return self._pools[worker].submit(work, *task)
        except BrokenExecutor:
            self._pools[worker] = worker_pool(1)
            return self._submit(worker, work, task)

    def close(self, at_once: bool) -> None:
        if at_once:
            for worker in multiprocessing.active_children():
                worker.terminate()
        for pool in self._pools:
            pool.shutdown()


class _Cluster:
    """An executor on a Dask cluster. If a worker dies, Dask gives its tasks to the others."""

    shares_disk = False

    def __init__(self, address: str, tell: Callable[[str], None]) -> None:
        self._address, self._tell = address, tell
        self._looked = -math.inf
        try:
            import distributed
        except ImportError:
            raise InputError("--cluster needs Dask: pip install 'watchfloor[cluster]'") from None
        self._dask: Any = distributed
        try:
            self._client = self._dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"--cluster {address}: no Dask scheduler answers there ({error}).") from None

    def each(self, work: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        version = metadata.version("watchfloor")
        numbers = {
            self._client.submit(_run_alone, version, work, _Arguments(task), pure=False, priority=-number): number
            for number, task in enumerate(tasks)
        }
        results = self._dask.as_completed(list(numbers), with_results=True, raise_errors=False, loop=self._client.loop)
        while numbers:
            self._await_workers(results.has_ready)
            future, result = next(results)
            if future.status == "cancelled":
                raise InputError("The Dask scheduler has gone. Finished work is kept: run the same command again.")
            yield numbers.pop(future), result[1] if future.status == "error" else result
            future.release()

    def _await_workers(self, has_result: Callable[[], bool]) -> None:
        """Wait until a task has ended, and meanwhile say so whenever there is no worker to end one."""
        waiting = False
        while not has_result():
            if time.monotonic() - self._looked > LOOK_SECONDS:
                self._looked = time.monotonic()
                waiting = self._look(waiting)
            time.sleep(0.01)
        if waiting:
            self._look(waiting)

    def _look(self, was_waiting: bool) -> bool:
        """Return whether the cluster has no workers, and tell of it if that has changed."""
        try:
            waiting = not self._client.nthreads()
        except Exception:  # Dask raises several kinds once the scheduler has gone. The tasks are then cancelled.
            return was_waiting
        if waiting and not was_waiting:
            self._tell(f"Waiting for workers, since the cluster has none. To start one: dask worker {self._address}")
        elif was_waiting and not waiting:
            self._tell("A worker has joined.")
        return waiting

    def close(self, at_once: bool) -> None:
        self._client.close()


class _Arguments:
    """Hides a task's arguments from Dask, which would otherwise take their tuples and lists apart."""

    def __init__(self, task: tuple[Any, ...]) -> None:
        self.task = task


_ONE_AT_A_TIME = threading.Lock()


def _run_alone(version: str, work: Callable[..., Any], arguments: _Arguments) -> Any:
    """Run one task on a Dask worker, while no other runs there. torch's settings belong to the whole process."""
    if (own := metadata.version("watchfloor")) != version:
        raise RuntimeError(f"The worker has Watchfloor {own}, not {version}.")
    with _ONE_AT_A_TIME:
        return work(*arguments.task)
