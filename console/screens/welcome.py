"""The card that a newcomer meets first. It says what the game is, and starts the first run with a choice of teacher."""

import asyncio
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from ...engine import paths
from ...engine.config.loading import load_spec
from ...engine.errors import InputError
from ...engine.runs.launch import start_tour
from ...engine.runs.specs import spec_for_training
from ...engine.store.reader import RunReader
from ...models.llm.fetch import is_at_hand
from ..text import AGENT, DANGER, FAINT, GOOD, KEY, PLAIN, STRONG, TEACHER, Line, first_that_fits, player_name, spread
from ..widgets.panel import ROOMY_COLUMNS, Contents, Panel, flowed
from .dialogs import Entry
from .page import COMMON_KEYS, Page, key
from .run.screen import RunScreen

PRESET = "guided"
# B-line repeats one exploit for as long as blue restores its host, which makes a dull episode. Meander moves on.
ATTACKER = {"game.red": "meander"}
SMALL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
# What each model's download takes. The card must say so before anything is asked of the network.
SIZES = {"HuggingFaceTB/SmolLM2-1.7B-Instruct": "3.4 GB", SMALL_MODEL: "720 MB"}
# With no key pressed, the default starts after so long. A download leaves more time to decline it.
READING_SECONDS = 25
DOWNLOAD_SECONDS = 60

HINTS = (("enter", "start"), ("space", "wait"), ("?", "help"), ("esc", "skip this"), ("q", "quit"))


class WelcomeScreen(Page):
    """Starts nothing, and downloads nothing, until a teacher is chosen or its countdown ends."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "default", helps="start, with the default language model as the teacher"),
        key("s", "small", helps="start with the small model"),
        key("u", "server", helps="start with a model on a server, such as Ollama or llama-server"),
        key("r", "rules", helps="start with no language model: fixed rules teach"),
        key("space", "wait", helps="stop the countdown"),
        *COMMON_KEYS,
    ]

    def __init__(self) -> None:
        super().__init__()
        self._spec = spec = load_spec(PRESET)
        self._handover = spec.planned_handover(spec.game.on(spec.game.load_scenario()))
        self._card = Panel("welcome", KEY)
        self._seconds_left: int | None = READING_SECONDS if _is_here(spec.llm.model) else DOWNLOAD_SECONDS
        self._starting = False

    def compose(self) -> ComposeResult:
        self.show_title("Welcome", "a console for autonomous cyber defence")
        self.hint(HINTS)
        self._card.fill(self._contents)
        yield self.top
        yield Container(self._card, id="stage")
        yield self.foot

    def on_mount(self) -> None:
        self.set_interval(1, self._count_down)

    def on_screen_suspend(self) -> None:
        self.action_wait()

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._card and event.y < len(self._card.lines):
            keys = [text.strip() for text, style in self._card.lines[event.y] if style == KEY]
            if keys and keys[0] in ("enter", "s", "u", "r"):
                self.app.simulate_key(keys[0])

    def _count_down(self) -> None:
        if self._seconds_left is not None:
            self._seconds_left -= 1
            self._card.fill(self._contents)
            if self._seconds_left <= 0:
                self.action_default()

    def _contents(self, width: int, _: int) -> Contents:
        margin = "" if self.app.size.width >= ROOMY_COLUMNS else " "  # Otherwise the panel has one of its own.
        lines = [[(margin, PLAIN), *line] for line in self._lines(width - 2 * len(margin))]
        return Contents("The game", lines, "CAGE Challenge 2")

    def _lines(self, width: int) -> list[Line]:
        game: Line = [
            ("You are blue", KEY),
            (", and defend a company's network. ", PLAIN),
            ("Red", DANGER + STRONG),
            (
                " has a foothold on one workstation, and spreads towards the critical server. At each step, ",
                PLAIN,
            ),
            ("blue reads its alerts and takes one action. Some alerts come from ", PLAIN),
            ("green", GOOD + STRONG),
            (", the ordinary users.", PLAIN),
        ]
        episodes = f"{self._handover} episodes" if self._handover else "the first episodes"
        stages: list[Line] = [
            [("A teacher", TEACHER + STRONG), (f" plays blue for {episodes}, and says why.", PLAIN)],
            [("An agent", AGENT + STRONG), (" that has learned from it takes over.", PLAIN)],
            [("The agent practises alone, and tries to pass its teacher.", PLAIN)],
        ]
        lines = [*flowed(game, width), [], [("What you will see in the next five minutes", STRONG)]]
        lines += [[(f"  {number}  ", FAINT), *stage] for number, stage in enumerate(stages, 1)]
        lines += [[], [("Choose the teacher", STRONG)]]
        for shortcut, what, cost in (
            ("enter", f"a language model, {_short(self._spec.llm.model)}", _cost(self._spec.llm.model)),
            ("s", f"a small and weaker one, {_short(SMALL_MODEL)}", _cost(SMALL_MODEL)),
            ("u", "a model on your own server", "asks for its URL"),
            ("r", "no language model, only fixed rules", "starts at once"),
        ):
            lines.append(spread([(f"  {shortcut:<7}", KEY), (what, PLAIN)], [(cost, PLAIN)], width))
        return [*lines, [], [(first_that_fits(width, self._what_next()), FAINT)]]

    def _what_next(self) -> str:
        if self._starting:
            return "Starting…"
        if self._seconds_left is None:
            return "Nothing starts until you choose."
        what = "It starts" if _is_here(self._spec.llm.model) else "The download starts"
        return f"{what} with the first of these in {self._seconds_left} s. Press space to wait."

    def action_wait(self) -> None:
        self._seconds_left = None
        self._card.fill(self._contents)

    def action_default(self) -> None:
        self._start({})

    def action_small(self) -> None:
        self._start({"llm.model": SMALL_MODEL, "llm.prompt": "per-host"})

    def action_rules(self) -> None:
        self._start({"teacher": "rules"})

    async def action_server(self) -> None:
        def entered(url: str) -> None:
            if not load_spec(PRESET, {"llm.model": url}).llm.is_server:
                raise InputError("Write a server as http://HOST:PORT#MODEL.")
            self._start({"llm.model": url})

        await self.app.push_screen(Entry("The server's URL", "as in http://localhost:11434#llama3.2", entered))

    def _start(self, changes: dict[str, str]) -> None:
        if not self._starting:
            self._starting = True
            self.action_wait()
            self.app.run_worker(self._launch(changes))

    async def _launch(self, changes: dict[str, str]) -> None:
        try:
            path = await asyncio.to_thread(lambda: start_tour(spec_for_training(PRESET, ATTACKER | changes), PRESET))
        finally:
            self._starting = False
            self._card.fill(self._contents)
        run = RunReader(path)
        trusted = [run.header.spec.llm.model] if run.header.spec.llm.is_server else []
        self._starting = True
        self.when_in_front(lambda: self.app.switch_screen(RunScreen(run, replay=False, trusted=trusted)))


def _is_here(model: str) -> bool:
    return is_at_hand(model, paths.models())


def _short(model: str) -> str:
    return player_name(model).removesuffix("-Instruct")


def _cost(model: str) -> str:
    return f"{SIZES[model]}, already here" if _is_here(model) else f"{SIZES[model]} to download"
