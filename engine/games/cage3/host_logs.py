"""What a language model is told of CAGE 3: one drone's log about itself, and about each of the others."""

from itertools import product
from typing import cast

import numpy as np

from ...protocols import NOTHING, Array, Situation, View
from .memory import FIRST_DRONE, Flag
from .terms import ALLOW, BLOCK, DRONES, PROCESS_ALERT_AT, REMOVE, RETAKE
from .view import SwarmView

# A drone's tier: it is the one that is asked, or a silent one to which that is among the two nearest, or any other.
OWN, NEAR, OTHER = "own", "near", "other"

_SILENCES = (
    "It is in range, but its last heartbeat did not arrive.",
    "It is in range, but none of its heartbeats has arrived for several steps.",
)
_NEARNESS = {NEAR: "We are one of the two closest to it.", OTHER: "Other drones are closer to it than we are."}
_HEARD = "Its heartbeat arrived."
_FLAGGED = "Its traffic raised one alert."
_PROCESS = "A new process started on our drone."

# The tier and the lines for each kind of contact with a drone. A heartbeat that arrives is no entry by itself.
HEARD, NO_NEWS, ITSELF, SILENT = range(4)
CONTACTS = (
    (OTHER, ()),
    (OTHER, ("It is out of range, or our radio is off.",)),
    (OWN, ()),
    *((tier, (silence, nearness)) for silence, (tier, nearness) in product(_SILENCES, _NEARNESS.items())),
)


def _situation(tier: str, lines: tuple[str, ...], alerted: bool, blocked: bool) -> Situation:
    """A drone can Remove only on itself, and Retake only another."""
    if alerted and tier == OWN:
        lines = (_PROCESS,)
    elif alerted:
        lines = (*(lines or (_HEARD,)), _FLAGGED)
    rules_out = "Retake" if tier == OWN else "Remove", "Block" if blocked else "Allow"
    return Situation(lines, 1.0, tier, isolated=blocked, rules_out=rules_out)


class Cage3Logs:
    """A drone's situation is its contact with the one that is asked, whether it raised an alert, and any block.

    Each agent's places are all the drones. It is asked nothing about one of which it knows nothing, and nothing at all
    while red holds its own.
    """

    situations = tuple(
        _situation(*contact, alerted, blocked)
        for contact in CONTACTS
        for alerted, blocked in product((False, True), repeat=2)
    )

    def hosts(self, view: View) -> Array:
        return np.broadcast_to(np.arange(DRONES), (len(view), DRONES))

    def of(self, view: View) -> Array:
        view = cast(SwarmView, view)
        flags, rows, own = view.part_flags(only_useful=True)[:, FIRST_DRONE:], np.arange(len(view)), view.agents

        def has(flag: Flag) -> Array:
            return np.asarray(flags >> flag & 1)

        contacts = np.where(view.members("heard"), HEARD, NO_NEWS)
        # A drone that this one has just retaken had no turn in which to send a heartbeat.
        is_silent = has(Flag.MISSING) > has(Flag.RETAKEN)
        contacts[is_silent] = (SILENT + len(_NEARNESS) * has(Flag.MISSING_2_STEPS) + has(Flag.NEARER_2))[is_silent]
        contacts[rows, own] = ITSELF
        alerted, blocked = view.members("flagged"), view.members("blocked")
        # Every episode starts with a false alarm.
        alerted[rows, own] = (view.observations[:, PROCESS_ALERT_AT] > 0) & (view.memory["step"] > 0)
        asked = ((contacts != NO_NEWS) | alerted | blocked) & view.time_step.acting[:, None]
        return np.where(asked, 4 * contacts + 2 * alerted + blocked, NOTHING)

    def actions(self, view: View, family: str) -> Array:
        drones = self.hosts(view)
        is_own = drones == view.agents[:, None]
        if family == "Remove":
            return np.where(is_own, REMOVE, NOTHING)
        if family == "Retake":
            return np.where(is_own, NOTHING, RETAKE + drones)
        return {"Block": BLOCK, "Allow": ALLOW}[family] + drones
