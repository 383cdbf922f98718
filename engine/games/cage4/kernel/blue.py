"""Blue's jobs. An action has its whole effect in the step in which it falls due, and nothing cancels it."""

from ...jit import rule
from ..state import Record
from ..terms import (
    APACHE,
    DECOYS,
    FULL_RELIABILITY,
    HARAKA,
    ON_PORT_25,
    ON_PORT_80,
    RED_OWNER,
    SERVICES,
    SLOTS,
    TOMCAT,
    VERB_STEPS,
    Cause,
    Draw,
    Event,
    Status,
    Verb,
)
from .draws import draw_member, has
from .ledger import charge, note
from .observe import show_block
from .sessions import end_session, new_pid


@rule
def blue_submits(world: Record, job: Record, order: Record) -> None:
    """Start the job that an agent orders, unless it is busy. A Restore is charged even then.

    An action on an empty slot is a Sleep.
    """
    on_host = (order.verb >= Verb.ANALYSE) & (order.verb <= Verb.DECOY)
    verb = order.verb * (not on_host or world.scene.hosts[order.target].services != 0)
    charge(world, Cause.RESTORE, order.target, verb == Verb.RESTORE)
    free = job.steps_left == 0
    job.verb = verb if free else job.verb
    job.target = order.target if free else job.target
    job.source = order.source if free else job.source
    job.steps_left = VERB_STEPS[verb] if free else job.steps_left


@rule
def blue_acts(world: Record, job: Record) -> None:
    """Count a job down, and carry it out if it is due."""
    job.steps_left -= 1
    job.status = Status.IN_PROGRESS.value
    if job.steps_left:
        return
    job.status = Status.SUCCEEDED.value
    if job.verb == Verb.ANALYSE:
        files = world.systems[job.target].files
        note(world, Event.FILES, job.target, 0, files, files != 0)
    elif job.verb == Verb.REMOVE:
        remove(world, job.target)
    elif job.verb == Verb.RESTORE:
        restore(world, job.target)
    elif job.verb == Verb.DECOY:
        lay_decoy(world, job.target)
    elif job.verb >= Verb.ALLOW:
        changed = set_block(world, job.target, job.source, job.verb == Verb.BLOCK)
        job.status = Status.SUCCEEDED.value if changed else Status.FAILED.value
    elif job.verb == Verb.SLEEP:
        job.status = Status.UNKNOWN.value


@rule
def set_block(world: Record, zone: int, source: int, blocks: bool) -> bool:
    """Block or allow the connections from a subnet to a zone. Return whether that changed anything."""
    blocked = world.scene.blocked
    changes = has(blocked[zone], source) != blocks
    blocked[zone] ^= changes << source
    cut = blocks | has(blocked[source], zone)
    world.cut_off[zone] = world.cut_off[zone] & ~(1 << source) | cut << source
    world.cut_off[source] = world.cut_off[source] & ~(1 << zone) | cut << zone
    show_block(world, zone, source, blocks)
    return bool(changes)


@rule
def lay_decoy(world: Record, host: int) -> None:
    """Lay one of the decoys whose port is free. vsftpd always is, and its old process stays on as a spare."""
    state, system = world.scene.hosts[host], world.systems[host]
    taken = APACHE * (state.services & ON_PORT_80 != 0) | HARAKA * (state.services & ON_PORT_25 != 0)
    decoy = draw_member(world, Draw.DECOY, DECOYS & ~(taken | state.services & TOMCAT), 0)
    if has(state.services, decoy):
        spare = world.spares[world.spare_count]
        spare.host = host
        spare.pid = system.pids[decoy]
        world.spare_count += 1
        system.has_spares = True
    state.services |= 1 << decoy
    system.reliability[decoy] = FULL_RELIABILITY
    system.pids[decoy] = new_pid(world, host)
    note(world, Event.DECOY_LAID, host, decoy, system.pids[decoy], True)


@rule
def reinstall(world: Record, host: int) -> None:
    """Put a host's services, processes and files as they were at the start."""
    system = world.systems[host]
    world.scene.hosts[host].services = system.installed
    world.scene.degraded[host // SLOTS] &= ~(1 << host % SLOTS)
    system.reliability[:] = FULL_RELIABILITY
    system.pids[:] = 0
    system.highest_pid = system.files = 0


@rule
def restore(world: Record, host: int) -> None:
    """End every red session on a host, and wipe it. Only its list of suspects is kept."""
    red = world.reds[RED_OWNER[host // SLOTS]]
    place = red.session_count - 1
    while world.scene.hosts[host].sessions:
        if red.sessions[place].host == host:
            end_session(world, red, place)
        place -= 1
    if world.systems[host].has_spares:
        _end_spares(world, host, 0)
        world.systems[host].has_spares = False
    reinstall(world, host)


@rule
def remove(world: Record, host: int) -> None:
    """Kill whichever process now has the pid of each exploit that was ever detected on the host."""
    system = world.systems[host]
    if not (system.has_suspects and system.highest_pid):
        return
    for place in range(world.suspect_count):
        if world.suspects[place].host == host:
            _kill(world, host, world.suspects[place].pid)


@rule
def _kill(world: Record, host: int, pid: int) -> None:
    """End a spare, or a session that is not root. A decoy comes straight back with a new pid."""
    system, red = world.systems[host], world.reds[RED_OWNER[host // SLOTS]]
    if pid > system.highest_pid:
        return
    for place in range(red.session_count):
        session = red.sessions[place]
        if session.host == host and session.pid == pid and not session.root:
            end_session(world, red, place)
            break
    if system.has_spares:
        _end_spares(world, host, pid)
    killed_decoy = 0
    for service in range(SERVICES):
        if system.pids[service] == pid:
            system.pids[service] = 0
            killed_decoy = service
    system.highest_pid = _highest_pid(world, host, red)
    if killed_decoy:
        system.pids[killed_decoy] = new_pid(world, host)


@rule
def _end_spares(world: Record, host: int, pid: int) -> None:
    """End the host's spare with this pid, or all of them if the pid is 0."""
    for place in range(world.spare_count - 1, -1, -1):
        if world.spares[place].host == host and (pid == 0 or world.spares[place].pid == pid):
            world.spare_count -= 1
            world.spares[place] = world.spares[world.spare_count]


@rule
def _highest_pid(world: Record, host: int, red: Record) -> int:
    highest = 0
    for service in range(SERVICES):
        highest = max(highest, world.systems[host].pids[service])
    for place in range(red.session_count):
        highest = max(highest, red.sessions[place].pid * (red.sessions[place].host == host))
    for place in range(world.spare_count * world.systems[host].has_spares):
        highest = max(highest, world.spares[place].pid * (world.spares[place].host == host))
    return highest
