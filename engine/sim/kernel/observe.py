"""Turns what blue sees of each host into the vector that agents take."""

import numpy as np

from ..state import Table
from ..terms import PATCH_UNIT, Belief
from ..view import ACTIVITY_LEVELS, BELIEF_LEVELS
from .jit import entry_point

PATCH_LEVELS = (np.arange(PATCH_UNIT + 1) / PATCH_UNIT).astype(np.float32)


@entry_point
def official_bits(sight: Table, observations: Table) -> None:
    """Activity is 00, 10 or 11 and belief 00, 10, 01 or 11. A host's four bytes go as one word, which vectorises."""
    seen = sight.view(np.uint32)
    written = observations.view(np.uint32)
    flat_seen, flat_written = seen.reshape(seen.size), written.reshape(written.size)
    for host in range(len(flat_seen)):
        word = flat_seen[host]
        activity, belief = word & 3, word >> 8 & 3
        flat_written[host] = (activity | activity >> 1) & 1 | activity >> 1 << 8 | (belief & 1) << 16 | belief >> 1 << 24


@entry_point
def thesis_floats(sight: Table, observations: Table) -> None:
    games, hosts = sight.shape
    for game in range(games):
        row = observations[game]
        isolated = compromised = 0
        for host in range(hosts):
            seen = sight[game, host]
            row[4 * host] = ACTIVITY_LEVELS[seen.activity]
            row[4 * host + 1] = BELIEF_LEVELS[seen.belief]
            row[4 * host + 2] = seen.isolated
            row[4 * host + 3] = PATCH_LEVELS[seen.patch]
            isolated += seen.isolated
            compromised += seen.belief >= Belief.USER.value
        row[4 * hosts] = isolated / hosts
        row[4 * hosts + 1] = compromised / hosts
