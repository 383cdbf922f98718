"""The state of one environment, as one record that the kernel reads and writes. A batch is an array of them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .terms import DRONES

# One element of a structured array; its fields are those of the dtype that it came from.
Record: TypeAlias = Any
Table: TypeAlias = NDArray[Any]

MOST_DRAWS = 400  # in one step of a recording
SET = "i4"


def _record(*fields: tuple[Any, ...]) -> np.dtype[np.void]:
    return np.dtype(list(fields), align=True)


# What a blue, red or green agent aimed at, and what became of that. `at` is the drone where it failed.
TRAFFIC = _record(("target", "i1"), ("fate", "i1"), ("at", "i1"), ("length", "i1"))

# The part of the state that the log is given: how things stand, and what happened in the latest step.
SCENE = _record(
    ("step", "i2"),
    ("over", "?"),
    ("trojan", "i1"),  # the drone on which it fired, or NOTHING
    ("penalty", "i4"),  # for each drone, if the swarm was wiped out in this step
    ("red", SET),
    ("awake", SET),  # those that red held when the step began
    ("won", SET),  # the worms whose result was true
    ("process_alerts", SET),
    ("x", "f8", (DRONES,)),
    ("y", "f8", (DRONES,)),
    ("links", SET, (DRONES,)),
    ("blocks", SET, (DRONES,)),  # the sources that each drone refuses
    ("intruders", SET, (DRONES,)),  # the worms that have a shell on each drone
    ("flagged", SET, (DRONES,)),  # the sources that were flagged at each drone
    # Observations are made before the move. These three have the positions in them, and whose each drone is shown.
    ("seen_x", "f8", (DRONES,)),
    ("seen_y", "f8", (DRONES,)),
    ("sight", SET, (DRONES,)),
    ("loads", "i2", (DRONES,)),
    ("sent", "i4", (DRONES,)),  # each blue agent's message, or NOTHING
    ("heard", SET, (DRONES,)),  # the senders whose message reached each agent
    ("traffic", TRAFFIC, (3 * DRONES,)),
    ("results", "i1", (DRONES,)),  # blue's
    ("moves", "i1", (DRONES,)),  # the worms'
)

# Outcomes that replace the next step's draws, in order.
SCRIPT = _record(
    ("length", "i2"),
    ("used", "i2"),
    ("kinds", "u1", (MOST_DRAWS,)),
    ("ranges", "f4", (MOST_DRAWS, 2)),
    ("outcomes", "f8", (MOST_DRAWS,)),
)

WORLD = _record(
    ("rng", "u8"),
    ("seed", "u8"),  # the one from which this episode started
    ("max_steps", "i2"),
    ("retake_bug", "?"),
    ("heartbeats", "?"),  # agents that are given no messages send these
    ("red_is_outside", "?"),  # the worms' moves are set before the step
    ("forced", "?"),  # the script is in use
    ("impossible", "?"),  # the rules asked for another draw than the script's next
    ("scene", SCENE),
    ("velocity_x", "f8", (DRONES,)),
    ("velocity_y", "f8", (DRONES,)),
    ("coast", "i1", (DRONES,)),
    ("mode", "i1", (DRONES,)),
    ("target", "i1", (DRONES,)),
    ("order", "i1", (3 * DRONES,)),  # of this step's traffic
    ("connected", SET, (DRONES,)),  # each drone is in its own set
    ("entries", "i4", (DRONES,)),  # room for each drone's four bytes in the others' observations
    ("jammed", SET, (DRONES,)),
    ("rings", SET, (DRONES + 1, DRONES)),  # by a number of links and a drone, those that are just so far from it
    ("routes", "i1", (DRONES, 3 * DRONES)),  # by place along the route, and by traffic
    ("born", "i2", (DRONES, DRONES)),
    ("stop", "i1", (DRONES, DRONES)),
    ("shells", "i2", (DRONES, DRONES)),  # by worm and drone
    ("script", SCRIPT),
)
