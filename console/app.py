"""The console. It only reads runs and sends them commands, so it can be closed at any time."""

import gc
import signal
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar

from rich.segment import Segment
from textual import events
from textual.app import App
from textual.binding import Binding, BindingType
from textual.color import Color
from textual.filter import LineFilter
from textual.screen import Screen
from textual.worker import WorkerFailed

from ..engine.errors import InputError
from ..engine.store.reader import RunReader
from . import ascii
from .driver import TerminalDriver, exit_status
from .screens.chooser import Chooser
from .screens.dialogs import Help, Reading
from .screens.home.screen import HomeScreen
from .screens.page import Page, top_page
from .screens.run.screen import RunScreen
from .text import describe_os_error, inert_lines


class AsciiFilter(LineFilter):
    """Replaces each glyph on the screen with its ASCII stand-in."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [segment._replace(text=ascii.plain(segment.text)) for segment in segments]


class Console(App[None]):
    """The app that holds the pages. It turns bad input into a notice, wherever a key or a worker meets it.

    Once it has ended, `reader` is the run that was on screen last, and `problem` is the bad input that ended it.
    """

    # These have priority, so that they work in every dialog and input.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c", "interrupt", priority=True),
        Binding("ctrl+z", "suspend_process", priority=True),
    ]
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False  # Each page has a quicker one.
    # Textual mounts these when they are first opened, and then keeps them.
    SCREENS: ClassVar[dict[str, Callable[[], Screen[Any]]]] = {"chooser": Chooser, "reading": Reading, "help": Help}
    TITLE = "watchfloor"

    def __init__(
        self, first: RunReader | Callable[[], Page] | None = None, replay: bool = False, trusted: Collection[str] = ()
    ) -> None:
        """Open on a run, on the page that `first` makes, or by default on the list of runs."""
        self._ascii = [AsciiFilter()] if ascii.wanted() else []
        super().__init__(driver_class=TerminalDriver, ansi_color=True)
        self.theme = "ansi-dark"  # This uses the terminal's own colours, so it suits a light background too.
        self.animation_level = "none"
        self.reader: RunReader | None = None
        self.problem: InputError | None = None
        self._make_first_page: Callable[[], Page]
        if isinstance(first, RunReader):
            self.reader = first
            self._make_first_page = lambda: RunScreen(first, replay, trusted=trusted)
        else:
            self._make_first_page = first or HomeScreen

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii]

    @property
    def _background_screens(self) -> list[Screen[Any]]:
        """Nothing shows through a page. Textual would repaint it at each change to a live run's screen underneath."""
        return [] if self.screen_stack and isinstance(self.screen, Page) else super()._background_screens

    async def on_mount(self) -> None:
        await self.push_screen(self._make_first_page())
        # Hide what start-up made from the garbage collector, since a full collection over it would hold up a key.
        gc.freeze()
        gc.enable()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Paste):  # An input would send any escapes in it back to the terminal.
            event.text = inert_lines(event.text)
        await super().on_event(event)

    async def action_back(self) -> None:
        """Go back to the page before, or to the list of runs if this page was the first."""
        if isinstance(self.screen, Page) and self.screen.close_inner():
            return
        if len(self.screen_stack) > 2:  # Textual's own blank screen is at the bottom.
            await self.pop_screen()
        else:
            await self.switch_screen(HomeScreen())

    def _shown_run(self) -> RunReader | None:
        return next((page.reader for page in self.screen_stack[::-1] if isinstance(page, RunScreen)), None)

    def exit(self, *arguments: Any, **options: Any) -> None:
        if len(self.screen_stack) > 1:
            self.reader = self._shown_run()
        super().exit(*arguments, **options)

    def action_interrupt(self) -> None:
        self.exit(return_code=exit_status(signal.SIGINT))

    def action_suspend_process(self) -> None:
        if isinstance(self._driver, TerminalDriver):
            self._driver.suspend_job()

    async def run_action(self, *arguments: Any, **options: Any) -> bool:
        """Run a key's action. If it meets a damaged run, a full disk or a deleted folder, show a notice."""
        try:
            return await super().run_action(*arguments, **options)
        except (InputError, OSError) as error:
            self._say(self._describe(error))
            return True

    def _describe(self, error: InputError | OSError) -> str:
        if isinstance(error, OSError):
            return describe_os_error(error)
        if (run := self._shown_run()) and not run.path.exists():
            return f"{run.path} was deleted or moved while it was on screen."
        return str(error)

    def _say(self, notice: str) -> None:
        if page := top_page(self):
            page.say(notice)

    def action_save_screen(self) -> None:
        from .screens.exporting import unused_path

        path = unused_path("watchfloor", "svg")
        path.write_text(self.export_screenshot(), encoding="utf-8")
        self._say(f"Wrote ./{path}")

    def _handle_exception(self, error: Exception) -> None:
        """Treat a file that turns out to be damaged, gone or forbidden as bad input, and not as a crash."""
        if isinstance(error, WorkerFailed) and isinstance(error.error, InputError | OSError):
            self._say(self._describe(error.error))
        elif isinstance(error, InputError | FileNotFoundError | PermissionError):
            self.problem = InputError(self._describe(error))
            self.exit()
        else:
            super()._handle_exception(error)
