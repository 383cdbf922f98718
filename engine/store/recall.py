"""What led up to a step: what blue saw, what its teacher said, and where the agent has come to differ from it."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from ..games.emulation import read_measured, record_lines
from ..games.status import Activity
from ..protocols import NOTHING, Game
from . import decoding
from .frames import HISTORY
from .reader import RunReader
from .records import Position, Rationale
from .swarm import set_of, silent_drones

# The agent is compared with its teacher on this many steps. The teacher's habits are taken from the run's first steps.
COMPARED_STEPS = 320
HABIT_STEPS = 2048
# States look the same if they agree in these columns.
_LOOKS = "activity, belief, isolated, evidence"


class Habits(NamedTuple):
    """The teacher's commonest advice, by how the state looked."""

    advice: Mapping[tuple[object, ...], int]
    settled: bool  # whether the run has got so far that its later steps cannot change this


class Seen(NamedTuple):
    """What blue had just seen when it came to choose at a step."""

    alerts: tuple[tuple[Activity, int], ...]  # each with its host, and the gravest first
    evidence: Mapping[str, Sequence[str]]
    silent: tuple[int, ...] = ()  # in a swarm, the drones that it sees and did not hear


class Departures(NamedTuple):
    """How the agent's picks compare with its teacher's advice."""

    steps: int  # the latest that it played with no guidance
    compared: int  # those for which the advice is known
    counts: Counter[tuple[str, str]]  # those at which they differ, by the families of the advice and of the pick
    advice: int | None  # that for the last of the steps, if it is known


def seen_up_to(run: RunReader, position: Position, agent: int = 0) -> dict[int, Seen]:
    """Return what an agent had seen at each of an episode's latest steps, and at the next one if that is logged."""
    game = run.header.game
    columns, decode = "evidence, addresses, records", _seen
    if game.is_swarm:
        columns, decode = "sees, heard, flagged", _seen_by_drone
    sql = f"SELECT step, activity, {columns} FROM frames WHERE episode = ? AND step BETWEEN ? AND ? AND agent = 0"
    with run.open() as db:
        rows = db.execute(sql, (position.episode, position.step - HISTORY, position.step + 1))
        return {int(step): decode(game, agent, *texts) for step, *texts in rows}


@lru_cache(maxsize=4096)
def _seen(
    game: Game, agent: int, activity: str | None, evidence: str | None, addresses: str | None, records: str | None
) -> Seen:
    by_host = (decoding.digits(game, [activity])[0] * game.hosts_of(agent)).tolist()
    alerts = [(Activity(level), host) for host, level in enumerate(by_host) if level]
    if records is None:
        lines = decoding.evidence_lines(game, evidence, agent)
    else:  # On the emulator many hosts may have records at once, so the gravest come first.
        measured = read_measured({"addresses": addresses, "records": records})
        hosts = sorted(measured.records, key=lambda host: -by_host[game.host_numbers[host]])
        lines = {host: record_lines(measured, host) for host in hosts}
    return Seen(tuple(sorted(alerts, key=lambda alert: -alert[0])), lines)


@lru_cache(maxsize=4096)
def _seen_by_drone(game: Game, drone: int, activity: str, *sets: str) -> Seen:
    """Return what one drone's own observation and messages told it."""
    sees, heard, flagged = (set_of(game, text, drone) for text in sets)
    silent, names = sorted(silent_drones(drone, sees, heard)), game.host_names
    alerts = [(Activity.SCAN, other) for other in sorted(flagged)]
    lines = {names[other]: ["connected, but no heartbeat came"] for other in silent}
    if decoding.digits(game, [activity])[0, drone] == Activity.EXPLOIT:
        alerts.insert(0, (Activity.EXPLOIT, drone))
        lines[names[drone]] = ["a new process started"]
    for other in sorted(flagged):
        lines.setdefault(names[other], []).append("its traffic was flagged here")
    return Seen(tuple(alerts), lines, tuple(silent))


def earlier_rationales(run: RunReader, position: Position, agent: int, count: int) -> list[Rationale]:
    """Return the episode's latest distinct rationales from before a step, with the newest first."""
    sql = """SELECT max(step), text, done FROM rationales WHERE episode = ? AND step < ? AND agent = ? AND text != ''
             GROUP BY text ORDER BY 1 DESC LIMIT ?"""
    with run.open() as db:
        rows = db.execute(sql, (*position, agent, count))
        return [Rationale(int(step), str(text), bool(done)) for step, text, done in rows]


def habits(run: RunReader, agent: int) -> Habits:
    """Return what the teacher advised most often in each state of the run's first steps, in episodes that are over."""
    sql = f"""SELECT advised, {_LOOKS} FROM frames WHERE agent = ? AND episode <= (SELECT max(episode) FROM episodes)
              ORDER BY episode, step LIMIT {HABIT_STEPS}"""
    tallies = defaultdict[tuple[object, ...], Counter[int]](Counter)
    with run.open() as db:
        rows = db.execute(sql, [agent]).fetchall()
        for advised, *look in rows:
            if advised is not None and any(look):
                tallies[tuple(look)][decoding.action(run.header.game, advised)] += 1
    return Habits({look: tally.most_common(1)[0][0] for look, tally in tallies.items()}, len(rows) == HABIT_STEPS)


def departures(run: RunReader, position: Position, agent: int, usual: Habits) -> Departures:
    """Compare the agent with its teacher, on the latest steps up to this one that it played with no guidance.

    After the handover the teacher is asked only about steps that someone watches. For the others, its `usual` advice
    in a state that looked the same stands in.
    """
    sql = f"""SELECT teacher_weight, proposed, advised, {_LOOKS} FROM frames
              WHERE (episode, step) <= (?, ?) AND agent = ? AND proposed NOT NULL
              ORDER BY episode DESC, step DESC LIMIT {COMPARED_STEPS}"""
    with run.open() as db:
        rows = [row for row in db.execute(sql, (*position, agent)) if row["teacher_weight"] == 0]
        found = [_advice_and_pick(run.header.game, row, usual) for row in rows]
    pairs = [pair for pair in found if pair]
    game = run.header.game
    differing = ((family_of(game, advice), family_of(game, pick)) for advice, pick in pairs if advice != pick)
    return Departures(len(rows), len(pairs), Counter(differing), found[0][0] if found and found[0] else None)


def family_of(game: Game, action: int) -> str:
    """Return an action's family. An idle action on a host counts as a wait, since its name suggests more."""
    stands_in = action == game.idle_action and game.actions[action].host != NOTHING
    return "Wait" if stands_in else game.actions[action].family


def _advice_and_pick(game: Game, row: sqlite3.Row, usual: Habits) -> tuple[int, int] | None:
    _, proposed, advised, *look = row
    if advised is None:
        advised = usual.advice.get(tuple(look))
    return None if advised is None else (decoding.action(game, advised), decoding.action(game, proposed))
