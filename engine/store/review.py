"""What a post-mortem asks of a run file: its worst episodes, one episode whole, and the next step of note."""

import json
from collections import Counter, defaultdict
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..games.status import Activity, Belief
from ..protocols import Game
from . import decoding
from .reader import RunReader
from .records import Outcome, Position, Scripted

MOST_LISTED = 1000
# A search may have to read the whole of a long run, so it is made off the console's own thread.
SEARCH_SECONDS = 120

_NEXT_ACTIVITY = """(SELECT substr(activity, 1 + (SELECT key FROM json_each(:hosts) WHERE value = frames.red_target), 1)
                     FROM frames AS next WHERE next.episode = frames.episode AND next.step = frames.step + 1)"""
# The host columns that an episode is drawn from, each with its greatest value.
_GREATEST = {"activity": 2, "belief": max(Belief), "isolated": 1, "access": 2, "down": 1, "absent": 1}
NOTABLE = {
    "breach that blue missed": f"red_move = 'exploit' AND red_success AND {_NEXT_ACTIVITY} != '{Activity.EXPLOIT:d}'",
    "disagreement": "proposed != advised",
    "override": "chosen_by = 'operator'",
    "impact": "red_move = 'impact' AND red_success",
    "unfamiliar step": "familiarity <= :threshold",
    "bookmark": "(episode, step) IN (SELECT episode, step FROM bookmarks)",
}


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


class Loss(NamedTuple):
    """A step that started a cost: red broke into the host in it, or else blue's own move was what cost."""

    step: int
    host: str
    breach: bool
    cost: float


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
    game, agents = run.header.game, len(run.header.game.agents)
    columns = ", ".join((*Outcome._fields, *_GREATEST, "costs"))
    with run.open() as db:
        rows = db.execute(f"SELECT {columns} FROM frames WHERE episode = ? ORDER BY step, agent", [number]).fetchall()
        # The last frame is the episode's end, or the step that is waiting.
        before, after = rows[:-agents], rows[agents::agents]
        states = {column: decoding.digits(game, [row[column] for row in after]) for column in _GREATEST}
        if any((states[column] > greatest).any() for column, greatest in _GREATEST.items()):
            raise ValueError("it holds a state that the game cannot reach")
        outcomes = [
            [decoding.outcome(game, row) for row in before[agent::agents] if row["action"] is not None]
            for agent in range(agents)
        ]
        texts, costs, decoded = [row["costs"] for row in before[::agents]], Counter[tuple[str, str]](), {}
        for text, count in Counter(texts).items():
            decoded[text] = msgspec.json.decode(text, type=dict[str, dict[str, float]])
            for host, causes in decoded[text].items():
                costs.update({(host, cause): count * decoding.finite(cost) for cause, cost in causes.items()})
        rewards = [outcome.reward for outcome in max(outcomes, key=len)]
        return Episode(number, outcomes, rewards, **states, costs=costs, step_costs=[decoded[text] for text in texts])


def greatest_loss(game: Game, episode: Episode) -> Loss | None:
    """Find where an episode was lost, by charging each cost to the step that started it. The earliest wins a tie.

    A breach is charged with all that the host costs until red is out of it: its value, its outage, and the Restore.
    Blue acts first in a step, so the breach's own step holds the last decision before it. An isolation or a block is
    charged to the step that began it, and any other move of blue's to itself. No decision loses the foothold.
    """
    names = game.host_names
    charges = defaultdict[tuple[int, str, bool], float](float)
    breached_at: dict[str, int] = {}
    standing_since: dict[tuple[str, str], int] = {}
    held = np.zeros(game.hosts, bool)
    restored = defaultdict[int, list[int]](list)
    for outcome in chain.from_iterable(episode.outcomes):
        if outcome.acting and (action := game.actions[outcome.action]).kind == "Restore":
            restored[outcome.step].append(action.host)
    for step, (access, costs) in enumerate(zip(episode.access, episode.step_costs, strict=True), 1):
        ended_breaches = {names[host]: breached_at.get(names[host]) for host in restored[step] if held[host]}
        held[restored[step]] = False  # red may be back within the same step
        for number in np.flatnonzero((access > 0) & ~held):
            if number != game.topology.foothold:
                breached_at[names[number]] = step
        held = access > 0
        standing_since = {
            (host, cause): standing_since.get((host, cause), step) for host in costs for cause in costs[host]
        }
        for (host, cause), since in standing_since.items():
            cost = costs[host][cause]
            if cause in ("privileged", "outage"):
                if host in breached_at:
                    charges[breached_at[host], host, True] += cost
            elif cause == "restore" and (breach_step := ended_breaches.get(host)):
                charges[breach_step, host, True] += cost
            else:
                charges[since if cause in ("isolation", "block") else step, host, False] += cost
    losses = (Loss(step, host, breach, round(cost, 1)) for (step, host, breach), cost in sorted(charges.items()))
    return max(losses, key=lambda loss: loss.cost, default=None)


def next_notable(run: RunReader, kind: str, position: Position, forward: bool) -> Position | None:
    """Find the next or the previous step that is of one of the `NOTABLE` kinds, for any agent."""
    if "red_" in NOTABLE[kind]:
        run.require_revealed("That search")
    sign, order = (">", "ASC") if forward else ("<", "DESC")
    sql = f"""SELECT episode, step FROM frames WHERE (episode, step) {sign} (:episode, :step) AND {NOTABLE[kind]}
              ORDER BY 1 {order}, 2 {order} LIMIT 1"""
    facts = {"hosts": json.dumps(run.header.game.host_names), "threshold": run.header.threshold}
    with run.open(SEARCH_SECONDS) as db:
        row = db.execute(sql, position._asdict() | facts).fetchone()
        return row and Position(*map(int, row))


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
