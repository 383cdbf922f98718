"""A run at a glance."""

from datetime import datetime
from pathlib import Path

import numpy as np
from msgspec import Struct, structs

from ..errors import InputError
from . import overview
from .catalogue import is_kept_agent
from .reader import RunReader
from .records import WITHHELD, Parent, RunHeader
from .saved import find_saved

TREND_POINTS = 24


class Summary(Struct, frozen=True):
    """The returns are means over the last 30 episodes. A file that cannot be read has only the first four fields."""

    name: str
    path: str
    state: str
    message: str
    created: datetime | None = None
    preset: str = ""
    game: str = ""
    rules: str = ""  # CAGE 2's rule set
    measure: str = "raw"  # which return is the run's headline figure
    teacher: str = ""
    episodes: int = 0
    episodes_done: int = 0
    seconds: float | None = None
    raw_return: float | None = None
    normalised_return: float | None = None
    trend: tuple[float, ...] = ()  # the return at a few points of the run, if it was asked for
    blind: bool = False  # if so, it has no returns until it ends
    agent: str = ""
    game_name: str = ""  # as `--game` takes it
    red: str = ""
    parent: Parent | None = None  # the run and the step that a branch left, or that a kept agent was taught from
    tags: tuple[str, ...] = ()
    note: str = ""
    emulated: bool = False

    @property
    def withheld(self) -> bool:
        """Whether this is a blind run that has not ended."""
        return self.red == WITHHELD

    @property
    def game_label(self) -> str:
        """The game's name, which says so if it was emulated."""
        return f"emulated {self.game_name}" if self.emulated else self.game_name

    @property
    def score(self) -> float | None:
        """The final return, in that measure."""
        measured: float | None = getattr(self, f"{self.measure}_return")
        return measured


def summarise(path: Path, trend: bool = False) -> Summary:
    """Sum up a run, a kept agent or an experiment's folder. The last two have `agent` and `experiment` as states."""
    if path.is_dir():
        return Summary(path.name, str(path), "experiment", "")
    try:
        if is_kept_agent(path):
            return _of_header(path.stem, path, find_saved(str(path)).header, "agent")
        return summarise_run(RunReader(path), trend)
    except InputError as error:
        return Summary(path.stem, str(path), "unreadable", str(error))


def summarise_run(reader: RunReader, trend: bool = False) -> Summary:
    status = reader.status()
    seconds, raw_return, normalised_return = reader.recent()
    column = f"{reader.header.game.measure}_return"
    returns = overview.returns(reader, TREND_POINTS).means[column] if trend else np.zeros(0)
    return structs.replace(
        _of_header(reader.name, reader.path, reader.header, status.state),
        message=status.message,
        episodes=reader.header.spec.episodes_in_all(status.episodes_done) or status.episodes_done,
        episodes_done=status.episodes_done,
        seconds=seconds,
        raw_return=raw_return,
        normalised_return=normalised_return,
        trend=tuple(returns[np.isfinite(returns)].tolist()),
    )


def _of_header(name: str, path: Path, header: RunHeader, state: str) -> Summary:
    spec = header.spec
    return Summary(
        name=name,
        path=str(path.resolve()),
        state=state,
        message="",
        created=header.created,
        preset=header.preset,
        game=header.game.id,
        rules=spec.game.rules if header.scenario else "",
        measure=header.game.measure,
        teacher=spec.teacher,
        episodes=spec.episodes,
        blind=header.blind,
        agent=spec.agent_name,
        game_name=spec.game.option,
        red=spec.game.red,
        parent=header.parent,
        tags=header.tags,
        note=header.note,
        emulated=spec.emulate,
    )
