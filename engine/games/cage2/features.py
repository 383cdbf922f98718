"""Keeps blue's memory of each host up to date, and turns it into a learner's features, on any scenario."""

from functools import cache

import numpy as np

from ...protocols import NOTHING, Array
from .game import Cage2
from .kernel import forensics, recall
from .kernel.red import BEST_EXPLOIT_PROBABILITY, SQL_PORT, SSH, WEB_PORTS
from .network import ROOT_LISTENER, lay_out
from .terms import EXPLOITS, Attacker
from .view import BlueView


class MemoryKernel:
    """The tables that the compiled memory needs for one game, and the calls into it."""

    def __init__(self, game: Cage2) -> None:
        _, self.facts, self.actions, _ = lay_out(game, Attacker.SLEEP, 1)
        self._useful = self.actions[game.useful_actions]
        decoys = [action for action in game.useful_actions if game.actions[action].decoy]
        self._decoys = self.actions[decoys]
        index = game.scenario.number
        revealed = [index[host.reveals[0]] if host.reveals else NOTHING for host in game.scenario.hosts.values()]
        self._reveals = np.array(revealed)
        self._host_features = recall.HOST_FEATURES + (recall.THESIS_FEATURES if game.rules == "thesis" else ())
        self.names = (
            *(f"{host} {feature}" for host in game.host_names for feature in self._host_features),
            *(f"{game.action_names[action]} {state}" for action in decoys for state in ("stands", "was scanned")),
            *recall.OVERALL_FEATURES,
        )
        self._cover = _cover(self.facts)
        self._workstations = np.array([host.tier == "user" for host in game.scenario.hosts.values()])
        self.evidence_names = (
            *(f"{host} {feature}" for host in game.host_names for feature in forensics.HOST_FEATURES),
            *forensics.OVERALL_FEATURES,
        )

    def remember(self, actions: Array, view: BlueView) -> None:
        """Note in the view's memory the actions that led to it, and the activity and evidence that it shows."""
        recall.remember(self.actions, np.ascontiguousarray(actions, np.int64), view.activity, view.step, view.memory)
        if view.evidence is not None:
            recall.remember_evidence(self.facts, view.evidence, view.step, view.memory)

    def features(self, view: BlueView) -> Array:
        """Return the features of each row, in the order of `names`."""
        features = np.zeros((len(view), len(self.names)), np.float32)
        sight = view.activity, view.belief, view.isolated, view.patch
        width = len(self._host_features)
        recall.write_features(view.memory, *sight, view.step, width, self._reveals, self._decoys, features)
        return features

    def evidence_features(self, view: BlueView) -> Array:
        """Return the features that each row's evidence gives, in the order of `evidence_names`."""
        features = np.zeros((len(view), len(self.evidence_names)), np.float32)
        forensics.write_evidence_features(view.memory, view.step, self._cover, self._workstations, features)
        return features

    def useless(self, view: BlueView, evidence: bool) -> Array:
        """Return 1 for each of the game's useful actions that cannot help just now, and 0 for the others."""
        useless = np.zeros((len(view), len(self._useful)), np.float32)
        recall.mark_useless_actions(view.memory, self._useful, useless)
        if evidence:
            forensics.mark_groundless_actions(view.memory, self._useful, useless)
        return useless


@cache
def exploit_choices() -> Array:
    """Return the chance that red picks each exploit, as `[open ports, exploits]`."""
    masks = np.arange(1 << len(EXPLOITS))
    candidates = np.where(masks & WEB_PORTS, masks, masks & ~SQL_PORT)
    is_open = candidates[:, None] >> np.arange(len(EXPLOITS)) & 1
    is_best = is_open * (is_open.cumsum(axis=1) == 1)
    others = is_open.sum(axis=1, keepdims=True) - 1
    straying = (1 - BEST_EXPLOIT_PROBABILITY) * (others > 0)
    return np.asarray(is_best * (1 - straying) + (is_open - is_best) * straying / np.maximum(others, 1))


def _cover(facts: Array) -> Array:
    """Return how much decoys lower the chance that an exploit gives root or a login, as `[hosts, decoys' ports]`."""
    choices = exploit_choices()
    masks = np.arange(len(choices))
    lasting = facts["meets"] == ROOT_LISTENER
    lasting[:, SSH] = facts["weak_password"] & (facts["listening"][:, SSH] > 0)
    chances = np.take_along_axis(lasting @ choices.T, facts["ports"][:, None] | masks, axis=1)
    return np.asarray(chances[:, :1] - chances, np.float32)
