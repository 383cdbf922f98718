"""Reads a run's tables for export, in a form that other programs cannot mistake.

A table is read a page at a time, and the run is let go between pages, so a slow consumer never holds up its engine.
The pages still come from one moment of the run, because a row never changes once its episode is over.
"""

import math
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from ..games.emulation import EMULATOR_COLUMNS
from ..games.events import JOB_COLUMNS
from ..games.status import DIGITS, HOST_COLUMNS, NETWORK_COLUMNS
from . import decoding, swarm
from .by_action import unpack_probabilities
from .reader import BULK_SECONDS, RunReader

# By table, the columns that order its rows.
TABLES = {
    "episodes": ("episode",),
    "steps": ("episode", "step"),
    "updates": ("id",),
    "llm_calls": ("id",),
    "actions": ("id",),
}
# A page has about this many rows times actions.
PAGE_SIZE = 300_000
_NOT_IN_CAGE_2 = {"absent", "red_moves", "phished", *NETWORK_COLUMNS, *JOB_COLUMNS}
_TYPES: dict[str, Any] = {"INTEGER": int, "FLOAT": float, "REAL": float, "BLOB": list[float]}

# Each column's type, by its name; and a list of values for each column.
Columns = dict[str, Any]
Page = list[list[Any]]


def read_table(run: RunReader, table: str) -> tuple[Columns, Iterator[Page]]:
    """Return a table's columns as they are exported, and its rows in pages."""
    run.require_revealed("An export")
    keys, hosts = TABLES[table], run.header.game.host_names
    with run.open() as db:
        if db.execute("SELECT 1 FROM sqlite_master WHERE type = 'view' AND sql LIKE '%UNION%'").fetchone():
            raise ValueError("it has a view that Watchfloor did not make")
        stored = {row["name"]: _TYPES.get(row["type"], str) for row in db.execute(f"PRAGMA table_info({table})")}
        has_swarm = db.execute("SELECT sees NOT NULL FROM frames").fetchone()
    if not (has_swarm and has_swarm[0]):
        stored = {name: kind for name, kind in stored.items() if name not in (*swarm.EXPORTED, "trojan")}
    if "blind" in stored:  # SQLite gives no type to a column that a view works out
        stored["blind"] = int
    if run.header.scenario:
        stored = {name: kind for name, kind in stored.items() if name not in _NOT_IN_CAGE_2}
    if not run.header.spec.emulate:
        stored = {name: kind for name, kind in stored.items() if name not in EMULATOR_COLUMNS}
    columns: Columns = {}
    for name, kind in stored.items():
        if name in HOST_COLUMNS:  # other programs would take a digit a host for a single number
            columns |= {f"{name}.{host}": int for host in hosts}
        elif name in swarm.EXPORTED:
            columns |= {f"{part}.{host}": each for part, each in swarm.EXPORTED[name].items() for host in hosts}
        else:
            columns[name] = {"question": str, "tree_path": list[int], "message": list[int]}.get(name, kind)
    return columns, _pages(run, table, keys, stored)


def _pages(run: RunReader, table: str, keys: Sequence[str], stored: Columns) -> Iterator[Page]:
    game, order = run.header.game, ", ".join(keys)
    size = max(1, PAGE_SIZE // len(game.actions)) + len(game.agents)
    with run.open(BULK_SECONDS) as db:
        finished = "episodes" if table == "steps" else table
        last = db.execute(f"SELECT coalesce(max({keys[0]}), 0) FROM {finished}").fetchone()[0]
        # Episodes that are under way will change, so their steps are taken now.
        unfinished = db.execute(f"SELECT * FROM {table} WHERE {keys[0]} > ? ORDER BY {order}", [last]).fetchall()
        final_page = _decode(run, stored, unfinished) if unfinished else None
    sql = f"""SELECT * FROM {table} WHERE ({order}) > ({", ".join("?" * len(keys))}) AND {keys[0]} <= ?
              ORDER BY {order} LIMIT {size}"""
    after, count = [-1] * len(keys), 0
    while True:
        with run.open() as db:
            if not (rows := db.execute(sql, [*after, last]).fetchall()):
                break
            if (count := count + len(rows)) > 2 * run.size():
                raise ValueError(f"its {table} have more rows than the file could hold")
            if len(rows) == size:  # the next page starts after a step, so this one must not end within one
                rows = [row for row in rows if any(row[key] != rows[-1][key] for key in keys)]
            after, page = [rows[-1][key] for key in keys], _decode(run, stored, rows)
        yield page
    if final_page:
        yield final_page


def _decode(run: RunReader, stored: Columns, rows: Sequence[sqlite3.Row]) -> Page:
    game = run.header.game
    page: Page = []
    by_name = dict(zip(rows[0].keys(), zip(*rows, strict=True), strict=True))
    for name, kind in stored.items():
        values = by_name[name]
        if name in HOST_COLUMNS:
            page += decoding.digits(game, values).T.tolist()
        elif name in swarm.EXPORTED:  # a step's agents share each text
            by_text = {text: swarm.exported(game, name, text) for text in set(values)}
            page += map(list, zip(*(by_text[text] for text in values), strict=True))
        elif name == "question":  # as a number, this hash would be rounded in any column that has a gap
            page.append([None if key is None else f"q{key}" for key in values])
        elif name == "tree_path":
            page.append([None if path is None else list(map(DIGITS.index, path)) for path in values])
        elif name == "message":  # as a number, these bits would lose their leading zeros
            page.append([None if bits is None else list(map("01".index, bits)) for bits in values])
        elif kind == list[float]:
            page.append([None if blob is None else unpack_probabilities(game, blob).tolist() for blob in values])
        elif kind is float:
            page.append([None if value is None or not math.isfinite(value) else value for value in values])
        else:
            page.append(msgspec.convert(values, list[kind | None]))  # type: ignore[valid-type]
    return page
