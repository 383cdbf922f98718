"""Writes one of a run's tables, or the whole run, to a file of its own."""

import csv
import io
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import IO, Any

import msgspec

from ..errors import InputError
from ..new_file import new_file
from .reader import RunReader
from .tables import TABLES, Columns, Page, read_table

__all__ = ["FORMATS", "TABLES", "csv_cell", "export_run", "export_table", "write_table"]

FORMATS = ("csv", "jsonl", "parquet")
# A spreadsheet would take text that starts so for a formula.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def write_table(run: RunReader, table: str, form: str, file: IO[bytes]) -> int:
    """Write every row, as of one moment of the run. Returns how many there were."""
    write = {"csv": _write_csv, "jsonl": _write_jsonl, "parquet": _write_parquet}[form]
    columns, pages = read_table(run, table)
    count = 0

    def counted() -> Iterable[Page]:
        nonlocal count
        for page in pages:
            count += len(page[0])
            yield page

    write(columns, counted(), file)
    return count


def _write_csv(columns: Columns, pages: Iterable[Page], file: IO[bytes]) -> None:
    def write(rows: Iterable[Iterable[Any]]) -> None:
        csv.writer(text := io.StringIO()).writerows(rows)
        file.write(text.getvalue().encode())

    write([map(csv_cell, columns)])
    for page in pages:
        cells = (
            values if kind in (int, float) else map(csv_cell, values)
            for kind, values in zip(columns.values(), page, strict=True)
        )
        write(zip(*cells, strict=True))


def csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(FORMULA_STARTS) else value
    return msgspec.json.encode(value).decode() if isinstance(value, list) else value


def _write_jsonl(columns: Columns, pages: Iterable[Page], file: IO[bytes]) -> None:
    encoder = msgspec.json.Encoder()
    for page in pages:
        file.write(encoder.encode_lines([dict(zip(columns, row, strict=True)) for row in zip(*page, strict=True)]))


def _write_parquet(columns: Columns, pages: Iterable[Page], file: IO[bytes]) -> None:
    try:
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter
    except ImportError:
        raise InputError("Parquet needs pyarrow: pip install pyarrow, or Watchfloor's extra `parquet`.") from None
    types = {
        int: pa.int64(),
        float: pa.float64(),
        str: pa.string(),
        list[int]: pa.list_(pa.int8()),
        list[float]: pa.list_(pa.float32()),
    }
    schema = pa.schema([(name, types[kind]) for name, kind in columns.items()])
    with ParquetWriter(file, schema) as writer:
        for page in pages:
            writer.write_table(pa.table(page, schema=schema))


def export_table(run: RunReader, table: str, form: str, path: Path) -> int:
    with new_file(path) as draft, draft.open("wb") as file:
        return write_table(run, table, form, file)


def export_run(run: RunReader, path: Path) -> None:
    """Copy one moment of a run to a single file. The copy of a live run counts as stopped."""
    run.require_revealed("An export")
    with new_file(path) as draft, closing(sqlite3.connect(draft)) as copy:
        with run.open() as db:
            db.execute("SELECT 1 FROM run").fetchone()  # this starts the snapshot
            db.backup(copy)
        copy.executescript("PRAGMA trusted_schema = OFF; PRAGMA journal_mode = DELETE")
        if not copy.execute("SELECT 1 FROM sqlite_master WHERE type = 'trigger'").fetchone():
            with copy:
                copy.execute("UPDATE status SET state = 'stopped' WHERE state NOT IN ('finished', 'failed')")
