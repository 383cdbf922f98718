"""How the drones fly. Nothing that an agent does has any effect on it.

The sums are made in the original's order, so that the positions agree with it to the last bit.
"""

from ...jit import rule
from ..state import Record
from ..terms import DRONES, SIDE
from .draws import draw_point, draw_real, draw_share, draw_whole
from .sets import but_lowest, lowest, size

TOP_SPEED = 0.5
EDGE = 10.0


@rule
def launch(world: Record) -> None:
    """Put the drones on different points of the grid, and advance each once in a random direction."""
    scene, placed = world.scene, 0
    while placed < DRONES:
        point = draw_point(world)
        scene.x[placed], scene.y[placed] = point // SIDE, point % SIDE
        taken = False
        for other in range(placed):
            taken |= scene.x[other] == scene.x[placed] and scene.y[other] == scene.y[placed]
        placed += not taken
    for drone in range(DRONES):
        world.coast[drone] = 0
        _head_anywhere(world, drone)
        _advance(world, drone)


@rule
def fly(world: Record) -> None:
    """Move the drones in turn. Each sees the new positions of those before it, over the links from before."""
    for drone in range(DRONES):
        if world.coast[drone]:
            world.coast[drone] -= 1
            _bounce(world, drone)
        elif draw_share(world) < 0.1:
            world.coast[drone] = draw_whole(world, 5, 9)
            _head_anywhere(world, drone)
        else:
            _flock(world, drone)
            _bounce(world, drone)
            slowing = 0.5 if size(world.scene.links[drone]) > 3 else 1.0
            world.velocity_x[drone] *= slowing
            world.velocity_y[drone] *= slowing
        _advance(world, drone)


@rule
def _head_anywhere(world: Record, drone: int) -> None:
    world.velocity_x[drone] = draw_real(world, -TOP_SPEED, TOP_SPEED)
    world.velocity_y[drone] = draw_real(world, -TOP_SPEED, TOP_SPEED)


@rule
def _advance(world: Record, drone: int) -> None:
    scene = world.scene
    scene.x[drone] = max(min(scene.x[drone] + world.velocity_x[drone], float(SIDE)), 0.0)
    scene.y[drone] = max(min(scene.y[drone] + world.velocity_y[drone], float(SIDE)), 0.0)


@rule
def _bounce(world: Record, drone: int) -> None:
    world.velocity_x[drone] = _bounced(world, world.scene.x[drone], world.velocity_x[drone])
    world.velocity_y[drone] = _bounced(world, world.scene.y[drone], world.velocity_y[drone])


@rule
def _bounced(world: Record, position: float, velocity: float) -> float:
    if (position < EDGE) & (velocity <= 0):
        return draw_real(world, 0.0, TOP_SPEED)
    if (position > SIDE - EDGE) & (velocity >= 0):
        return -draw_real(world, 0.0, TOP_SPEED)
    return velocity


@rule
def _unit(x: float, y: float) -> tuple[float, float]:
    """Scale a vector so that its longer axis is 1. A zero vector stays as it is."""
    longer = max(abs(x), abs(y))
    longer = longer if longer else 1.0
    return x / longer, y / longer


@rule
def _repulsion(gap: float) -> float:
    return 20.0 / gap if gap else 0.0


@rule
def _flock(world: Record, drone: int) -> None:
    """Align with the neighbours, gather toward them and the centre, and avoid the nearest."""
    scene = world.scene
    x, y, neighbours = scene.x[drone], scene.y[drone], int(scene.links[drone])
    steer_x, steer_y = world.velocity_x[drone], world.velocity_y[drone]
    if neighbours:
        count = size(neighbours)
        heading_x = heading_y = centre_x = centre_y = away_x = away_y = 0.0
        while neighbours:
            other = lowest(neighbours)
            neighbours = but_lowest(neighbours)
            heading_x += world.velocity_x[other]
            heading_y += world.velocity_y[other]
            centre_x += scene.x[other]
            centre_y += scene.y[other]
            away_x += _repulsion(x - scene.x[other])
            away_y += _repulsion(y - scene.y[other])
        gather_x, gather_y = _unit((centre_x + SIDE / 2) / (count + 1) - x, (centre_y + SIDE / 2) / (count + 1) - y)
        avoid_x, avoid_y = _unit(away_x / count, away_y / count)
        steer_x = steer_x + 0.3 * (heading_x / count) + 0.25 * gather_x + 0.5 * avoid_x
        steer_y = steer_y + 0.3 * (heading_y / count) + 0.25 * gather_y + 0.5 * avoid_y
    steer_x += 0.01 * draw_real(world, -TOP_SPEED, TOP_SPEED)
    steer_y += 0.01 * draw_real(world, -TOP_SPEED, TOP_SPEED)
    unit_x, unit_y = _unit(world.velocity_x[drone] + steer_x, world.velocity_y[drone] + steer_y)
    world.velocity_x[drone] = TOP_SPEED * unit_x
    world.velocity_y[drone] = TOP_SPEED * unit_y
