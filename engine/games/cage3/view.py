"""What each blue drone can know in CAGE 3."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...protocols import Game, Past, TimeStep, View
from .terms import DRONES, OTHER_SIZE, OTHERS_AT


class SwarmView(View):
    @classmethod
    def at_start(cls, game: Game, time_step: TimeStep, past: Past | None) -> Self:
        return cls(game, time_step, past=past)

    @property
    def agents(self) -> NDArray[np.intp]:
        """A row's drone is the one that its observation does not list. A blank observation gives the last."""
        listed = self.observations[:, OTHERS_AT::OTHER_SIZE].sum(axis=1, dtype=np.intp)
        return np.minimum(sum(range(DRONES)) - listed, DRONES - 1)
