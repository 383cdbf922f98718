"""CAGE Challenge 3: eighteen drones relay each other's messages, and a worm spreads among them.

Other packages use the names below and `terms`. The kernel and its state are this package's own.
"""

from .game import Cage3, as_cage3
from .terms import ATTACKERS, SCORED_STEPS
from .view import SwarmView

__all__ = ["ATTACKERS", "SCORED_STEPS", "Cage3", "SwarmView", "as_cage3"]
