"""Puts the counts of one host's records into words. They say what was recorded, and give no verdict."""

from collections.abc import Sequence

from .terms import Field

ENTRIES = {
    Field.SCANS: "a connection to each of several ports from one address, all closed at once",
    Field.SSH_LOGINS: "10 SSH login attempts from one address",
    Field.DECOY_CONNECTIONS: "2 connections from one address to a decoy service",
    Field.HIGH_PORT_CONNECTIONS: "1 connection from a user's machine",
    Field.REFUSED_CONNECTIONS: "1 connection from a user's machine, refused by the firewall",
    Field.NEW_PROCESSES: "a new shell process, started by a remote connection",
    Field.HIGH_PORT_PROCESSES: "a user's program opened a high local port",
    Field.SCANS_MADE: "this machine probed the ports of a machine on the network",
    Field.SSH_LOGINS_MADE: "this machine made 10 SSH login attempts on a machine on the network",
    Field.DECOY_CONNECTIONS_MADE: "this machine connected to a decoy service",
    Field.CMD_FILES: "a new file, /tmp/cmd.sh",
    Field.ESCALATE_FILES: "a new file, /tmp/escalate.sh",
}


def describe_records(counts: Sequence[int]) -> list[str]:
    """Return a line for each kind of record. Being on the list of hosts is not an event, so it gets none."""
    return [
        entry if counts[field] == 1 else f"{entry} ({counts[field]} times)"
        for field, entry in ENTRIES.items()
        if counts[field]
    ]
