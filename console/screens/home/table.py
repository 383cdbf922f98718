"""Draws home's list. It has as many columns as the width allows."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from ....engine.store.curve import FINAL
from ...reports.listing import COLUMNS, Column, cells, fitted, gap_after
from ...text import AGENT, DANGER, FAINT, GOOD, KEY, OPERATOR, PLAIN, STRONG, TEACHER, WARNING, Line
from ..help import Legend
from .run_list import Row, RunList

MARK = "◆"
# The tallest blocks are left out, so that a sparkline never touches the one above it.
BLOCKS = "▁▂▃▄▅▆"
STATE_STYLES = {"running": GOOD, "paused": WARNING, "agent": AGENT, "experiment": AGENT} | dict.fromkeys(
    ("failed", "lost", "unreadable"), DANGER
)
_STYLES = {"measure": FAINT, "trend": AGENT, "started": FAINT, "tags": TEACHER}
# From this width on, words are written out and the columns stand further apart.
ROOMY_WIDTH = 114
# Columns are given room in this order, for as long as there is some.
_PRIORITY = ("name", "state", "return", "measure", "game", "agent", "trend", "episodes", "tags", "started", "teacher")
# These columns start with no more than this width, and then share whatever is left, up to their widest.
_NARROWEST = {"name": 20, "trend": 8, "tags": 12, "agent": 11}

GLYPHS: Legend = {
    "The list": [
        ("├ ╰", FAINT, "a branch, or a taught agent, under the run that it came from"),
        (MARK, OPERATOR, "marked, to compare"),
        ("↑ ↓", KEY, "the column that the list is sorted by"),
        ("#tag", TEACHER, "a tag; search for one in the same way"),
    ],
    "Columns": [
        ("state", PLAIN, "lost means that its engine was killed; agent is a taught agent that you kept"),
        ("game, red", PLAIN, "the rules that it plays by, and the attacker"),
        ("agent, teacher", PLAIN, "who plays or learns, and who advises"),
        ("episodes", PLAIN, "how many are over, and of how many if it has not finished"),
        ("final return", PLAIN, f"the mean of its last {FINAL} episodes, raw or normalised (norm.); higher is better"),
        (f"trend {BLOCKS[::2]}", AGENT, "its return from first to last, on a scale of its own"),
    ],
}


def sparkline(values: Sequence[float], width: int) -> str:
    """Return a block for each of `width` points. Their heights run from the lowest value to the highest."""
    if len(values) < 2:
        return ""
    points = np.interp(np.linspace(0, len(values) - 1, width), range(len(values)), values)
    low, high = points.min(), points.max()
    heights = (points - low) / (high - low) if high > low else np.full(width, 0.5)
    return "".join(BLOCKS[round((len(BLOCKS) - 1) * height)] for height in heights)


class Table:
    """The columns that fit one width, and how a row is set in them."""

    def __init__(self, runs: RunList, rows: Sequence[Row], width: int) -> None:
        self._runs = runs
        self._roomy = width >= ROOMY_WIDTH
        self._gap = 2 if self._roomy else 1
        indent = max((len(row.lead) for row in rows), default=0)
        wanted = runs.widths | {"name": 1 + indent + runs.widths.get("name", 16), "trend": width // 8}
        if not self._roomy and "measure" in wanted:
            wanted["measure"] = len("norm.")
        self._widths = self._share(wanted, width)

    def _share(self, contents: dict[str, int], room: int) -> dict[Column, int]:
        """Choose the columns and their widths. The one that the list is sorted by is never left out."""
        columns = {column.key: column for column in COLUMNS}
        wanted = {
            key: min(column.widest, max(contents[key], len(self._heading(column))))
            for key, column in columns.items()
            if contents.get(key)
        }
        widths: dict[str, int] = {}
        for key in dict.fromkeys(("name", self._runs.order.column, *_PRIORITY, *columns)):
            if key in wanted and (width := min(wanted[key], _NARROWEST.get(key, room + 1))) <= room:
                widths[key] = width
                room -= width + len(gap_after(columns[key], self._gap))
        room += self._gap  # nothing follows the last column
        for key in (key for key in ("name", "agent", "tags", "trend") if key in widths):
            extra = max(0, min(room, wanted[key] - widths[key]))
            widths[key] += extra
            room -= extra
        return {column: widths[column.key] for column in COLUMNS if column.key in widths}

    def _heading(self, column: Column) -> str:
        text = f" {column.heading}" if column.key == "name" else column.heading
        if column.key != self._runs.order.column:
            return text
        arrow = "↓" if self._runs.descending else "↑"
        return arrow + text if column.numeric else text + arrow

    def heading(self) -> Line:
        line: Line = [("  ", PLAIN)]
        for column, width in self._widths.items():
            style = KEY if column.key == self._runs.order.column else FAINT + STRONG
            line.append((fitted(column, self._heading(column), width) + gap_after(column, self._gap), style))
        return line

    def line(self, row: Row, marked: Collection[Path]) -> Line:
        run = self._runs.known.get(row.path)
        texts = cells(run) if run else {"name": row.path.stem, "state": "…"}
        if not self._roomy and texts.get("measure") == "normalised":
            texts["measure"] = "norm."
        line: Line = []
        for column, width in self._widths.items():
            text, style = texts.get(column.key, ""), _STYLES.get(column.key, PLAIN)
            if column.key == "name":
                line += [(MARK if row.path in marked else " ", OPERATOR), (row.lead, FAINT)]
                width -= 1 + len(row.lead)
            elif column.key == "state":
                style = STATE_STYLES.get(text, PLAIN)
            elif column.key == "trend" and run:
                text = sparkline(run.trend, width)
            line += [(fitted(column, text, max(1, width)), style), (gap_after(column, self._gap), PLAIN)]
        return line[:-1]
