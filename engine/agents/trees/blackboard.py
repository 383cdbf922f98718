"""What a tree's nodes share during a tick, for all the rows of a view at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...games.cage2 import BlueView, Cage2
from ...games.cage2.terms import SHELLS, Session
from ...games.status import Activity, Belief
from ...protocols import NOTHING

Mask = NDArray[np.bool_]

# A host counts as attacked for this many steps after it last showed activity.
LATELY = 3


class Blackboard:
    """The working memory of one tick. Only `attacker` is carried on to the next."""

    def __init__(self, view: BlueView, attacker: NDArray[np.intp], nodes: int) -> None:
        self.view = view
        self.attacker = attacker  # for each row, an index into ATTACKERS
        self.focus = np.full(len(view), NOTHING)  # the host that the latest successful condition found
        self.undecided = np.ones(len(view), np.bool_)  # the rows in which no node has acted yet
        self.advice = np.zeros((len(view), len(view.game.actions)), np.float32)
        self.path = np.zeros((len(view), nodes), np.uint8)  # how each node fared

    def decide(self, rows: Mask, actions: NDArray[Any] | int) -> Mask:
        """Play the actions in these rows, except where the action is NOTHING. Return the rows that were decided."""
        chosen = rows & (actions != NOTHING)
        self.advice[chosen, actions if isinstance(actions, int) else actions[chosen]] = 1
        self.undecided &= ~chosen
        return chosen


class Hosts:
    """Finds hosts for a tree's nodes: those in a named group, those that meet a condition, and the most important."""

    def __init__(self, game: Cage2) -> None:
        self._game = game
        scenario = game.scenario
        names = np.array(scenario.host_names)
        tiers = np.array([host.tier for host in scenario.hosts.values()])
        heeded = names != scenario.foothold  # red never loses its foothold, so acting there is pointless
        self._groups = {tier: heeded & (tiers == tier) for tier in ("user", "enterprise", "operational")}
        self._groups |= {"any": heeded, "critical": names == scenario.critical}
        self._groups["route"] = np.isin(names, list(scenario.hops))
        self._numbers = np.arange(game.hosts)
        # A host is more important if it is worth more, and then if it is nearer to the critical server.
        worth = [
            (host.value + host.outage_cost, -scenario.hops.get(name, game.hosts))
            for name, host in scenario.hosts.items()
        ]
        self._rank = 1 + np.argsort(sorted(range(game.hosts), key=worth.__getitem__))

    def named(self, name: str, board: Blackboard) -> Mask:
        """Return the mask of one host, of a group, or for `same` of the host that each row has in focus."""
        if name in self._game.scenario.number:
            return np.asarray(self._numbers == self._game.scenario.number[name])
        return np.asarray(self._numbers == board.focus[:, None]) if name == "same" else self._groups[name]

    def foremost(self, weights: NDArray[Any]) -> NDArray[np.intp]:
        """Return each row's host of greatest weight, or NOTHING if all weigh 0. The more important host wins a tie."""
        scores = weights * (self._game.hosts + 1) + (weights > 0) * self._rank
        return np.where(scores.max(axis=-1) > 0, scores.argmax(axis=-1), NOTHING)

    def next_decoys(self, view: BlueView) -> NDArray[np.int64]:
        """Return the action that lays each host's next decoy, or NOTHING if it has no free port."""
        return np.asarray(self._game.next_decoy[self._numbers, view.memory["decoys"]])

    def meeting(self, condition: str, view: BlueView) -> Mask:
        """Return which hosts meet a condition, as `[rows, hosts]`."""
        match condition:
            case "Exploited?":
                met = view.activity == Activity.EXPLOIT
            case "Flagged?":
                met = view.belief >= Belief.USER
            case "Privileged?":
                met = view.belief == Belief.PRIVILEGED
            case "Unsure?":
                met = view.belief == Belief.UNKNOWN
            case "Scanned?":
                met = view.activity == Activity.SCAN
            case "Attacked?":
                met = view.memory["last_activity"] > max(0, view.step - LATELY)
            case "Isolated?":
                met = view.isolated == 1
            case "Breached?":
                met = view.memory["sessions"] & (SHELLS | Session.LINGERED.value) != 0
            case "Removable?":
                met = view.memory["sessions"] & (SHELLS | Session.LINGERED.value) == Session.REMOVABLE
            case "Rooted?":
                met = view.memory["sessions"] & (Session.ROOT | Session.LINGERED) != 0
            case "Repelled?":
                met = (view.memory["last_alert"] == max(view.step, 1)) & (view.memory["last_break_in"] != view.step)
            case "Probed?":
                met = view.memory["last_scanned"] == max(view.step, 1)
            case _:  # FreePort?
                met = self.next_decoys(view) != NOTHING
        return np.asarray(met)
