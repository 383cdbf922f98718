"""A network description, as read from a scenario file."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from ...errors import suggest

MAX_HOSTS = 4096
MAX_LISTENERS = 64
NAME_RULE = "up to 32 ASCII letters, digits, _ . or -"
LISTENER_KINDS = ("ssh", "ftp", "smtp", "sql", "web", "smb", "rdp", "other")

Cost = Annotated[float, Meta(ge=0, le=10_000)]


class Listener(NamedTuple):
    """A real service on a host. It may run as root, and it is hardened if its exploit fails."""

    port: int
    kind: str
    root: bool
    hardened: bool

    @classmethod
    def parse(cls, text: str) -> "Listener":
        """Read a listener from text such as `22/ssh/root` or `80/web/user/hardened`."""
        match = re.fullmatch(r"(\d{1,5})/(\w+)/(user|root)(/hardened)?", text.lower().replace(" ", ""))
        if not match or not 0 < int(match[1]) < 1 << 16:
            raise ValueError(f"'{text}' is not a listener. Write port/kind/level, as in 22/ssh/root")
        if match[2] not in LISTENER_KINDS:
            raise ValueError(f"'{match[2]}' is not a kind of listener. {suggest(match[2], LISTENER_KINDS)}")
        if match[4] and match[2] not in ("web", "smtp", "smb"):
            raise ValueError(f"'{text}': only web, smtp and smb listeners can be hardened")
        return cls(int(match[1]), match[2], match[3] == "root", bool(match[4]))


class Host(Struct, frozen=True, dict=True, omit_defaults=True):
    """One host of a scenario. Blue loses `value` at each step in which red is privileged on it.

    `reveals` names the hosts whose addresses red learns when it escalates here.
    """

    os: Literal["windows", "linux"]
    tier: Literal["user", "enterprise", "operational", "none"]
    value: Cost
    listeners: Annotated[tuple[str, ...], Meta(max_length=MAX_LISTENERS)] = ()
    weak_password: bool = True
    reveals: tuple[str, ...] = ()
    critical: bool = False
    outage_cost: Cost = 0.0

    @cached_property
    def services(self) -> tuple[Listener, ...]:
        return tuple(map(Listener.parse, self.listeners))


class Subnet(Struct, frozen=True, omit_defaults=True):
    """A group of hosts that one sweep lists.

    Red reaches a `gated` subnet only while it has access to an enterprise host. B-line leaves through the `pivot`.
    """

    hosts: Annotated[tuple[str, ...], Meta(min_length=1)]
    gated: bool = False
    pivot: str | None = None


class Scenario(Struct, frozen=True, dict=True):
    """A network on which CAGE 2 can be played. Making one checks it, and raises `ValueError` if it is unsound."""

    foothold: str
    subnets: dict[str, Subnet]
    hosts: Annotated[dict[str, Host], Meta(min_length=2, max_length=MAX_HOSTS)]
    name: str = "network"

    def __post_init__(self) -> None:
        _check_names(self)
        _check_membership(self)
        for name, host in self.hosts.items():
            _check_host(self, name, host)
        if sum(host.critical for host in self.hosts.values()) != 1:
            raise ValueError("hosts: exactly one host must have 'critical: true'")
        start = self.hosts[self.foothold]
        if start.tier not in ("user", "none") or start.critical or self.subnets[self.subnet_of[self.foothold]].gated:
            raise ValueError(
                "foothold: choose a host of tier user or none, not critical, in a subnet that is not gated"
            )

    @cached_property
    def host_names(self) -> tuple[str, ...]:
        return tuple(self.hosts)

    @cached_property
    def number(self) -> dict[str, int]:
        """The index of each host, by its name."""
        return {name: place for place, name in enumerate(self.hosts)}

    @cached_property
    def subnet_of(self) -> dict[str, str]:
        return {host: name for name, subnet in self.subnets.items() for host in subnet.hosts}

    @cached_property
    def critical(self) -> str:
        return next(name for name, host in self.hosts.items() if host.critical)

    @cached_property
    def hops(self) -> dict[str, int]:
        """For each host on a way to the critical server, how far it is from there.

        A host leads to the hosts that it reveals. If it is itself revealed by another, it also leads to those of its
        neighbours that reveal something.
        """
        revealers: dict[str, list[str]] = {}
        for name, host in self.hosts.items():
            for revealed in host.reveals:
                revealers.setdefault(revealed, []).append(name)
        hops = {self.critical: 0}
        queue = [self.critical]
        for name in queue:
            neighbours = self.subnets[self.subnet_of[name]].hosts if self.hosts[name].reveals else ()
            revealed_neighbours = [neighbour for neighbour in neighbours if neighbour in revealers]
            for before in revealers.get(name, []) + revealed_neighbours:
                if before not in hops:
                    hops[before] = hops[name] + 1
                    queue.append(before)
        return hops


def is_name(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,31}", text))


def _check_names(scenario: Scenario) -> None:
    for field, names in (("name", [scenario.name]), ("subnets", scenario.subnets), ("hosts", scenario.hosts)):
        for name in names:
            if not is_name(name):
                raise ValueError(f"{field}: {name[:40]!r} is not a name. Use {NAME_RULE}")


def _check_known(field: str, names: Iterable[str], known: dict[str, Host] | tuple[str, ...]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{field}: there is no host '{name}'. {suggest(name, known)}")


def _check_membership(scenario: Scenario) -> None:
    """Check that the foothold and the subnets name real hosts, and that each host is in exactly one subnet."""
    _check_known("foothold", [scenario.foothold], scenario.hosts)
    placed: set[str] = set()
    for name, subnet in scenario.subnets.items():
        _check_known(f"subnets.{name}.hosts", subnet.hosts, scenario.hosts)
        _check_known(f"subnets.{name}.pivot", [subnet.pivot] if subnet.pivot else [], subnet.hosts)
        for host in subnet.hosts:
            if host in placed:
                raise ValueError(f"subnets.{name}.hosts: {host} is listed twice. Keep it in one subnet")
            placed.add(host)
    for host in scenario.hosts:
        if host not in placed:
            raise ValueError(f"hosts.{host}: it is in no subnet. Add it to one")


def _check_host(scenario: Scenario, name: str, host: Host) -> None:
    _check_known(f"hosts.{name}.reveals", host.reveals, scenario.hosts)
    for field, cost in (("value", host.value), ("outage_cost", host.outage_cost)):
        # The game rounds its reward to one decimal, so finer costs would not add up to it.
        if round(cost, 1) != cost:
            raise ValueError(f"hosts.{name}.{field}: {cost} has more than one decimal. Use a multiple of 0.1")
    if host.critical != bool(host.outage_cost):
        raise ValueError(f"hosts.{name}: 'critical: true' and an outage_cost above 0 go together. Give both or neither")
    try:
        _ = host.services
    except ValueError as error:
        raise ValueError(f"hosts.{name}.listeners: {error}") from None
