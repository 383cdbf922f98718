"""The green users. In each step each of them sleeps, works, or accesses a server, with equal odds.

Most of that changes nothing. Work can matter only on a degraded host, and access only where a partner is cut off,
unless one of the user's two 1% chances comes up. So those chances are drawn first, and the other users are passed over.
"""

import math
from itertools import product

import numpy as np

from ....protocols import NOTHING
from ...jit import rule
from ...rng import random_below, random_bits
from ..state import MOST_USERS, Record
from ..terms import (
    FULL_RELIABILITY,
    GREEN_MISHAP,
    GREEN_ORDER,
    HOSTS,
    PARTNERS,
    RED_AGENTS,
    SERVER_SLOTS,
    SLOTS,
    USER_SLOTS,
    Cause,
    Draw,
    Event,
    bits,
)
from .draws import draw_below, draw_from, draw_member, has, lowest, scripted
from .ledger import charge, note
from .sessions import add_session, new_pid

WORKS, ACCESSES = 1, 2
# Every way in which five users can choose, as the set of those who work and the set of those who access.
GROUP = 5
CHOICES = np.array(
    [
        [bits(user for user in range(GROUP) if choices[user] == activity) for activity in (WORKS, ACCESSES)]
        for choices in product(range(3), repeat=GROUP)
    ],
    np.uint8,
)


@rule
def gap_to_mishap(world: Record) -> int:
    """Draw how many 1% chances pass before one comes up."""
    share = (np.int64(random_bits(world) >> np.uint64(11)) + 1) * 2.0**-53
    return int(math.log(share) * (1 / math.log1p(-GREEN_MISHAP)))


@rule
def _draw_mishaps(world: Record) -> None:
    """Mark the users whose chance of a false alarm comes up in this step, and those whose chance of a phish does."""
    world.false_alarms[:] = 0
    world.lures[:] = 0
    if world.forced:
        for host in range(HOSTS):
            world.false_alarms[host // SLOTS] |= scripted(world, Draw.FALSE_ALARM, host) << host % SLOTS
            world.lures[host // SLOTS] |= scripted(world, Draw.PHISH, host) << host % SLOTS
        return
    while world.next_mishap < 2 * MOST_USERS:
        user, is_lure = world.next_mishap >> 1, world.next_mishap & 1
        subnet, slot = GREEN_ORDER[user // USER_SLOTS], SERVER_SLOTS + user % USER_SLOTS
        world.lures[subnet] |= is_lure << slot
        world.false_alarms[subnet] |= (1 - is_lure) << slot
        world.next_mishap += 1 + gap_to_mishap(world)
    world.next_mishap -= 2 * MOST_USERS


@rule
def _draw_activities(world: Record, subnet: int) -> tuple[int, int]:
    """Return the subnet's slots whose users would work in this step, and those whose users would access a server."""
    working = accessing = 0
    if world.forced:
        for slot in range(SERVER_SLOTS, SLOTS):
            activity = scripted(world, Draw.ACTIVITY, SLOTS * subnet + slot)
            working |= (activity == WORKS) << slot
            accessing |= (activity == ACCESSES) << slot
        return working, accessing
    for first in range(SERVER_SLOTS, SLOTS, GROUP):
        choice = random_below(world, len(CHOICES))
        working |= int(np.int64(CHOICES[choice, 0])) << first
        accessing |= int(np.int64(CHOICES[choice, 1])) << first
    return working, accessing


@rule
def green_acts(world: Record) -> None:
    """Let each user act. Accesses cannot affect work, so each subnet's come after its work."""
    scene = world.scene
    _draw_mishaps(world)
    scene.phished[:] = 0
    for subnet in GREEN_ORDER:
        users, alarms = int(np.int64(world.users[subnet])), int(np.int64(world.false_alarms[subnet]))
        work_matters = users & (scene.degraded[subnet] | alarms | world.lures[subnet])
        access_matters = users if world.cut_off[subnet] & PARTNERS[scene.phase, subnet] else users & alarms
        if not work_matters | access_matters:
            continue
        working, accessing = _draw_activities(world, subnet)
        working &= work_matters
        accessing &= access_matters
        while working:
            _work(world, subnet, lowest(working))
            working &= working - 1
        while accessing:
            _access(world, subnet, lowest(accessing))
            accessing &= accessing - 1


@rule
def _work(world: Record, subnet: int, slot: int) -> None:
    """Use one of the host's services, decoys included. Only work that succeeds can raise an alarm or be phished."""
    host = SLOTS * subnet + slot
    service = draw_member(world, Draw.SERVICE, world.scene.hosts[host].services, host)
    fails = draw_below(world, Draw.WORK_ROLL, FULL_RELIABILITY, host) >= world.systems[host].reliability[service]
    charge(world, Cause.WORK, host, fails)
    if has(world.false_alarms[subnet] | world.lures[subnet], slot) and not fails:
        note(world, Event.HIGH_PORT_PROCESS, host, 0, 0, has(world.false_alarms[subnet], slot))
        if has(world.lures[subnet], slot) and not world.scene.hosts[host].sessions:
            _phish(world, host)


@rule
def _access(world: Record, subnet: int, slot: int) -> None:
    """Visit a server. A block in either direction makes that fail, which the server records."""
    host = SLOTS * subnet + slot
    server = draw_from(world, Draw.SERVER, world.servers[subnet], world.server_count[subnet], host)
    fails = has(world.cut_off[subnet], server // SLOTS)
    charge(world, Cause.ACCESS, host, fails)
    event = Event.REFUSED_CONNECTION if fails else Event.HIGH_PORT_CONNECTION
    note(world, event, server, host, 0, fails | has(world.false_alarms[subnet], slot))


@rule
def _phish(world: Record, host: int) -> None:
    """Give red an implant, which no firewall stops and which leaves no trace."""
    sender = _sender(world, host // SLOTS)
    if sender != NOTHING:
        add_session(world, sender, host, new_pid(world, host), True)
        world.scene.phished[host // SLOTS] |= 1 << host % SLOTS


@rule
def _sender(world: Record, subnet: int) -> int:
    """Return the red agent that is in this subnet. If none is, draw one in proportion to the hosts that it holds."""
    count = 0
    for agent in range(RED_AGENTS):
        red = world.reds[agent]
        for place in range(red.session_count):
            host = red.sessions[place].host
            if host // SLOTS == subnet:
                return agent
            repeated = False
            for earlier in range(place * (world.scene.hosts[host].sessions > 1)):
                repeated |= red.sessions[earlier].host == host
            world.candidates[count] = HOSTS * agent + host
            count += not repeated
    return draw_from(world, Draw.SENDER, world.candidates, count, 0) // HOSTS if count else NOTHING
