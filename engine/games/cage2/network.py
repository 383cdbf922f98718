"""Turns a scenario into the read-only tables that the kernel works from."""

from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .game import Cage2
from .scenario import Host
from .state import Record, Table
from .terms import COST_UNIT, EXPLOITS, OTHER_PORTS, RANK_OF_PORT, Attacker, Exploit

# What an exploit finds on its port of a host, not counting decoys.
NO_LISTENER, HARDENED, USER_LISTENER, ROOT_LISTENER = range(4)

# What isolation and each block cost under the thesis's rules, in tenths of a point a step, by the host's importance.
ISOLATION_COSTS = {"user": 2, "other": 4, "critical": 5}
BLOCK_COSTS = {"user": 1, "other": 2, "critical": 3}

# A list of hosts, given as a slice of `Network.lists`.
SPAN = np.dtype([("start", "u4"), ("size", "u4")])

# What holds for the whole network.
SETTINGS = np.dtype(
    [
        ("max_steps", "u2"),
        ("attacker", "u1"),
        ("green", "?"),
        ("foothold", "u2"),
        ("critical", "u2"),
        ("outage_cost", "i4"),
        ("enterprise", SPAN),
        ("operational", SPAN),
        ("green_targets", SPAN),
        ("b_line_starts", SPAN),
    ],
    align=True,
)

# What never changes about one host.
FACTS = np.dtype(
    [
        ("value", "i4"),
        ("isolation_cost", "u1"),
        ("block_cost", "u1"),
        ("gated", "?"),
        ("weak_password", "?"),
        ("listeners", "u1"),
        ("distinct_ports", "u1"),
        ("ports", "u1"),
        ("meets", "u1", len(EXPLOITS)),  # by rank, the kind of listener that each exploit finds
        ("listening", "u1", len(EXPLOITS) + 1),  # the number of listeners on each exploit's port, then on all others
        ("subnet", "u2"),  # a subnet is identified by the index of its first host
        ("neighbours", SPAN),
        ("reveals", SPAN),
        ("entry", "u2"),  # this and `pivot` are the next stops of B-line's route, if it starts here
        ("pivot", "u2"),
    ],
    align=True,
)

# One of blue's actions. The last three fields describe a decoy, and give its ports by rank.
ACTION = np.dtype(
    [("host", "u2"), ("source", "u2"), ("verb", "u1"), ("fits", "?"), ("must_be_free", "u1"), ("opens", "u1")],
    align=True,
)


_ACTION_TABLES: WeakKeyDictionary[Cage2, Table] = WeakKeyDictionary()


class Network(NamedTuple):
    """A scenario as the kernel reads it: its settings, the facts of each host, and blue's actions."""

    settings: Record
    facts: Table
    actions: Table
    lists: Table  # all the lists of hosts, end to end


def lay_out(game: Cage2, attacker: Attacker, max_steps: int) -> tuple[Table, Table, Table, Table]:
    """Return the fields of a `Network`. The settings are an array of one record, which is fastest to pass to Numba."""
    scenario = game.scenario
    lists: list[int] = []

    def span(names: Iterable[str]) -> tuple[int, int]:
        """Add these hosts to the lists, and return where they start and how many they are."""
        start = len(lists)
        lists.extend(scenario.number[name] for name in names)
        return start, len(lists) - start

    def tier(*tiers: str) -> tuple[int, int]:
        return span(name for name, host in scenario.hosts.items() if host.tier in tiers)

    facts = np.zeros(game.hosts, FACTS)
    for subnet in scenario.subnets.values():
        members = [scenario.number[name] for name in subnet.hosts]
        facts["subnet"][members] = members[0]
        facts["gated"][members] = subnet.gated
        facts["neighbours"][members] = span(subnet.hosts)
    for fact, host in zip(facts, scenario.hosts.values(), strict=True):
        _fill_facts(fact, host)
        fact["reveals"] = span(host.reveals)
    routes = scenario.routes() if attacker in (Attacker.B_LINE, Attacker.MIXED, Attacker.SWITCH) else []
    for user, entry, pivot in routes:
        facts["entry"][user], facts["pivot"][user] = entry, pivot

    settings = np.zeros(1, SETTINGS)
    for field, value in {
        "max_steps": max_steps,
        "attacker": attacker,
        "green": game.has_green,
        "foothold": scenario.number[scenario.foothold],
        "critical": scenario.number[scenario.critical],
        "outage_cost": round(scenario.hosts[scenario.critical].outage_cost * COST_UNIT),
        "enterprise": tier("enterprise"),
        "operational": tier("operational"),
        "green_targets": tier("user", "enterprise"),
        "b_line_starts": span(scenario.host_names[route.user] for route in routes),
    }.items():
        settings[field][0] = value
    return settings, facts, action_table(game), np.array(lists, np.uint16)


def _fill_facts(fact: Record, host: Host) -> None:
    ports = {service.port for service in host.services}
    fact["value"] = round(host.value * COST_UNIT)
    fact["isolation_cost"] = ISOLATION_COSTS[_importance(host)]
    fact["block_cost"] = BLOCK_COSTS[_importance(host)]
    fact["weak_password"] = host.weak_password
    fact["listeners"] = len(host.services)
    fact["distinct_ports"] = len(ports)
    fact["ports"] = sum(1 << rank for port, rank in RANK_OF_PORT.items() if port in ports)
    for service in host.services:
        fact["listening"][RANK_OF_PORT.get(service.port, OTHER_PORTS)] += 1
    for rank, exploit in enumerate(EXPLOITS):
        fact["meets"][rank] = _listener_for(exploit, host)


def _importance(host: Host) -> str:
    if host.critical:
        return "critical"
    return "user" if host.tier == "user" else "other"


def _listener_for(exploit: Exploit, host: Host) -> int:
    """Return the kind of listener that this exploit finds on the host."""
    for service in host.services:
        if (service.port, service.kind) == (exploit.port, exploit.kind):
            if service.hardened:
                return HARDENED
            return ROOT_LISTENER if service.root else USER_LISTENER
    return NO_LISTENER


def action_table(game: Cage2) -> Table:
    """Return blue's actions as an array of `ACTION` records. It is made once for each game."""
    if game not in _ACTION_TABLES:
        rows = []
        for action in game.actions:
            decoy = action.decoy
            ports = (RANK_OF_PORT[decoy.must_be_free], RANK_OF_PORT[decoy.opens]) if decoy else (0, 0)
            rows.append((max(action.host, 0), max(action.source, 0), action.verb, game.fits(action), *ports))
        _ACTION_TABLES[game] = np.array(rows, ACTION)
    return _ACTION_TABLES[game]
