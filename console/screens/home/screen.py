"""The home screen, which acts on the chosen run."""

import asyncio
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

from ....engine.errors import InputError
from ....engine.store import commands
from ....engine.store.catalogue import agent_file, is_kept_agent, run_file
from ....engine.store.labels import make_labels, require_free, require_well_named
from ....engine.store.reader import RunReader
from ....engine.store.records import LIVE_STATES, Labels, Status
from ....engine.store.saved import find_saved
from ...text import PLAIN, Line, describe_os_error
from ...widgets.rows import PAGE_ROW_KEYS, Rows
from ..dialogs import Fields, Question, stop_question
from ..help import Legend
from ..page import COMMON_KEYS, Page, group, key
from ..run.screen import RunScreen
from .preview import Preview
from .run_list import PAUSE_SECONDS, Row, RunList
from .table import BLOCKS, GLYPHS, Table

HINTS = (
    ("enter", "open"),
    ("n", "new run", "new"),
    ("/", "search"),
    ("o", "sort"),
    ("m", "name, tags, note", "label"),
    ("space", "mark"),
    ("c", "compare"),
    ("u", "resume"),
    ("s", "stop"),
    (":", "more"),
    ("?", "help"),
    ("q", "quit"),
)
SEARCH_HINTS = (("↑↓", "move"), ("enter", "keep these"), ("esc", "show all"))
REFRESH_SECONDS = 1.0
# While runs that are out of sight are read, the list is put in order again this often.
ARRANGE_SECONDS = 0.3
# With more runs than this still to read, the title says so, since a search or an order is not yet complete.
MANY_UNREAD = 100


