"""The range's network: a router, a bridge for each subnet, and a network namespace for each host.

The supervisor's own namespace is the router. It has no interface but those made here, and no route beyond the subnets.

A packet is never dropped in silence, since only a timeout could tell that from a slow machine. Whatever may not get
through is refused by a route at its source, so the sender is told at once.
"""

import errno
import fcntl
import os
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path

from pyroute2 import IPRoute

from . import linux
from .messages import PATIENCE, Blueprint, Segment

# A host's main table holds the blocks and the closed gate, and applies only to sockets that carry this mark. Replies
# and open sessions carry none, as they would pass a stateful firewall. The other table applies to all traffic.
FIREWALLED = 1
MAIN_TABLE, COMMON_TABLE = 254, 253
# How long to wait for an answer over a link that has just come up, before asking again.
RETRY_SECONDS = 0.005

_GET_FLAGS, _SET_FLAGS, _UP = 0x8913, 0x8914, 0x1
_INTERFACE_REQUEST = struct.Struct("16sH22x")
_PERMANENT, _ON_LINK, _INVERT = 0x80, 0x4, 0x2


class Reach(Enum):
    """What a host's routes say of an address."""

    OPEN = auto()
    PROHIBITED = auto()
    NO_ROUTE = auto()


class Wiring:
    """Builds the network, and changes its links and routes. A host is given by its number."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self.addresses = [image.address for image in blueprint.images]
        self.router = linux.current("net")
        self.namespaces = [self._new_namespace(host) for host in range(len(self.addresses))]
        self._interfaces = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._route_tables: dict[int, int] = {}
        self._cut_off: set[int] = set()
        with linux.visiting(self.namespaces[blueprint.foothold], self.router):
            self._foothold_netlink = IPRoute()
        self._gate_open = True
        _configure({"ipv4/ip_forward": 1})
        with IPRoute() as netlink:
            for number, segment in enumerate(blueprint.segments):
                self._build_subnet(netlink, f"subnet{number}", segment)
        for host in range(len(self.addresses)):
            self._await_link(host)

    def _new_namespace(self, host: int) -> int:
        listening = {service.port for service in self._blueprint.images[host].services}
        low, high = self._blueprint.client_ports
        reserved = ",".join(map(str, listening))
        linux.unshare(linux.NETWORK)
        _configure({"ipv4/ip_local_port_range": f"{low} {high - 1}", "ipv4/ip_local_reserved_ports": reserved})
        namespace = linux.current("net")
        linux.enter(self.router)
        return namespace

    def _build_subnet(self, netlink: IPRoute, name: str, segment: Segment) -> None:
        netlink.link("add", ifname=name, kind="bridge", address=_hardware_address(segment.gateway), state="up")
        bridge = socket.if_nametoindex(name)
        netlink.addr("add", index=bridge, address=segment.gateway, prefixlen=int(segment.network.partition("/")[2]))

        def plug_in(host: int, port: str, interface: str, **settings: str) -> None:
            far_end = {"ifname": interface, "net_ns_fd": self.namespaces[host], **settings}
            netlink.link("add", ifname=port, kind="veth", peer=far_end, master=bridge, state="up")

        for host in segment.hosts:
            port, interface = f"host{host}", "eth0"
            if host == self._blueprint.foothold:  # isolating it must not stop red, so it talks over a second link
                plug_in(host, port, interface)
                port, interface = "rogue", "eth1"
            plug_in(host, port, interface, address=_hardware_address(self.addresses[host]))
            _introduce(netlink, bridge, self.addresses[host])
            self._connect_host(host, interface, segment.gateway)

    def _connect_host(self, host: int, interface: str, gateway: str) -> None:
        """Give a host its address, and a route to the rest of the range through the router."""
        with self._netlink(host) as netlink:
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as interfaces:
                for _, name in socket.if_nameindex():
                    if name == "lo" or name.startswith("eth"):
                        _switch(interfaces, name, up=True)
            index = socket.if_nametoindex(interface)
            netlink.addr("add", index=index, address=self.addresses[host], prefixlen=32)
            _introduce(netlink, index, gateway)
            everywhere = self._blueprint.network
            netlink.route("add", dst=everywhere, gateway=gateway, oif=index, flags=_ON_LINK, table=COMMON_TABLE)
            netlink.rule("add", priority=1, fwmark=FIREWALLED, flags=_INVERT, table=COMMON_TABLE)
            self._route_tables[host] = os.open("/proc/self/net/route", os.O_RDONLY)

    @contextmanager
    def _netlink(self, host: int) -> Iterator[IPRoute]:
        """Work in a host's network. The foothold's routes change often, so its netlink socket stays open."""
        with linux.visiting(self.namespaces[host], self.router):
            if host == self._blueprint.foothold:
                yield self._foothold_netlink
            else:
                with IPRoute() as netlink:
                    yield netlink

    def open_socket(self, host: int, kind: int = socket.SOCK_STREAM, firewalled: bool = False) -> socket.socket:
        """Return a new socket on this host."""
        with linux.visiting(self.namespaces[host], self.router):
            opened = socket.socket(socket.AF_INET, kind)
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, FIREWALLED if firewalled else 0)
        linux.close_abruptly(opened)
        return opened

    def reach(self, source: int, address: str, firewalled: bool) -> Reach:
        """Look an address up in a host's routes. This sends nothing."""
        if firewalled and (for_all := self.reach(source, address, firewalled=False)) != Reach.OPEN:
            return for_all
        with self.open_socket(source, socket.SOCK_DGRAM, firewalled) as lookup:
            error = lookup.connect_ex((address, 1))
        return {0: Reach.OPEN, errno.EACCES: Reach.PROHIBITED}.get(error, Reach.NO_ROUTE)

    def is_up(self, host: int) -> bool:
        return bool(_flags(self._interfaces, f"host{host}") & _UP)

    def set_link(self, host: int, up: bool) -> None:
        """Switch the host's port on its bridge."""
        _switch(self._interfaces, f"host{host}", up)

    def is_cut_off(self, host: int) -> bool:
        return host in self._cut_off

    def announce(self, absent: set[int]) -> None:
        """Withdraw the foothold's route to each host that is off or has no link, and restore it for the others."""
        foothold = self._blueprint.foothold
        if changed := (absent - {foothold}) ^ self._cut_off:
            with self._netlink(foothold) as netlink:
                for host in changed:
                    _refuse(netlink, f"{self.addresses[host]}/32", "prohibit", COMMON_TABLE, host in absent)
            for host in changed - absent:
                self._await_link(host)
            self._cut_off ^= changed

    def _await_link(self, host: int) -> None:
        """Wait until a host answers the router. Linux puts a link into service a little after it is switched on."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            with socket.socket() as probe:
                probe.settimeout(RETRY_SECONDS)
                if answers(probe, self.addresses[host]):
                    return
        raise TimeoutError(f"the link to {self.addresses[host]} does not come up")

    def set_gate(self, is_open: bool) -> None:
        if is_open != self._gate_open:
            with self._netlink(self._blueprint.foothold) as netlink:
                for segment in self._blueprint.segments:
                    if segment.gated:
                        _refuse(netlink, segment.network, "unreachable", MAIN_TABLE, not is_open)
            self._gate_open = is_open

    def blocks(self, source: int) -> list[str]:
        """Read from a host's main table the addresses to which it may not connect."""
        rows = (row.split() for row in linux.read_whole(self._route_tables[source]).splitlines()[1:])
        return [socket.inet_ntoa(struct.pack("I", int(row[1], 16))) for row in rows if row[7] == b"FFFFFFFF"]

    def set_block(self, source: int, address: str, blocked: bool) -> None:
        if blocked != (address in self.blocks(source)):
            with self._netlink(source) as netlink:
                _refuse(netlink, f"{address}/32", "prohibit", MAIN_TABLE, blocked)


