"""Reads what an emulated run logged of its range. Such an episode cannot be played again to find that out."""

from ..games.emulation import EMULATOR_COLUMNS, Measured, faults_in, read_measured
from . import decoding
from .reader import RunReader
from .records import Outcome, Position


def measured_at(run: RunReader, position: Position) -> Measured:
    """Return the range as it stood when blue chose. Until a blind run ends, that is only what blue can know."""
    sql = f"SELECT {', '.join(EMULATOR_COLUMNS)} FROM frames WHERE episode = ? AND step = ?"
    with run.open() as db:
        if row := db.execute(sql, position).fetchone():
            return read_measured(dict(row))
    raise run.not_logged(position)


def faults_at(run: RunReader, episode: int, outcome: Outcome) -> str:
    """Say which of a real network's faults befell a step. A run on the simulator has none."""
    header = run.header
    if not header.spec.emulate:
        return ""
    foothold = header.game.host_names[header.game.topology.foothold]
    touched = outcome.red_target if outcome.trace else None, outcome.green_target
    return faults_in(measured_at(run, Position(episode, outcome.step + 1)), header.spec.gap, foothold, touched)


def decoys_laid(run: RunReader, position: Position, host: int) -> list[str]:
    """Return the kind of each decoy that blue has laid on a host before this step, with the earliest first."""
    game = run.header.game
    sql = "SELECT action FROM frames WHERE episode = ? AND step < ? AND decoy_placed ORDER BY step"
    with run.open() as db:
        actions = [game.actions[decoding.action(game, number)] for (number,) in db.execute(sql, position)]
    return [action.kind for action in actions if action.host == host]
