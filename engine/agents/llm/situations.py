"""Numbers the situations that a host can be in, so that hosts in the same one share a question to the model."""

import math
from typing import cast

import numpy as np

from ....prompts.reports import HostLog, HostReport
from ...games.cage2 import BlueView, Cage2
from ...games.status import Activity, Belief
from ...protocols import NOTHING, Array, HostLogs, View

TIERS = ("user", "enterprise", "operational", "none", "critical")


class Summaries:
    """A host's situation in CAGE 2's observation: its tier, activity, belief, isolation and room for a decoy."""

    _SHAPE = (len(TIERS), len(Activity), len(Belief), 2, 2)
    count = math.prod(_SHAPE)

    def __init__(self, game: Cage2, with_decoys: bool) -> None:
        self._logs = game.host_logs
        self._tiers = np.array([TIERS.index(tier) for tier in self._logs.tiers])
        self._on_the_way = np.array([name in game.scenario.hops for name in game.host_names])
        self._with_decoys = with_decoys

    def of(self, view: View) -> Array:
        """Return each host's situation, in `[rows, hosts]`."""
        view = cast(BlueView, view)
        room = self._on_the_way & (self._logs.actions(view, "Decoy") != NOTHING) if self._with_decoys else 0
        places = self._tiers, view.activity, view.belief, view.isolated, room
        return np.asarray(np.ravel_multi_index(places, self._SHAPE))

    def report(self, situation: int) -> HostReport:
        tier, activity, belief, isolated, room = map(int, np.unravel_index(situation, self._SHAPE))
        seen = Activity(activity).name.lower(), Belief(belief).name.lower()
        return HostReport(TIERS[tier], *seen, bool(isolated), bool(room))

    def rules_out(self, situation: int) -> tuple[str, ...]:
        """Return the kinds of action that cannot be played in a situation. The model is left to judge them all."""
        return ()


class Logs:
    """A host's situation as the game's own `HostLogs` give it, from the evidence."""

    def __init__(self, logs: HostLogs) -> None:
        self._logs = logs
        self.count = len(logs.situations)

    def of(self, view: View) -> Array:
        """Return each situation in `[rows, places]`, with NOTHING where no question is to be asked."""
        return self._logs.of(view)

    def report(self, situation: int) -> HostLog:
        known = self._logs.situations[situation]
        return HostLog(known.lines, known.value, known.tier, known.isolated, known.takes_decoy)

    def rules_out(self, situation: int) -> tuple[str, ...]:
        """Return the kinds of action that would change nothing in a situation."""
        host = self._logs.situations[situation]
        ruled_out = "Isolate" if host.isolated else "Unisolate", *host.rules_out
        return ruled_out if host.takes_decoy else (*ruled_out, "Decoy")
