"""Blue's raw evidence: counting each step's records, and telling from the counts what kind of event left them.

`write_evidence` reads the true state, as the monitoring itself does. `read_alert` is given only what blue knows.
"""

import numpy as np

from ....protocols import NOTHING
from ...jit import entry_point, rule
from ..state import Record, Table
from ..terms import (
    CMD_FILE,
    CMD_FOUND,
    ESCALATE_FILE,
    ESCALATE_FOUND,
    LOGIN_ATTEMPTS,
    MOST_RECORDS,
    NEW_PROCESS,
    NO_REMOTE_PORT,
    OTHER_PORTS,
    OUT_TO_4444,
    RANK_OF_PORT,
    Trace,
)
from .monitor import RECORDS
from .red import PORT_COUNT, SSH

HTTP = RANK_OF_PORT[80]


@rule
def listeners_on(field: int, fact: Record, decoy_ports: int, decoy_count: int) -> int:
    """Return how many listeners, real or decoy, a scan finds on a field's port. Only port 80 takes several decoys."""
    decoys = np.int64(decoy_ports >> field & 1)
    if field == HTTP:
        decoys += np.int64(decoy_count) - np.int64(PORT_COUNT[decoy_ports])
    return int(np.int64(fact.listening[field]) + decoys)


@rule
def add(counts: Table, field: int, records: int) -> None:
    counts[field] = min(np.int64(counts[field]) + records, MOST_RECORDS)


@rule
def add_scan(counts: Table, fact: Record, state: Record) -> None:
    for field in range(OTHER_PORTS + 1):
        add(counts, field, listeners_on(field, fact, state.decoy_ports, state.decoy_count))


@rule
def write_records(facts: Table, actions: Table, episode: Record, hosts: Table, evidence: Table) -> None:
    """Count the records of one environment's latest step into `evidence[host, field]`, which is all 0."""
    if episode.green != NOTHING:
        add_scan(evidence[episode.green], facts[episode.green], hosts[episode.green])
    target, trace = episode.target, episode.trace
    if trace == Trace.SCAN:
        add_scan(evidence[target], facts[target], hosts[target])
    elif trace != Trace.NONE:
        shell = np.int64(trace == Trace.SHELL)
        add(evidence[target], episode.exploit, RECORDS[trace] - shell)
        evidence[target, OUT_TO_4444] = shell
        evidence[target, NO_REMOTE_PORT] = trace == Trace.DECOY_HIT
    acted_on = evidence[actions[episode.action].host]
    acted_on[NEW_PROCESS] = episode.placed
    acted_on[CMD_FOUND] = episode.found & CMD_FILE != 0
    acted_on[ESCALATE_FOUND] = episode.found & ESCALATE_FILE != 0


@entry_point
def write_evidence(facts: Table, actions: Table, episodes: Table, hosts: Table, evidence: Table) -> None:
    """Count the records of the latest step into `evidence[env_index, host, field]`, which is all 0."""
    for env_index in range(len(episodes)):
        write_records(facts, actions, episodes[env_index], hosts[env_index], evidence[env_index])


@rule
def read_alert(counts: Table, fact: Record, known: Record) -> tuple[int, int, int]:
    """Take a host's records apart, given its listeners and the decoys that blue has laid there.

    Return how many scans they hold, the kind of `Trace` that is left over, and the rank of that trace's port. On a host
    with a single listener, a lone connection cannot be told from a scan, and counts as one.
    """
    logins = counts[SSH] >= LOGIN_ATTEMPTS
    scans = MOST_RECORDS
    for field in range(OTHER_PORTS + 1):
        listeners = listeners_on(field, fact, known.decoys, known.decoy_count)
        if listeners > 0 and not (logins and field == SSH):
            scans = min(scans, int(np.int64(counts[field])) // listeners)
    if scans == MOST_RECORDS:  # the host listens only for SSH, so a twelfth connection is the only sign of a scan
        scans = int(counts[SSH] > LOGIN_ATTEMPTS + 1)
    rank = most = 0
    for field in range(OTHER_PORTS):
        left = int(np.int64(counts[field])) - scans * listeners_on(field, fact, known.decoys, known.decoy_count)
        if left > most or (most == 0 and counts[field] > counts[rank]):
            rank, most = field, left
    if counts[OUT_TO_4444]:
        trace = Trace.SHELL.value
    elif counts[NO_REMOTE_PORT]:
        trace = Trace.DECOY_HIT.value
    elif logins:
        trace = Trace.LOGIN.value if most > LOGIN_ATTEMPTS else Trace.FAILED_LOGINS.value
    else:
        trace = Trace.CONNECTION.value if most > 0 else Trace.NONE.value
    if most == 0 and trace != Trace.NONE:  # the exploit's own connection was taken for a scan of the only listener
        scans = max(scans - 1, 0)  # On the emulator that connection's record may be missing.
    return scans, trace, rank
