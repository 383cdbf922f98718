"""Runs as the rows of a table, with each branch under its parent, for home and for `watchfloor runs`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from ...engine.store.summary import Summary
from ..text import inert, player_name
from ..widgets.rows import cell

# A branch of a branch is indented further, down to this depth.
DEEPEST = 4


class Column(NamedTuple):
    """A column of the table. One of numbers is set flush right, so that their digits line up."""

    key: str
    heading: str
    widest: int
    numeric: bool = False


COLUMNS = (
    Column("name", "name", 48),
    Column("state", "state", 10),
    Column("game", "game", 21),
    Column("red", "red", 12),
    Column("agent", "agent", 16),
    Column("teacher", "teacher", 16),
    Column("episodes", "episodes", 21, numeric=True),
    Column("return", "final", 10, numeric=True),
    Column("measure", "return", 10),
    Column("trend", "trend", 24),
    Column("started", "started", 12),
    Column("tags", "tags", 60),
)


def _shortened(name: str) -> str:
    """Leave out the middle of a long name, since its end may be the number of a checkpoint."""
    return name if len(name) <= 16 else f"{name[:7]}..{name[-7:]}"


def cells(run: Summary) -> dict[str, str]:
    """Return a run's text for each column but the trend. A file that cannot be read has only a name and a state."""
    texts = {"name": run.name, "state": run.state}
    if run.created:
        texts |= {
            "game": run.game_label,
            "red": run.red,
            "agent": _shortened(player_name(run.agent)),
            "teacher": _shortened(player_name(run.teacher)),
            "started": f"{run.created.astimezone():%b %d %H:%M}",
            "tags": " ".join(f"#{tag}" for tag in run.tags),
        }
    if run.created and run.state != "agent":
        total = "" if run.episodes_done == run.episodes else f"/{run.episodes:,}"
        texts["episodes"] = f"{run.episodes_done:,}{total}"
    if run.score is not None:
        texts |= {"return": f"{run.score:.1f}", "measure": run.measure}
    elif run.withheld:
        texts["return"] = "withheld"
    return {key: inert(text) for key, text in texts.items()}


def fitted(column: Column, text: str, width: int) -> str:
    """Pad or cut a cell's text to its column's width."""
    return text.rjust(width) if column.numeric and len(text) <= width else cell(text, width)


def gap_after(column: Column, gap: int) -> str:
    """Return the space after a column. A return stays close to the word that says which kind it is."""
    return " " * {"return": 1, "measure": 2}.get(column.key, gap)


def family_order(runs: Sequence[Summary | None], by_first_member: bool) -> list[tuple[int, str]]:
    """Put each branch, and each taught agent, under the run that it came from, if that is among these.

    Returns each run's index with the lines that lead to its name. Siblings keep their order. So do families: by their
    heads, or else `by_first_member`.
    """
    # A run can be renamed or moved, so it is known by the moment of its making.
    by_creation = {run.created: index for index, run in enumerate(runs) if run and run.created}
    parents: dict[int, int] = {}
    children = defaultdict[int, list[int]](list)
    for index, run in enumerate(runs):
        is_child = run and run.parent and run.created and run.parent.created < run.created  # so there is no cycle
        if is_child and run and run.parent and (parent := by_creation.get(run.parent.created)) is not None:
            parents[index] = parent
            children[parent].append(index)

    def head_of(index: int) -> int:
        while index in parents:
            index = parents[index]
        return index

    indices = range(len(runs))
    heads = dict.fromkeys(map(head_of, indices)) if by_first_member else [i for i in indices if i not in parents]
    listed: list[tuple[int, str]] = []
    waiting = [(head, "", "") for head in reversed(heads)]
    while waiting:
        index, lead, under = waiting.pop()
        listed.append((index, lead))
        under = under[: 2 * (DEEPEST - 1)]
        for place, child in enumerate(reversed(children.get(index, ()))):
            waiting.append((child, f"{under}├ ", f"{under}│ ") if place else (child, f"{under}╰ ", f"{under}  "))
    return listed


def table(runs: Sequence[Summary]) -> list[str]:
    """Return the whole table as lines of text."""
    rows = [cells(runs[index]) | {"name": lead + inert(runs[index].name)} for index, lead in family_order(runs, True)]
    columns = [column for column in COLUMNS if any(row.get(column.key) for row in rows)]
    rows.insert(0, {column.key: column.heading for column in columns})
    widths = {column: _widest(column, rows) for column in columns}
    return [
        "".join(fitted(each, row.get(each.key, ""), widths[each]) + gap_after(each, 2) for each in columns).rstrip()
        for row in rows
    ]


def _widest(column: Column, rows: Iterable[Mapping[str, str]]) -> int:
    return max(cell_len(row.get(column.key, "")) for row in rows)