def answers(probe: socket.socket, address: str) -> bool:
    """Return whether a host is there. Nothing can listen on port 0, so its kernel answers and nothing is logged."""
    return probe.connect_ex((address, 0)) == errno.ECONNREFUSED


def _configure(settings: dict[str, object]) -> None:
    """Set up the current network namespace, which begins with some of the machine's own settings."""
    for interfaces in ("all", "default"):
        settings |= {f"ipv4/conf/{interfaces}/{name}": 0 for name in ("rp_filter", "send_redirects")}
    if Path("/proc/sys/net/ipv6").exists():
        settings["ipv6/conf/default/disable_ipv6"] = 1
    for name, value in settings.items():
        Path("/proc/sys/net", name).write_text(f"{value}\n")


def _hardware_address(address: str) -> str:
    return (b"\x02\x00" + socket.inet_aton(address)).hex(":")


def _introduce(netlink: IPRoute, interface: int, address: str) -> None:
    """Fix a neighbour's hardware address. Those that ARP finds would count towards one limit for the whole machine."""
    netlink.neigh("add", ifindex=interface, dst=address, lladdr=_hardware_address(address), state=_PERMANENT)


def _refuse(netlink: IPRoute, destination: str, kind: str, table: int, refused: bool) -> None:
    netlink.route("add" if refused else "del", dst=destination, type=kind, table=table)


# Every link is read twice in a step, and these calls take a hundredth of the time of pyroute2's.
def _flags(interfaces: socket.socket, name: str) -> int:
    reply = fcntl.ioctl(interfaces, _GET_FLAGS, _INTERFACE_REQUEST.pack(name.encode(), 0))
    return int(_INTERFACE_REQUEST.unpack(reply)[1])


def _switch(interfaces: socket.socket, name: str, up: bool) -> None:
    others = _flags(interfaces, name) & ~_UP
    fcntl.ioctl(interfaces, _SET_FLAGS, _INTERFACE_REQUEST.pack(name.encode(), others | _UP if up else others))
