"""What a language model is told of CAGE 4: its actions, each host's worth, and the records that stand in its log."""

from itertools import product
from typing import TYPE_CHECKING, cast

import numpy as np

from ...protocols import NOTHING, Array, Situation, View
from .memory import FIRST_HOST, FIRST_LINK
from .terms import COSTS, HOST_VERBS, HOSTS, OPA, OPB, PHASES, SERVER_SLOTS, SLOTS, Cause, Field, Verb
from .view import TeamView

if TYPE_CHECKING:
    from .game import Cage4

ACTION_DESCRIPTIONS = {
    "Analyse": "search the disk for malware (free, takes 2 steps)",
    "Remove": "end suspicious processes (free, takes 3 steps, but often fails)",
    "Restore": "wipe the host, which evicts any intruder (costs 1, takes 5 steps)",
    "Decoy": "start a fake service that records scans and may waste attacks (free, takes 2 steps)",
}
# The game takes any number of decoys on a host. Once it has this many, the choice of another counts as waiting.
ENOUGH_DECOYS = 4

# These records stand until the host is restored, except that a Remove takes the place of a new process.
NO_PROCESS, PROCESS, PROCESS_AFTER_LOGINS, REMOVED = range(4)
_PROCESS_LINES = (
    (),
    ("A new process started, and only its id was recorded.",),
    ("One address connected 10 times to the SSH port.", "A new process then started."),
    ("We ended the suspicious processes.",),
)
_SOURCE = "This host was the source of connections to the open ports of a machine on our network."
_FILE = "A search of the disk found an unsigned, packed script in the temp folder: {}."
STANDING = [
    (*process, *source, *file)
    for process, source, file in product(_PROCESS_LINES, [(), (_SOURCE,)], [(), (_FILE.format("escalate.sh"),)])
]
# If none of those stands, the log has the first of these that was recorded in the step just played.
_PASSING = {
    Field.CMD_FILES: _FILE.format("cmd.sh"),
    Field.DECOY_CONNECTIONS: "One address connected twice, first to our decoy service.",
    Field.SCANS: "One address connected once to each open port.",
    Field.HIGH_PORT_PROCESSES: "A process opened a high local port.",
    Field.REFUSED_CONNECTIONS: "One address made a single connection, with remote port 8800.",
    Field.HIGH_PORT_CONNECTIONS: "One address made a single connection, with a high remote port.",
}
ENTRIES = (*STANDING, *((line,) for line in _PASSING.values()))


def value_of(phase: int, host: int) -> float:
    """Return what blue loses at each step if red has root on a host, and works on that host alone.

    Red then plays an Impact every fourth step, and degrades the host until all its user's work fails. A user works in
    one step out of three, and a server has no user.
    """
    costs = COSTS[phase, host // SLOTS].tolist()
    lost_work = costs[Cause.WORK] / 3 if host % SLOTS >= SERVER_SLOTS else 0
    return float(round(costs[Cause.IMPACT] / 4 + lost_work, 2))


def _tier_of(host: int) -> str:
    if host // SLOTS in (OPA, OPB):
        return "operational"
    return "enterprise" if host % SLOTS < SERVER_SLOTS else "user"


class Cage4Logs:
    """A host's situation is its role in this phase, its log's entry and whether it has room for a decoy.

    An agent's places are its own hosts. It is asked nothing about an empty slot, and nothing at all while it is busy.
    """

    def __init__(self, game: "Cage4") -> None:
        self._actions = game.parts.actions[:, FIRST_HOST:FIRST_LINK]
        self._hosts = np.where(self._actions[..., 0] == NOTHING, NOTHING, game.action_hosts[self._actions[..., 0]])
        of_hosts = [[(value_of(phase, host), _tier_of(host)) for host in range(HOSTS)] for phase in range(PHASES)]
        roles = sorted({role for in_phase in of_hosts for role in in_phase})
        # By phase, agent and place.
        self._roles = np.array([[roles.index(role) for role in in_phase] for in_phase in of_hosts])[:, self._hosts]
        self.situations = [
            Situation(lines, value, tier, takes_decoy=room)
            for (value, tier), lines, room in product(roles, ENTRIES, (False, True))
        ]

    def hosts(self, view: View) -> Array:
        return self._hosts[view.agents]

    def of(self, view: View) -> Array:
        memory = cast(TeamView, view).memory
        rows, places = np.nonzero(memory["hosts"]["present"] & view.time_step.acting[:, None])
        agents, known = view.agents[rows], memory["hosts"][rows, places]
        entries = _standing_entries(known)
        if view.evidence is not None:
            recorded = view.evidence[rows, self._hosts[agents, places]][:, list(_PASSING)] > 0
            passing = (entries == 0) & recorded.any(axis=1)
            entries[passing] = len(STANDING) + recorded[passing].argmax(axis=1)
        roles = self._roles[memory["phase"][rows], agents, places]
        situations = np.full(memory["hosts"].shape, NOTHING)
        situations[rows, places] = 2 * (len(ENTRIES) * roles + entries) + (known["decoys"] < ENOUGH_DECOYS)
        return situations

    def actions(self, view: View, family: str) -> Array:
        return self._actions[view.agents, :, HOST_VERBS.index(Verb[family.upper()])]


def _standing_entries(known: Array) -> Array:
    """Return the index in `ENTRIES` of what an agent remembers of each of these hosts.

    A Remove stands in the log until the host has been analysed.
    """
    process = np.where(known["after_logins"], PROCESS_AFTER_LOGINS, PROCESS)
    no_process = np.where(known["exploited"] & known["unverified"], REMOVED, NO_PROCESS)
    processes = np.where(known["broken_into"] != 0, process, no_process)
    return np.asarray(
        np.ravel_multi_index((processes, known["source"] != 0, known["root"]), (len(_PROCESS_LINES), 2, 2))
    )
