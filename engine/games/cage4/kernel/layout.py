"""The start of an episode: a new network is drawn, and red is given its foothold."""

import numpy as np

from ...jit import rule
from ...rng import random_below
from ..state import Record
from ..terms import (
    CON,
    EXTRAS,
    FEWEST_SERVERS,
    FEWEST_USERS,
    GREEN_ORDER,
    HEADQUARTERS,
    HOSTS,
    OPA,
    OPB,
    OT,
    PARTNERS,
    RED_AGENTS,
    RED_OWNER,
    SERVER_SLOTS,
    SLOTS,
    SSH,
    SUBNETS,
    USER_SLOTS,
    Draw,
    Outcome,
    bits,
)
from .blue import reinstall
from .draws import MEMBER, SIZE, draw_from, draw_member, has
from .finite_state import red_learns
from .green import gap_to_mishap
from .observe import show_phase
from .sessions import add_session

HEADQUARTERS_SET = bits(HEADQUARTERS)


@rule
def _draw_network(world: Record) -> None:
    """Fill the lowest slots of each kind in each subnet, by installing services on them."""
    for host in range(HOSTS):
        world.systems[host].installed = 0
    for subnet in GREEN_ORDER:
        servers = FEWEST_SERVERS + random_below(world, SERVER_SLOTS - FEWEST_SERVERS + 1)
        users = FEWEST_USERS + random_below(world, USER_SLOTS - FEWEST_USERS + 1)
        for slot in range(SERVER_SLOTS + users):
            if slot < servers or slot >= SERVER_SLOTS:
                world.systems[SLOTS * subnet + slot].installed = _draw_services(world, subnet)


@rule
def _draw_services(world: Record, subnet: int) -> int:
    """Every host runs ssh, and those of the operational zones run the operational service. Up to three are added."""
    services = SSH | OT if subnet in (OPA, OPB) else SSH
    for _ in range(random_below(world, SIZE[EXTRAS] + 1)):
        missing = EXTRAS & ~services
        services |= 1 << int(np.int64(MEMBER[missing, random_below(world, SIZE[missing])]))
    return services


@rule
def start_episode(world: Record) -> None:
    """Draw a network, unless a script brings its own, and clear everything else."""
    if not world.forced:
        _draw_network(world)
    scene = world.scene
    scene.step = scene.record_count = scene.charge_count = 0
    world.cost = world.suspect_count = world.spare_count = 0
    world.next_mishap = gap_to_mishap(world)
    world.quiet_observations[:] = 0
    for subnet in range(SUBNETS):
        scene.blocked[subnet] = scene.phished[subnet] = world.cut_off[subnet] = world.users[subnet] = 0
    for host in range(HOSTS):
        reinstall(world, host)
        scene.hosts[host].sessions = scene.hosts[host].roots = 0
        world.systems[host].has_suspects = world.systems[host].has_spares = False
        if host % SLOTS >= SERVER_SLOTS and world.systems[host].installed:
            world.users[host // SLOTS] |= 1 << host % SLOTS
    for job in scene.blue_jobs:
        job.verb = job.target = job.source = job.steps_left = job.status = 0
        job.message[:] = 0
    for agent in range(RED_AGENTS):
        _clear_red(world.reds[agent], scene.red_jobs[agent])
    start_phase(world, 0)
    if world.red_plays:
        _place_red(world)


@rule
def _place_red(world: Record) -> None:
    """Give red 0 an implant on one of the contractor's hosts. Red 5 knows only one of its three subnets."""
    count = 0
    for host in range(SLOTS * CON, SLOTS * (CON + 1)):
        world.candidates[count] = host
        count += world.systems[host].installed != 0
    add_session(world, 0, draw_from(world, Draw.START, world.candidates, count, 0), 0, True)
    for subnet in GREEN_ORDER:
        world.reds[RED_OWNER[subnet]].subnets = 1 << subnet
    world.reds[RED_AGENTS - 1].subnets = 1 << draw_member(world, Draw.KNOWN_SUBNET, HEADQUARTERS_SET, 0)
    red_learns(world, 0)


@rule
def _clear_red(red: Record, job: Record) -> None:
    for place in range(red.id_count):
        red.has_id[red.ids[place]] = False
    red.started = red.changed = red.holds_foreign = False
    red.session_count = red.target_count = red.id_count = 0
    red.labels[:] = 0
    job.move = job.target = job.source = job.steps_left = job.exploit = 0
    job.outcome = Outcome.NOT_DUE.value


@rule
def start_phase(world: Record, phase: int) -> None:
    """List the servers that each subnet's users now visit, and show the new policy. The firewall stays as it is."""
    world.scene.phase = phase
    for subnet in GREEN_ORDER:
        count = 0
        for partner in range(SUBNETS):
            for server in range(SLOTS * partner, SLOTS * partner + SERVER_SLOTS):
                world.servers[subnet, count] = server
                count += has(PARTNERS[phase, subnet], partner) & (world.systems[server].installed != 0)
        world.server_count[subnet] = count
    show_phase(world)
