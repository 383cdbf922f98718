"""Slow calls on a thread of their own, so that the caller can stay open to commands, and give up by raising."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

Result = TypeVar("Result")


def start(work: Callable[[], Result]) -> Future[Result]:
    """An executor's thread would hold up the process's exit."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def patiently(work: Callable[[], Result], meanwhile: Callable[[], None]) -> Result:
    outcome = start(work)
    while not wait([outcome], timeout=0.02).done:
        meanwhile()
    return outcome.result()
