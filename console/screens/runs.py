"""The list of runs."""

from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.coordinate import Coordinate
from textual.message import Message
from textual.screen import Screen
from textual.widgets import DataTable

from ...engine.records import LIVE_STATES
from ...engine.store import catalogue
from ...engine.store.summary import Summary, summarise
from ..listing import HEADINGS, row
from ..text import FAINT, KEY, STRONG
from ..widgets.bars import key_line
from ..widgets.panel import Lines
from .dialogs import Help, Question

HINTS = (("enter", "attach or replay"), ("n", "new run"), ("?", "help"), ("q", "quit"))


class RunsScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", tooltip="attach to a live run, or replay one that is over", priority=True),
        Binding("n", "app.new_run", tooltip="start an LLM-guided run, at a pace that a person can follow"),
        Binding("q", "app.quit", tooltip="quit; live runs carry on"),
        Binding("question_mark", "help"),
    ]

    class Chosen(Message):
        def __init__(self, path: Path, replay: bool) -> None:
            super().__init__()
            self.path, self.replay = path, replay

    def __init__(self) -> None:
        super().__init__()
        self._runs = [summarise(file) for file in catalogue.run_files()]
        self._table: DataTable[Text] = DataTable(cursor_type="row")

    def compose(self) -> ComposeResult:
        top, keys = Lines("status"), Lines("keys")
        count = f"  {len(self._runs):,}" if self._runs else "  none yet: press n"
        top.show(lambda *_: [[(" watchfloor ", KEY), (" Runs", STRONG), (count, FAINT)]])
        keys.show(lambda width, _: [key_line(HINTS, width)])
        yield from (top, self._table, keys)

    def on_mount(self) -> None:
        self._table.add_columns(*HEADINGS)
        self._table.add_rows(map(_cells, self._runs))
        self.set_interval(1, self._refresh_live)

    def _refresh_live(self) -> None:
        for place, run in enumerate(self._runs):
            if run.state in LIVE_STATES and (now := summarise(Path(run.path))) != run:
                self._runs[place] = now
                for column, cell in enumerate(_cells(now)):
                    self._table.update_cell_at(Coordinate(place, column), cell, update_width=True)

    def on_data_table_row_selected(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        if self._runs:
            run = self._runs[self._table.cursor_row]
            if run.created is None:
                self.app.push_screen(Question("This run cannot be opened", run.message, {"enter": "back"}))
            else:
                self.post_message(self.Chosen(Path(run.path), replay=run.state not in LIVE_STATES))

    def action_help(self) -> None:
        self.app.push_screen(Help(self.BINDINGS, legend=False))


def _cells(run: Summary) -> list[Text]:
    return [Text(cell) for cell in row(run)]
