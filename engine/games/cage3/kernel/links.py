"""Which drones are linked and connected, and the route that traffic takes between two of them."""

from ...jit import rule
from ..state import Record, Table
from ..terms import DRONES, LINK_RANGE
from .lanes import least, nearer_than, widen
from .sets import but_lowest, lowest, only, size


@rule
def neighbours(x: Table, y: Table, drone: int) -> int:
    return int(nearer_than(x, y, x[drone], y[drone], float(LINK_RANGE**2)) ^ only(drone))


@rule
def link(world: Record) -> None:
    """Link the drones that are in range of each other, and note the step at which each new link was born."""
    scene = world.scene
    changed = scene.step == 0
    for drone in range(DRONES):
        linked = neighbours(scene.x, scene.y, drone)
        changed |= linked != scene.links[drone]
        new = linked & ~scene.links[drone]
        scene.links[drone] = linked
        while new:
            world.born[drone, lowest(new)] = scene.step
            new = but_lowest(new)
    if changed:
        _measure_rings(world)


@rule
def _measure_rings(world: Record) -> None:
    """Find the drones that are no, one, two and more links away from each, until none is left."""
    rings, connected, links = world.rings, world.connected, world.scene.links
    for drone in range(DRONES):
        rings[0, drone] = connected[drone] = only(drone)
    distance = 0
    while widen(rings[distance], links, connected, rings[distance + 1]):
        distance += 1


@rule
def find_route(world: Record, traffic: int, source: int, target: int) -> int:
    """Write a route with the fewest links between two connected drones, and return how many drones are on it.

    The original searches breadth first from both ends, always widening the end whose newest layer is smaller, and
    takes each drone's oldest link first. Its layers are the rings. So the end that is widened last follows its oldest
    links that lead nearer to the other end, as far as the meeting point. The other end then follows its own to there.
    """
    rings, routes = world.rings, world.routes
    from_source = from_target = 0
    source_last = True
    while not rings[from_source, source] & rings[from_target, target]:
        source_last = size(rings[from_source, source]) <= size(rings[from_target, target])
        from_source += source_last
        from_target += not source_last
    links = from_source + from_target
    routes[0, traffic] = source
    routes[links, traffic] = target
    place, goal = (0, links) if source_last else (links, 0)
    for _ in range(links - 1):
        drone, distance = routes[place, traffic], abs(goal - place)
        nearer = world.scene.links[drone] & rings[distance - 1, routes[goal, traffic]]
        place += 1 if goal > place else -1
        routes[place, traffic] = least(world.born[drone], nearer)
        place, goal = (goal, place) if place == from_source else (place, goal)
    return links + 1
