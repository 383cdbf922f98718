"""Generates networks that differ from the official one: in their subnets, their routes and their hosts' services.

The first subnet holds workstations, and the last holds the critical server. Each subnet between them has a pivot, which
reveals a host in a later one. A pivot may skip subnets, so routes differ in depth and some subnets lie on none.
"""

import random
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ..scenario import Host, Scenario, Subnet
from .generator import pick, require_size

MOST_SUBNETS = 8
Tier = Literal["user", "enterprise", "operational", "none"]


class Service(NamedTuple):
    """The listeners of one service, and the chance that a workstation runs it and that a server does."""

    listeners: tuple[str, ...]
    on_workstation: float
    on_server: float


SERVICES = {
    "windows": (
        Service(("22/ssh/user",), 0.6, 0.8),
        Service(("21/ftp/root",), 0.3, 0.05),
        Service(("139/smb/root", "445/smb/root"), 0.3, 0.15),
        Service(("139/other/root", "445/other/root"), 0.1, 0.4),
        Service(("3389/rdp/user",), 0.3, 0.1),
        Service(("3389/rdp/root",), 0.1, 0.4),
        Service(("80/web/user", "443/web/user"), 0.15, 0.4),
        Service(("443/web/user/hardened",), 0.05, 0.1),
        Service(("135/other/root",), 0.3, 0.4),
    ),
    "linux": (
        Service(("22/ssh/root",), 0.7, 0.9),
        Service(("25/smtp/root",), 0.35, 0.05),
        Service(("25/smtp/root/hardened",), 0.05, 0.05),
        Service(("80/web/user", "443/web/user"), 0.4, 0.15),
        Service(("80/web/user",), 0.1, 0.1),
        Service(("3390/sql/root",), 0.25, 0.1),
        Service(("53/other/user",), 0.15, 0.15),
    ),
}
# A host's value is drawn from those of its tier.
VALUES = {
    "user": (0.1, 0.1, 0.1, 0.1, 0.2),
    "enterprise": (0.5, 1.0, 1.0, 1.0, 2.0),
    "operational": (0.1, 0.1, 0.5),
    "none": (0.1,),
}
OUTAGE_COSTS = (5.0, 10.0, 10.0, 20.0)
# The tiers of the hosts that are neither workstations of the first subnet, nor pivots, nor in the last subnet.
INNER_TIERS: tuple[Tier, ...] = ("enterprise", "enterprise", "enterprise", "enterprise", "user", "none")


def generate_varied(hosts: int, seed: int) -> Scenario:
    """Return a network of 2 to 8 subnets, on which every attacker can play."""
    require_size(hosts)
    rng = random.Random(f"varied-{hosts}-{seed}")
    sizes = _subnet_sizes(rng, hosts)
    labels = ["User", *(f"Site{letter}" for letter in "ABCDEF"[: len(sizes) - 2]), "Op"]
    members = [[f"{label}{number}" for number in range(size)] for label, size in zip(labels, sizes, strict=True)]
    users, *inner, plant = members
    foothold, critical = users[0], plant[0]
    tiers: dict[str, Tier] = dict.fromkeys(users, "user")
    reveals: dict[str, str] = {}
    for subnet in inner:
        tiers |= {name: pick(rng, INNER_TIERS) for name in subnet[:-1]} | {subnet[-1]: "enterprise"}
    tiers |= {name: "operational" if inner or name == critical else "enterprise" for name in plant}

    def entry(subnets: Sequence[list[str]]) -> str:
        """Return a host of the first of these subnets or, with falling chances, of a later one."""
        subnet = next((each for each in subnets if rng.random() < 0.6), subnets[-1])
        if subnet is plant and inner and rng.random() < 0.6:
            return critical
        others = [name for name in subnet if tiers[name] != "none" and name != critical]
        return pick(rng, others or subnet)

    for place, subnet in enumerate(inner):
        reveals[subnet[-1]] = entry([*inner[place + 1 :], plant])
    reveals |= {name: entry(inner or [plant]) for name in users[1:]}

    def describe(name: str) -> Host:
        os, listeners = _draw_services(rng, is_server=tiers[name] != "user")
        return Host(
            os=os,
            tier=tiers[name],
            value=0.0 if name == foothold else 1.0 if name == critical else pick(rng, VALUES[tiers[name]]),
            listeners=listeners,
            weak_password=tiers[name] != "none",
            reveals=(reveals[name],) if name in reveals else (),
            critical=name == critical,
            outage_cost=pick(rng, OUTAGE_COSTS) if name == critical else 0.0,
        )

    subnets = [
        Subnet(tuple(users)),
        *(Subnet(tuple(subnet), pivot=subnet[-1]) for subnet in inner),
        Subnet(tuple(plant), gated=bool(inner) and rng.random() < 0.75),
    ]
    return Scenario(
        name=f"varied-{hosts}-{seed}",
        foothold=foothold,
        subnets=dict(zip(labels, subnets, strict=True)),
        hosts={name: describe(name) for subnet in members for name in subnet},
    )


def _subnet_sizes(rng: random.Random, hosts: int) -> list[int]:
    """Share the hosts out unevenly. The first subnet has at least two, and tends to be the largest."""
    count = pick(rng, range(2, min(MOST_SUBNETS, hosts // 2) + 1))
    sizes = [2] + [1] * (count - 1)
    shares = [(0.5 + rng.random()) * (1 if place else count / 2) for place in range(count)]
    spare = hosts - sum(sizes)
    sizes = [size + int(spare * share / sum(shares)) for size, share in zip(sizes, shares, strict=True)]
    for _ in range(hosts - sum(sizes)):
        sizes[pick(rng, range(count))] += 1
    return sizes


def _draw_services(rng: random.Random, is_server: bool) -> tuple[Literal["windows", "linux"], tuple[str, ...]]:
    """Return a system and its listeners. A host on which no exploit could work is given SSH."""
    os: Literal["windows", "linux"] = "windows" if rng.random() < 0.5 else "linux"
    by_port: dict[str, str] = {}
    for service in SERVICES[os]:
        ports = [listener.partition("/")[0] for listener in service.listeners]
        runs = rng.random() < (service.on_server if is_server else service.on_workstation)
        if runs and by_port.keys().isdisjoint(ports):
            by_port |= zip(ports, service.listeners, strict=True)
    if all("other" in text or "hardened" in text or "sql" in text for text in by_port.values()):
        by_port["22"] = SERVICES[os][0].listeners[0]
    return os, tuple(by_port.values())
