"""What every full screen has: a line at the top, a line of keys, notices, help and a palette of commands."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, TypeVar

from textual.app import App
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.timer import Timer, TimerCallback
from textual.widget import Widget

from ...models import background
from ..text import FAINT, KEY, STRONG, WARNING, Line, first_that_fits, width_of
from ..widgets.bars import Hints, KeyBar
from ..widgets.panel import Lines
from .chooser import Choices, Chooser, with_notes
from .dialogs import Help, Question, Reading
from .help import EVERYWHERE, Legend, help_lines

NOTICE_SECONDS = 4.0
# A page that has just come up waits this long before it starts on slow work, so that it is painted first.
PAINT_SECONDS = 0.06

Result = TypeVar("Result")


def key(keys: str, action: str, shown: str = "", helps: str = "") -> Binding:
    """Bind keys to an action. If there is a text that `helps`, the help and the palette list it under `shown`.

    The binding has priority. Textual then deals with the key before it routes the next one, so whatever is typed ahead
    reaches the screen that this key opens.
    """
    return Binding(keys, action, id=action, key_display=shown or keys, tooltip=helps, priority=True)


def group(title: str, *bindings: Binding) -> list[Binding]:
    """Return these bindings as a group, which the help lists under this title."""
    return [replace(binding, group=Binding.Group(title)) for binding in bindings]


# These keys mean the same on every page, so no page binds them to anything else.
COMMON_KEYS = group(
    EVERYWHERE,
    key("escape", "app.back", "esc", "go back: close what is open, or leave this screen"),
    key("q", "app.quit", helps="quit the console; live runs carry on"),
    key("colon,ctrl+p", "palette", ":", "search all that this screen can do"),
    key("S", "app.save_screen", helps="save the screen as SVG, in the current folder"),
    key("question_mark", "help", "?", "this help"),
)


class Page(Screen[None]):
    """The base of every full screen. A subclass yields `top` first and `foot` last.

    Its help is made from its `glyphs`, its `BINDINGS`, which end with `COMMON_KEYS`, and its `LEGEND` of notes.

    Slow work goes in one of Textual's workers. A worker that reads belongs to its page and awaits `read_in_background`.
    One that writes belongs to the app and awaits `asyncio.to_thread`, so that it outlives the page and quitting waits
    for it. The app shows either one's bad input as a notice.
    """

    BINDINGS: ClassVar[list[BindingType]] = [*COMMON_KEYS]
    LEGEND = ""

    def __init__(self) -> None:
        super().__init__()
        self.top = Lines("status")
        self.foot = KeyBar()
        self._hints: Hints = ()
        self._notice = ""
        self._notice_timer: Timer | None = None
        self._postponed: list[Callable[[], object]] = []

    def when_in_front(self, change_screen: Callable[[], object]) -> None:
        """Change the screen now. If the operator has opened another meanwhile, wait until they come back."""
        if self.is_active:
            change_screen()
        else:
            self._postponed.append(change_screen)

    def on_screen_resume(self) -> None:
        postponed = self._postponed
        self._postponed = []
        for change_screen in postponed:
            self.when_in_front(change_screen)

    def close_inner(self) -> bool:
        """Close whatever is open within the page, as esc should before it leaves. Return whether anything was."""
        return False

    def set_timer(
        self, delay: float, callback: TimerCallback | None = None, *, name: str | None = None, pause: bool = False
    ) -> Timer:
        """Call back once, after a delay.

        Textual's own timer never fires if the process is held up for longer than the delay just as the timer starts.
        """

        def fire() -> None:
            timer.stop()
            if callback:
                self.call_next(callback)

        timer = self.set_interval(delay, fire, name=name, pause=pause)
        return timer

    def show_title(self, title: str, *about: str) -> None:
        """`about` holds the wordings of what follows the title, with the longest first."""

        def draw(width: int, _: int) -> list[Line]:
            start: Line = [(" watchfloor ", KEY), (f" {title}", STRONG)]
            rest = first_that_fits(width - width_of(start) - 2, *about) if about else ""
            return [[*start, (f"  {rest}", FAINT)]]

        self.top.show(draw)

    def hint(self, hints: Hints) -> None:
        """Show these keys at the foot of the page, as soon as no notice is there."""
        self._hints = hints
        if self._notice:
            self.foot.show(lambda width, _: [[(f" {first_that_fits(width - 1, self._notice)}", WARNING)]])
        else:
            self.foot.offer(hints)

    def say(self, notice: str) -> None:
        """Show a notice in place of the keys for a moment, or in a dialog if it is too long for one line.

        The notice goes to whichever page is in sight. An empty one clears this page's. This takes 1 ms, where
        Textual's toast takes 9 ms (benchmarks/textual_parts.py) and covers a panel.
        """
        if notice and (page := top_page(self.app)) and page is not self:
            page.say(notice)
            return
        if len(notice) > max(80, self.size.width) and self.is_active:
            self.app.push_screen(Question("Notice", notice, {"enter": "back"}))
            return
        self._notice = notice
        if self._notice_timer:
            self._notice_timer.stop()
        self._notice_timer = self.set_timer(NOTICE_SECONDS, lambda: self.say("")) if notice else None
        self.hint(self._hints)

    @property
    def chooser(self) -> Chooser:
        return self.app.get_screen("chooser", Chooser)

    @property
    def reading(self) -> Reading:
        return self.app.get_screen("reading", Reading)

    async def read(
        self, title: str, lines: list[Line], closed: Callable[[], None] = lambda: None, start: int = 0
    ) -> None:
        """Open a dialog in which to read these lines, from the one that has the index `start`."""
        if self.is_active:  # A later key may have opened something else.
            self.reading.read(title, lines, start=start)
            await self.app.push_screen(self.reading, lambda _: closed())

    async def choose(
        self,
        choices: Choices,
        chosen: Callable[[int], object],
        closed: Callable[[], None] = lambda: None,
        cancelled: Callable[[], object] = lambda: None,
    ) -> None:
        """Open a searchable list. `chosen` gets the index that is picked, or else `cancelled` is called.

        `closed` is always called.
        """

        async def dismissed(index: int | None) -> None:
            result = cancelled() if index is None else chosen(index)
            closed()
            if inspect.isawaitable(result):
                await result

        if self.is_active:
            self.chooser.offer(choices)
            await self.app.push_screen(self.chooser, dismissed)
        else:
            closed()

    def listed_bindings(self) -> list[Binding]:
        """Return the bindings that have help, and that apply to what this page shows."""
        return [
            binding
            for binding in self.BINDINGS
            if isinstance(binding, Binding) and binding.tooltip
            if self.check_action(binding.action.partition("(")[0], ())
        ]

    def glyphs(self) -> Legend:
        """Return what each glyph and column on this page means. The help starts with these."""
        return {}

    async def action_help(self) -> None:
        if self.is_active:
            dialog = self.app.get_screen("help", Help)
            dialog.read("Help", partial(help_lines, self.glyphs(), self.listed_bindings(), self.LEGEND))
            await self.app.push_screen(dialog)

    async def action_palette(self) -> None:
        """List this page's commands, to search and run.

        This opens in 8 ms, where Textual's command palette takes 38 ms (benchmarks/textual_parts.py).
        """
        bindings = [each for each in self.listed_bindings() if not each.action.startswith(("palette", "move"))]
        names = [binding.tooltip for binding in bindings]
        draw = with_notes(names, [binding.key_display or binding.key for binding in bindings])
        choices = Choices("Commands", "does it", names, draw=draw)
        await self.choose(choices, lambda index: self.run_action(bindings[index].action))


def top_page(app: App[Any]) -> Page | None:
    """Return the page that is in sight, perhaps behind a dialog. There is none while the console opens or closes."""
    return next((screen for screen in reversed(app.screen_stack) if isinstance(screen, Page)), None)


async def read_in_background(read: Callable[[], Result]) -> Result:
    """Call a function that writes nothing on a daemon thread, and return its result.

    Quitting waits for Textual's own thread workers: 3 s for a read of 3 s, against no time with this
    (benchmarks/textual_parts.py). A search through a long run can take far longer than that.
    """
    return await asyncio.wrap_future(background.start(read))


class Refresher:
    """Runs a widget's slow refresh in a worker, one at a time. Requests during a refresh are answered by one more."""

    def __init__(self, widget: Widget, refresh: Callable[[], Awaitable[None]]) -> None:
        self._widget = widget
        self._refresh = refresh
        self._wanted = False
        self._running = False

    def request(self) -> None:
        self._wanted = True
        if not self._running:
            self._running = True
            self._widget.run_worker(self._run())

    async def _run(self) -> None:
        try:
            while self._wanted:
                self._wanted = False
                await self._refresh()
        finally:
            self._running = False
