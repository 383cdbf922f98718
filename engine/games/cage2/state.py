"""The state of a batch of environments, as the flat arrays that the kernel reads and writes."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .terms import EXPLOITS

# One element of a structured array; its fields are those of the dtype that it came from.
Record: TypeAlias = Any
Table: TypeAlias = NDArray[Any]

# The true state of one host, and what red knows of it.
HOST = np.dtype(
    [
        ("privileged", "?"),  # red has a root-level shell
        ("removable_session", "?"),  # red has a user-level shell that blue detected, so Remove can kill it
        ("hidden_session", "?"),  # red has a user-level shell that Remove cannot kill
        ("files", "u1"),  # the files that red has left, as bits
        ("down", "?"),  # red has stopped the critical service
        ("restored", "?"),  # blue has restored this host at least once
        ("decoy_count", "u2"),
        ("decoy_ports", "u1"),  # the ports that decoys hold open, one bit for each exploit
        ("blocks", "u1"),  # how many hosts may not connect to this one
        ("blocked", "?"),  # red's foothold may not connect to this host
        # What red knows.
        ("seen_ports", "u1"),  # the ports that were open at red's latest scan
        ("address_known", "?"),
        # What red believes that it has done. This goes out of date when blue evicts it.
        ("exploited", "?"),
        ("escalated", "?"),
        ("subnet_known", "?"),  # kept on the first host of each subnet
    ],
    align=True,
)

# The state of one episode, apart from its hosts.
EPISODE = np.dtype(
    [
        ("rng", "u8"),
        ("seed", "u8"),
        ("standing_cost", "i4"),  # what this state costs each step, before blue's own action
        ("step", "u2"),
        ("attacker", "u1"),
        # B-line's progress.
        ("tried_server", "?"),
        ("stage", "u4"),  # where its current stage is in `Network.lists`
        ("route", "i2"),  # the user host at which its route starts
        ("switch_at", "u2"),  # the step at which Meander turns into B-line, or 0
        # Meander's work to do: a subnet, a host, and the lengths of its two lists in `SimState.targets`.
        ("to_sweep", "i2"),
        ("to_escalate", "i2"),
        ("to_scan", "u2"),
        ("to_exploit", "u2"),
        # The next move of an attacker from outside the kernel.
        ("given_move", "u1"),
        ("given_target", "u2"),
        # The host that the opportunist is raiding. It also uses `stage` and `to_sweep`.
        ("prey", "u2"),
        # What happened in the latest step.
        ("action", "u2"),  # blue's action
        ("placed", "?"),  # whether it laid a decoy
        ("found", "u1"),  # the files that it found
        ("green", "i2"),  # the host that green scanned
        ("move", "u1"),  # red's move, which the remaining fields describe
        ("success", "?"),
        ("target", "u2"),
        ("exploit", "i1"),
        ("trace", "u1"),
        # Outcomes that replace the next step's draws, to replay a recording or to follow an observation.
        ("forced_target", "i2"),
        ("forced_exploit", "i1"),
        ("forced_detection", "i1"),
        ("forced_green", "i2"),
    ],
    align=True,
)

# What blue sees of one host.
SIGHT = np.dtype([("activity", "u1"), ("belief", "u1"), ("isolated", "u1"), ("patch", "u1")])

# How the thesis's observation writes each activity and belief.
ACTIVITY_LEVELS = np.array([0, 0.3, 1], np.float32)
BELIEF_LEVELS = np.array([0, 0.3, 0.6, 1], np.float32)

# What blue remembers of a host. A time is the number of a step, or 0 for never.
MEMORY = np.dtype(
    [
        ("last_activity", "i4"),
        ("last_exploit", "i4"),
        ("last_target", "i4"),  # when blue last aimed any action at this host
        ("last_analysed", "i4"),
        ("last_restored", "i4"),
        ("last_removed", "i4"),
        # These five are read from the raw evidence, and stay 0 without it. An alert is any record other than a scan.
        ("last_scanned", "i4"),
        ("last_alert", "i4"),
        ("alert", "u1"),  # the kind of the latest alert since the host was restored, as a `Trace`
        ("alert_rank", "u1"),  # its port, as the rank of that port's exploit
        ("files", "u1"),  # the files that Analyse has found since the host was restored, as bits
        ("scans", "u1"),  # counted up to 255
        ("decoy_count", "u2"),
        ("decoys", "u1"),  # the ports that decoys hold open, one bit for each exploit
        ("decoys_scanned", "u1"),  # the decoys' ports that were open at the latest scan
        # These are worked out from the raw evidence, in `kernel/forensics.py`.
        ("last_break_in", "i4"),
        ("sessions", "u1"),  # red's hold on the host, as bits of `Session`
        ("ever_lingered", "?"),  # red has at some time had a turn in which to escalate here
        ("decoys_seen", "u1"),  # the decoys' ports that were open at `last_scanned`
    ],
    align=True,
)


class SimState(NamedTuple):
    """The state of a batch of environments. Each environment has its own random stream."""

    episodes: Table  # [num_envs]
    hosts: Table  # [num_envs, hosts]
    sight: Table  # [num_envs, hosts]: all that blue knows of each host
    targets: Table  # [num_envs, hosts]: red's hosts to exploit fill it from the front, those to scan from the back
    decoy_places: Table  # [num_envs, hosts, ports]: the place of each port's latest decoy among the host's decoys
    blocked: Table  # [num_envs, sources, destinations], or empty where the game has no Block

    @classmethod
    def empty(cls, num_envs: int, hosts: int, block: bool) -> "SimState":
        blockable = hosts if block else 0
        return cls(
            np.zeros(num_envs, EPISODE),
            np.zeros((num_envs, hosts), HOST),
            np.zeros((num_envs, hosts), SIGHT),
            np.zeros((num_envs, hosts), np.uint16),
            np.zeros((num_envs, hosts, len(EXPLOITS)), np.uint16),
            np.zeros((num_envs, blockable, blockable), np.bool_),
        )

    def copy(self) -> "SimState":
        return self.take(np.arange(len(self.episodes)))

    def take(self, env_indices: NDArray[np.intp]) -> "SimState":
        """Return a copy of the state of these environments."""
        return SimState(*(array.take(env_indices, axis=0) for array in self))


class Play(NamedTuple):
    """The state of one environment: its row of each array in a `SimState`. The kernel's rules work on this."""

    episode: Record
    hosts: Table
    sight: Table
    targets: Table
    decoy_places: Table
    blocked: Table
