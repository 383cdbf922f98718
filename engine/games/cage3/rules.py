"""The `rules` teacher."""

import numpy as np
from numpy.typing import NDArray

from ...protocols import Game, View
from .terms import ALLOW, BLOCKED_AT, DRONES, FLAGGED_AT, PROCESS_ALERT_AT, REMOVE, RETAKE


class RulesTeacher:
    """Removes on a process alert. Otherwise it retakes a flagged drone, or else lifts a block, or else removes."""

    remembers = False
    max_envs = 4096

    def __init__(self, game: Game) -> None:
        self.game = game

    def advise(self, view: View) -> NDArray[np.float32]:
        seen = view.observations > 0
        flagged, blocked = seen[:, FLAGGED_AT : FLAGGED_AT + DRONES], seen[:, BLOCKED_AT : BLOCKED_AT + DRONES]
        flagged[np.arange(len(view)), view.agents] = False
        fits = [seen[:, PROCESS_ALERT_AT], flagged.any(axis=1), blocked.any(axis=1)]
        actions = [REMOVE, RETAKE + flagged.argmax(axis=1), ALLOW + blocked.argmax(axis=1)]
        return self.game.certain_of(np.select(fits, actions, REMOVE))

    def explain(self, action: int, view: View) -> str:
        reasons = {"Retake": "Its traffic was flagged here.", "Allow": "A block only loses messages."}
        return reasons.get(self.game.actions[action].kind, "Remove costs nothing, and clears any shell.")
