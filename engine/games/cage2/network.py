"""Turns a scenario into the read-only tables that the kernel works from."""

from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .game import Cage2
from .routes import SERVER_STAGES, Route, stages_of
from .scenario import Host, Scenario
from .state import Record, Table
from .terms import COST_UNIT, EXPLOITS, OTHER_PORTS, RANK_OF_PORT, Attacker, Exploit, Move, Verb, classify_records

# What an exploit finds on its port of a host, not counting decoys.
NO_LISTENER, HARDENED, USER_LISTENER, ROOT_LISTENER = range(4)

# What Restore and Patch cost in themselves, in tenths of a point.
FEES = {Verb.RESTORE: 10, Verb.PATCH: 3}
# What isolation and each block cost under the thesis's rules, in tenths of a point a step, by the host's importance.
ISOLATION_COSTS = {"user": 2, "other": 4, "critical": 5}
BLOCK_COSTS = {"user": 1, "other": 2, "critical": 3}

# A list of hosts, given as a slice of `Network.lists`.
SPAN = np.dtype([("start", "u4"), ("size", "u4")])

# A stage of B-line's route is these numbers in `Network.lists`. It names another stage by its place there.
STAGE_SIZE = 5
MOVE, TARGET, AFTER_FAILURE, AFTER_SUCCESS, AT_SERVER = range(STAGE_SIZE)

# What holds for the whole network.
SETTINGS = np.dtype(
    [
        ("max_steps", "u2"),
        ("attacker", "u1"),
        ("green", "?"),
        ("thesis", "?"),  # blue has Patch and Isolate in place of decoys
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
        ("scanned", "u1"),  # the activity that blue sees after one scan, if the host has no decoys
        ("meets", "u1", len(EXPLOITS)),  # by rank, the kind of listener that each exploit finds
        ("listening", "u1", len(EXPLOITS) + 1),  # the number of listeners on each exploit's port, then on all others
        ("subnet", "u2"),  # a subnet is identified by the index of its first host
        ("neighbours", SPAN),
        ("reveals", SPAN),
        ("route", SPAN),  # the stages of B-line's route, if it starts here
    ],
    align=True,
)

# One of blue's actions, with its fee in tenths. The last three fields describe a decoy, and give its ports by rank.
ACTION = np.dtype(
    [
        ("host", "u2"),
        ("source", "u2"),
        ("verb", "u1"),
        ("fee", "u1"),
        ("fits", "?"),
        ("must_be_free", "u1"),
        ("opens", "u1"),
    ],
    align=True,
)


_ACTION_TABLES: WeakKeyDictionary[Cage2, Table] = WeakKeyDictionary()


class Network(NamedTuple):
    """A scenario as the kernel reads it: its settings, the facts of each host, and blue's actions."""

    settings: Record
    facts: Table
    actions: Table
    lists: Table  # B-line's stages, and then all the lists of hosts, end to end


def lay_out(game: Cage2, attacker: Attacker, max_steps: int) -> tuple[Table, Table, Table, Table]:
    """Return the fields of a `Network`. The settings are an array of one record, which is fastest to pass to Numba."""
    scenario = game.scenario
    facts = np.zeros(game.hosts, FACTS)
    routes = game.routes if attacker in (Attacker.B_LINE, Attacker.MIXED, Attacker.SWITCH) else []
    lists = _lay_out_routes(scenario, routes, facts)

    def span(names: Iterable[str]) -> tuple[int, int]:
        """Add these hosts to the lists, and return where they start and how many they are."""
        start = len(lists)
        lists.extend(scenario.number[name] for name in names)
        return start, len(lists) - start

    def tier(*tiers: str) -> tuple[int, int]:
        return span(name for name, host in scenario.hosts.items() if host.tier in tiers)

    for subnet in scenario.subnets.values():
        members = [scenario.number[name] for name in subnet.hosts]
        facts["subnet"][members] = members[0]
        facts["gated"][members] = subnet.gated
        facts["neighbours"][members] = span(subnet.hosts)
    for fact, described in zip(facts, scenario.hosts.values(), strict=True):
        _fill_facts(fact, described)
        fact["reveals"] = span(described.reveals)

    settings = np.zeros(1, SETTINGS)
    for field, value in {
        "max_steps": max_steps,
        "attacker": attacker,
        "green": game.has_green,
        "thesis": game.rules == "thesis",
        "foothold": scenario.number[scenario.foothold],
        "critical": scenario.number[scenario.critical],
        "outage_cost": round(scenario.hosts[scenario.critical].outage_cost * COST_UNIT),
        "enterprise": tier("enterprise"),
        "operational": tier("operational"),
        "green_targets": tier("user", "enterprise"),
        "b_line_starts": span(route[0].host for route in routes),
    }.items():
        settings[field][0] = value
    return settings, facts, action_table(game), np.array(lists, np.uint32)


def _lay_out_routes(scenario: Scenario, routes: list[Route], facts: Table) -> list[int]:
    """Return the stages of B-line's routes, end to end, and note in `facts` where each route lies.

    All routes open with the same sweep, so the first route's serves until B-line has drawn one.
    """
    numbers: list[int] = []
    for route in routes:
        stages, start = stages_of(route), len(numbers)
        facts["route"][scenario.number[route[0].host]] = start, len(stages) * STAGE_SIZE
        for place, (move, host, fallback) in enumerate(stages):
            target = scenario.subnets[scenario.subnet_of[host]].hosts[0] if move == Move.SWEEP else host
            onward = min(place + 1, len(stages) - 1)
            after = start + fallback * STAGE_SIZE, start + onward * STAGE_SIZE
            numbers += move, scenario.number[target], *after, place >= len(stages) - SERVER_STAGES
    return numbers


def _fill_facts(fact: Record, host: Host) -> None:
    ports = {service.port for service in host.services}
    fact["value"] = round(host.value * COST_UNIT)
    fact["isolation_cost"] = ISOLATION_COSTS[_importance(host)]
    fact["block_cost"] = BLOCK_COSTS[_importance(host)]
    fact["weak_password"] = host.weak_password
    fact["listeners"] = len(host.services)
    fact["distinct_ports"] = len(ports)
    fact["scanned"] = classify_records(len(host.services), len(ports), shell=False, new_decoy=False)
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
            hosts = max(action.host, 0), max(action.source, 0)
            rows.append((*hosts, action.verb, FEES.get(action.verb, 0), game.fits(action), *ports))
        _ACTION_TABLES[game] = np.array(rows, ACTION)
    return _ACTION_TABLES[game]
