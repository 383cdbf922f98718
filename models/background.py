"""Runs a slow call on a thread of its own, so that the caller can still take commands or give up."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import TypeVar

Result = TypeVar("Result")


def start(work: Callable[[], Result]) -> Future[Result]:
    """Start the work on a daemon thread. A thread pool is not used, because it would hold up the process's exit."""
    outcome: Future[Result] = Future()

    def run() -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def wait_for(work: Callable[[], Result], meanwhile: Callable[[], None]) -> Result:
    """Do the work on a thread, and return its result. `meanwhile` is called often, and can raise to stop waiting."""
    return wait_for_all([work], meanwhile)[0]


def wait_for_all(works: Iterable[Callable[[], Result]], meanwhile: Callable[[], None]) -> list[Result]:
    """Do several pieces of work at once, each as `wait_for` would, and return their results in order."""
    outcomes = [start(work) for work in works]
    while wait(outcomes, timeout=0.02).not_done:
        meanwhile()
    return [outcome.result() for outcome in outcomes]
