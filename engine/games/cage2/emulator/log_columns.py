"""What the log keeps of the range in each state, as JSON by host, and how it is read back and put into words."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct, structs

from ....errors import listed
from ..evidence import Connection, HostEvidence
from ..terms import SHELL_PORT
from .gap import Gap
from .inside.messages import Machine


class Measured(Struct, frozen=True):
    """One state of the range, by host. Blue may know the first two fields. A host with no records has no entry."""

    addresses: dict[str, str] = {}
    records: dict[str, HostEvidence] = {}  # those that reached blue in the step before
    written: dict[str, HostEvidence] = {}  # those that the hosts wrote in that step, before any was delayed or lost
    machines: dict[str, Machine] = {}

    def missing(self, host: str) -> HostEvidence | None:
        """Return whatever a host wrote in that step that was lost, or is still on its way to blue."""
        return _beyond(self.written.get(host), self.records.get(host))

    def late(self, host: str) -> HostEvidence | None:
        """Return whatever reached blue from a host in that step that was written in an earlier one."""
        return _beyond(self.records.get(host), self.written.get(host))


EMULATOR_COLUMNS = Measured.__struct_fields__


def as_columns(
    records: Mapping[str, HostEvidence], written: Mapping[str, HostEvidence], machines: dict[str, Machine]
) -> dict[str, str]:
    """Return the text of each of the `EMULATOR_COLUMNS`, given an entry for every host."""
    addresses = {name: machine.address for name, machine in machines.items()}
    measured = Measured(addresses, _not_empty(records), _not_empty(written), machines)
    return {name: msgspec.json.encode(value).decode() for name, value in structs.asdict(measured).items()}


def _not_empty(by_host: Mapping[str, HostEvidence]) -> dict[str, HostEvidence]:
    return {name: seen for name, seen in by_host.items() if _has_records(seen)}


def _has_records(seen: HostEvidence) -> bool:
    return bool(seen.connections or seen.processes or seen.files)


def _beyond(these: HostEvidence | None, those: HostEvidence | None) -> HostEvidence | None:
    """Return the records among `these` that are not among `those`, if there are any."""
    if these is None or those is None:
        return these
    others = HostEvidence(
        these.address,
        list((Counter(these.connections) - Counter(those.connections)).elements()),
        [process for process in these.processes if process not in those.processes],
        [file for file in these.files if file not in those.files],
    )
    return others if _has_records(others) else None


def read_measured(columns: Mapping[str, str | None]) -> Measured:
    """Decode some of the `EMULATOR_COLUMNS`. A null one stays empty, and a damaged one is a `ValueError`."""
    decoded = {name: msgspec.json.decode(text) for name, text in columns.items() if text is not None}
    return msgspec.convert(decoded, Measured)


def faults_in(measured: Measured, gap: Gap, foothold: str, touched: Sequence[str | None]) -> str:
    """Say what befell the range in a step that the simulator has no rule for, if anything did.

    Red and green connect only from the foothold, and only to the hosts that they `touched`.
    """
    visited = [
        host
        for host, written in measured.written.items()
        if any(
            host not in touched or each.remote_address != measured.addresses[foothold] for each in written.connections
        )
    ]
    fate = " or ".join(word for word, chance in (("lost", gap.lost_records), ("held up", gap.late_records)) if chance)
    by_wording = {
        f"records from {{}} were {fate}": [host for host in measured.written if measured.missing(host)],
        "late records came from {}": [host for host in measured.records if measured.late(host)],
        "background traffic reached {}": visited if gap.background_traffic else [],
        "a Restore kept {} off": [host for host, machine in measured.machines.items() if not machine.running],
    }
    return "; ".join(wording.format(listed(hosts)) for wording, hosts in by_wording.items() if hosts)


def record_lines(measured: Measured, host: str) -> list[str]:
    """Say what reached blue from a host, with the real addresses and processes, and with no verdict."""
    seen = measured.records[host]
    names = {address: f"{address} ({name})" for name, address in measured.addresses.items()}
    inbound = defaultdict[str, list[Connection]](list)
    others = []
    for connection in seen.connections:
        if connection.remote_port == SHELL_PORT:
            process = "a new process" if connection.pid is None else f"process {connection.pid}"
            others.append(f"{process} connected out to {connection.remote_address}:{SHELL_PORT}")
        else:
            inbound[connection.remote_address].append(connection)
    others += [f"our decoy {process.service} started, as process {process.pid}" for process in seen.processes]
    others += [f"unsigned, packed file found: {file.folder}{file.name}" for file in seen.files]
    return [_describe_inbound(names.get(peer, peer), connections) for peer, connections in inbound.items()] + others


def _describe_inbound(peer: str, connections: Sequence[Connection]) -> str:
    by_port = sorted(Counter(connection.local_port for connection in connections).items())
    ports = ", ".join(
        str(port) if count in (1, len(connections)) else f"{port} ({count} times)" for port, count in by_port
    )
    count = "1 connection" if len(connections) == 1 else f"{len(connections)} connections"
    line = f"{count} from {peer} to {'port' if len(by_port) == 1 else 'ports'} {ports}"
    portless = sum(connection.remote_port is None for connection in connections)
    return f"{line}; {portless} with no remote port" if portless else line
