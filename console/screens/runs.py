"""Home: the list of runs and experiments."""

import shlex
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ClassVar

from msgspec import structs
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Input

from ...engine.errors import InputError
from ...engine.store import catalogue, commands
from ...engine.store.curve import FINAL
from ...engine.store.reader import RunReader
from ...engine.store.records import LIVE_STATES
from ...engine.store.summary import Summary, summarise
from ..reports.listing import HEADINGS, row
from ..text import AGENT, DANGER, FAINT, GOOD, PLAIN, WARNING, Line, describe_os_error, sparkline
from ..widgets.rows import PAGE_ROW_KEYS, Rows, cell
from .dialogs import Entry, Question
from .page import COMMON_KEYS, Page, key
from .run.screen import RunScreen

HINTS = (
    ("enter", "open"),
    ("n", "new run", "new"),
    ("/", "search"),
    ("space", "mark"),
    ("c", "compare"),
    ("u", "resume"),
    ("s", "stop"),
    (":", "more"),
    ("?", "help"),
    ("q", "quit"),
)
STATE_STYLES = {"running": GOOD, "paused": WARNING, "failed": DANGER, "lost": DANGER, "unreadable": DANGER}
REFRESH_SECONDS = 1.0
# Runs are read for this long at a time, so that keys are answered in between.
SLICE_SECONDS = 0.012
# From this width on, the list has all its columns.
ROOMY_WIDTH = 114


