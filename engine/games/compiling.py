"""Reports how far Numba has got whenever it compiles a kernel."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import cast

from numba.core import event

# Is told what is going on and how far it has got, or an empty message once that is over.
Progress = Callable[[str, float | None], None]
MESSAGE = "Compiling the simulator, on first use only"


def reporting(progress: Progress) -> AbstractContextManager[object]:
    """Return a context in which each kernel that is compiled, rather than loaded from the cache, is reported."""
    return cast(AbstractContextManager[object], event.install_listener("numba:compile", _Reporter(progress)))


class _Reporter(event.Listener):  # type: ignore[misc]
    """Counts the functions that have been compiled.

    It gives no share of the whole, since nothing tells beforehand which kernels a run will call.
    """

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._depth = 0
        self._done = 0

    def on_start(self, _: event.Event) -> None:
        if not self._depth:
            self._report()
        self._depth += 1

    def on_end(self, _: event.Event) -> None:
        self._depth -= 1
        self._done += 1
        if self._depth:
            self._report()
        else:
            self._progress("", None)

    def _report(self) -> None:
        self._progress(f"{MESSAGE} (functions done: {self._done})", None)
