"""The state of one environment, as one record that the kernel reads and writes. A batch is an array of them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .terms import (
    BLUE_AGENTS,
    HOSTS,
    MAX_STEPS,
    MESSAGE_BITS,
    MOST_ZONES,
    OBSERVATION_SIZE,
    RED_AGENTS,
    SERVER_SLOTS,
    SERVICES,
    SLOTS,
    SUBNETS,
    USER_SLOTS,
    Draw,
)

# One element of a structured array; its fields are those of the dtype that it came from.
Record: TypeAlias = Any
Table: TypeAlias = NDArray[Any]

# A red agent can know the hosts of its own subnets, and server 0 of the others.
OWN_HOSTS = MOST_ZONES * SLOTS
KNOWABLE = OWN_HOSTS + SUBNETS
# A host holds at most one phished session and one of its owner's shells, and a server 0 one from each other agent.
# The finite-state attacker's labels see to that, and so does the action mask of an attacker from outside.
MOST_SESSIONS = 120
# In a step, each green user leaves at most one record and one cost, and each red agent at most nine records.
MOST_USERS = (SUBNETS - 1) * USER_SLOTS
MOST_RECORDS = MOST_USERS + 9 * RED_AGENTS + BLUE_AGENTS + 1
MOST_CHARGES = MOST_USERS + RED_AGENTS + BLUE_AGENTS + 1
# An exploit takes four steps, and a decoy two.
MOST_SUSPECTS = RED_AGENTS * MAX_STEPS // 4
MOST_SPARES = BLUE_AGENTS * MAX_STEPS // 2
# Ids have no bound in principle, but the highest grows by well under one a step.
MOST_IDS = 1024


# Counts are signed, because Numba turns a mixture of signed and unsigned 64-bit numbers into floats.
def _record(*fields: tuple[Any, ...]) -> np.dtype[np.void]:
    return np.dtype(list(fields), align=True)


HOST = _record(
    ("services", "i2"),  # those that are running; an empty slot has none
    ("sessions", "u1"),  # how many red has here
    ("roots", "u1"),  # and how many of those are root
    # These two sum up blue's records for the log. No rule reads them.
    ("activity", "u1"),
    ("belief", "u1"),
)
BLUE_JOB = _record(
    ("verb", "u1"),
    ("target", "u1"),
    ("source", "i2"),
    ("steps_left", "u1"),
    ("status", "u1"),
    ("message", "u1", (MESSAGE_BITS,)),
)
RED_JOB = _record(
    ("move", "u1"),
    ("target", "u1"),  # a host, or the subnet of a sweep
    ("source", "i2"),  # a session's id
    ("steps_left", "u1"),
    ("outcome", "u1"),
    ("exploit", "i1"),  # the one that was drawn in this step
)
RECORD = _record(("event", "u1"), ("host", "u1"), ("other", "u1"), ("detail", "i2"))
CHARGE = _record(("cause", "u1"), ("host", "u1"), ("amount", "u1"))

# The part of the state that the log is given: how things stand, and what happened in the latest step.
SCENE = _record(
    ("step", "i2"),
    ("phase", "u1"),
    ("record_count", "i2"),
    ("charge_count", "i2"),
    ("blocked", "i2", (SUBNETS,)),  # by zone, the subnets that may not connect to it
    ("degraded", "u2", (SUBNETS,)),  # by subnet, the slots that have been degraded since their last Restore
    ("phished", "u2", (SUBNETS,)),  # by subnet, the slots that were phished in this step
    ("blue_jobs", BLUE_JOB, (BLUE_AGENTS,)),
    ("red_jobs", RED_JOB, (RED_AGENTS,)),
    ("hosts", HOST, (HOSTS,)),
    ("charges", CHARGE, (MOST_CHARGES,)),
    ("records", RECORD, (MOST_RECORDS,)),
)

# The rest of what the rules know of a host.
SYSTEM = _record(
    ("installed", "u1"),  # the real services
    ("files", "u1"),
    ("reliability", "u1", (SERVICES,)),
    ("has_suspects", "?"),
    ("has_spares", "?"),
    ("highest_pid", "i2"),
    ("pids", "i2", (SERVICES,)),  # of the decoys that are running
)
PROCESS = _record(("host", "u1"), ("pid", "i2"))
SESSION = _record(
    ("id", "i2"),
    ("pid", "i2"),
    ("host", "u1"),
    ("root", "?"),
    ("implant", "?"),  # otherwise it is a shell
)
RED_AGENT = _record(
    ("started", "?"),
    ("changed", "?"),  # its sessions or its labels have changed since it last learned
    ("holds_foreign", "?"),  # it has a session to hand over
    ("session_count", "i2"),
    ("target_count", "i2"),
    ("id_count", "i2"),
    ("subnets", "i2"),
    ("targets", "u1", (KNOWABLE,)),  # the hosts that it knows and has not finished with
    ("labels", "u1", (HOSTS,)),
    ("sessions", SESSION, (MOST_SESSIONS,)),
    ("seen", "u1", (MOST_SESSIONS, KNOWABLE)),  # by session and host, the exploits that its latest scan allows
    ("ids", "i2", (MOST_IDS,)),
    ("has_id", "u1", (MOST_IDS,)),
)

# Outcomes that replace the next step's draws. A green user's are found by host, and the others come in order.
SCRIPT = _record(
    ("length", "i2"),
    ("used", "i2"),
    ("green", "u1", (Draw.RED_HOST, HOSTS)),
    ("draws", "u1", (128,)),
    ("outcomes", "u2", (128,)),
)

WORLD = _record(
    ("rng", "u8"),
    ("next_mishap", "i4"),  # how many of the green users' 1% chances pass before the next comes up
    ("max_steps", "u2"),
    ("phase_starts", "u2", (2,)),
    ("red_plays", "?"),
    ("red_is_outside", "?"),  # red's jobs are started before the step, and an agent that was given none sleeps
    ("forced", "?"),  # the script is in use
    ("impossible", "?"),  # the script asked for an outcome that the rules do not allow
    ("overflowed", "?"),
    ("cost", "i4"),  # of the latest step
    ("suspect_count", "i2"),
    ("spare_count", "i2"),
    # These five are by subnet.
    ("users", "u2", (SUBNETS,)),  # the slots that hold a user host
    ("cut_off", "i2", (SUBNETS,)),  # the subnets with which it has a block, in either direction
    ("false_alarms", "u2", (SUBNETS,)),  # the slots whose user raises one in this step, if all else goes well
    ("lures", "u2", (SUBNETS,)),  # the slots whose user is phished in this step, if work succeeds
    ("server_count", "i2", (SUBNETS,)),
    ("scene", SCENE),
    ("seed", "u8"),  # the one from which this episode started
    ("servers", "u1", (SUBNETS, SUBNETS * SERVER_SLOTS)),  # by subnet, those that its users visit in this phase
    ("quiet_observations", "i1", (BLUE_AGENTS * OBSERVATION_SIZE,)),  # the observations without alerts or messages
    ("systems", SYSTEM, (HOSTS,)),
    ("reds", RED_AGENT, (RED_AGENTS,)),
    ("candidates", "i2", (RED_AGENTS * MOST_SESSIONS,)),  # room in which to list those of a draw
    ("suspects", PROCESS, (MOST_SUSPECTS,)),
    ("spares", PROCESS, (MOST_SPARES,)),
    ("script", SCRIPT),
)


def _offset(record: np.dtype[np.void], field: str) -> int:
    assert record.fields
    return record.fields[field][1]


CACHE_LINE = 64
_RED_STARTS = _offset(WORLD, "reds") + RED_AGENT.itemsize * np.arange(RED_AGENTS)
# Where the cache lines start that most steps use: all before the systems, and the start of each red agent's lists.
BUSY_LINES = np.concatenate(
    [
        np.arange(0, _offset(WORLD, "systems") + CACHE_LINE, CACHE_LINE),
        *(_RED_STARTS + start for start in range(0, _offset(RED_AGENT, "sessions") + 2 * CACHE_LINE, CACHE_LINE)),
        _RED_STARTS + _offset(RED_AGENT, "ids"),
    ]
)
