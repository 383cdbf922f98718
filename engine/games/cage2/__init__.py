"""CAGE Challenge 2, under its official rules and under the thesis's.

Other packages use the names below, `planner`, `inspection` and `host_graph`. The kernel and its state are its own.
"""

from .game import MAX_STEPS, TITLES, Cage2, Rules, as_cage2
from .host_logs import ENTRIES
from .routes import find_routes
from .rules import RulesTeacher
from .scenario import MAX_HOSTS, Scenario
from .scenarios import load_scenario
from .scenarios.generator import MIN_HOSTS
from .terms import EXPLOITS
from .view import BlueView, by_host, from_hosts

__all__ = [
    "ENTRIES",
    "EXPLOITS",
    "MAX_HOSTS",
    "MAX_STEPS",
    "MIN_HOSTS",
    "TITLES",
    "BlueView",
    "Cage2",
    "Rules",
    "RulesTeacher",
    "Scenario",
    "as_cage2",
    "by_host",
    "find_routes",
    "from_hosts",
    "load_scenario",
]
