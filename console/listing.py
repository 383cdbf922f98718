"""Runs as the rows of a table, for the console's list and for `watchfloor runs`."""

from ..engine.store.summary import Summary
from .text import inert

HEADINGS = ("name", "state", "preset", "teacher", "episodes", "return", "started")


def row(run: Summary) -> tuple[str, ...]:
    if run.created is None:
        return inert(run.name), run.state, "", "", "", "", ""
    score = run.normalised_return if run.rules == "thesis" else run.raw_return
    cells = (
        run.name,
        run.state,
        run.preset[:16],
        run.teacher[:8],
        f"{run.episodes_done}/{run.episodes}",
        "" if score is None else f"{score:.1f}",
        f"{run.created.astimezone():%b %d %H:%M}",
    )
    return tuple(map(inert, cells))
