"""The traffic pass, which routes each remote action and finds out whether it is blocked or dropped on the way."""

from ....protocols import NOTHING
from ...jit import rule
from ..state import Record
from ..terms import ARRIVED, BANDWIDTH, DRONES, GREEN, RED, Cause, Move
from .draws import draw_order
from .lanes import add_to
from .links import find_route
from .sets import has, only

RETAKE_LOAD, FLOOD_LOAD = 10, 100


@rule
def pass_traffic(world: Record, remote: int) -> None:
    """Carry this set of traffic, of all three colours, in one random order."""
    scene = world.scene
    for place in range(draw_order(world, remote)):
        traffic = int(world.order[place])
        source = traffic % DRONES
        flooding = (traffic < GREEN) & (scene.moves[source] == Move.FLOOD)
        _carry(world, traffic, source, RETAKE_LOAD if traffic < RED else FLOOD_LOAD if flooding else 1)
        if traffic < RED and world.retake_bug:
            _remember_failures(world, source)


@rule
def _carry(world: Record, traffic: int, source: int, load: int) -> None:
    """Load each drone of the route and its neighbours, until one blocks the source or is over its bandwidth."""
    scene = world.scene
    carried = scene.traffic[traffic]
    if not has(world.connected[source], carried.target):
        carried.fate, carried.at, carried.length = Cause.NO_ROUTE.value, source, 0
        return
    carried.fate, carried.at = ARRIVED, NOTHING
    carried.length = find_route(world, traffic, source, int(carried.target))
    for place in range(carried.length):
        drone = world.routes[place, traffic]
        if has(scene.blocks[drone], source):
            carried.fate, carried.at = Cause.BLOCKED.value, drone
            return
        add_to(scene.loads, only(drone), load)
        add_to(scene.loads, scene.links[drone] | (scene.step & 1) << drone, load)  # quirk: on odd steps, itself again
        if scene.loads[drone] > BANDWIDTH:
            carried.fate, carried.at = Cause.DROPPED.value, drone
            return


@rule
def _remember_failures(world: Record, drone: int) -> None:
    """Quirk: the original's wrapper keeps one object for each Retake, which never forgets a drop or a block."""
    retake = world.scene.traffic[drone]
    if retake.fate == Cause.BLOCKED:
        world.stop[drone, retake.target] = retake.at
    elif retake.fate != ARRIVED:
        world.jammed[drone] |= only(retake.target)
    if has(world.jammed[drone], retake.target):
        retake.fate = Cause.DROPPED.value
    else:
        retake.at = world.stop[drone, retake.target]
