"""Counts the records that a user hands in: Gymnasium's `evidence()`, or CybORG's observation for blue."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError, suggest
from .evidence import HostEvidence
from .terms import (
    CMD_FOUND,
    ESCALATE_FOUND,
    EVIDENCE_FIELDS,
    MOST_RECORDS,
    NEW_PROCESS,
    NO_REMOTE_PORT,
    OTHER_PORTS,
    OUT_TO_4444,
    RANK_OF_PORT,
    SHELL_PORT,
)

_FIELD_OF_FILE = {"cmd": CMD_FOUND, "escalate": ESCALATE_FOUND}
_CYBORG_KEYS = {"Processes", "Files", "Interface", "System info", "Sessions", "User Info"}


def count_records(host_names: Sequence[str], records: Mapping[Any, Any]) -> NDArray[np.uint8]:
    """Return one step's records, which are given by host, as counts in `[hosts, fields]`."""
    if not records:
        raise InputError(
            "evidence: this dictionary is empty. Even at a quiet step, ours has each host and CybORG's has `success`."
        )
    counts = np.zeros((len(host_names), len(EVIDENCE_FIELDS)), np.int64)
    for name, host in records.items():
        if name == "success":  # CybORG says here whether blue's own action worked
            continue
        if name not in host_names:
            raise InputError(f"evidence: this network has no host {name!r}. {suggest(str(name), host_names)}")
        try:
            fields = list(_our_fields(host) if isinstance(host, HostEvidence) else _cyborg_fields(host))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"evidence: the entry for {name} is neither from an environment's evidence() nor from CybORG's raw "
                f"observation for blue ({type(error).__name__}: {error})."
            ) from None
        np.add.at(counts[host_names.index(name)], fields, 1)
    # The remaining fields only say whether there was such a record.
    counts[:, NO_REMOTE_PORT:] = counts[:, NO_REMOTE_PORT:] > 0
    return np.minimum(counts, MOST_RECORDS).astype(np.uint8)


def _our_fields(host: HostEvidence) -> Iterator[int]:
    for connection in host.connections:
        yield from _connection_fields(connection.local_port, connection.remote_port)
    for _ in host.processes:
        yield NEW_PROCESS
    for file in host.files:
        yield from _file_fields(file.name)


def _cyborg_fields(host: Mapping[str, Any]) -> Iterator[int]:
    """Yield the field of each record. At a reset CybORG lists the host's accounts and sessions, which are no events."""
    if host.keys() and not host.keys() & _CYBORG_KEYS:
        raise ValueError(f"it has none of the keys {', '.join(sorted(_CYBORG_KEYS))}")
    for process in host.get("Processes", ()):
        for connection in process.get("Connections", ()):
            yield from _connection_fields(connection["local_port"], connection.get("remote_port"))
        if "Service Name" in process:
            yield NEW_PROCESS
    for file in host.get("Files", ()):
        yield from _file_fields(file["File Name"])


def _connection_fields(local_port: int, remote_port: int | None) -> Iterator[int]:
    if remote_port is None:
        yield NO_REMOTE_PORT
    elif int(remote_port) == SHELL_PORT:
        yield OUT_TO_4444
        return
    yield RANK_OF_PORT.get(int(local_port), OTHER_PORTS)


def _file_fields(name: str) -> Iterator[int]:
    if (stem := name.partition(".")[0]) in _FIELD_OF_FILE:
        yield _FIELD_OF_FILE[stem]
