"""What a learner is given of blue's view, on any scenario, and the actions that it chooses among."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .game import Game
from .kernel import recall
from .network import action_table
from .terms import NOTHING
from .view import BlueView

OBSERVED = {
    "thesis": ("activity", "belief", "isolated", "patch"),
    "official": ("activity bit 1", "activity bit 2", "belief bit 1", "belief bit 2"),
}


class Senses:
    """With `useful` actions, an input starts with a flag for each one that cannot help just now. Features follow."""

    def __init__(self, game: Game, memory: bool, actions: str) -> None:
        self.repertoire = np.arange(len(game.actions))
        if actions == "useful":
            self.repertoire = game.useful_actions
        elif actions == "no_decoys":
            self.repertoire = np.flatnonzero(
                [not (action.decoy or action.kind == "Monitor") for action in game.actions]
            )
        self._memory, self._gated = (
            memory,
            action_table(game)[self.repertoire[: len(self.repertoire) * (actions == "useful")]],
        )
        self.flags, self.remembers = len(self._gated), memory or actions == "useful"
        decoys = [action for action in game.useful_actions if memory and game.actions[action].decoy]
        self._decoys = action_table(game)[decoys]
        number = game.scenario.number
        self._reveals = np.array([number[h.reveals[0]] if h.reveals else NOTHING for h in game.scenario.hosts.values()])
        thesis = game.rules == "thesis"
        self._per_host = recall.HOST_FEATURES + recall.THESIS_FEATURES * thesis if memory else OBSERVED[game.rules]
        self.names = (
            *(f"{game.action_names[action]} cannot help" for action in self.repertoire[: self.flags]),
            *(f"{host} {feature}" for host in game.scenario.hosts for feature in self._per_host),
            *(f"{game.action_names[action]} {state}" for action in decoys for state in ("stands", "was scanned")),
            *(recall.OVERALL_FEATURES if memory else ("isolated share", "compromised share") * thesis),
        )

    def read(self, view: BlueView) -> NDArray[Any]:
        if not self.remembers:
            return view.observations
        inputs = np.zeros((len(view), len(self.names)), np.float32)
        recall.close_actions(view.memory, self._gated, inputs)
        if self._memory:
            seen = view.activity, view.belief, view.isolated, view.patch
            recall.describe(
                view.memory, *seen, view.step, self.flags, len(self._per_host), self._reveals, self._decoys, inputs
            )
        else:
            inputs[:, self.flags :] = view.observations
        return inputs
