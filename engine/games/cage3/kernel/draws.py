"""The rules' random draws. To replay a recording, a script forces each outcome, and checks its kind and its range."""

import numpy as np

from ...jit import rule
from ...rng import random_below, random_bits
from ..state import Record
from ..terms import DRONES, SIDE, Draw
from .sets import but_lowest, has, lowest, size


@rule
def _scripted(world: Record, kind: Draw, low: float, high: float) -> float:
    script = world.script
    place = min(script.used, script.length - 1)
    world.impossible |= script.used == script.length or script.kinds[place] != kind
    if kind in (Draw.REAL, Draw.WHOLE):
        world.impossible |= script.ranges[place, 0] != low or script.ranges[place, 1] != high
    script.used = place + 1
    return float(low if world.impossible else script.outcomes[place])


@rule
def _random_share(world: Record) -> float:
    return float(np.int64(random_bits(world) >> np.uint64(11)) * 2.0**-53)


@rule
def draw_share(world: Record) -> float:
    """Draw a real number from 0 up to 1."""
    return _scripted(world, Draw.SHARE, 0.0, 1.0) if world.forced else _random_share(world)


@rule
def draw_real(world: Record, low: float, high: float) -> float:
    return _scripted(world, Draw.REAL, low, high) if world.forced else low + (high - low) * _random_share(world)


@rule
def draw_whole(world: Record, low: int, high: int) -> int:
    """Draw a whole number from `low` to `high`, both included."""
    if world.forced:
        return int(_scripted(world, Draw.WHOLE, float(low), high + 1.0))
    return low + random_below(world, high + 1 - low)


@rule
def draw_drone(world: Record) -> int:
    return int(_scripted(world, Draw.CHOICE, 0.0, 0.0)) if world.forced else random_below(world, DRONES)


@rule
def draw_other_drone(world: Record, drone: int) -> int:
    if world.forced:
        return int(_scripted(world, Draw.CHOICE, 0.0, 0.0))
    other = random_below(world, DRONES - 1)
    return other + (other >= drone)


@rule
def draw_point(world: Record) -> int:
    """Draw a point of the grid, as `SIDE * x + y`."""
    if world.forced and not world.impossible:
        return int(_scripted(world, Draw.CHOICE, 0.0, 0.0))
    return random_below(world, SIDE * SIDE)


@rule
def draw_order(world: Record, traffic: int) -> int:
    """Put this set of traffic into `world.order`, in a random order, and return how much there is."""
    order, script, count = world.order, world.script, 0
    if world.forced:  # the original also shuffles the actions that make no traffic
        while script.used < script.length and script.kinds[script.used] == Draw.ORDER:
            order[count] = int(_scripted(world, Draw.ORDER, 0.0, 0.0))
            count += has(traffic, order[count])
        world.impossible |= count != size(traffic)
        return count
    while traffic:
        place = random_below(world, count + 1)
        order[count] = order[place]
        order[place] = lowest(traffic)
        traffic = but_lowest(traffic)
        count += 1
    return count
