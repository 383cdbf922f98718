"""What has happened on a host or a drone, for the details of either."""

from contextlib import closing

import numpy as np

from ..agents.history import env_for
from ..store import review
from ..store.reader import RunReader
from ..store.records import Position
from .messages import Section

# Each list of what has happened on the host has this many of the latest entries.
LATEST = 8
Rows = list[tuple[str, ...]]


def latest(title: str, rows: Rows) -> Section:
    return Section(title, rows[-LATEST:] or [("none",)])


def played_again(run: RunReader, position: Position, host: int) -> Rows:
    """Return what the log leaves out of a host's true state, if its episode can be played again."""
    history = run.history(position)
    rows: Rows = []
    with closing(env_for(run.header.game, history)) as env:
        if env.repeatable:
            env.reset(np.array([history.seed]))
            for actions in history.moves:
                env.step(actions)
            rows += env.describe_host(host).items()
    return rows


def reds_moves(run: RunReader, position: Position, name: str) -> Rows:
    rows: Rows = []
    for outcome in max(review.episode(run, position.episode).outcomes, key=len)[: position.step - 1]:
        step = f"step {outcome.step}"
        if name in outcome.phished:
            rows.append((step, "phish", "succeeded"))
        if outcome.trojan == name:
            rows.append((step, "trojan", "succeeded"))
        if outcome.red_target == name and outcome.red_move:
            rows.append((step, outcome.red_move, "succeeded" if outcome.red_success else "failed"))
        due = (move for move in outcome.red_moves if move.target == name and not move.steps_left)
        rows += [(step, move.words, move.outcome) for move in due]
    return rows
