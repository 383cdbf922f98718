"""What a blue agent remembers, and the flags in which that is shown to a learner and to the `rules` teacher.

An agent numbers its own hosts from 0, as 16 times the zone's place among its zones plus the slot. It has a set of flags
for itself, for each of those hosts, and for each link, which is the way into one of its zones from another subnet.
"""

from enum import IntEnum

import numpy as np

from .terms import MOST_ZONES, SLOTS, SUBNETS

OWN_HOSTS, OWN_LINKS = MOST_ZONES * SLOTS, MOST_ZONES * (SUBNETS - 1)
FIRST_HOST, FIRST_LINK, PARTS = 1, 1 + OWN_HOSTS, 1 + OWN_HOSTS + OWN_LINKS
# What is known of the latest scan of a host, where that is not the number of the host that made it.
NOT_SCANNED, FROM_OUTSIDE, SCANNER_GONE = -1, -2, -3

# A time is the number of a step, or 0 for never.
HOST_MEMORY = np.dtype(
    [
        ("present", "?"),
        ("decoys", "u1"),
        ("last_checked", "i2"),  # when it was last analysed or restored
        # These three come from the flat observation's alerts.
        ("ever_alerted", "?"),
        ("alerted", "?"),  # it has had a process alert since it was last removed or restored
        ("last_connection", "i2"),
        # These come from the evidence, and a Restore clears all but the last three.
        ("broken_into", "i2"),  # when an exploit made a shell here that no Remove has met yet
        ("after_logins", "?"),  # the latest such shell came with ten connections to port 22
        ("unverified", "?"),  # red may have gained root here since it was last analysed
        ("exploited", "?"),
        ("root", "?"),
        ("source", "i2"),  # when it first scanned or attacked, which shows that red has an implant here
        ("last_scan", "i2"),  # that it made
        ("ever_exploited", "?"),
        ("scanned_by", "i1"),  # since it was last broken into
    ],
    align=True,
)
MEMORY = np.dtype(
    [
        ("agent", "i1"),
        ("verb", "u1"),
        ("target", "i2"),
        ("steps_left", "i2"),
        ("phase", "i1"),
        ("phase_started", "i2"),
        ("last_attack", "i2"),
        ("first_source", "i2"),  # when it first found one
        ("hosts", HOST_MEMORY, (OWN_HOSTS,)),
    ],
    align=True,
)


class Flag(IntEnum):
    """The bit of each flag. A count or an age is shown as several flags, each of which says "at least"."""

    # Which of its four actions may be played.
    ALLOWS_FIRST = 0
    ALLOWS_SECOND = 1
    ALLOWS_THIRD = 2
    ALLOWS_FOURTH = 3

    # A host's flags.
    HOST = 4
    SERVER = 5
    SERVER_0 = 6
    DECOYS_1 = 7
    DECOYS_2 = 8
    DECOYS_3 = 9
    UNCHECKED_16_STEPS = 10
    UNCHECKED_64_STEPS = 11
    BEING_REMOVED = 12
    BEING_RESTORED = 13
    PROCESS_ALERT = 14  # these two are left out where there is evidence, which tells false alarms from attacks
    RECENT_CONNECTION_ALERT = 15

    # A link's flags.
    LINK = 16
    BLOCKED = 17
    IN_USE = 18  # green's traffic crosses it in this phase
    IN_USE_NEXT_PHASE = 19
    FROM_CONTRACTOR = 20
    FROM_OWN_ZONE = 21

    # The agent's own flags, which each host and link repeats.
    OPERATIONAL_ZONE = 22
    RESTRICTED_ZONE = 23
    SIDE_B = 24
    ON_MISSION = 25
    PHASE_1 = 26
    PHASE_2 = 27
    PHASE_OLDER_THAN_100_STEPS = 28
    PHASE_OLDER_THAN_160_STEPS = 29

    # The rest come from the evidence. These are the agent's.
    EVER_ATTACKED = 30
    RECENTLY_ATTACKED = 31
    SOURCES_1 = 32
    SOURCES_2 = 33
    SHELLS_1 = 34

    # And these are a host's.
    SHELL = 35
    SHELL_OLDER_THAN_2_STEPS = 36
    EXPLOITED = 37
    UNVERIFIED = 38
    ROOT = 39
    SOURCE = 40
    FIRST_SOURCE = 41  # the first that the agent has met, which is usually root
    SOURCE_FOR_16_STEPS = 42
    NO_SCAN_FOR_6_STEPS = 43  # it is a source, and has made none
    NO_SCAN_FOR_16_STEPS = 44
    SCANNED = 45  # by an implant that is still there, which can now exploit it
    SCANNED_FROM_OUTSIDE = 46
    SCANNER_GONE = 47
    HOSTS_SCANNED_1 = 48  # how many this host has scanned, that red has not broken into since
    HOSTS_SCANNED_2 = 49
    HOSTS_SCANNED_3 = 50
    HOSTS_SCANNED_5 = 51
    HOSTS_SCANNED_8 = 52
    UNSCANNED_IN_ZONE_1 = 53
    UNSCANNED_IN_ZONE_2 = 54
    UNSCANNED_IN_ZONE_4 = 55
    UNSCANNED_IN_ZONE_8 = 56


FIRST_FROM_EVIDENCE = Flag.EVER_ATTACKED
RECENT_STEPS = 8
