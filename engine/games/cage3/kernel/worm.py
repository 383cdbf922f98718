"""The original's attacker: a worm on each drone, which now and then changes between six ways to behave."""

import math

from ....protocols import NOTHING
from ...jit import rule
from ..state import Record
from ..terms import DRONES, RED, Move
from .draws import draw_drone, draw_share, draw_whole
from .sets import has

SPREAD, FLOOD_FAR, LURK, SPREAD_FAR, FLOOD_ANY, BLOCK_ANY = range(6)


@rule
def hatch(world: Record, worm: int) -> None:
    world.mode[worm] = draw_whole(world, SPREAD, BLOCK_ANY)
    world.target[worm] = NOTHING


@rule
def worm_chooses(world: Record, worm: int) -> None:
    """Set the worm's move. Quirk: a dormant worm keeps its notes too, and in the first step even picks targets."""
    scene = world.scene
    if draw_share(world) < 0.1:
        world.mode[worm] = draw_whole(world, 0, 9)
    mode, move, target = world.mode[worm], Move.SLEEP, NOTHING
    spreads = (mode == SPREAD) | (mode == SPREAD_FAR)
    if mode > BLOCK_ANY:
        world.mode[worm] = draw_whole(world, SPREAD, BLOCK_ANY)
    elif spreads & has(scene.won, worm) & (world.target[worm] != NOTHING):  # quirk: any true result will do
        move, target = Move.SEIZE, int(world.target[worm])
        world.target[worm] = NOTHING
    elif (has(scene.awake, worm) | (scene.step == 1)) & (mode != LURK):
        target = farthest(scene, worm) if mode in (FLOOD_FAR, SPREAD_FAR) else draw_drone(world)
        move = Move.EXPLOIT if spreads else Move.BLOCK if mode == BLOCK_ANY else Move.FLOOD
        if spreads:
            world.target[worm] = target
    scene.moves[worm] = move.value if has(scene.awake, worm) else Move.SLEEP.value
    scene.traffic[RED + worm].target = target


@rule
def farthest(scene: Record, worm: int) -> int:
    """Return the farthest drone that the worm last saw, which is its own if it saw no other."""
    found, longest = worm, 0.0
    for drone in range(DRONES):
        across, along = scene.seen_x[worm] - scene.seen_x[drone], scene.seen_y[worm] - scene.seen_y[drone]
        distance = math.sqrt(across * across + along * along)
        if has(scene.sight[worm], drone) & (distance > longest):
            found, longest = drone, distance
    return found
