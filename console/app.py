"""The console. It only reads runs and sends them commands, so it can be closed at any time."""

import gc
from collections.abc import Callable, Sequence

from textual.app import App
from textual.filter import LineFilter

from ..engine.errors import InputError
from ..engine.store.reader import RunReader
from . import ascii
from .screens.page import Page
from .screens.run.screen import RunScreen
from .screens.runs import RunsScreen


class Console(App[None]):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False  # it takes a quarter of a second to open; each page has a quicker one
    TITLE = "watchfloor"

    def __init__(self, first: RunReader | Callable[[], Page] | None = None, replay: bool = False) -> None:
        """It opens on a run, on a page, or else on the list of runs."""
        self._ascii = [ascii.Ascii()] * ascii.wanted()
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"  # the terminal's own colours, so it suits a light background too
        self.animation_level = "none"
        self._first = (lambda: RunScreen(first, replay)) if isinstance(first, RunReader) else first or RunsScreen
        self.reader: RunReader | None = None  # the run that was on screen last
        self.problem: InputError | None = None

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii]

    async def on_mount(self) -> None:
        await self.push_screen(self._first())
        # A full collection over all that start-up made would hold up a key.
        gc.freeze()
        gc.enable()

    async def action_back(self) -> None:
        await (self.pop_screen() if len(self.screen_stack) > 2 else self.switch_screen(RunsScreen()))

    def _shown_run(self) -> RunReader | None:
        return next((page.reader for page in self.screen_stack[::-1] if isinstance(page, RunScreen)), None)

    async def action_quit(self) -> None:
        self.reader = self._shown_run()
        self.exit()

    def action_save_screen(self) -> None:
        from .screens.exporting import unused

        page, path = self.screen, unused("watchfloor", "svg")
        try:
            path.write_text(self.export_screenshot(), encoding="utf-8")
            notice = f"Wrote ./{path}"
        except OSError as error:
            notice = f"./{path} cannot be written: {error.strerror}."
        if isinstance(page, Page):
            page.say(notice)

    def _handle_exception(self, error: Exception) -> None:
        """A run file that turns out to be damaged is bad input, not a crash."""
        if isinstance(error, InputError):
            if (run := self._shown_run()) and not run.path.exists():
                error = InputError(f"{run.path} was deleted or moved while it was on screen.")
            self.problem = error
            self.exit()
        else:
            super()._handle_exception(error)
