"""Prints the tables of an experiment that makes no runs, and writes them as Markdown and CSV files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from ...engine.errors import InputError
from ...engine.experiments.studies import Table
from ..text import PLAIN, STRONG
from .printing import print_lines, print_table
from .tables import markdown_table, write_csv


def _cells(table: Table) -> list[list[str]]:
    return [[f"{cell:.1f}" if isinstance(cell, float) else cell or "" for cell in row] for row in table.rows]


def print_studies(tables: Sequence[Table], note: str = "") -> None:
    for table in tables:
        print_lines([[], [(table.title, STRONG)]])
        print_table(table.headings, _cells(table))
    if note:
        print_lines([[], [(note, PLAIN)]])


def make_folder(folder: Path) -> Path:
    with _blaming(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def put_away_earlier(folder: Path) -> Path | None:
    """Move any report that the folder holds, with its tables, into a new folder inside it. Return that folder."""
    if not (files := [*folder.glob("report.md"), *folder.glob("table[0-9].csv")]):
        return None
    with _blaming(folder):
        earlier = next(path for number in count(1) if not (path := folder / f"earlier-{number}").exists())
        earlier.mkdir()
        for file in files:
            file.rename(earlier / file.name)
    return earlier


def write_studies(tables: Sequence[Table], folder: Path, note: str = "") -> None:
    with _blaming(make_folder(folder)):
        lines = []
        for number, table in enumerate(tables, 1):
            write_csv(folder / f"table{number}.csv", [table.headings, *table.rows])
            lines += [f"## {table.title}", "", *markdown_table(table.headings, _cells(table)), ""]
        if note:
            lines += [note, ""]
        (folder / "report.md").write_text("\n".join(lines), encoding="utf-8")


@contextmanager
def _blaming(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Choose another folder with --out.") from error
