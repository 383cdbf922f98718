"""Runs as the rows of a table, for the console's list and for `watchfloor runs`."""

from ...engine.store.summary import Summary
from ..text import inert, player_name

HEADINGS = ("name", "state", "preset", "teacher", "episodes", "final return", "started")


def _shortened(name: str) -> str:
    """Leave out the middle of a long name, since its end may be the number of a checkpoint."""
    return name if len(name) <= 16 else f"{name[:7]}..{name[-7:]}"


def _score(run: Summary) -> str:
    if run.score is None:
        return "withheld" if run.blind and run.episodes_done else ""
    return f"{run.score:.1f} {run.measure}"


def row(run: Summary) -> tuple[str, ...]:
    """Return a run's cells under `HEADINGS`. A file that cannot be read has only a name and a state."""
    if run.created is None:
        return inert(run.name), run.state, "", "", "", "", ""
    cells = (
        run.name,
        run.state,
        _shortened(run.preset),
        _shortened(player_name(run.teacher)),
        f"{run.episodes_done}/{run.episodes}",
        _score(run),
        f"{run.created.astimezone():%b %d %H:%M}",
    )
    return tuple(map(inert, cells))
