"""What a post-mortem asks of a run file: its worst episodes, one episode whole, and what the operator did."""

from collections import Counter
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..games.status import Belief
from . import decoding
from .reader import RunReader
from .records import Firewall, Outcome, Position, Scripted

MOST_LISTED = 1000
# A search may have to read the whole of a long run, so it is made off the console's own thread.
SEARCH_SECONDS = 120

# The host columns that an episode is drawn from, each with its greatest value.
_GREATEST = {"activity": 2, "belief": max(Belief), "isolated": 1, "access": 2, "down": 1, "absent": 1}


class Listed(NamedTuple):
    """An episode in the post-mortem's list."""

    episode: int
    raw_return: float
    red: str
    steered_steps: int
    normalised_return: float


class Episode(NamedTuple):
    """One episode whole. Arrays are `[steps, hosts]`, as things stood after each step."""

    number: int
    outcomes: list[list[Outcome]]  # by agent, for as long as it was in the game
    rewards: list[float]  # the team's, for each step
    activity: NDArray[np.uint8]
    belief: NDArray[np.uint8]
    isolated: NDArray[np.uint8]
    access: NDArray[np.uint8]
    down: NDArray[np.uint8]
    absent: NDArray[np.uint8]
    costs: Counter[tuple[str, str]]  # by host and cause
    step_costs: list[dict[str, dict[str, float]]]  # the same for each step
    phases: list[int]  # that in which each step was played
    firewalls: list[Firewall]


def episodes_by_return(run: RunReader, worst_first: bool) -> list[Listed]:
    """List the episodes whose steps were logged, by their return."""
    run.require_revealed("The post-mortem")
    order = "ASC" if worst_first else "DESC"
    sql = f"""SELECT episode, raw_return, red, steered_steps, normalised_return
              FROM (SELECT * FROM episodes ORDER BY raw_return {order}, episode LIMIT -1) AS e
              WHERE EXISTS (SELECT 1 FROM frames WHERE frames.episode = e.episode AND step = 1) LIMIT {MOST_LISTED}"""
    with run.open(SEARCH_SECONDS) as db:
        return msgspec.convert(list(map(tuple, db.execute(sql))), list[Listed])


def episode(run: RunReader, number: int) -> Episode:
    """Read one episode, as far as it has been played."""
    run.require_revealed("The post-mortem")
    game = run.header.game
    shared = [column for column in Outcome._fields if column not in decoding.MOVE_COLUMNS]
    columns = ", ".join((*shared, *_GREATEST, "costs", "phase", "firewall"))
    with run.open() as db:
        sql = f"SELECT {columns} FROM frames WHERE episode = ? AND agent = 0 ORDER BY step"
        rows = db.execute(sql, [number]).fetchall()
        # The last frame is the episode's end, or the step that is waiting.
        before, after = rows[:-1], rows[1:]
        states = {column: decoding.digits(game, [row[column] for row in after]) for column in _GREATEST}
        if any((states[column] > greatest).any() for column, greatest in _GREATEST.items()):
            raise ValueError("it holds a state that the game cannot reach")
        events = {row["step"]: decoding.events(row) for row in before}
        outcomes: list[list[Outcome]] = [[] for _ in game.agents]
        sql = f"""SELECT agent, step, {", ".join(decoding.MOVE_COLUMNS)} FROM frames
                  WHERE episode = ? AND action NOT NULL ORDER BY step"""
        db.row_factory = None
        alike: dict[tuple[object, ...], Outcome] = {}  # Most of a large team make the same move in a step.
        for row in db.execute(sql, [number]).fetchall():
            if row[1] in events:
                if (outcome := alike.get(move := row[1:])) is None:
                    outcome = alike[move] = decoding.with_move(game, events[row[1]], *row[2:])
                outcomes[row[0]].append(outcome)
        texts, costs, decoded = [row["costs"] for row in before], Counter[tuple[str, str]](), {}
        for text, count in Counter(texts).items():
            decoded[text] = msgspec.json.decode(text, type=dict[str, dict[str, float]])
            for host, causes in decoded[text].items():
                costs.update({(host, cause): count * decoding.finite(cost) for cause, cost in causes.items()})
        return Episode(
            number,
            outcomes,
            [outcome.reward for outcome in max(outcomes, key=len)],
            **states,
            costs=costs,
            step_costs=[decoded[text] for text in texts],
            phases=[decoding.phase(game, row["phase"]) for row in before],
            firewalls=[decoding.firewall(game, row["firewall"]) for row in after],
        )


def bookmarks(run: RunReader) -> dict[Position, str]:
    with run.open() as db:
        rows = db.execute("SELECT episode, step, note FROM bookmarks ORDER BY 1, 2 LIMIT 10000")
        return {Position(int(episode), int(step)): str(note) for episode, step, note in rows}


def decided(run: RunReader, agent: int = 0) -> dict[Position, Scripted]:
    """Return, in order, each move that the operator decided for an agent: by accepting one, or by overriding.

    Those in a branch's opening count too, though no command made them.
    """
    moves: dict[Position, Scripted] = {}
    if run.header.spec.opening:
        opening = (move for move in episode(run, 1).outcomes[agent] if move.acting and move.steered)
        moves |= {Position(1, move.step): Scripted(move.action, move.chosen_by, steered=True) for move in opening}
    moves |= {position: by_agent[agent] for position, by_agent in run.script().moves.items() if agent in by_agent}
    return dict(sorted(moves.items()))


def overrides(run: RunReader, agent: int = 0) -> dict[Position, int]:
    """Return an agent's overrides in order."""
    return {position: move.action for position, move in decided(run, agent).items() if move.chosen_by == "operator"}
