"""Turns the kernel's records of the latest step into each agent's readable evidence."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...protocols import NOTHING, Game
from . import state
from .evidence import FILE_NAMES, AgentEvidence, Decoy, Record
from .terms import DEFENDER, HOSTS, PORTS, SLOTS, SUBNETS, ZONES, Event, Service, Status, Subnet

_FIRST_PIDS = (1000, 10000)


class Details(NamedTuple):
    """What no rule reads: each slot's and each router's address, and the highest pid on each host at the start."""

    addresses: list[str]
    routers: list[str]
    pids: list[int]


@lru_cache(maxsize=4096)
def draw_details(seed: int) -> Details:
    """Draw an episode's details from a stream of their own, so that they tell nothing of its network.

    Each subnet is a random /24 in 10.0.0.0/16.
    """
    rng = np.random.default_rng([seed, 1])
    blocks = [
        [f"10.0.{block}.{1 + place}" for place in rng.choice(254, SLOTS + 1, replace=False)]
        for block in rng.choice(256, SUBNETS, replace=False)
    ]
    addresses = [address for block in blocks for address in block[:SLOTS]]
    return Details(addresses, [block[SLOTS] for block in blocks], rng.integers(*_FIRST_PIDS, HOSTS).tolist())


def _router(subnet: int) -> str:
    return f"{Subnet(subnet).name}-Router"


def gather(game: Game, scene: state.Record, details: Details) -> dict[str, AgentEvidence]:
    """Return each agent's evidence in one environment."""
    names, present = game.host_names, scene["hosts"]["services"].tolist()
    team = []
    for zones, status in zip(ZONES, scene["blue_jobs"]["status"].tolist(), strict=True):
        own = [host for zone in zones for host in range(SLOTS * zone, SLOTS * (zone + 1)) if present[host]]
        addresses = {names[host]: details.addresses[host] for host in own}
        addresses |= {_router(zone): details.routers[zone] for zone in zones}
        team.append(AgentEvidence(Status(status).name.lower(), addresses, at_start=bool(scene["step"] == 0)))
    for event, host, other, detail in scene["records"][: scene["record_count"]].tolist():
        if DEFENDER[host // SLOTS] == NOTHING:
            continue
        evidence = team[DEFENDER[host // SLOTS]]
        if event == Event.FILES:
            evidence.files[names[host]] = tuple(name for bit, name in enumerate(FILE_NAMES) if detail >> bit & 1)
        elif event == Event.DECOY_LAID:
            evidence.decoy = Decoy(names[host], Service(other).name.lower(), details.pids[host] + detail)
        else:
            evidence.events.append(_record(details, names[host], Event(event), host, other, detail))
    # The kernel's order would hint at which subnet a foreign address lies in.
    for evidence in team:
        evidence.events.sort(key=str)
    return dict(zip(game.agents, team, strict=True))


def _record(details: Details, name: str, event: Event, host: int, other: int, detail: int) -> Record:
    kind, source, target = event.name.lower(), details.addresses[other], details.addresses[host]
    match event:
        case Event.SCAN:
            ports = sorted({port for service, port in enumerate(PORTS) if detail >> service & 1})
            return Record(kind, name, source, target, tuple(ports))
        case Event.SSH_LOGINS:
            return Record(kind, name, source, target, (PORTS[Service.SSH],))
        case Event.SSH_TRAFFIC | Event.ROUTED_SSH:
            seen_on = _router(host // SLOTS) if event == Event.ROUTED_SSH else name
            return Record("ssh_traffic", seen_on, source, details.addresses[detail], (PORTS[Service.SSH],))
        case Event.DECOY_CONNECTION:
            return Record(kind, name, source, target, (detail,))
        case Event.NEW_PROCESS:
            return Record(kind, name, pid=details.pids[host] + detail)
        case Event.HIGH_PORT_PROCESS:
            return Record(kind, name)
        case _:
            return Record(kind, name, source, target)
