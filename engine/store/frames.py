"""Puts a `Frame` together from a run's tables: one step as an agent met it, with what led up to it."""

import sqlite3
from collections.abc import Iterator

import msgspec

from ..protocols import Game
from . import blind, decoding
from .records import Frame, Job, Outcome, Position, Rationale, Reading, RunHeader, Turn
from .swarm import Swarm, read_swarm

# A frame holds so many of the steps before it.
HISTORY = 64


def read_frame(
    db: sqlite3.Connection, header: RunHeader, position: Position, agent: int, withheld: bool
) -> Frame | None:
    """Return the frame, or None if its step was not logged. If the truth is `withheld`, it has only blue's side."""
    game, place = header.game, (*position, agent)
    rows = db.execute("SELECT * FROM frames WHERE episode = ? AND step = ? ORDER BY agent", position).fetchall()
    if not rows:
        return None
    row, before = rows[agent], "FROM frames WHERE episode = ? AND step < ? AND agent = ?"
    sql = f"SELECT {', '.join(Outcome._fields)} {before} AND action NOT NULL ORDER BY step DESC LIMIT {HISTORY}"
    history = tuple(decoding.outcome(game, step) for step in db.execute(sql, place))
    sql = "SELECT * FROM rationales WHERE episode = ? AND step = ? AND agent = ?"
    reason = db.execute(sql, place).fetchone()
    sightings, truths = decoding.hosts(game, row)
    if withheld:
        sightings = blind.withheld_sightings(game, sightings)
    if off := _being_restored(db, header, position):
        sightings = tuple(seen._replace(off=host in off) for host, seen in enumerate(sightings))
    team = tuple(_turn(db, game, position, each) for each in rows)
    return Frame(
        position=position,
        sightings=sightings,
        truths=() if withheld else truths,
        decision=team[agent].decision,
        outcome=team[agent].outcome,
        history=history[::-1],
        raw_return=db.execute(f"SELECT total(reward) {before}", place).fetchone()[0],
        rationale=Rationale(int(reason["step"]), str(reason["text"]), bool(reason["done"])) if reason else None,
        agent=agent,
        over=all(each["proposed"] is None and each["acting"] != 0 for each in rows),
        reward=decoding.finite(row["reward"] or 0.0),
        busy=team[agent].job is not None,
        evidence=decoding.evidence_lines(game, row["evidence"], agent),
        evidence_logged=row["evidence"] is not None,
        withheld=withheld,
        reading=next(read_readings(db, position, agent, "="), None),
        team=team,
        phase=decoding.phase(game, row["phase"]),
        firewall=decoding.firewall(game, row["firewall"]),
        swarm=None if row["sees"] is None else _swarm(db, game, position, row),
    )


def _being_restored(db: sqlite3.Connection, header: RunHeader, position: Position) -> set[int]:
    """Return the hosts that a slow Restore has left off. Blue knows them from its own moves."""
    if not (steps := header.spec.gap.restore_steps):
        return set()
    game, (episode, step) = header.game, position
    sql = "SELECT action FROM frames WHERE episode = ? AND step BETWEEN ? AND ?"
    rows = db.execute(sql, (episode, step - steps, step - 1))
    actions = (game.actions[decoding.action(game, number)] for (number,) in rows)
    return {action.host for action in actions if action.kind == "Restore"} - {game.topology.foothold}


def _swarm(db: sqlite3.Connection, game: Game, position: Position, state: sqlite3.Row) -> Swarm:
    sql = """SELECT job_status, message, red_moves, trojan, loads, sends FROM frames
             WHERE episode = ? AND step = ? - 1 ORDER BY agent"""
    return read_swarm(game, state, db.execute(sql, position).fetchall())


def _turn(db: sqlite3.Connection, game: Game, position: Position, row: sqlite3.Row) -> Turn:
    job = None
    sql = """SELECT * FROM frames WHERE episode = ? AND step < ? AND agent = ? AND acting
             AND action NOT NULL ORDER BY step DESC LIMIT 1"""
    may_be_busy = row["acting"] == 0 and (game.while_waiting != game.idle_action).any()
    if may_be_busy and (began := db.execute(sql, (*position, row["agent"])).fetchone()):
        outcome = decoding.outcome(game, began)
        steps_left = max(1, outcome.step + game.actions[outcome.action].duration - position.step)
        job = Job(outcome.action, steps_left, decoding.decision(game, began), outcome)
    decision = None if row["proposed"] is None else decoding.decision(game, row)
    return Turn(decision, job, None if row["action"] is None else decoding.outcome(game, row))


def read_readings(db: sqlite3.Connection, position: Position, agent: int, relation: str) -> Iterator[Reading]:
    """Yield the readings behind the advice at a step, or else before it, as `relation` says."""
    sql = f"""SELECT step, asked_about, given, reading, inside, choice FROM frames JOIN llm_log USING (question)
              WHERE frames.episode = ? AND step {relation} ? AND agent = ? AND reading NOT NULL
              ORDER BY step DESC LIMIT {HISTORY}"""
    return (msgspec.convert(tuple(row), Reading) for row in db.execute(sql, (*position, agent)).fetchall())
