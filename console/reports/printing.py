"""Tables and plots on the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ..text import Line, inert

# A pipe has no width, so nothing is folded for it.
PIPE_WIDTH = 160


def terminal() -> Console:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    return console


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0), show_edge=False)
    for row in rows:
        table.add_row(*(Text(inert(cell)) for cell in row))
    terminal().print(table)


def print_lines(lines: Iterable[Line]) -> None:
    terminal().print(Text("\n").join(Text.assemble(*((inert(text), style) for text, style in line)) for line in lines))
