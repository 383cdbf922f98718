"""CAGE 3's fixed numbers and names. A set of drones is a whole number in which bit i stands for drone i."""

from enum import IntEnum
from typing import Any

import numpy as np

DRONES = 18
EVERY_DRONE = (1 << DRONES) - 1
SCORED_STEPS = 500
MAX_STEPS = 500
ATTACKERS = ("worm",)

# The drones fly over a square with this side, and two are linked while they are nearer than the range.
SIDE = 100
LINK_RANGE = 30
BANDWIDTH = 100
MESSAGE_BITS = 16

# Blue's actions, by the original's indices. Add a drone's number to RETAKE, BLOCK and ALLOW.
RETAKE, REMOVE, BLOCK, ALLOW, SLEEP = 0, 18, 19, 37, 55
ACTIONS = 56

# Where each part of an observation starts. Each other drone has four numbers: its own number, x, y and a zero.
RESULT_AT, BLOCKED_AT, PROCESS_ALERT_AT, FLAGGED_AT, POSITION_AT, OTHERS_AT = 0, 1, 19, 20, 38, 40
OTHER_SIZE = 4
OBSERVATION_SIZE = 108


class Result(IntEnum):
    """What an agent is told of its action."""

    TRUE = 0
    UNKNOWN = 1
    FALSE = 2


class Field(IntEnum):
    """The evidence is an agent's inbox. It has a slot for each message, in sending order, with these three numbers."""

    HEARD = 0  # 1 if the slot holds a message
    HIGH_BYTE = 1
    LOW_BYTE = 2


class Cause(IntEnum):
    """Why blue loses reward. The first four are the ways in which traffic can fail."""

    DROPPED = 0
    BLOCKED = 1
    INTERCEPTED = 2
    NO_ROUTE = 3
    WIPE_OUT = 4


# What became of traffic that met none of the causes.
ARRIVED = len(Cause)


class Move(IntEnum):
    """What a worm can do. Every move but Sleep names a drone."""

    SLEEP = 0
    EXPLOIT = 1
    SEIZE = 2
    FLOOD = 3
    BLOCK = 4
    ALLOW = 5


# What a worm from outside knows of each drone.
RED_FEATURES = ("own", "connected", "linked", "farthest", "shell", "blocked")

# By drone, the numbers of the other drones in the order in which its observation lists them.
OTHERS = np.array([[other for other in range(DRONES) if other != drone] for drone in range(DRONES)])

# Each drone can start three pieces of traffic in a step. Add its number to these.
BLUE, RED, GREEN = 0, DRONES, 2 * DRONES


class Draw(IntEnum):
    """The kinds of random draw, as the original's recordings number them."""

    SHARE = 0
    REAL = 1
    WHOLE = 2
    CHOICE = 3
    ORDER = 4


def heartbeat(drone: Any, action: Any) -> Any:
    """Return the message that a drone sends unless it is given another: its number, and the action that it plays."""
    return 256 * drone + action
