"""Puts blue's raw evidence into words. A line says what was recorded, and never what it means."""

from collections.abc import Sequence

from .terms import (
    CMD_FOUND,
    ESCALATE_FOUND,
    EXPLOITS,
    NEW_PROCESS,
    NO_REMOTE_PORT,
    OTHER_PORTS,
    OUT_TO_4444,
    SHELL_PORT,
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
