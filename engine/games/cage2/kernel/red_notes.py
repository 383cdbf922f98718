"""What an attacker from outside the kernel knows, and which moves that allows.

Its notes are made from its own moves, from what it was told of them, and from the fields of a host that hold red's
knowledge: `address_known`, `subnet_known` and `seen_ports`. So they go out of date when blue evicts it.
"""

import numpy as np

from ...jit import entry_point, rule
from ...rng import random_bits
from ..state import Record, Table
from ..terms import EXPLOITS, RED_FEATURES, Move

KNOWN, SWEPT, SCANNED, SESSION, ROOT, EVER_SESSION, EVER_ROOT, IMPACTED, FAILED, LAST_TARGET, FIRST_PORT = range(
    len(RED_FEATURES) - len(EXPLOITS) + 1
)
# An episode's seed is mixed with this, to give the attacker a random stream apart from the kernel's.
ATTACKERS_STREAM = np.uint64(0xA77AC4E2A77AC4E2)


@rule
def note_outcome(facts: Table, episode: Record, state: Record, notes: Table) -> None:
    """Update `notes[feature, host]` from the latest move. `state` is that of its target."""
    move, host, success = episode.move, episode.target, episode.success
    if move == Move.SWEEP:
        for other in range(len(facts)):
            if facts[other].subnet == host:
                notes[SWEPT, other] |= success
                notes[FAILED, other] = not success
                notes[LAST_TARGET, other] = True
        return
    notes[FAILED, host] = not success
    notes[LAST_TARGET, host] = True
    if move == Move.SCAN:
        notes[SCANNED, host] = state.seen_ports != 0
        for rank in range(len(notes) - FIRST_PORT):
            notes[FIRST_PORT + rank, host] = state.seen_ports >> rank & 1
    elif move == Move.EXPLOIT:
        notes[SESSION, host] |= success
        notes[EVER_SESSION, host] |= success
    else:
        notes[SESSION, host] = success
        notes[ROOT, host] = success & (notes[ROOT, host] | (move == Move.ESCALATE))
        notes[EVER_ROOT, host] |= notes[ROOT, host]
        notes[IMPACTED, host] = success & (notes[IMPACTED, host] | (move == Move.IMPACT))


@entry_point
def update(
    settings: Table, facts: Table, subnets: Table, episodes: Table, hosts: Table,
    notes: Table, masks: Table, streams: Table, env_indices: Table,
) -> None:  # fmt: skip
    """Bring these environments' notes and action masks up to date after a step or a reset, and draw their numbers.

    The masks follow the order of `Cage2.red_actions`.
    """
    count = len(facts)
    first_scan = 1 + len(subnets)
    for env_index in env_indices:
        episode, own, mask, stream = episodes[env_index], notes[env_index], masks[env_index], streams[env_index]
        for host in range(count):
            own[LAST_TARGET, host] = False
        target = episode.target
        if episode.step == 0:
            own[:] = False
            mask[:] = False
            mask[0] = True
            target = settings[0].foothold
            own[SESSION, target] = own[EVER_SESSION, target] = own[ROOT, target] = own[EVER_ROOT, target] = True
            stream.rng = episode.seed ^ ATTACKERS_STREAM
        elif episode.move != Move.SLEEP:
            note_outcome(facts, episode, hosts[env_index, target], own)
        if (episode.step == 0) | (episode.move == Move.SWEEP) | (episode.move == Move.ESCALATE):
            for place in range(len(subnets)):
                mask[1 + place] = hosts[env_index, subnets[place]].subnet_known
            for host in range(count):
                own[KNOWN, host] = mask[first_scan + host] = hosts[env_index, host].address_known
        mask[first_scan + count + target] = own[SCANNED, target]
        mask[first_scan + 2 * count + target] = own[EVER_SESSION, target]
        mask[first_scan + 3 * count] = own[EVER_ROOT, settings[0].critical]
        stream.drawn = np.float64(random_bits(stream) >> np.uint64(11)) * 2.0**-53
