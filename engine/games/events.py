"""The terms in which every game tells the log what red and green did in a step, and what the step cost."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..protocols import Array, Game

# By name, each column's type. A game gives those that it has, with None where one does not apply to a step.
EVENT_COLUMNS: dict[str, type] = {
    "decoy_placed": int,
    "files_found": str,
    "red_move": str,
    "red_target": str,
    "red_success": int,
    "red_exploit": str,
    "trace": str,
    "green_target": str,
}


def named(names: Iterable[str | None], indices: Array) -> Array:
    """Return the name at each index. NOTHING, being -1, gives None."""
    chosen: Array = np.array([*names, None], object)[indices]
    return chosen


def where(present: Array, values: Array) -> Array:
    """Return the values where they are present, and None elsewhere."""
    return np.where(present, values.astype(object), np.array(None))


def name_by_host(game: Game, values: Array, columns: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Return an array of `[hosts, columns]` by the names of its hosts and columns, without the zeros."""
    by_host: dict[str, dict[str, Any]] = {}
    for host, column in np.argwhere(values).tolist():
        by_host.setdefault(game.host_names[host], {})[columns[column]] = values[host, column].item()
    return by_host


def name_costs(game: Game, costs: Array) -> dict[str, dict[str, float]]:
    """Return one step's costs by host and cause, in points of reward and without the zeros."""
    return name_by_host(game, costs / game.cost_unit, game.causes)
