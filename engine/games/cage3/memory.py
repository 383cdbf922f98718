"""What a blue drone remembers, and the flags in which that is shown to a learner and to the `rules` teacher.

A drone has one set of flags for itself, with Sleep and Remove, and one for each drone, with Retake, Block and Allow.
A drone is *missing* if the observation shows it as connected and yet its heartbeat did not come.
"""

from enum import IntEnum

import numpy as np

from .terms import DRONES

FIRST_DRONE, PARTS = 1, 1 + DRONES
RECENT_STEPS = 8
# So many drones are on duty to retake a missing one. After so many steps, the duty passes to the next nearest.
DRONES_ON_DUTY, STEPS_ON_DUTY = 2, 2
# Positions are rounded and one move old, so a link that looks this long may be gone already.
FRAIL_RANGE = 28

# A time is the number of a step, or 0 for never.
DRONE_MEMORY = np.dtype(
    [
        ("x", "i1"),  # where it was last seen
        ("y", "i1"),
        ("missing_steps", "i2"),  # in a row
        ("flagged_at", "i2"),
        ("flagged_before", "i2"),
        ("tried_at", "i2"),  # when this drone last played Retake on it
        ("retaken_at", "i2"),  # when that last worked
        ("failures", "i2"),  # how often that has failed in a row, with no gap of RECENT_STEPS
        ("retakes_heard", "i2"),  # how many heartbeats of the latest step told of a Retake of it
    ],
    align=True,
)
MEMORY = np.dtype(
    [
        # These three are all that is left while red holds the drone.
        ("drone", "i1"),
        ("held", "?"),
        ("step", "i4"),
        ("back_at", "i2"),  # when blue last took it back
        ("alerted_at", "i2"),  # when it last had a process alert
        # Sets of drones, as of the latest step.
        ("connected", "i4"),
        ("heard", "i4"),
        ("missing", "i4"),
        ("flagged", "i4"),
        ("blocked", "i4"),
        ("drones", DRONE_MEMORY, (DRONES,)),
    ],
    align=True,
)


class Flag(IntEnum):
    """The bit of each flag. A count or an age is shown as several flags, each of which says "at least"."""

    # Which of its three actions may be played.
    ALLOWS_FIRST = 0
    ALLOWS_SECOND = 1
    ALLOWS_THIRD = 2

    # The flags of a drone that could be retaken, blocked or allowed.
    DRONE = 3
    ITSELF = 4
    BLOCKED = 5
    CONNECTED = 6
    FIRMLY_CONNECTED = 7  # by links that are all shorter than FRAIL_RANGE
    HOPS_2 = 8
    HOPS_3 = 9
    ITS_LINKS_4 = 10
    ITS_LINKS_8 = 11
    NEAREST = 12  # no other drone is nearer to it
    PATROLLED = 13  # the clock names one drone at each step, so that a swarm with no messages can share out checks
    FLAGGED = 14
    FLAGGED_TWICE = 15  # within RECENT_STEPS
    JUST_TRIED = 16
    TRIED_RECENTLY = 17
    RETAKEN = 18  # by this drone, in the latest step
    FAILURES_2 = 19
    FAILURES_4 = 20

    # The drone's own flags, which each of the other sets repeats.
    LOST = 21
    JUST_BACK = 22
    ODD_STEP = 23  # the next step is one at which a drone's own load counts twice
    PROCESS_ALERT = 24
    FLAGS_ANY = 25
    BLOCKS_ANY = 26
    LINKS_4 = 27
    LINKS_8 = 28

    # The rest come from the messages. These are the drone's own.
    HEARS = 29
    MISSES_1 = 30
    MISSES_2 = 31
    MISSES_3 = 32
    FLAGS_A_MISSING_ONE = 33  # so an exploit may have left a shell here

    # And these are another drone's.
    MISSING = 34
    MISSING_2_STEPS = 35
    MISSING_3_STEPS = 36
    MISSING_5_STEPS = 37
    NEARER_1 = 38  # how many drones that were heard are nearer to it
    NEARER_2 = 39
    NEARER_3 = 40
    NEARER_4 = 41
    NEARER_6 = 42
    ON_DUTY = 43
    RETAKES_HEARD_1 = 44
    RETAKES_HEARD_2 = 45
    RETAKES_HEARD_3 = 46


FIRST_FROM_EVIDENCE = Flag.HEARS
