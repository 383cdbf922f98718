"""The rules' random draws. To replay a recording, a script forces each outcome, which must be among its candidates."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ...jit import rule
from ...rng import happens, random_below
from ..state import Record, Table
from ..terms import SERVICES, Draw

# By set of up to nine members: how many it has, and the members in order.
_MEMBERS = [[member for member in range(SERVICES) if members >> member & 1] for members in range(1 << SERVICES)]
SIZE = np.array([len(members) for members in _MEMBERS], np.uint8)
MEMBER = np.array([members + [0] * (SERVICES - len(members)) for members in _MEMBERS], np.uint8)


@rule
def lowest(members: Any) -> int:
    """Return the lowest member of a set that is not empty."""
    return int(trailing_zeros(np.int64(members)))


@rule
def has(members: Any, member: Any) -> bool:
    return bool(np.int64(members) >> np.int64(member) & 1)


@rule
def scripted(world: Record, draw: Draw, user: int) -> int:
    """Return the outcome that the script has for this draw. `user` is the host, if it is a green user's draw."""
    script = world.script
    if draw < Draw.RED_HOST:
        return int(np.int64(script.green[draw.value, user]))
    world.impossible |= script.used == script.length or script.draws[script.used] != draw
    script.used = min(script.used + 1, script.length)
    return int(np.int64(script.outcomes[max(script.used - 1, 0)]))


@rule
def draw_below(world: Record, draw: Draw, limit: int, user: int) -> int:
    """Draw a whole number from 0 to `limit - 1`."""
    if not world.forced:
        return random_below(world, limit)
    outcome = scripted(world, draw, user)
    world.impossible |= outcome >= limit
    return outcome


@rule
def draw_chance(world: Record, draw: Draw, probability: float) -> bool:
    """Return True with this probability."""
    return bool(scripted(world, draw, 0)) if world.forced else happens(world, probability)


@rule
def draw_member(world: Record, draw: Draw, members: Any, user: int) -> int:
    """Draw one member of a set of services, subnets or exploits."""
    if not world.forced:
        return int(np.int64(MEMBER[members, random_below(world, SIZE[members])]))
    outcome = scripted(world, draw, user)
    world.impossible |= not has(members, outcome)
    return outcome


@rule
def draw_from(world: Record, draw: Draw, candidates: Table, count: int, user: int) -> int:
    """Draw one of the first `count` candidates."""
    if not world.forced:
        return int(np.int64(candidates[random_below(world, count)]))
    outcome = scripted(world, draw, user)
    for place in range(count):
        if candidates[place] == outcome:
            return outcome
    world.impossible = True
    return int(np.int64(candidates[0]))
