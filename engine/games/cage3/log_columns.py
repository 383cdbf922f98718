"""Puts scenes into the log's words: the swarm, what blue was told, the worms' moves and the traffic."""

from functools import lru_cache

import msgspec
import numpy as np

from ...protocols import NOTHING, Array
from ..events import RedMove, named, texts
from ..swarm_columns import BASE, PAIR, as_text
from .game import Cage3
from .state import Table
from .terms import ARRIVED, DRONES, GREEN, MESSAGE_BITS, RED, Cause, Move

_EACH = np.arange(DRONES)
_OUTCOMES = {Cause.DROPPED: "dropped", Cause.NO_ROUTE: "dropped", Cause.BLOCKED: "blocked"}


def _members(drones: Array) -> Array:
    """Return whether each drone is in each of these sets, as `[sets, drones]`."""
    return np.asarray(drones[:, None] >> _EACH & 1)


def situation(scenes: Table) -> dict[str, Array]:
    held = 1 - _members(scenes["red"])
    shown = _members(np.bitwise_or.reduce(held * scenes["sight"], axis=1))
    numbers = {
        "positions": PAIR * np.rint(10 * scenes["x"]).astype(int) + np.rint(10 * scenes["y"]).astype(int),
        "links": scenes["links"],
        "shells": scenes["intruders"],
        "blocked": scenes["blocks"],
        "seen_positions": shown * (PAIR * scenes["seen_x"].astype(int) + scenes["seen_y"].astype(int)),
        "sees": held * scenes["sight"],
        "heard": held * scenes["heard"],
        "flagged": held * scenes["flagged"],
        "seen_blocked": held * scenes["blocks"],
    }
    return {name: as_text(values) for name, values in numbers.items()}


def jobs(scenes: Table) -> dict[str, Array]:
    messages, places = np.unique(scenes["sent"], return_inverse=True)
    bits = (None if message == NOTHING else f"{message:0{MESSAGE_BITS}b}" for message in messages.tolist())
    return {"job_status": named(("true", None, "false"), scenes["results"]), "message": named(bits, places)}


def events(scenes: Table) -> dict[str, Array]:
    """A green message's last three digits are its target, its cause of failure plus one, and the drone where."""
    green, red = scenes["traffic"][:, GREEN:], scenes["traffic"][:, RED:GREEN]
    failure = np.where(green["fate"] == ARRIVED, 0, BASE * (green["fate"].astype(int) + 1) + green["at"])
    moves = scenes["moves"]
    fields = moves, red["target"], red["fate"] * (moves == Move.EXPLOIT), _members(scenes["won"])
    return {
        "red_moves": texts(_red_moves, np.stack(fields, axis=2, dtype=np.int8) * (moves != Move.SLEEP)[..., None]),
        "trojan": named(Cage3.host_names, scenes["trojan"]),
        "loads": as_text(scenes["loads"]),
        "sends": as_text(PAIR * green["target"].astype(int) + failure),
    }


def _red_moves(fields: bytes) -> str:
    worms = zip(Cage3.red_agents, range(0, len(fields), 4), strict=True)
    moves = {name: _red_move(fields[start : start + 4]) for name, start in worms if fields[start] != Move.SLEEP}
    return msgspec.json.encode(moves).decode()


@lru_cache(maxsize=1024)
def _red_move(fields: bytes) -> RedMove:
    move, target, fate, won = fields
    outcome = "succeeded" if won else "failed"
    if move == Move.EXPLOIT and fate != ARRIVED:
        outcome = _OUTCOMES[Cause(fate)]
    return RedMove(Move(move).name.lower(), Cage3.host_names[target], outcome)  # type: ignore[arg-type]
