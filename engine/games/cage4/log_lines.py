"""Puts the counts of one host's records into words. They say what was recorded, and give no verdict."""

from collections.abc import Sequence

from .terms import Field

ENTRIES = {
    Field.SCANS: "a connection to each of one or more listening ports, from one address",
    Field.SSH_LOGINS: "10 connections to port 22 from one address",
    Field.DECOY_CONNECTIONS: "2 connections from one address, the first to a decoy's port",
    Field.HIGH_PORT_CONNECTIONS: "1 connection, with a remote port of 49152 or more",
    Field.REFUSED_CONNECTIONS: "1 connection, with remote port 8800",
    Field.NEW_PROCESSES: "a new process, with its pid",
    Field.HIGH_PORT_PROCESSES: "a process with no pid, on a local port of 49152 or more",
    Field.SCANS_MADE: "its address is the source of connections to a host's listening ports",
    Field.SSH_LOGINS_MADE: "its address is the source of connections to a host's port 22",
    Field.DECOY_CONNECTIONS_MADE: "its address is the source of connections to a decoy's port",
    Field.CMD_FILES: "unsigned, packed file found: /tmp/cmd.sh",
    Field.ESCALATE_FILES: "unsigned, packed file found: /tmp/escalate.sh",
}


def describe_records(counts: Sequence[int]) -> list[str]:
    """Return a line for each kind of record. Being on the list of hosts is not an event, so it gets none."""
    return [
        entry if counts[field] == 1 else f"{entry} ({counts[field]} times)"
        for field, entry in ENTRIES.items()
        if counts[field]
    ]
