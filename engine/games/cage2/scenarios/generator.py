"""Generates networks of any size that resemble the official one."""

import random
from collections.abc import Sequence
from typing import TypeVar

import msgspec
import yaml
from msgspec import structs

from ....errors import InputError
from ..scenario import MAX_HOSTS, Host, Scenario, Subnet

MIN_HOSTS = 4

T = TypeVar("T")


def require_size(hosts: int) -> None:
    if not MIN_HOSTS <= hosts <= MAX_HOSTS:
        raise InputError(f"A generated network has from {MIN_HOSTS} to {MAX_HOSTS:,} hosts, not {hosts:,}.")


def pick(rng: random.Random, options: Sequence[T]) -> T:
    """Draw one of the options. Only `random()` is promised to repeat in every version of Python."""
    return options[int(rng.random() * len(options))]


def generate(official: Scenario, hosts: int, seed: int) -> Scenario:
    """Return a network of three subnets in the official proportions, 5:4:4, on which B-line can play."""
    require_size(hosts)
    rng = random.Random(seed)

    def like(tier: str, *reveals: str) -> Host:
        """Return a copy of a random official host of this tier, which reveals the given hosts."""
        models = [
            host
            for name, host in official.hosts.items()
            if host.tier == tier and name not in (official.foothold, official.critical)
        ]
        return structs.replace(pick(rng, models), reveals=reveals)

    operational = max(1, hosts * 4 // 13)
    enterprise = max(1, (hosts - operational) * 4 // 9)
    users = [f"User{number}" for number in range(hosts - operational - enterprise)]
    servers = [f"Enterprise{number}" for number in range(enterprise)]
    plant = ["Op_Server0", *(f"Op_Host{number}" for number in range(operational - 1))]
    pivot = servers[-1]
    entries = servers[:-1] or servers
    return Scenario(
        name=f"generated-{hosts}-{seed}",
        foothold=users[0],
        subnets={
            "User": Subnet(tuple(users)),
            "Enterprise": Subnet(tuple(servers), pivot=pivot),
            "Operational": Subnet(tuple(plant), gated=True),
        },
        hosts={
            **{name: like("enterprise", plant[0]) if name == pivot else like("enterprise") for name in servers},
            **{name: like("operational") for name in plant[1:]},
            plant[0]: official.hosts[official.critical],
            users[0]: official.hosts[official.foothold],
            **{name: like("user", pick(rng, entries)) for name in users[1:]},
        },
    )


def as_yaml(scenario: Scenario) -> str:
    """Return the text of a scenario file, leaving out the fields that have their default values."""
    return yaml.safe_dump(msgspec.json.decode(msgspec.json.encode(scenario)), sort_keys=False, default_flow_style=None)
