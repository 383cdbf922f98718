"""The seam between a game and the rest of Watchfloor: `Game`, `Env`, `TimeStep` and `View`.

A row is one agent in one environment: row `env_index * len(game.agents) + agent`. The loop, the learners, guidance and
the teachers all work on rows, so a game with one agent needs no special case. Nothing here imports Numba or torch.
"""

from .env import Env
from .game import Game, HostLogs, Policy, Situation, Teacher
from .terms import NOTHING, Action, Array, Mission, Parts, Snapshot, Topology, Wording
from .view import Graph, Past, TimeStep, View

__all__ = [
    "NOTHING",
    "Action",
    "Array",
    "Env",
    "Game",
    "Graph",
    "HostLogs",
    "Mission",
    "Parts",
    "Past",
    "Policy",
    "Situation",
    "Snapshot",
    "Teacher",
    "TimeStep",
    "Topology",
    "View",
    "Wording",
]
