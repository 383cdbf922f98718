"""Writes a run's tables, the whole run, or its agent, to a file of its own."""

import csv
import json
import math
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ..new_file import new_file
from .format import PROBABILITY
from .reader import RunReader
from .saved import Saved, agent_file

TABLES = {
    "episodes": "SELECT * FROM episodes ORDER BY episode",
    "steps": "SELECT * FROM steps ORDER BY episode, step",
    "updates": "SELECT * FROM updates ORDER BY id",
    "llm_calls": "SELECT * FROM llm_calls ORDER BY id",
}
FORMATS = ("csv", "jsonl")
# A spreadsheet would take text that starts so for a formula.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")
BYTES_A_SECOND = 1_000_000  # a real run is read many times as fast, so a slower query is one that does not end


def _patience(run: RunReader) -> float:
    return 1.5 + run.size() / BYTES_A_SECOND


def write_table(run: RunReader, table: str, form: str, file: TextIO) -> int:
    """Every row, from one moment of the run. Returns how many."""
    with run.open(_patience(run)) as db:
        db.row_factory = None
        if db.execute("SELECT 1 FROM sqlite_schema WHERE type = 'view' AND sql LIKE '%UNION%'").fetchone():
            raise ValueError("it has a view that Watchfloor did not make")
        rows = db.execute(TABLES[table])
        names, count = [column[0] for column in rows.description], 0
        lines = csv.writer(file)
        if form == "csv":
            lines.writerow(map(csv_cell, names))
        for count, row in enumerate(rows, 1):  # noqa: B007 - it is returned
            if form == "csv":
                lines.writerow(map(csv_cell, row))
            else:
                file.write(json.dumps(dict(zip(names, map(_value, row), strict=True))) + "\n")
        return count


def _value(value: Any) -> Any:
    if isinstance(value, bytes):
        return np.frombuffer(value, PROBABILITY).tolist()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(FORMULA_STARTS) else value
    return json.dumps(_value(value)) if isinstance(value, bytes) else value


def export_table(run: RunReader, table: str, form: str, path: Path) -> int:
    with new_file(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        return write_table(run, table, form, file)


def export_run(run: RunReader, path: Path) -> None:
    """One moment of the run as a single file, even while it is live. Such a copy counts as stopped."""
    with new_file(path) as draft, closing(sqlite3.connect(draft)) as copy:
        with run.open() as db:
            db.execute("SELECT 1 FROM run").fetchone()  # this starts the snapshot
            db.backup(copy)
        copy.executescript("PRAGMA trusted_schema = OFF; PRAGMA journal_mode = DELETE")
        if not copy.execute("SELECT 1 FROM sqlite_schema WHERE type = 'trigger'").fetchone():
            with copy:
                copy.execute("UPDATE status SET state = 'stopped' WHERE state NOT IN ('finished', 'failed')")


def export_agent(saved: Saved, path: Path) -> None:
    with new_file(path) as draft:
        draft.write_bytes(agent_file(saved))
