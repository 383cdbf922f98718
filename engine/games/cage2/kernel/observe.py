"""Turns what blue sees of each host into the vector that agents take.

A host's four bytes (activity, belief, isolated, patch) are read as one little-endian word, which is several times
as fast as reading them one by one.
"""

import numpy as np

from ...jit import entry_point
from ...status import PATCH_UNIT
from ...vectors import LANES, widener
from ..state import ACTIVITY_LEVELS, BELIEF_LEVELS, Table

BELIEF_SHIFT, ISOLATED_SHIFT = 8, 16
thesis_levels = widener(
    [ACTIVITY_LEVELS, BELIEF_LEVELS, np.arange(2), np.arange(PATCH_UNIT + 1) / PATCH_UNIT],
    counted=(ISOLATED_SHIFT, BELIEF_SHIFT + 1),
)
# The 64-bit words that hold the floats (1, 0) and (0, 1).
FIRST, SECOND = np.eye(2, dtype=np.float32).view(np.int64).ravel().tolist()


@entry_point
def official_bits(sight: Table, observations: Table) -> None:
    """Write the official observations as bytes. An activity is 00, 10 or 11, and a belief is 00, 10, 01 or 11."""
    seen, written = sight.view(np.uint32), observations.view(np.uint32)
    flat_seen, flat_written = seen.reshape(seen.size), written.reshape(written.size)
    for host in range(len(flat_seen)):
        activity, belief = flat_seen[host] & 3, flat_seen[host] >> BELIEF_SHIFT & 3
        active = (activity | activity >> 1) & 1
        exploit = activity >> 1
        odd = belief & 1  # the belief is UNKNOWN or PRIVILEGED
        compromised = belief >> 1
        flat_written[host] = active | exploit << 8 | odd << 16 | compromised << 24


@entry_point
def official_floats(sight: Table, observations: Table) -> None:
    """Write the official observations as floats, two to a word. That is much faster than converting the bytes."""
    seen, pairs = sight.view(np.uint32), observations.view(np.int64)
    flat_seen, flat_pairs = seen.reshape(seen.size), pairs.reshape(pairs.size)
    for host in range(len(flat_seen)):
        activity, belief = flat_seen[host] & 3, flat_seen[host] >> BELIEF_SHIFT & 3
        flat_pairs[2 * host] = (FIRST if activity else 0) | (SECOND if activity & 2 else 0)
        flat_pairs[2 * host + 1] = (FIRST if belief & 1 else 0) | (SECOND if belief & 2 else 0)


@entry_point
def thesis_floats(sight: Table, observations: Table) -> None:
    """Write the thesis's observations: four floats a host, then the shares of hosts isolated and compromised."""
    seen = sight.view(np.uint32)
    num_envs, hosts = seen.shape
    for env_index in range(num_envs):
        start, place = env_index * hosts, env_index * (4 * hosts + 2)
        isolated, compromised = thesis_levels(seen, start, observations, place, hosts)
        for host in range(LANES, hosts, LANES):
            more = thesis_levels(seen, start + host, observations, place + 4 * host, hosts - host)
            isolated += more[0]
            compromised += more[1]
        observations[env_index, np.uint32(4 * hosts)] = np.float32(isolated) / np.float32(hosts)
        observations[env_index, np.uint32(4 * hosts + 1)] = np.float32(compromised) / np.float32(hosts)
