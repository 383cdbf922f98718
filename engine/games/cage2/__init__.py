"""CAGE Challenge 2, under its official rules and under the thesis's.

Other packages use the names below, `planner` and `inspection`. The kernel and its state are this package's own.
"""

from .game import MAX_STEPS, TITLES, Cage2, Rules, as_cage2
from .host_logs import ENTRIES
from .routes import find_routes
from .rules import RulesTeacher
from .scenario import Scenario
from .scenarios import load_scenario
from .terms import EXPLOITS
from .view import BlueView, by_host, from_hosts

__all__ = [
    "ENTRIES",
    "EXPLOITS",
    "MAX_STEPS",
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