class RunsScreen(Page):
    """The home page, which lists the runs and experiments and acts on the chosen one.

    It lists the files at once and reads their summaries a few at a time, so it opens quickly however many there are.
    """

    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "open(False)", helps="attach to a live run, replay one that is over, or compare an experiment"),
        key("r", "open(True)", helps="replay the run from its start"),
        key("n", "new", helps="start a new run from a form"),
        key("slash", "search", "/", "search by name, state, preset or teacher"),
        key("space", "mark", helps="mark the run, to compare it"),
        key("c", "compare", helps="compare the marked runs on one plot"),
        key("u", "resume", helps="resume a run that stopped, failed or was lost"),
        key("s", "stop", helps="stop a live run"),
        key("m", "rename", helps="rename the run"),
        key("d", "export", helps="export a table, the agent or the whole run"),
        key("x,delete", "delete", "x", "delete the run, after asking"),
        *PAGE_ROW_KEYS,
        key("escape", "end_search(True)"),
        *(binding for binding in COMMON_KEYS if binding.key != "escape"),
    ]
    LEGEND = f"""
The final return is the mean of a run's last {FINAL} episodes. It is normalised
(norm.) in the thesis's game, and raw in the official one."""

    def __init__(self) -> None:
        super().__init__()
        self._query = Input(placeholder="Search", compact=True, id="search", disabled=True)
        self._rows = Rows(self._row, self._heading)
        self._paths: list[Path] = []
        self._found: list[Path] = []  # those of the paths that match the search
        self._known: dict[Path, Summary] = {}
        self._stale: set[Path] = set()
        self._marked: list[Path] = []
        self._listed: object = None  # the home folder's stamp when it was last listed
        self._awaits_new_run = False  # A new run will be at the top, so the cursor should go there.

    def compose(self) -> ComposeResult:
        self.hint(HINTS)
        yield self.top
        yield self._query
        yield self._rows
        yield self.foot

    def on_mount(self) -> None:
        self._read_timer = self.set_interval(SLICE_SECONDS, self._read_some)
        self.set_interval(REFRESH_SECONDS, self._catch_up)

    def on_screen_resume(self) -> None:
        self._read_chosen_again()

    @property
    def _chosen_path(self) -> Path | None:
        return self._found[self._rows.cursor] if self._found else None

    @property
    def _in_sight(self) -> list[Path]:
        return self._found[self._rows.in_sight.start : self._rows.in_sight.stop]

    def _read_chosen_again(self) -> None:
        if path := self._chosen_path:
            self._stale.add(path)
        self._catch_up()

    def _catch_up(self) -> None:
        """List the home folder again if it has changed, and read the live runs that are in sight again."""
        if not self.is_active:
            return
        if (stamp := catalogue.stamp()) != self._listed:
            self._listed = stamp
            self._paths = catalogue.run_files() + catalogue.experiment_folders()
            self._known = {path: run for path in self._paths if (run := self._known.get(path))}
        for path in self._in_sight:
            was_live = path in self._known and self._known[path].state in LIVE_STATES
            if was_live or catalogue.has_control_folder(path):
                self._stale.add(path)
        self._filter(to_top=self._awaits_new_run)
        self._awaits_new_run = False
        self._read_some()

    def _read_some(self) -> None:
        """Read missing and stale summaries for one slice of time, starting with those in sight."""
        self._read_timer.pause()
        if not self.is_active:
            return
        deadline = time.perf_counter() + SLICE_SECONDS
        for path in self._in_sight + self._paths:
            if path not in self._known or path in self._stale:
                self._known[path] = summarise(path, trend=True)
                self._stale.discard(path)
                if time.perf_counter() > deadline:
                    self._read_timer.resume()
                    break
        self._filter()

    def _filter(self, to_top: bool = False) -> None:
        """List the runs that match the search. The cursor stays on its run, unless it is sent to the top."""
        words = self._query.value.casefold().split()

        def matches(path: Path) -> bool:
            run = self._known.get(path)
            text = f"{path.stem} {run.state} {run.preset} {run.teacher}" if run else path.stem
            return all(word in text.casefold() for word in words)

        chosen = self._chosen_path
        self._found = list(filter(matches, self._paths)) if words else self._paths
        cursor = self._found.index(chosen) if chosen and chosen in self._found else None
        self._rows.fill(len(self._found), 0 if to_top else cursor)
        about = f"{len(self._found):,} of {len(self._paths):,}" if words else f"{len(self._paths):,}"
        if self._marked:
            about += f" · {len(self._marked)} marked"
        self.show_title("Runs", about)

    def _heading(self, width: int) -> list[Line]:
        if not self._found:
            note = "Nothing matches. Esc shows all." if self._paths else "No runs yet. Press n to start one."
            return [[], [(f"  {note}", PLAIN)]]
        name, *others = HEADINGS
        return [[("  " + " ".join(self._cells((f" {name}", *others), "trend", width - 2)), FAINT)]]

    def _cells(self, texts: tuple[str, ...], trend: str, width: int) -> list[str]:
        """Pad a row's texts into columns. A narrow list leaves out the teacher and the start."""
        name, state, preset, teacher, episodes, score, started = texts
        if width >= ROOMY_WIDTH:
            columns = [(state, 10), (preset, 15), (teacher, 12), (episodes, 13), (score, 18), (started, 12)]
        else:
            columns = [(state, 10), (preset, 12), (episodes, 11), (score.replace("normalised", "norm."), 14)]
        room = width - sum(size + 1 for _, size in columns) - 13
        return [cell(name, max(8, min(room, 32))), *(cell(*column) for column in columns), trend]

    def _row(self, index: int, width: int) -> Line:
        path = self._found[index]
        run = self._known.get(path)
        mark = "◆" if path in self._marked else " "
        name, *texts = row(run) if run else (path.stem, "…", "", "", "", "", "")
        first, state, *rest, trend = self._cells((mark + name, *texts), sparkline(run.trend) if run else "", width)
        return [
            (first, PLAIN),
            (f" {state} ", STATE_STYLES.get(texts[0], PLAIN)),
            (" ".join(rest), PLAIN),
            (f" {trend}", AGENT),
        ]

    def action_move(self, rows: int) -> None:
        self._rows.move(rows)

    async def on_rows_moved(self, event: Rows.Moved) -> None:
        if event.chosen and self.is_active:
            await self.action_open(replay=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Turn off the keys that are letters while the operator types a search."""
        return not self._query.has_focus or action in ("move", "end_search")

    def action_search(self) -> None:
        self._query.disabled = False
        self.set_focus(self._query)

    def on_input_changed(self) -> None:
        self._filter(to_top=True)

    def on_input_submitted(self) -> None:
        self.action_end_search(clear=False)

    def action_end_search(self, clear: bool) -> None:
        self.set_focus(None)
        self._query.disabled = True
        if clear:
            self._query.value = ""

    def _chosen(self) -> RunReader | None:
        """Open the run under the cursor. If it cannot be opened, say why and return None."""
        if (path := self._chosen_path) is None:
            return None
        try:
            if path.is_dir():
                raise InputError("This is an experiment's folder. Enter compares its variants.")
            return RunReader(path)
        except InputError as error:
            self.app.push_screen(Question("This run cannot be opened", str(error), {"enter": "back"}))
            return None

    def _attempt(self, change: Callable[[], object], done: str = "") -> None:
        """Change the chosen run, say that it is `done` or why it is not, and read the run again."""
        try:
            change()
            self.say(done)
        except InputError as error:
            self.say(str(error))
        except OSError as error:
            self.say(describe_os_error(error))
        self.call_later(self._read_chosen_again)

    async def action_open(self, replay: bool) -> None:
        if (path := self._chosen_path) and path.is_dir():
            await self._compare([path])
        elif run := self._chosen():
            await self.app.push_screen(RunScreen(run, replay or not run.status().live))

    async def action_new(self) -> None:
        from .form import FormScreen

        self._awaits_new_run = True
        await self.app.push_screen(FormScreen())

    def action_mark(self) -> None:
        if path := self._chosen_path:
            if path in self._marked:
                self._marked.remove(path)
            else:
                self._marked.append(path)
            self._rows.move(1)
            self._filter()

    async def action_compare(self) -> None:
        if marked := [path for path in self._marked if path.exists()]:
            await self._compare(marked)
        else:
            self.say("Mark the runs to compare with space first.")

    async def _compare(self, paths: list[Path]) -> None:
        from .compare import CompareScreen

        await self.app.push_screen(CompareScreen(paths))

    def action_resume(self) -> None:
        from ...engine.runs.launch import detach, reopen

        def resume(run: RunReader) -> None:
            detach(reopen(run, paused=False))
            self.app.push_screen(RunScreen(RunReader(run.path), replay=False))

        if run := self._chosen():
            self._attempt(lambda: resume(run))

    def action_stop(self) -> None:
        if (run := self._chosen()) and run.status().live:
            self._attempt(lambda: run.channel.send(commands.Stop()), f"{run.name} is stopping. Press u to resume it.")
        elif run:
            self.say(f"{run.name} is not live.")

    async def action_rename(self) -> None:
        from ...engine.runs.amend import relabel

        def submit(run: RunReader, name: str) -> None:
            if name != run.header.name:
                relabel(run, structs.replace(run.header.labels, name=name))

        if run := self._chosen():
            await self.app.push_screen(Entry(f"Rename {run.name}", "A new name", partial(submit, run), run.header.name))

    async def action_export(self) -> None:
        from .exporting import offer_export

        if run := self._chosen():
            await offer_export(self, run)

    async def action_delete(self) -> None:
        from ...engine.runs.amend import delete

        def answered(path: Path, answer: str | None) -> None:
            if answer == "y":
                self._attempt(lambda: delete(path), f"{path.stem} is deleted.")

        if (path := self._chosen_path) and not path.is_dir():
            text = f"{shlex.quote(str(path.resolve()))}\n\nIts log and its agents go for good."
            question = Question(f"Delete {path.stem}?", text, {"y": "delete", "n": "keep it"})
            await self.app.push_screen(question, partial(answered, path))
