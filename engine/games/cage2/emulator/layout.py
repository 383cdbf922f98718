"""Turns a scenario into the blueprint of a range, and refuses one that a range cannot hold."""

from ipaddress import IPv4Network

from ....errors import InputError
from ..evidence import HIGH_PORTS
from ..game import Cage2
from ..scenario import Scenario
from ..terms import MOST_RECORDS, SHELL_PORT
from .inside.messages import Blueprint, Image, Segment, Service

MAX_HOSTS = 500
NETWORK = IPv4Network("10.0.0.0/8")
# Where the router and the first host are in their subnet.
GATEWAY, FIRST_HOST = 1, 10


def require_fit(game: Cage2, num_envs: int = 1) -> None:
    """Refuse a game that cannot be emulated, or a batch of it that is too large."""
    scenario = game.scenario
    if game.hosts > MAX_HOSTS:
        raise InputError(f"The emulator holds up to {MAX_HOSTS} hosts, and '{scenario.name}' has {game.hosts:,}.")
    if num_envs * game.hosts > MAX_HOSTS:
        raise InputError(
            f"The emulator holds up to {MAX_HOSTS} hosts, so it can play {MAX_HOSTS // game.hosts} environment(s) of "
            f"'{scenario.name}' at once, not {num_envs:,}."
        )
    if any(service.port == SHELL_PORT for service in scenario.hosts[scenario.foothold].services):
        raise InputError(
            f"hosts.{scenario.foothold}.listeners: in the emulator, red's sessions connect to port {SHELL_PORT} of the "
            "foothold. Give that listener another port."
        )


def _networks(scenario: Scenario) -> dict[str, IPv4Network]:
    """Return a /24 for each subnet, from 10.0.1.0 on, or larger blocks if some subnet needs one."""
    largest = max(len(subnet.hosts) for subnet in scenario.subnets.values())
    blocks = NETWORK.subnets(new_prefix=32 - max(8, (FIRST_HOST + largest).bit_length()))
    next(blocks)
    return dict(zip(scenario.subnets, blocks, strict=False))


def addresses(scenario: Scenario) -> dict[str, str]:
    """Return each host's address in the range, in the order of the scenario's hosts."""
    found = {
        host: str(network[FIRST_HOST + place])
        for name, network in _networks(scenario).items()
        for place, host in enumerate(scenario.subnets[name].hosts)
    }
    return {host: found[host] for host in scenario.hosts}


def draw_up(scenario: Scenario) -> Blueprint:
    address = addresses(scenario)
    segments = []
    for subnet, network in zip(scenario.subnets.values(), _networks(scenario).values(), strict=True):
        members = [scenario.number[host] for host in subnet.hosts]
        segments.append(Segment(str(network), str(network[GATEWAY]), members, subnet.gated))
    images = [
        Image(address[name], [Service(*listener) for listener in host.services], host.weak_password, host.critical)
        for name, host in scenario.hosts.items()
    ]
    return Blueprint(
        network=str(NETWORK),
        segments=segments,
        images=images,
        foothold=scenario.number[scenario.foothold],
        shell_port=SHELL_PORT,
        client_ports=HIGH_PORTS,
        most_decoys=MOST_RECORDS,  # the evidence counts no further
    )
