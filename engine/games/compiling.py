"""Reports how far Numba has got whenever it compiles a kernel."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, cast

from numba.core import event
from numba.core.dispatcher import Dispatcher

# Is told what is going on and how far it has got, or an empty message once that is over.
Progress = Callable[[str, float | None], None]
MESSAGE = "Compiling the simulator, on first use only"


def reporting(progress: Progress) -> AbstractContextManager[object]:
    """Return a context in which each kernel that is compiled, rather than loaded from the cache, is reported."""
    return cast(AbstractContextManager[object], event.install_listener("numba:compile", _Reporter(progress)))


class _Reporter(event.Listener):  # type: ignore[misc]
    """Counts the functions of an entry point that are still to be compiled."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._depth = 0
        self._parts = 0
        self._left: set[Dispatcher] = set()
        self._total = 0

    def on_start(self, started: event.Event) -> None:
        if not self._depth:
            self._parts += 1
            self._left = _uncompiled(started.data["dispatcher"])
            self._total = len(self._left)
            self._report()
        self._depth += 1

    def on_end(self, ended: event.Event) -> None:
        self._depth -= 1
        self._left.discard(ended.data["dispatcher"])
        if self._depth:
            self._report()
        else:
            self._progress("", None)

    def _report(self) -> None:
        self._progress(f"{MESSAGE} (part {self._parts})", 1 - len(self._left) / self._total)


def _uncompiled(entry_point: Dispatcher) -> set[Dispatcher]:
    """Return an entry point, and the functions that it calls at any depth which must be compiled for it."""
    found, waiting = {entry_point}, [entry_point]
    while waiting:
        function = waiting.pop().py_func
        names = function.__code__.co_names
        named: list[Any] = [function.__globals__.get(name) for name in names]
        named += [vars(each).get(name) for each in named if isinstance(each, ModuleType) for name in names]
        called = {each for each in named if isinstance(each, Dispatcher) and not each.signatures} - found
        found |= called
        waiting += called
    return {entry_point} | {each for each in found if each.targetoptions.get("inline") != "always"}
