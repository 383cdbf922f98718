"""Follows episodes from blue's side: each observation and the move before it go in, and a view comes out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .game import Game
from .kernel import recall
from .network import action_table
from .view import BlueView, Past


class Memory:
    def __init__(self, game: Game, observations: NDArray[Any], keeps_past: bool = True) -> None:
        """It starts from the episodes' first `observations`. A view is good until the next one is made."""
        self._actions = action_table(game)
        self._past: tuple[list[NDArray[Any]], list[NDArray[Any]]] | None = ([], []) if keeps_past else None
        self.view = BlueView(game, observations)

    def see(self, moves: NDArray[Any], observations: NDArray[Any]) -> BlueView:
        """The `moves` must be actions of the game."""
        for kept, latest in zip(self._past or (), (moves, observations), strict=False):
            kept.append(latest.copy())
            kept[-1].flags.writeable = False
        before = self.view
        self.view = view = BlueView(
            before.game, observations, before.step + 1, before.memory, self._past and Past(*self._past)
        )
        recall.remember(self._actions, np.ascontiguousarray(moves, np.int64), view.activity, view.step, view.memory)
        return view
