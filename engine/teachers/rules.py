"""A teacher of four fixed rules: restore on sight, reconnect, check what was scanned, guard the best host."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..records import Sighting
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
    def __init__(self, game: Game) -> None:
        super().__init__(game)
        scenario = game.scenario
        hosts = scenario.hosts.values()
        # Among hosts of equal value, one that leads to the critical server comes first.
        worth = [(host.value + host.outage_cost, scenario.critical in host.reveals) for host in hosts]
        self._rank = np.argsort(sorted(range(game.hosts), key=worth.__getitem__))
        self._not_foothold = np.array(scenario.host_names) != scenario.foothold
        self._blocks = np.array([game.first_actions.get(kind, 0) for kind in KINDS])

    def _rule(self, activity: ArrayLike, belief: ArrayLike, isolated: ArrayLike) -> NDArray[np.intp]:
        suspect = np.not_equal(activity, Activity.NONE) | np.equal(belief, Belief.UNKNOWN)
        flagged = np.greater_equal(belief, Belief.USER)
        return np.where(flagged, RESTORE, np.where(isolated, RECONNECT, suspect * CHECK))

    def advise(self, view: BlueView) -> Advice:
        # Red never loses the foothold, so alerts there call for nothing.
        rules = self._rule(view.activity * self._not_foothold, view.belief * self._not_foothold, view.isolated)
        games = np.arange(len(rules))
        hosts = (rules * self.game.hosts + self._rank).argmax(axis=1)
        advice = np.zeros((len(rules), len(self.game.actions)), np.float32)
        advice[games, self._blocks[rules[games, hosts]] + hosts] = 1
        return advice

    def explain(self, action: int, host: Sighting) -> None:
        kind, _, number, *_ = self.game.actions[action]
        rule = int(self._rule(host.activity, host.belief, False)) if kind == "Analyse" else KINDS.index(kind)
        self._reason = Reason(REASONS[rule].format(host=self.game.scenario.host_names[number]), done=True)
