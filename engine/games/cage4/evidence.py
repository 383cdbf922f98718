"""One agent's raw evidence of one step, in a form that a person can read, and the counts that a view reads of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .terms import Field

FILE_NAMES = ("cmd.sh", "escalate.sh")
# By kind of record: the field that counts it on its host, and the field that marks its source.
FIELDS = {
    "scan": (Field.SCANS, Field.SCANS_MADE),
    "ssh_logins": (Field.SSH_LOGINS, Field.SSH_LOGINS_MADE),
    "ssh_traffic": (None, Field.SSH_LOGINS_MADE),
    "decoy_connection": (Field.DECOY_CONNECTIONS, Field.DECOY_CONNECTIONS_MADE),
    "high_port_connection": (Field.HIGH_PORT_CONNECTIONS, None),
    "refused_connection": (Field.REFUSED_CONNECTIONS, None),
    "new_process": (Field.NEW_PROCESSES, None),
    "high_port_process": (Field.HIGH_PORT_PROCESSES, None),
}


class Record(NamedTuple):
    """Something that one of the agent's hosts or routers recorded. `source` and `target` are addresses."""

    kind: str  # a key of FIELDS
    host: str
    source: str | None = None
    target: str | None = None
    ports: tuple[int, ...] = ()  # the services' ports that were touched; a high port is left out
    pid: int | None = None


class Decoy(NamedTuple):
    """A decoy that has just been laid."""

    host: str
    service: str
    pid: int


@dataclass
class AgentEvidence:
    """All that one agent is told after a step. It knows the addresses of its own hosts and routers, and no others."""

    status: str  # of its job: unknown, in_progress, succeeded or failed
    addresses: dict[str, str]
    at_start: bool = False  # no step has been played yet
    events: list[Record] = field(default_factory=list)
    files: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by host, what Analyse found in /tmp/
    decoy: Decoy | None = None

    def host_at(self, address: str | None) -> str | None:
        """Return the name of the agent's own host or router that has this address, if one has."""
        return next((host for host, own in self.addresses.items() if own == address), None)


def count(host_names: Sequence[str], evidence: AgentEvidence) -> NDArray[np.uint8]:
    """Return the evidence as counts in `[hosts, fields]`. A router has no counts of its own."""
    counts = np.zeros((len(host_names), len(Field)), np.uint8)
    for host in evidence.addresses if evidence.at_start else ():
        if host in host_names:
            counts[host_names.index(host), Field.LISTED] = 1
    for record in evidence.events:
        on_host, on_source = FIELDS[record.kind]
        if on_host is not None:
            counts[host_names.index(record.host), on_host] += 1
        if on_source is not None and (source := evidence.host_at(record.source)):
            counts[host_names.index(source), on_source] = 1
    for host, files in evidence.files.items():
        counts[host_names.index(host), [Field.CMD_FILES, Field.ESCALATE_FILES]] = [name in files for name in FILE_NAMES]
    return counts
