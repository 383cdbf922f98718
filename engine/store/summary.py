"""A run at a glance."""

from datetime import datetime
from pathlib import Path

import numpy as np
from msgspec import Struct

from ..errors import InputError
from . import overview
from .reader import RunReader

TREND_POINTS = 12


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

    @property
    def score(self) -> float | None:
        """The final return, in that measure."""
        measured: float | None = getattr(self, f"{self.measure}_return")
        return measured


def summarise(path: Path, trend: bool = False) -> Summary:
    if path.is_dir():
        return Summary(path.name, str(path), "experiment", "")
    try:
        reader = RunReader(path)
        header, status, recent = reader.header, reader.status(), reader.recent()
        column = f"{header.game.measure}_return"
        returns = overview.returns(reader, TREND_POINTS).means[column] if trend else np.zeros(0)
    except InputError as error:
        return Summary(path.stem, str(path), "unreadable", str(error))
    spec = header.spec
    seconds, raw_return, normalised_return = recent
    return Summary(
        name=reader.name,
        path=str(path.resolve()),
        state=status.state,
        message=status.message,
        created=header.created,
        preset=header.preset,
        game=header.game.id,
        rules=spec.game.rules if header.scenario else "",
        measure=header.game.measure,
        teacher=spec.teacher,
        episodes=spec.episodes,
        episodes_done=status.episodes_done,
        seconds=seconds,
        raw_return=raw_return,
        normalised_return=normalised_return,
        trend=tuple(returns[np.isfinite(returns)].tolist()),
        blind=header.blind,
    )
