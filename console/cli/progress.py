"""A progress bar on standard error. It is drawn only if that is a terminal."""

from collections.abc import Callable
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from ..text import inert


class _ErrorConsole(Console):
    def show_cursor(self, show: bool = True) -> bool:
        """Leave the cursor alone. Once hidden, it would stay so after Ctrl+Z or a signal that ends the process."""
        return False


class Bar:
    """A command's progress bar. It first shows what the command is waiting for, and then counts its main work."""

    def __init__(self) -> None:
        errors = _ErrorConsole(stderr=True)
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
        )
        self._bar = Progress(
            *columns,
            console=errors,
            transient=True,
            refresh_per_second=4,
            speed_estimate_period=3600,
            disable=not errors.is_terminal,
        )
        self._waiting = self._bar.add_task("Starting", total=None)
        self._counting = self._bar.add_task("", visible=False)
        self._counted = False

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def waiting(self, doing: str, share: float | None) -> None:
        """Show a step that comes before the main work, such as a download. This does nothing once that has begun."""
        if not self._counted:
            self._bar.tasks[self._waiting].total = None if share is None else 1  # `update` cannot take a total away.
            self._bar.update(self._waiting, description=inert(doing), completed=share or 0)

    def show(self, doing: str, done: int, total: int) -> None:
        """Show how much of the main work is done."""
        self._counted = True
        self._bar.update(self._waiting, visible=False)
        self._bar.update(self._counting, description=inert(doing), completed=done, total=total, visible=True)

    def counter(self, doing: str, total: int) -> Callable[[int], None]:
        """Start counting the main work, and return a function to call with each further amount that is done."""
        self.show(doing, 0, total)
        return lambda amount: self._bar.advance(self._counting, amount)
