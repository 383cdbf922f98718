"""Charges each message that a swarm lost to the step that started the trouble."""

from collections import defaultdict

import numpy as np

from ..games.status import Access
from ..protocols import Game
from .review import Episode

# A step, a drone's name, and whether red took that drone then. If not, blue played a Block or a Retake on it.
Origin = tuple[int, str, bool]


def swarm_charges(game: Game, episode: Episode) -> dict[Origin, float]:
    """Add up an episode's costs by their origin. A message that had no route has none.

    The loss of a drone is charged with the messages that it intercepts, with its part of a wipe-out, and with those
    that its floods and its blocks stop. A drop in a step with no flood is charged to blue's Retakes. Where several
    floods, blocks or Retakes could have stopped a message, they share it equally.
    """
    names = game.host_names
    drone_of = dict(zip(game.red_agents, names, strict=True))
    lost = episode.access == Access.PRIVILEGED
    newly_lost = np.diff(lost, axis=0, prepend=False) & lost
    blues_moves = _blues_moves(game, episode)
    charges = defaultdict[Origin, float](float)
    losses: dict[str, Origin] = {}
    blocks = defaultdict[str, dict[str, Origin]](dict)  # by drone, and by the source that it refuses
    for outcome, costs in zip(episode.outcomes[0], episode.step_costs, strict=False):
        step = outcome.step
        # A worm acts on a drone that was lost before this step, even if that drone changes hands in it.
        worms = [(drone_of.get(move.agent, ""), move) for move in outcome.red_moves]
        by_worm = [(drone, move, losses[drone]) for drone, move in worms if drone in losses]
        losses |= {names[drone]: (step, names[drone], True) for drone in np.flatnonzero(newly_lost[step - 1])}
        floods = [origin for drone, move, origin in by_worm if move.move == "flood" and drone not in blocks[drone]]
        retakes = [(step, target, False) for _, kind, target in blues_moves[step] if kind == "Retake"]
        for drone, causes in costs.items():
            for cause, cost in causes.items():
                origins: list[Origin] = []
                if cause in game.damage and drone in losses:
                    origins = [losses[drone]]
                elif cause == "dropped":
                    origins = floods or retakes
                elif cause == "blocked":
                    origins = list(blocks[drone].values())
                for origin in origins:
                    charges[origin] += cost / len(origins)
        # A Block or an Allow first affects the next step's traffic.
        changes = [(drone, kind, source, (step, source, False)) for drone, kind, source in blues_moves[step]]
        changes += [(drone, move.move.title(), move.target, origin) for drone, move, origin in by_worm]
        for drone, kind, source, origin in changes:
            if kind == "Block":
                blocks[drone].setdefault(source, origin)
            elif kind == "Allow":
                blocks[drone].pop(source, None)
    return charges


def _blues_moves(game: Game, episode: Episode) -> dict[int, list[tuple[str, str, str]]]:
    """Return, by step, the drone, the kind and the target of each of blue's moves that names a drone."""
    names, moves = game.host_names, defaultdict[int, list[tuple[str, str, str]]](list)
    for drone, outcomes in zip(names, episode.outcomes, strict=True):
        for outcome in outcomes:
            if outcome.acting and (action := game.actions[outcome.action]).host >= 0:
                moves[outcome.step].append((drone, action.kind, names[action.host]))
    return moves