class HomeScreen(Page):
    """The home page, which lists the runs, the kept agents and the experiments."""

    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        *group(
            "Find",
            *PAGE_ROW_KEYS,
            key("home", f"move({-1 << 30})", "home end", "the first row, and the last"),
            key("end", f"move({1 << 30})"),
            key("slash", "search", "/", "search by name, #tag, note, state, game, attacker, agent, teacher or preset"),
            key("o", "sort", helps="sort by the next key: name, final return, start, episodes, game, agent or state"),
            key("O", "reverse", helps="reverse the order"),
        ),
        *group(
            "Open",
            key("enter", "open(False)", helps="attach to a run or replay it, watch an agent, or compare an experiment"),
            key("r", "open(True)", helps="replay the run from its start"),
            key("space", "mark", helps="mark the run, to compare it"),
            key("c", "compare", helps="compare the marked runs on one plot"),
        ),
        *group(
            "Start and stop",
            key("n", "new", helps="start a new run from a form"),
            key("T", "teach", helps="teach the agent a branch's action, and see its score before and after"),
            key("u", "resume", helps="resume a run that stopped, failed or was lost"),
            key("s", "stop", helps="stop a live run"),
        ),
        *group(
            "Keep in order",
            key("m", "relabel", helps="rename it, or change its tags or its note"),
            key("d", "export", helps="export a table, the agent or the whole run"),
            key("x,delete", "delete", "x", "delete it, after asking"),
            key("escape", "clear", "esc", "clear the search, and then the marks"),
        ),
        *(binding for binding in COMMON_KEYS if binding.key != "escape"),  # There is no screen to go back to.
    ]

    def __init__(self) -> None:
        super().__init__()
        self._query = Input(placeholder="/ search", compact=True, id="search", disabled=True)
        self._list = RunList()
        self._found: list[Row] = []
        self._rows = Rows(self._row, self._heading, unlit=BLOCKS)
        self._table = Table(self._list, [], 0)
        self._preview = Preview()
        self._marked: list[Path] = []
        self._wanted: Path | None = None  # The cursor goes to this file once it is listed.
        self._awaits_new_run = False
        self._arranged = 0.0

    def glyphs(self) -> Legend:
        return GLYPHS

    def compose(self) -> ComposeResult:
        self.hint(HINTS)
        yield self.top
        yield self._query
        yield self._rows
        yield self._preview
        yield self.foot

    def on_mount(self) -> None:
        self._read_timer = self.set_interval(PAUSE_SECONDS, self._read_some)
        self.set_interval(REFRESH_SECONDS, self._catch_up)

    def on_unmount(self) -> None:
        self._list.save()

    def on_screen_resume(self) -> None:
        self._read_chosen_again()

    @property
    def _chosen_path(self) -> Path | None:
        return self._found[self._rows.cursor].path if self._found else None

    @property
    def _in_sight(self) -> list[Path]:
        return [row.path for row in self._found[self._rows.in_sight.start : self._rows.in_sight.stop]]

    def _read_chosen_again(self) -> None:
        if path := self._chosen_path:
            self._list.forget(path)
        self._catch_up()

    def _catch_up(self) -> None:
        if not self.is_active:
            return
        self._list.catch_up(self._in_sight)
        if self._awaits_new_run:
            self._wanted = next(iter(self._list.paths), None)
        self._awaits_new_run = False
        self._arrange()
        self._read_some()

    def _read_some(self) -> None:
        self._read_timer.pause()
        if not self.is_active:
            return
        changes_sight = bool(self._list.lacks(self._in_sight))
        if is_reading := self._list.read_some(self._in_sight):
            self._read_timer.resume()
        if changes_sight or not is_reading or time.monotonic() > self._arranged + ARRANGE_SECONDS:
            self._arrange()

    def _arrange(self, to_top: bool = False) -> None:
        """List what matches the search, in order. The cursor stays on its run, unless it is sent to the top."""
        chosen = self._wanted if self._wanted in self._list.paths else self._chosen_path
        self._wanted = None
        self._found = self._list.rows(self._query.value)
        cursor = next((index for index, row in enumerate(self._found) if row.path == chosen), None)
        self._rows.fill(len(self._found), 0 if to_top else cursor)
        self._arranged = time.monotonic()
        self._show_counts()
        self._show_preview()

    def _show_counts(self) -> None:
        runs = self._list
        counts = [f"{len(self._found):,} of {len(runs.paths):,}" if self._query.value else f"{len(runs.paths):,}"]
        if live := sum(run.state in LIVE_STATES for run in runs.known.values()):
            counts.append(f"{live} live")
        if len(runs.paths) - len(runs.known) > MANY_UNREAD:
            counts.append(f"{len(runs.known):,} read so far")
        if self._marked:
            counts.append(f"{len(self._marked)} marked")
        counts.append(f"by {runs.order.words}, reversed" if runs.reversed else f"by {runs.order.words}")
        self.show_title("Runs", " · ".join(counts))

    def _show_preview(self) -> None:
        path, known = self._chosen_path, self._list.known
        self._preview.display = path is not None
        if path and (run := known.get(path)):
            parent_name = ""
            if run.parent:
                names = (other.name for other in known.values() if other.created == run.parent.created)
                parent_name = next(names, run.parent.name)
            self._preview.update(run, parent_name)

    def _heading(self, width: int) -> list[Line]:
        if not self._found:
            note = "Nothing matches. Esc shows all." if self._list.paths else "No runs yet. Press n to start one."
            return [[], [(f"  {note}", PLAIN)]]
        self._table = Table(self._list, self._found, width - 3)
        return [self._table.heading()]

    def _row(self, index: int, _: int) -> Line:
        if self._list.lacks([self._found[index].path]):  # it has just come into sight
            self._read_timer.resume()
        return self._table.line(self._found[index], self._marked)

    def action_move(self, rows: int) -> None:
        self._rows.move(rows)
        self._show_preview()

    async def on_rows_moved(self, event: Rows.Moved) -> None:
        self._show_preview()
        if event.chosen and self.is_active:
            await self.run_action("open(False)")

    def action_sort(self) -> None:
        self._list.next_order()
        self._arrange(to_top=True)

    def action_reverse(self) -> None:
        self._list.reversed = not self._list.reversed
        self._arrange(to_top=True)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Turn off the keys that are letters while the operator types a search."""
        return self._query.disabled or action in ("move", "clear")

    def action_search(self) -> None:
        self._query.disabled = False
        self.set_focus(self._query)
        self.hint(SEARCH_HINTS)

    def on_input_changed(self) -> None:
        self._arrange(to_top=bool(self._query.value))

    def on_input_submitted(self) -> None:
        self._end_search()

    def _end_search(self) -> None:
        self.set_focus(None)
        self._query.disabled = True
        self.hint(HINTS)

    def action_clear(self) -> None:
        if self._query.value or not self._query.disabled:
            self._end_search()
            self._query.value = ""
        else:
            self._marked.clear()
            self._arrange()

    def _chosen(self) -> RunReader | None:
        """Open the run under the cursor. If it is no run or cannot be opened, say why and return None."""
        if (path := self._chosen_path) is None:
            return None
        if path.is_dir():
            self.say("This is an experiment's folder. Enter compares its variants.")
        elif is_kept_agent(path):
            self.say("This is an agent, not a run. Enter watches it play.")
        else:
            try:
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
        elif path and is_kept_agent(path) and not replay:
            self.say(f"Starting a run in which {path.stem} plays…")
            self.app.run_worker(self._watch(path))
        elif run := self._chosen():
            await self.app.push_screen(RunScreen(run, replay or not run.status().live))

    async def _watch(self, agent: Path) -> None:
        """Start a run in which a kept agent plays its own game, and show it."""

        def start() -> RunReader:
            from ....engine.runs.launch import create_run, detach
            from ....engine.runs.specs import spec_for_play

            plan = spec_for_play(None, {"agent": str(agent), "teacher": "none"}, unattended=False)
            run = create_run(plan, "play", Status(speed=1.0))
            detach(run)
            return RunReader(run.path)

        run = await asyncio.to_thread(start)
        self._wanted = run.path
        self.say("")
        self.when_in_front(lambda: self.app.push_screen(RunScreen(run, replay=False)))

    async def action_teach(self) -> None:
        from ..teach import teach_branch

        if (run := self._chosen()) and run.header.parent:
            await teach_branch(self, run)
        elif run:
            self.say("This is not a branch. Open it, and press T on the step that you would fix.")

    async def action_new(self) -> None:
        from ..form import FormScreen

        self._awaits_new_run = True
        await self.app.push_screen(FormScreen())

    def action_mark(self) -> None:
        if (path := self._chosen_path) and is_kept_agent(path):
            self.say("An agent has no curve to compare. `watchfloor evaluate` scores it.")
        elif path:
            if path in self._marked:
                self._marked.remove(path)
            else:
                self._marked.append(path)
            self._rows.move(1)
            self._arrange()

    async def action_compare(self) -> None:
        if marked := [path for path in self._marked if path.exists()]:
            await self._compare(marked)
        else:
            self.say("Mark the runs to compare with space first.")

    async def _compare(self, paths: list[Path]) -> None:
        from ..compare import CompareScreen

        await self.app.push_screen(CompareScreen(paths))

    def action_resume(self) -> None:
        from ....engine.runs.launch import detach, reopen

        def resume(run: RunReader) -> None:
            detach(reopen(run, paused=False))
            self.app.push_screen(RunScreen(RunReader(run.path), replay=False))

        if run := self._chosen():
            self._attempt(lambda: resume(run))

    def action_stop(self) -> None:
        if (run := self._chosen()) is None:
            return

        def stop() -> None:
            way_on = "" if run.header.spec.emulate else " Press u to resume it."
            self._attempt(lambda: run.channel.send(commands.Stop()), f"{run.name} is stopping.{way_on}")

        if not run.status().live:
            self.say(f"{run.name} is not live.")
        elif refusal := commands.why_not_steerable(run.header, commands.Stop):
            self.say(refusal)
        elif run.header.withheld or run.header.spec.emulate:  # Neither can go on as it was.
            self.app.push_screen(stop_question(run.name, run.header), lambda key: stop() if key == "y" else None)
        else:
            stop()

    async def action_relabel(self) -> None:
        if (path := self._chosen_path) and is_kept_agent(path):
            now = find_saved(str(path)).header.labels
        elif path and (run := self._chosen()):
            now = run.header.labels
        else:
            return

        def submit(typed: dict[str, str]) -> None:
            name = typed["name"]
            if name != path.stem:
                require_well_named(name)
                require_free(name, owner=path)
            elif not is_kept_agent(path):
                name = now.name  # A run that was made with --out may be listed under its file's name.
            labels = structs.replace(make_labels(None, [typed["tags"]], typed["note"]), name=name)
            if labels != now:
                self.app.run_worker(self._relabel(path, labels))

        fields = {
            "name": (path.stem, "letters, digits, _ and -"),
            "tags": (" ".join(now.tags), "words to find it by"),
            "note": (now.note, "a line on what it is for"),
        }
        await self.app.push_screen(Fields(f"Label {path.stem}", fields, submit))

    async def _relabel(self, path: Path, labels: Labels) -> None:
        from ....engine.runs.amend import relabel
        from ....engine.store.kept import relabel_agent

        if is_kept_agent(path):
            await asyncio.to_thread(relabel_agent, path, labels)
            self._wanted = agent_file(labels.name)
        else:
            await asyncio.to_thread(relabel, RunReader(path), labels)
            self._wanted = run_file(labels.name)
        self._marked = [self._wanted if each == path and self._wanted.exists() else each for each in self._marked]
        self._list.forget(self._wanted)
        self._read_chosen_again()

    async def action_export(self) -> None:
        from ..exporting import offer_export

        if run := self._chosen():
            await offer_export(self, run)

    async def action_delete(self) -> None:
        from ....engine.runs.amend import delete

        def answered(path: Path, answer: str | None) -> None:
            if answer == "y":
                self._attempt(path.unlink if is_kept_agent(path) else partial(delete, path), f"{path.stem} is deleted.")

        if (path := self._chosen_path) and not path.is_dir():
            loss = "The agent goes for good." if is_kept_agent(path) else "Its log and its agents go for good."
            text = f"{shlex.quote(str(path.resolve()))}\n\n{loss}"
            question = Question(f"Delete {path.stem}?", text, {"y": "delete", "n": "keep it"})
            await self.app.push_screen(question, partial(answered, path))
