"""The raw evidence of the latest step: what blue's monitoring holds before it is reduced to an observation."""

from __future__ import annotations

from dataclasses import dataclass, field
from ipaddress import IPv4Address
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...protocols import NOTHING
from .scenario import Scenario
from .state import SimState
from .terms import CMD_FILE, ESCALATE_FILE, EXPLOITS, LOGIN_ATTEMPTS, RANK_OF_PORT, SHELL_PORT, Trace

if TYPE_CHECKING:
    from .game import Cage2

HIGH_PORTS = (49152, 60000)
PROCESS_IDS = (1, 32768)


class Connection(NamedTuple):
    """A network connection that blue's monitoring recorded on a host."""

    local_port: int
    remote_address: str
    remote_port: int | None
    pid: int | None = None


class Process(NamedTuple):
    """A process that has just started on a host."""

    pid: int
    account: str
    service: str


class File(NamedTuple):
    """A file that Analyse found. Red's files are unsigned, and their density is that of packed code."""

    name: str
    folder: str
    signed: bool = False
    density: float = 0.9


@dataclass
class HostEvidence:
    """Everything that blue's monitoring recorded on one host in one step."""

    address: str
    connections: list[Connection] = field(default_factory=list)
    processes: list[Process] = field(default_factory=list)
    files: list[File] = field(default_factory=list)


def addresses(scenario: Scenario, seed: int) -> dict[str, str]:
    """Return each host's address in the episode with this seed.

    Each subnet is a random /28 in 10.0.0.0/16, or a larger block if it needs one.
    """
    rng = np.random.default_rng(seed)
    block = max(16, 1 << (max(len(subnet.hosts) for subnet in scenario.subnets.values()) + 1).bit_length())
    blocks = rng.choice(max((1 << 16) // block, len(scenario.subnets)), len(scenario.subnets), replace=False)
    return {
        host: str(IPv4Address("10.0.0.1") + int(start * block + offset))
        for subnet, start in zip(scenario.subnets.values(), blocks, strict=True)
        for host, offset in zip(subnet.hosts, rng.permutation(block - 2), strict=False)
    }


def gather(game: Cage2, state: SimState, env_index: int) -> dict[str, HostEvidence]:
    """Return the evidence on each host of one environment.

    Ports and process ids come from a random stream of their own, so looking at the evidence never changes the episode.
    """
    scenario = game.scenario
    episode = state.episodes[env_index]
    address = addresses(scenario, int(episode["seed"]))
    evidence = [HostEvidence(address[name]) for name in scenario.hosts]
    rng = np.random.default_rng([int(episode["seed"]), int(episode["step"]), 1])
    source = address[scenario.foothold]

    def inbound(host: int, ports: list[int]) -> None:
        evidence[host].connections += [Connection(port, source, int(rng.integers(*HIGH_PORTS))) for port in ports]

    if episode["green"] != NOTHING:
        inbound(episode["green"], _listening(scenario, state, env_index, episode["green"]))
    target = episode["target"]
    port = EXPLOITS[episode["exploit"]].port
    match Trace(episode["trace"]):
        case Trace.SCAN:
            inbound(target, _listening(scenario, state, env_index, target))
        case Trace.CONNECTION:
            inbound(target, [port])
        case Trace.SHELL:
            inbound(target, [port])
            shell = Connection(int(rng.integers(*HIGH_PORTS)), source, SHELL_PORT, int(rng.integers(*PROCESS_IDS)))
            evidence[target].connections.append(shell)
        case Trace.DECOY_HIT:
            inbound(target, [port])
            evidence[target].connections.append(Connection(port, source, None))
        case Trace.FAILED_LOGINS:
            inbound(target, [port] * LOGIN_ATTEMPTS)
        case Trace.LOGIN:
            inbound(target, [port] * (LOGIN_ATTEMPTS + 1))

    action = game.actions[episode["action"]]
    windows = scenario.hosts[scenario.host_names[action.host]].os == "windows"
    if episode["placed"] and action.decoy:
        process = Process(int(rng.integers(*PROCESS_IDS)), "SYSTEM" if windows else "root", action.decoy.service)
        evidence[action.host].processes.append(process)
    for bit, name in ((CMD_FILE, "cmd"), (ESCALATE_FILE, "escalate")):
        if episode["found"] & bit:
            file = File(f"{name}.exe", "C:\\temp\\") if windows else File(f"{name}.sh", "/tmp/")
            evidence[action.host].files.append(file)
    return dict(zip(scenario.hosts, evidence, strict=True))


def _listening(scenario: Scenario, state: SimState, env_index: int, host: int) -> list[int]:
    """Return the ports of a host's real listeners, and then those of its decoys in the order they were laid."""
    # Only port 80 can hold several decoys, so it takes every place that no other port claims.
    decoys = [80] * int(state.hosts["decoy_count"][env_index, host])
    for port, rank in RANK_OF_PORT.items():
        if state.hosts["decoy_ports"][env_index, host] >> rank & 1:
            decoys[state.decoy_places[env_index, host, rank]] = port
    return [service.port for service in scenario.hosts[scenario.host_names[host]].services] + decoys
