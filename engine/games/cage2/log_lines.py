"""Puts blue's raw evidence into words. A line says what was recorded, and never what it means."""

from collections.abc import Sequence

import numpy as np

from ...protocols import Array
from .terms import (
    CMD_FOUND,
    ESCALATE_FOUND,
    EXPLOITS,
    LOGIN_ATTEMPTS,
    NEW_PROCESS,
    NO_REMOTE_PORT,
    OTHER_PORTS,
    OUT_TO_4444,
    SHELL_PORT,
    Trace,
)

_OTHER_RECORDS = {
    NO_REMOTE_PORT: "one of these has no remote port",
    OUT_TO_4444: f"a new process connected out to port {SHELL_PORT}",
    NEW_PROCESS: "our decoy started",
    CMD_FOUND: "unsigned, packed file found: cmd",
    ESCALATE_FOUND: "unsigned, packed file found: escalate",
}


def describe_records(counts: Sequence[int]) -> list[str]:
    """Return a line for the connections among one host's counts, and one for each other kind of record."""
    by_port = sorted((exploit.port, count) for exploit, count in zip(EXPLOITS, counts, strict=False) if count)
    total = sum(counts[: OTHER_PORTS + 1])
    ports = [str(port) if count in (1, total) else f"{port} ({count} times)" for port, count in by_port]
    if counts[OTHER_PORTS]:
        ports.append("other")
    lines = []
    if total:
        connections = "1 connection" if total == 1 else f"{total} connections"
        lines.append(f"{connections} in, to {'port' if len(ports) == 1 else 'ports'} {', '.join(ports)}")
    return lines + [line for field, line in _OTHER_RECORDS.items() if counts[field]]


# A host's standing log is one of these entries. They name no port or address, so all hosts on any network share them.
# An alert's entry has the number of its `Trace`, and the last two follow on from those.
FILES, CLEANED = len(Trace), len(Trace) + 1
ENTRIES: dict[int, tuple[str, ...]] = {
    Trace.NONE: (),
    Trace.SCAN: ("One address touched each open port once, and no session was opened.",),
    Trace.CONNECTION: ("One address sent a single request to one service.",),
    Trace.SHELL: (
        "One address sent a request to a service.",
        f"A new process then connected back to that address on port {SHELL_PORT}.",
    ),
    Trace.DECOY_HIT: ("One address connected twice to our decoy service.", "No process started."),
    Trace.FAILED_LOGINS: (f"{LOGIN_ATTEMPTS} failed SSH logins from one address, and no successful login.",),
    Trace.LOGIN: (f"{LOGIN_ATTEMPTS} failed SSH logins from one address.", "That address then logged in successfully."),
    FILES: ("A search of the disk found an unsigned, packed executable in the temp folder.",),
    CLEANED: ("We ended the suspicious processes. No entries since.",),
}


def standing_entries(memory: Array, step: int) -> Array:
    """Return the entry that stands in each host's log, given blue's memory after so many steps.

    It is the latest of three things since the host was restored: an alert, a find by Analyse, and blue's own Remove
    after either. If there is none, it is a scan in the step just played, or else nothing.
    """
    alerted = np.where(memory["alert"] > 0, memory["last_alert"], 0)
    found = np.where(memory["files"] > 0, memory["last_analysed"], 0)
    scanned = memory["last_scanned"] == max(step, 1)
    entries = np.where(found > alerted, FILES, np.where(alerted > 0, memory["alert"], scanned * Trace.SCAN))
    # Blue moves before red, so an alert in the step of a Remove came after it.
    latest = np.maximum(alerted, found)
    return np.where((latest > 0) & (memory["last_removed"] > latest), CLEANED, entries)
