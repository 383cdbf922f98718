"""B-line's routes from the user hosts to the critical server, and the stages in which it walks one."""

from typing import NamedTuple

from ...errors import InputError
from .scenario import Scenario
from .terms import Move


class Stop(NamedTuple):
    """A host on a route. B-line finds it by a sweep of its subnet, or else the stop before it reveals it."""

    host: str
    swept: bool


class Stage(NamedTuple):
    """One of B-line's moves, the host that it is aimed at, and the stage to fall back to if it fails."""

    move: Move
    host: str
    fallback: int


# The first stop is a user host, and the last is the critical server.
Route = tuple[Stop, ...]
# The last stages of every route scan the server, exploit it, escalate there and impact it.
SERVER_STAGES = 4


def find_routes(scenario: Scenario) -> list[Route]:
    """Return a route for each host that B-line may start on, or raise `InputError` if one has none."""
    home = scenario.subnet_of[scenario.foothold]
    users = [name for name in scenario.subnets[home].hosts if name != scenario.foothold]
    if not users:
        raise _no_route(scenario, f"subnets.{home} holds only the foothold. Add a host")
    onward: dict[tuple[tuple[str, ...], bool], Route | None] = {}
    routes = []
    for user in users:
        host = scenario.hosts[user]
        if not host.reveals:
            raise _no_route(scenario, f"hosts.{user}.reveals is empty. Name the host that it leads to")
        start = host.reveals, host.tier == "enterprise"
        if start not in onward:
            onward[start] = _original_way(scenario, host.reveals[0]) or _shortest_way(scenario, *start)
        if (way := onward[start]) is None:
            raise _no_route(
                scenario,
                f"nothing leads from {user} to {scenario.critical}. Each subnet on the way needs a host that reveals "
                "the next, which is its pivot if it has one, and a gated subnet needs an enterprise host before it. "
                "Mend the network",
            )
        routes.append((Stop(user, swept=True), *way))
    return routes


def _original_way(scenario: Scenario, entry: str) -> Route | None:
    """Return the way that CybORG's B-line takes from this host, if the network has it.

    That is through the subnet's pivot, by default its third host, which must reveal the critical server.
    """
    subnet = scenario.subnets[scenario.subnet_of[entry]]
    third_host = subnet.hosts[2] if len(subnet.hosts) > 2 else None
    pivot = subnet.pivot or third_host
    if pivot is None or scenario.critical not in scenario.hosts[pivot].reveals:
        return None
    return Stop(entry, swept=False), Stop(pivot, swept=True), Stop(scenario.critical, swept=False)


def _shortest_way(scenario: Scenario, entries: tuple[str, ...], gate_open: bool) -> Route | None:
    """Return a way through the fewest hosts from one of these to the critical server, by breadth-first search."""
    queue: list[tuple[Route, bool]] = [((Stop(entry, swept=False),), gate_open) for entry in entries]
    reached: set[tuple[str, bool]] = set()
    swept: set[tuple[str, bool]] = set()
    for way, is_open in queue:
        name = way[-1].host
        host, subnet_name = scenario.hosts[name], scenario.subnet_of[name]
        subnet = scenario.subnets[subnet_name]
        if (name, is_open) in reached or (subnet.gated and not is_open):
            continue
        if host.critical:
            return way
        reached.add((name, is_open))
        opens = is_open or host.tier == "enterprise"
        stops = [Stop(other, swept=False) for other in host.reveals] if subnet.pivot in (None, name) else []
        if (subnet_name, opens) not in swept:
            swept.add((subnet_name, opens))
            stops += [Stop(other, swept=True) for other in subnet.hosts if other != name]
        queue.extend(((*way, stop), opens) for stop in stops)
    return None


def _no_route(scenario: Scenario, why: str) -> InputError:
    return InputError(f"Scenario '{scenario.name}' has no route for B-line: {why}, or play against meander.")


def stages_of(route: Route) -> list[Stage]:
    """Return B-line's moves along a route: it scans, exploits and escalates at each stop, and then impacts.

    After a failed escalation it exploits that host again. After any other failure it exploits the stop before, or
    tries the move again if there is none.
    """
    stages: list[Stage] = []
    last_exploit = None
    for host, swept in route:
        for move in (Move.SWEEP, Move.SCAN, Move.EXPLOIT) if swept else (Move.SCAN, Move.EXPLOIT):
            stages.append(Stage(move, host, len(stages) if last_exploit is None else last_exploit))
        last_exploit = len(stages) - 1
        stages.append(Stage(Move.ESCALATE, host, last_exploit))
    return [*stages, Stage(Move.IMPACT, route[-1].host, len(stages) - 1)]
