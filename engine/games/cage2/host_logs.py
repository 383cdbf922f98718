"""Each host's standing log, as a language model is shown it."""

from itertools import product
from typing import TYPE_CHECKING, cast

import numpy as np

from ...protocols import NOTHING, Array, Situation, View
from .terms import LOGIN_ATTEMPTS, SHELL_PORT, Trace
from .view import BlueView

if TYPE_CHECKING:
    from .game import Cage2

# A host's standing log is one of these entries. They name no port or address, so all hosts on any network share them.
# An alert's entry has the number of its `Trace`, and the last two follow on from those.
FILES, CLEANED = len(Trace), len(Trace) + 1
ENTRIES: dict[int, tuple[str, ...]] = {
    Trace.NONE: (),
    Trace.SCAN: ("One address touched each open port once, and no session was opened.",),
    Trace.CONNECTION: ("One address sent a single request to one service.",),
    Trace.SHELL: (
        "One address sent a request to a service.",
        f"A new process then connected back to that address on port {SHELL_PORT}.",
    ),
    Trace.DECOY_HIT: ("One address connected twice to our decoy service.", "No process started."),
    Trace.FAILED_LOGINS: (f"{LOGIN_ATTEMPTS} failed SSH logins from one address, and no successful login.",),
    Trace.LOGIN: (f"{LOGIN_ATTEMPTS} failed SSH logins from one address.", "That address then logged in successfully."),
    FILES: ("A search of the disk found an unsigned, packed executable in the temp folder.",),
    CLEANED: ("We ended the suspicious processes. No entries since.",),
}


def standing_entries(memory: Array, step: int) -> Array:
    """Return the entry that stands in each host's log, given blue's memory after so many steps.

    It is the latest of three things since the host was restored: an alert, a find by Analyse, and blue's own Remove
    after either. If there is none, it is a scan in the step just played, or else nothing.
    """
    alerted = np.where(memory["alert"] > 0, memory["last_alert"], 0)
    found = np.where(memory["files"] > 0, memory["last_analysed"], 0)
    scanned = memory["last_scanned"] == max(step, 1)
    entries = np.where(found > alerted, FILES, np.where(alerted > 0, memory["alert"], scanned * Trace.SCAN))
    # Blue moves before red, so an alert in the step of a Remove came after it.
    latest = np.maximum(alerted, found)
    return np.where((latest > 0) & (memory["last_removed"] > latest), CLEANED, entries)


class Cage2Logs:
    """A host's situation is its role, its log's entry, its isolation and whether it has room for a decoy."""

    def __init__(self, game: "Cage2") -> None:
        self._game = game
        self.tiers = ["critical" if host.critical else host.tier for host in game.scenario.hosts.values()]
        of_hosts = list(zip((host.value for host in game.scenario.hosts.values()), self.tiers, strict=True))
        roles = sorted(set(of_hosts))
        self._role_of = np.array([roles.index(role) for role in of_hosts])
        self._shape = len(roles), len(ENTRIES), 2, 2
        self.situations = [
            Situation(ENTRIES[entry], value, tier, isolated, room)
            for (value, tier), entry, isolated, room in product(roles, sorted(ENTRIES), (False, True), (False, True))
        ]

    def hosts(self, view: View) -> Array:
        return np.broadcast_to(np.arange(self._game.hosts), (len(view), self._game.hosts))

    def of(self, view: View) -> Array:
        view = cast(BlueView, view)
        room = self.actions(view, "Decoy") != NOTHING
        places = self._role_of, standing_entries(view.memory, view.step), view.isolated, room
        return np.asarray(np.ravel_multi_index(places, self._shape))

    def actions(self, view: View, family: str) -> Array:
        """Decoy stands for the decoy on the host's free port that red would try first."""
        if family == "Decoy":
            return np.asarray(self._game.next_decoy[np.arange(self._game.hosts), cast(BlueView, view).memory["decoys"]])
        return self._game.first_actions[family] + self.hosts(view)
