"""The home screen: the list with its cursor, search and marks."""

import time
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Input

from ....engine.store.catalogue import is_kept_agent
from ....engine.store.records import LIVE_STATES
from ...text import PLAIN, Line
from ...widgets.rows import PAGE_ROW_KEYS, Rows
from ..help import Legend
from ..page import COMMON_KEYS, Page, group, key
from .actions import RunActions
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
        self._actions = RunActions(self, self._read_chosen_again, self._go_to_new)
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

    def _go_to_new(self, path: Path, replaced: Path | None) -> None:
        """Send the cursor to a file that has just been made or relabelled. It keeps the mark of its old name."""
        self._wanted = path
        self._marked = [path if each == replaced and path.exists() else each for each in self._marked]
        self._list.forget(path)
        self._read_chosen_again()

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

    async def action_open(self, replay: bool) -> None:
        if (path := self._chosen_path) and path.is_dir():
            await self._compare([path])
        elif path:
            await self._actions.open(path, replay)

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

    async def action_teach(self) -> None:
        if path := self._chosen_path:
            await self._actions.teach(path)

    def action_resume(self) -> None:
        if path := self._chosen_path:
            self._actions.resume(path)

    def action_stop(self) -> None:
        if path := self._chosen_path:
            self._actions.stop(path)

    async def action_relabel(self) -> None:
        if path := self._chosen_path:
            await self._actions.relabel(path)

    async def action_export(self) -> None:
        if path := self._chosen_path:
            await self._actions.export(path)

    async def action_delete(self) -> None:
        if path := self._chosen_path:
            await self._actions.delete(path)
