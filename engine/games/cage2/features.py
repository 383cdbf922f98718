"""Keeps blue's memory of each host up to date, and turns it into a learner's features, on any scenario."""

import numpy as np

from ...protocols import NOTHING, Array
from .game import Cage2
from .kernel import recall
from .network import lay_out
from .terms import Attacker
from .view import BlueView


class MemoryKernel:
    """The tables that the compiled memory needs for one game, and the calls into it."""

    def __init__(self, game: Cage2) -> None:
        _, self._facts, self._actions, _ = lay_out(game, Attacker.SLEEP, 1)
        self._useful = self._actions[game.useful_actions]
        decoys = [action for action in game.useful_actions if game.actions[action].decoy]
        self._decoys = self._actions[decoys]
        index = game.scenario.number
        revealed = [index[host.reveals[0]] if host.reveals else NOTHING for host in game.scenario.hosts.values()]
        self._reveals = np.array(revealed)
        self._host_features = recall.HOST_FEATURES + (recall.THESIS_FEATURES if game.rules == "thesis" else ())
        self.names = (
            *(f"{host} {feature}" for host in game.host_names for feature in self._host_features),
            *(f"{game.action_names[action]} {state}" for action in decoys for state in ("stands", "was scanned")),
            *recall.OVERALL_FEATURES,
        )

    def remember(self, actions: Array, view: BlueView) -> None:
        """Note in the view's memory the actions that led to it, and the activity and evidence that it shows."""
        recall.remember(self._actions, np.ascontiguousarray(actions, np.int64), view.activity, view.step, view.memory)
        if view.evidence is not None:
            recall.remember_evidence(self._facts, view.evidence, view.step, view.memory)

    def features(self, view: BlueView) -> Array:
        """Return the features of each row, in the order of `names`."""
        features = np.zeros((len(view), len(self.names)), np.float32)
        sight = view.activity, view.belief, view.isolated, view.patch
        width = len(self._host_features)
        recall.write_features(view.memory, *sight, view.step, width, self._reveals, self._decoys, features)
        return features

    def useless(self, view: BlueView) -> Array:
        """Return 1 for each of the game's useful actions that cannot help just now, and 0 for the others."""
        useless = np.zeros((len(view), len(self._useful)), np.float32)
        recall.mark_useless_actions(view.memory, self._useful, useless)
        return useless
