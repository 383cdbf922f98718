"""Numbers the situations that a host can be in, so that hosts in the same one share a question to the model."""

import math

import numpy as np
from numpy.typing import NDArray

from ....prompts.reports import HostLog, HostReport
from ...games.cage2 import ENTRIES, BlueView, Cage2, standing_entries
from ...games.status import Activity, Belief
from ...protocols import NOTHING

TIERS = ("user", "enterprise", "operational", "none", "critical")


def tiers_of(game: Cage2) -> list[str]:
    """Return each host's tier, or `critical` for the critical server."""
    return ["critical" if host.critical else host.tier for host in game.scenario.hosts.values()]


def next_decoys(view: BlueView) -> NDArray[np.int64]:
    """Return, as `[rows, hosts]`, the decoy for the free port that red would try first, or NOTHING if there is none."""
    return np.asarray(view.game.next_decoy[np.arange(view.game.hosts), view.memory["decoys"]])


class Summaries:
    """A host's situation as the observation gives it: its tier, activity, belief, isolation and room for a decoy."""

    _SHAPE = (len(TIERS), len(Activity), len(Belief), 2, 2)
    count = math.prod(_SHAPE)

    def __init__(self, game: Cage2, with_decoys: bool) -> None:
        self._tiers = np.array([TIERS.index(tier) for tier in tiers_of(game)])
        self._on_the_way = np.array([name in game.scenario.hops for name in game.host_names])
        self._with_decoys = with_decoys

    def of(self, view: BlueView) -> NDArray[np.intp]:
        """Return each host's situation, in `[rows, hosts]`."""
        room = self._on_the_way & (next_decoys(view) != NOTHING) if self._with_decoys else 0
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
    """A host's situation as the evidence gives it: its role, its log's entry, isolation and room for a decoy."""

    def __init__(self, game: Cage2) -> None:
        roles = list(zip((host.value for host in game.scenario.hosts.values()), tiers_of(game), strict=True))
        self._roles = sorted(set(roles))
        self._role_of = np.array([self._roles.index(role) for role in roles])
        self._shape = len(self._roles), len(ENTRIES), 2, 2
        self.count = math.prod(self._shape)

    def of(self, view: BlueView) -> NDArray[np.intp]:
        """Return each host's situation, in `[rows, hosts]`."""
        places = self._role_of, standing_entries(view.memory, view.step), view.isolated, next_decoys(view) != NOTHING
        return np.asarray(np.ravel_multi_index(places, self._shape))

    def report(self, situation: int) -> HostLog:
        role, entry, isolated, room = map(int, np.unravel_index(situation, self._shape))
        value, tier = self._roles[role]
        return HostLog(ENTRIES[entry], value, tier, bool(isolated), bool(room))

    def rules_out(self, situation: int) -> tuple[str, ...]:
        """Return the kinds of action that the game would ignore in a situation."""
        host = self.report(situation)
        already_so = "Isolate" if host.isolated else "Unisolate"
        return (already_so,) if host.takes_decoy else (already_so, "Decoy")
