"""Checks what a resumed run plays again against its log, so that nothing that was logged is ever changed."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ..errors import InputError
from ..protocols import Game
from ..store.by_action import unpack_probabilities
from ..store.reader import RunReader
from ..store.schema import STEP_KEYS
from .rows import Columns

Row = Mapping[str, Any]

# Another processor gives slightly other numbers from the same weights.
TOLERANCE = 1e-3
ESTIMATES = ("value", "familiarity")
_KEYS = {"episodes": ("episode",)} | STEP_KEYS


class Changed(InputError):
    """A run would not go on as it began, so it is not resumed."""


class LoggedBatch:
    """What the log already holds of the batch of episodes that is being played again."""

    def __init__(self, run: RunReader, first_episode: int, num_envs: int) -> None:
        self._run = run
        self._rows: dict[str, dict[tuple[int, ...], Row]] = {}
        for table, key in _KEYS.items():
            rows = run.logged(table, first_episode, first_episode + num_envs - 1)
            self._rows[table] = {tuple(row[column] for column in key): row for row in rows}
        self.whole = bool(self._rows["episodes"])
        self.envs = sorted({episode - first_episode for episode, _ in self._rows["states"]})
        self.steps_played = max((step for _, step in self._rows["events"]), default=0)

    def check(self, table: str, columns: Columns) -> Columns:
        """Check rows that were played again, and return them with whatever values the log already has for them."""
        names = list(dict.fromkeys([*columns, *next(iter(self._rows[table].values()), ())]))
        merged: Columns = {name: [] for name in names}
        for values in zip(*columns.values(), strict=True):
            row = dict(zip(columns, values, strict=True))
            key = tuple(row[column] for column in _KEYS[table])
            if logged := self._rows[table].get(key):
                where = ", ".join(f"{column} {value}" for column, value in zip(_KEYS[table][:2], key, strict=False))
                self._compare(logged, row, where)
                row |= {name: value for name, value in logged.items() if value is not None}
            for name in names:
                merged[name].append(row.get(name))
        return merged

    def _compare(self, logged: Row, again: Row, where: str) -> None:
        """Refuse any difference. A value that only one row has is none: advice depends on who was watching."""
        for name, value in again.items():
            if name == "seconds" or value is None or logged[name] is None:
                continue
            if _same(self._run.header.game, name, logged[name], value):
                continue
            how = (
                "differ" if isinstance(value, bytes) else f"was {str(logged[name])[:40]}, and is now {str(value)[:40]}"
            )
            raise Changed(
                f"{self._run.name} does not play as it did: in {where}, {name} {how}. Its log was left as it was. "
                "Something that it depends on has changed, such as a file that its teacher reads, a library or the "
                "processor. Put that back and resume, or start a new run from its agent with policy.start_from."
            )


def _same(game: Game, name: str, logged: Any, again: Any) -> bool:
    if logged == again:
        return True
    if name.endswith("_probs") and isinstance(logged, bytes):
        with suppress(ValueError, IndexError):  # the logged blob is damaged
            return np.allclose(unpack_probabilities(game, logged), unpack_probabilities(game, again), atol=TOLERANCE)
    tolerance = TOLERANCE if name in ESTIMATES else 1e-9
    return isinstance(logged, float) and math.isclose(logged, again, rel_tol=tolerance, abs_tol=tolerance)
