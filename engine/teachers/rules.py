"""A teacher of four fixed rules: restore on sight, reconnect, check what was scanned, guard the best host."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..sim.game import Game
from ..sim.terms import Activity, Belief
from ..sim.view import BlueView
from .teacher import Advice, Reason, Teacher

GUARD, CHECK, RECONNECT, RESTORE = range(4)
KINDS = ("Analyse", "Analyse", "Unisolate", "Restore")
REASONS = (
    "Nothing shows, and Analyse is free, so check {host}, the host that matters most.",
    "{host} was scanned or cleaned. An undetected exploit looks the same, and Analyse would find its files.",
    "{host} is isolated but shows no intruder, so reconnect it and stop paying for that.",
    "{host} is the most valuable host that shows an intruder, and only Restore is sure to evict one.",
)


class RulesTeacher(Teacher):
    """`urgency` and `responses` are tables by host, activity, belief and isolation. The most urgent host is served."""

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        scenario = game.scenario
        # Among hosts of equal value, one that leads to the critical server comes first.
        worth = [(host.value + host.outage_cost, scenario.critical in host.reveals) for host in scenario.hosts.values()]
        rank = np.argsort(sorted(range(game.hosts), key=worth.__getitem__))
        host, activity, belief, isolated = np.indices((game.hosts, len(Activity), len(Belief), 2))
        # Red never loses the foothold, so alerts there call for nothing.
        heeded = host != scenario.number[scenario.foothold]
        suspect = heeded & ((activity != Activity.NONE) | (belief == Belief.UNKNOWN))
        rules = np.where(heeded & (belief >= Belief.USER), RESTORE, np.where(isolated, RECONNECT, suspect * CHECK))
        self.urgency = rules * game.hosts + rank[host]
        self.responses = np.array([game.first_actions.get(kind, 0) for kind in KINDS])[rules] + host

    def choose(self, activity: NDArray[Any], belief: NDArray[Any], isolated: NDArray[Any]) -> NDArray[np.int64]:
        places = np.arange(self.game.hosts), activity, belief, isolated
        chosen: NDArray[np.int64] = self.responses[places][np.arange(len(belief)), self.urgency[places].argmax(axis=1)]
        return chosen

    def advise(self, view: BlueView) -> Advice:
        return self.certain_of(self.choose(view.activity, view.belief, view.isolated))

    def explain(self, action: int, view: BlueView) -> None:
        host = self.game.actions[action].host
        urgency = self.urgency[host, view.activity[0, host], view.belief[0, host], view.isolated[0, host]]
        text = REASONS[urgency // self.game.hosts].format(host=self.game.scenario.host_names[host])
        self._reason = Reason(text, done=True)
