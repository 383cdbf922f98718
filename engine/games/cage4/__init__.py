"""CAGE Challenge 4: five blue agents defend an enterprise network that is drawn anew for each episode.

Other packages use the names below and `terms`. The kernel and its state are this package's own.
"""

from .game import Cage4, as_cage4
from .terms import ATTACKERS, SCORED_STEPS
from .view import TeamView

__all__ = ["ATTACKERS", "SCORED_STEPS", "Cage4", "TeamView", "as_cage4"]
