"""The terms in which every game tells the log what red and green did in a step, and what the step cost."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import msgspec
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
    # These two are JSON: a `RedMove` by the name of each of several attackers, and a list of hosts.
    "red_moves": str,
    "phished": str,
    # In a swarm: the drone on which the trojan fired and, as in `swarm_columns`, each one's load and green message.
    "trojan": str,
    "loads": str,
    "sends": str,
}
# What a step left of a blue agent's job, what the agent was told of it, and the bits that the agent sent to the others.
JOB_COLUMNS: dict[str, type] = {"steps_left": int, "job_status": str, "message": str}


class RedMove(msgspec.Struct, frozen=True, omit_defaults=True):
    """What one of several attackers was doing in a step. Its target is a host or a subnet."""

    move: str
    target: str
    outcome: Literal["in_progress", "dropped", "blocked", "failed", "succeeded"]
    steps_left: int = 0
    exploit: str | None = None
    agent: str = ""  # The log has this as the move's key.

    @property
    def words(self) -> str:
        return self.move.replace("_", " ")


def named(names: Iterable[str | None], indices: Array) -> Array:
    """Return the name at each index. NOTHING, being -1, gives None."""
    chosen: Array = np.array([*names, None], object)[indices]
    return chosen


def where(present: Array, values: Array) -> Array:
    """Return the values where they are present, and None elsewhere."""
    return np.where(present, values.astype(object), np.array(None))


def texts(write: Callable[[bytes], str | None], values: Array) -> Array:
    """Return the text that `write` makes of the bytes of each step's values. Steps that are alike share one call."""
    flat = np.ascontiguousarray(values).reshape(len(values), math.prod(values.shape[1:]))
    steps = flat.view(f"V{flat.shape[1] * flat.itemsize}")[:, 0].tolist()
    written = {step: write(step) for step in set(steps)}
    return np.array(list(map(written.get, steps)), object)


def name_by_host(game: Game, values: Array, columns: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Return an array of `[hosts, columns]` by the names of its hosts and columns, without the zeros."""
    by_host: dict[str, dict[str, Any]] = {}
    for host, column in np.argwhere(values).tolist():
        by_host.setdefault(game.host_names[host], {})[columns[column]] = values[host, column].item()
    return by_host


def name_costs(game: Game, costs: Array) -> dict[str, dict[str, float]]:
    """Return one step's costs by host and cause, in points of reward and without the zeros."""
    return name_by_host(game, costs / game.cost_unit, game.causes)
