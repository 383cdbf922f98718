"""Reads the dictionary observation that the original gives a blue agent."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...errors import InputError
from .evidence import AgentEvidence, Decoy, Record
from .terms import Subnet

# The original's names of the subnets, in the order of `Subnet`.
SUBNET_NAMES = (
    "admin_network",
    "contractor_network",
    "internet",
    "office_network",
    "operational_zone_a",
    "operational_zone_b",
    "public_access_zone",
    "restricted_zone_a",
    "restricted_zone_b",
)
_HOST_NAME = re.compile(rf"({'|'.join(SUBNET_NAMES)})_subnet_(router|server_host_[0-5]|user_host_\d)")
_STATUSES = {"UNKNOWN": "unknown", "IN_PROGRESS": "in_progress", "TRUE": "succeeded", "FALSE": "failed"}
_NOT_HOSTS = ("success", "action", "message")
SSH_PORT, REFUSED_PORT, FIRST_HIGH_PORT, LOGIN_ATTEMPTS = 22, 8800, 49152, 10


class _Connection(NamedTuple):
    local_address: str | None
    local_port: int | None
    remote_address: str | None
    remote_port: int | None

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> "_Connection":
        local, remote = (str(entry[key]) if key in entry else None for key in ("local_address", "remote_address"))
        return cls(local, entry.get("local_port"), remote, entry.get("remote_port"))


def our_name(host: str) -> str:
    """Return our name for one of the original's hosts or routers."""
    if not (match := _HOST_NAME.fullmatch(str(host))):
        raise InputError(f"evidence: CAGE 4 has no host {host!r}. Give the dictionary of a blue agent.")
    return f"{Subnet(SUBNET_NAMES.index(match[1])).name}-{match[2].replace('_host_', '').title()}"


def read(observation: Mapping[str, Any], addresses: dict[str, str]) -> AgentEvidence:
    """Return the evidence in one agent's dictionary.

    Only the dictionary at reset lists the agent's hosts. It fills `addresses`, which the later steps must be given.
    """
    hosts = {our_name(name): entry for name, entry in observation.items() if name not in _NOT_HOSTS}
    at_start = any("Sessions" in entry for entry in hosts.values())
    success = observation["success"]
    status = _STATUSES[str(getattr(success, "name", success)).upper()]
    if at_start:
        addresses.clear()
        addresses.update({name: str(entry["Interface"][0]["ip_address"]) for name, entry in hosts.items()})
        return AgentEvidence(status, dict(addresses), at_start)
    if not addresses:
        raise InputError(
            "evidence: only the original's dictionary at reset lists the hosts and their addresses, so pass that one "
            "first. Call the agent's reset() before it, and not after."
        )
    evidence = AgentEvidence(status, dict(addresses))
    for name, entry in hosts.items():
        if name not in addresses:
            raise InputError(f"evidence: {name} was not among this agent's hosts at reset. Is it another agent's?")
        _read_host(evidence, name, entry)
    evidence.events.sort(key=str)
    return evidence


def _read_host(evidence: AgentEvidence, host: str, entry: Mapping[str, Any]) -> None:
    if files := sorted({file["File Name"] for file in entry.get("Files", ())}):
        evidence.files[host] = tuple(files)
    connections: Counter[_Connection] = Counter()
    broken_into = False
    for process in entry.get("Processes", ()):
        if "service_name" in process:
            evidence.decoy = Decoy(host, process["service_name"].replace("apache2", "apache"), int(process["PID"]))
        elif "PID" in process:
            evidence.events.append(Record("new_process", host, pid=int(process["PID"])))
            broken_into = True
        else:
            connections.update(map(_Connection.of, process["Connections"]))
    evidence.events += _records(host, connections, broken_into)


def _records(host: str, connections: Counter[_Connection], broken_into: bool) -> Iterator[Record]:
    """Tell a host's connections apart. The original lists them all once more each time that it is asked for them."""
    inbound: defaultdict[tuple[str | None, str | None], dict[int, int]] = defaultdict(dict)
    for (local, port, remote, remote_port), times in connections.items():
        if remote is None:
            yield Record("high_port_process", host)
        elif port is not None:
            inbound[remote, local][port] = times
        elif remote_port == SSH_PORT:
            yield Record("ssh_traffic", host, remote, local, (SSH_PORT,))
        elif remote_port == REFUSED_PORT:
            yield Record("refused_connection", host, remote, local)
        else:
            # This is the one record in which the original gives the visitor's address as the local one.
            yield Record("high_port_connection", host, local, remote)
    # An ssh exploit's ten connections are all alike, and it always starts a process. A scan makes one to each port.
    logins = max([LOGIN_ATTEMPTS, *connections.values()]) if broken_into else None
    for (source, target), times_by_port in inbound.items():
        ports = tuple(sorted(port for port in times_by_port if port < FIRST_HIGH_PORT))
        if len(ports) < len(times_by_port):
            yield Record("decoy_connection", host, source, target, ports)
        else:
            yield Record("ssh_logins" if times_by_port == {SSH_PORT: logins} else "scan", host, source, target, ports)
