"""A swarm as the log has it at one step. The file may be anyone's, so whatever does not fit is a `ValueError`."""

import math
import sqlite3
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from ..games.events import RedMove
from ..games.swarm_columns import BASE, PAIR, SEEN_COLUMNS, TRUE_COLUMNS, from_text
from ..protocols import Game

Drones = frozenset[int]
ARRIVED = "arrived"


class Send(NamedTuple):
    """A green message. Its fate is `ARRIVED` or one of the game's causes, and `at` is the drone where it ended."""

    target: int
    fate: str
    at: int


class SwarmSight(NamedTuple):
    """What the drones that blue holds have been told when they choose. Each field has an entry for each drone.

    The sets of a drone that red holds are empty. Its result and its message are there if it acted in the step before.
    """

    positions: tuple[tuple[int, int] | None, ...]  # rounded down and one move old, or None if no blue drone sees it
    sees: tuple[Drones, ...]  # those whose positions its observation shows, which include itself
    heard: tuple[Drones, ...]  # those whose message came with that observation
    flagged: tuple[Drones, ...]
    blocked: tuple[Drones, ...]
    results: tuple[bool | None, ...]
    messages: tuple[int | None, ...]

    def silent(self, drone: int) -> Drones:
        return silent_drones(drone, self.sees[drone], self.heard[drone])

    def nearest_witness(self, drone: int) -> int | None:
        """Return the nearest other drone that sees this one, if any does."""
        if (position := self.positions[drone]) is None:
            return None
        witnesses = {other: place for other, place in enumerate(self.positions) if place and drone in self.sees[other]}
        witnesses.pop(drone, None)
        return min(witnesses, key=lambda other: math.dist(witnesses[other], position), default=None)


def silent_drones(drone: int, sees: Drones, heard: Drones) -> Drones:
    """Return those that a drone sees and did not hear. If it heard nobody, not even itself, silence means nothing."""
    return sees - heard - {drone} if heard else Drones()


class SwarmTruth(NamedTuple):
    """How the swarm stands when blue chooses. The fields from `loads` on are of the step before, if there was one."""

    positions: tuple[tuple[float, float], ...]
    links: tuple[Drones, ...]
    shells: tuple[Drones, ...]  # by drone, the worms that have a shell on it
    blocked: tuple[Drones, ...]
    loads: tuple[int, ...] = ()
    sends: tuple[Send, ...] = ()  # by source
    trojan: int | None = None
    worms: Mapping[int, RedMove] = {}  # by drone, those that did not sleep


class Swarm(NamedTuple):
    sight: SwarmSight
    truth: SwarmTruth | None  # none while a blind run lasts


def read_swarm(game: Game, state: sqlite3.Row, before: Sequence[sqlite3.Row]) -> Swarm:
    """Decode a frame's swarm. `before` has each agent's frame of the step before, and is empty at the first."""
    return Swarm(_sight(game, state, before), None if state["positions"] is None else _truth(game, state, before))


def _sight(game: Game, state: sqlite3.Row, before: Sequence[sqlite3.Row]) -> SwarmSight:
    sees = _sets(game, state["sees"])
    shown = Drones().union(*sees)
    positions = enumerate(from_text(state["seen_positions"], game.hosts))
    untold = (None,) * game.hosts
    return SwarmSight(
        positions=tuple(divmod(position, PAIR) if drone in shown else None for drone, position in positions),
        sees=sees,
        heard=_sets(game, state["heard"]),
        flagged=_sets(game, state["flagged"]),
        blocked=_sets(game, state["seen_blocked"]),
        results=tuple({"true": True, "false": False}.get(row["job_status"]) for row in before) or untold,
        messages=tuple(None if row["message"] is None else int(row["message"], 2) for row in before) or untold,
    )


def _truth(game: Game, state: sqlite3.Row, before: Sequence[sqlite3.Row]) -> SwarmTruth:
    tenths = (divmod(position, PAIR) for position in from_text(state["positions"], game.hosts))
    positions = tuple((x / 10, y / 10) for x, y in tenths)
    links, shells, blocked = (_sets(game, state[column]) for column in ("links", "shells", "blocked"))
    truth = SwarmTruth(positions, links, shells, blocked)
    if not before:
        return truth
    events = before[0]
    worms = msgspec.json.decode(events["red_moves"], type=dict[str, RedMove])
    if not game.host_numbers.keys() >= {move.target for move in worms.values()}:
        raise ValueError("a worm aims at a drone that the game does not have")
    return truth._replace(
        loads=tuple(from_text(events["loads"], game.hosts)),
        sends=tuple(_send(game, number) for number in from_text(events["sends"], game.hosts)),
        trojan=None if events["trojan"] is None else game.host_numbers[events["trojan"]],
        worms={game.red_agents.index(name): move for name, move in worms.items()},
    )


# By each of the log's columns for a swarm, the values that an export makes of a drone's number, and their types.
EXPORTED: dict[str, dict[str, type]] = {
    **{name: {name: int} for name in (*TRUE_COLUMNS, *SEEN_COLUMNS, "loads")},
    "positions": {"x": float, "y": float},
    "seen_positions": {"seen_x": int, "seen_y": int},
    "sends": {"send_target": int, "send_fate": str, "send_end": int},
}


def exported(game: Game, column: str, text: str | None) -> list[Any]:
    """Return the first of a column's `EXPORTED` values for each drone, then the second for each, and so on."""
    if text is None:
        return [None] * (len(EXPORTED[column]) * game.hosts)
    numbers = from_text(text, game.hosts)
    if len(EXPORTED[column]) == 1:
        return numbers
    by_drone = (_send(game, number) if column == "sends" else divmod(number, PAIR) for number in numbers)
    values: list[Any] = [value for part in zip(*by_drone, strict=True) for value in part]
    return [tenths / 10 for tenths in values] if column == "positions" else values


def _send(game: Game, number: int) -> Send:
    target, failure = divmod(number, PAIR)
    cause, at = divmod(failure, BASE)
    if max(target, at) >= game.hosts:
        raise ValueError("a message names a drone that the game does not have")
    return Send(target, game.causes[cause - 1], at) if cause else Send(target, ARRIVED, target)


def set_of(game: Game, text: str, drone: int) -> Drones:
    """Decode one drone's set from a column that has one for each."""
    return _members(from_text(text, game.hosts)[drone], game.hosts)


def _sets(game: Game, text: str) -> tuple[Drones, ...]:
    return tuple(_members(bits, game.hosts) for bits in from_text(text, game.hosts))


@lru_cache(maxsize=4096)
def _members(bits: int, drones: int) -> Drones:
    return Drones(drone for drone in range(drones) if bits >> drone & 1)
