"""Which drones are linked and connected, and the route that traffic takes between two of them."""

from ...jit import rule
from ..state import Record
from ..terms import DRONES, LINK_RANGE
from .sets import but_lowest, has, lowest, only, size


@rule
def link(world: Record) -> None:
    """Link the drones that are in range of each other, and note the step at which each new link was born."""
    scene = world.scene
    changed = scene.step == 0
    for drone in range(DRONES):
        linked = 0
        for other in range(DRONES):
            across, along = scene.x[drone] - scene.x[other], scene.y[drone] - scene.y[other]
            linked |= (across * across + along * along < LINK_RANGE**2) << other
        linked ^= only(drone)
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
    for distance in range(1, DRONES + 1):
        found = 0
        for drone in range(DRONES):
            ring = 0
            for other in range(DRONES):
                ring |= links[other] if has(rings[distance - 1, drone], other) else 0
            ring &= ~connected[drone]
            rings[distance, drone] = ring
            connected[drone] |= ring
            found |= ring
        if not found:
            return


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
    if links > 1:
        start, way = (0, 1) if source_last else (links, -1)
        first_leg = from_source if source_last else from_target
        far_end = target if source_last else source
        meeting = _follow(world, traffic, start, way, first_leg, far_end, links)
        _follow(world, traffic, links - start, -way, links - first_leg - 1, meeting, links - first_leg)
    return links + 1


@rule
def _follow(world: Record, traffic: int, place: int, way: int, hops: int, goal: int, distance: int) -> int:
    """Extend a route from one of its places by so many hops toward a goal, and return the drone that it reaches."""
    drone = int(world.routes[place, traffic])
    for hop in range(1, hops + 1):
        drone = _oldest_link(world, drone, world.scene.links[drone] & world.rings[distance - hop, goal])
        world.routes[place + way * hop, traffic] = drone
    return drone


@rule
def _oldest_link(world: Record, drone: int, neighbours: int) -> int:
    """Return the neighbour to which the drone has been linked for longest, and of equals the lowest."""
    oldest = lowest(neighbours)
    others = but_lowest(neighbours)
    while others:
        other = lowest(others)
        oldest = other if world.born[drone, other] < world.born[drone, oldest] else oldest
        others = but_lowest(others)
    return oldest
