"""The console. It only reads runs and sends them commands, so it can be closed at any time."""

import gc

from textual.app import App
from textual.screen import Screen

from ..engine.errors import InputError
from ..engine.launch import start_paced_run
from ..engine.store.reader import RunReader
from .screens.dialogs import Question
from .screens.run import RunScreen
from .screens.runs import RunsScreen


class Console(App[None]):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    TITLE = "watchfloor"

    def __init__(self, reader: RunReader | None = None, replay: bool = False) -> None:
        """With no run, it opens on the list of runs."""
        super().__init__()
        self.theme = "ansi-dark"
        self.animation_level = "none"
        self.reader, self._replay = reader, replay
        self.problem: InputError | None = None

    async def on_mount(self) -> None:
        await self.push_screen(RunScreen(self.reader, self._replay) if self.reader else RunsScreen())
        # A full collection over all that start-up made would hold up a key.
        gc.freeze()
        gc.enable()

    async def _go(self, screen: Screen[None]) -> None:
        self.reader = screen.reader if isinstance(screen, RunScreen) else None
        await self.switch_screen(screen)

    async def action_runs(self) -> None:
        await self._go(RunsScreen())

    async def action_new_run(self) -> None:
        try:
            await self._go(RunScreen(RunReader(start_paced_run()), replay=False))
        except InputError as error:
            self.push_screen(Question("The run cannot start", str(error), {"enter": "back"}))

    async def on_runs_screen_chosen(self, chosen: RunsScreen.Chosen) -> None:
        await self._go(RunScreen(RunReader(chosen.path), chosen.replay))

    def _handle_exception(self, error: Exception) -> None:
        """A run file that turns out to be damaged is bad input, not a crash."""
        if isinstance(error, InputError):
            self.problem = error
            self.exit()
        else:
            super()._handle_exception(error)
