"""Red's moves. Each returns whether it succeeded. The source is whichever session now has the job's source id."""

from ....protocols import NOTHING
from ...jit import rule
from ...rng import happens
from ..state import OWN_HOSTS, Record
from ..terms import (
    APACHE,
    CMD_FILE,
    DECOYS,
    DEGRADATION,
    ESCALATE_FILE,
    EXPLOIT_DETECTION,
    LOUD_DETECTION,
    NET,
    ON_PORT_25,
    ON_PORT_80,
    ON_PORT_443,
    OT,
    QUIET_DETECTION,
    RED_OWNER,
    SERVICES,
    SLOTS,
    SQL,
    TOMCAT,
    UPSTREAM,
    VSFTPD,
    WEB,
    ZONE,
    Draw,
    Event,
    Exploit,
    Move,
)
from .draws import draw_chance, draw_from, draw_member, has
from .ledger import note
from .sessions import add_session, find_session, new_pid, note_id


@rule
def red_acts(world: Record, agent: int) -> bool:
    """Carry out an agent's job, which is due and was not dropped. Blue may have ended its source since."""
    red, job = world.reds[agent], world.scene.red_jobs[agent]
    source = find_session(red, job.source)
    if job.move == Move.DEGRADE:
        return _degrade(world, red, job.target)
    if job.move == Move.ESCALATE:
        return _escalate(world, red, source, job.target)
    if source == NOTHING:
        return False
    if job.move == Move.IMPACT:
        return _impact(world, red, job.target)
    if job.move == Move.SWEEP or job.move == Move.PROBE:
        return True
    session = red.sessions[source]
    if not session.implant or has(world.scene.blocked[job.target // SLOTS], session.host // SLOTS):
        return False
    place = place_in_seen(agent, job.target)
    if job.move == Move.EXPLOIT:
        return _exploit(world, agent, session.host, red.seen[source, place])
    detection = LOUD_DETECTION if job.move == Move.LOUD_SCAN else QUIET_DETECTION
    red.seen[source, place] = _scan(world, session.host, job.target, detection)
    return True


@rule
def place_in_seen(agent: int, host: int) -> int:
    subnet = host // SLOTS
    return int(SLOTS * ZONE[subnet] + host % SLOTS if RED_OWNER[subnet] == agent else OWN_HOSTS + subnet)


@rule
def _scan(world: Record, origin: int, target: int, detection: float) -> int:
    """Return the exploits that the target's ports suggest. Only the source remembers them. Decoys record every scan."""
    services = world.scene.hosts[target].services
    recorded = services if draw_chance(world, Draw.SCAN_SEEN, detection) else services & DECOYS
    note(world, Event.SCAN, target, origin, recorded, recorded != 0)
    http, https = services & ON_PORT_80 != 0, services & ON_PORT_443 != 0
    return int(
        (services & ON_PORT_25 != 0) << Exploit.MAIL.value
        | ((services & SQL != 0) & (http | https)) << Exploit.SQL.value
        | https << Exploit.HTTPS.value
        | http << Exploit.HTTP.value
        | 1 << Exploit.SSH.value
    )


@rule
def _exploit(world: Record, agent: int, origin: int, candidates: int) -> bool:
    """Throw away the best exploit that the source knows of, unless it is the only one, and try one of the rest."""
    if not candidates:
        return False
    job = world.scene.red_jobs[agent]
    target = job.target
    rest = candidates & (candidates - 1)
    exploit = job.exploit = draw_member(world, Draw.EXPLOIT, rest, 0) if rest else Exploit.SSH.value
    services = world.scene.hosts[target].services
    if exploit == Exploit.HTTPS:
        note(world, Event.DECOY_CONNECTION, target, origin, 443, services & TOMCAT != 0)
        return False
    if exploit == Exploit.HTTP:
        on_decoy = services & (APACHE | VSFTPD) != 0 and not services & WEB
        note(world, Event.DECOY_CONNECTION, target, origin, 80, on_decoy)
        return False
    if exploit == Exploit.SSH:
        _record_ssh(world, origin, target)
    pid = new_pid(world, target)
    add_session(world, agent, target, pid, False)
    world.systems[target].files |= CMD_FILE
    if exploit == Exploit.SSH or draw_chance(world, Draw.SQL_SEEN, EXPLOIT_DETECTION):
        note(world, Event.NEW_PROCESS, target, 0, pid, True)
        world.suspects[world.suspect_count].host = target
        world.suspects[world.suspect_count].pid = pid
        world.suspect_count += 1
        world.systems[target].has_suspects = True
    return True


@rule
def _record_ssh(world: Record, origin: int, target: int) -> None:
    """Record the guessed passwords on the target. Each host and router of the route may also record the traffic."""
    note(world, Event.SSH_TRAFFIC, origin, origin, target, draw_chance(world, Draw.SSH_SOURCE, EXPLOIT_DETECTION))
    if origin != target:
        routers = _routers_between(origin // SLOTS, target // SLOTS)
        for subnet in range(len(UPSTREAM)):
            if has(routers, subnet):
                note(world, Event.ROUTED_SSH, SLOTS * subnet, origin, target, happens(world, EXPLOIT_DETECTION))
        note(world, Event.SSH_TRAFFIC, target, origin, target, happens(world, EXPLOIT_DETECTION))
    note(world, Event.SSH_LOGINS, target, origin, 0, True)


@rule
def _routers_between(one: int, other: int) -> int:
    """Return the subnets whose routers lie on the route between two subnets. The routers form a tree."""
    above_other = 1 << NET
    subnet = other
    while subnet != NET:
        above_other |= 1 << subnet
        subnet = UPSTREAM[subnet]
    routers = 0
    while not has(above_other, one):
        routers |= 1 << one
        one = UPSTREAM[one]
    while other != one:
        routers |= 1 << other
        other = UPSTREAM[other]
    return routers | 1 << one


@rule
def _has_root(red: Record, host: int) -> bool:
    root = False
    for place in range(red.session_count):
        root |= (red.sessions[place].host == host) & red.sessions[place].root
    return root


@rule
def _escalate(world: Record, red: Record, source: int, target: int) -> bool:
    """Make one of the agent's sessions on the target root. If it has root already, it needs no source."""
    if _has_root(red, target):
        return True
    count = 0
    for place in range(red.session_count):
        world.candidates[count] = red.sessions[place].id
        count += red.sessions[place].host == target
    if not count:
        return False
    session = red.sessions[find_session(red, draw_from(world, Draw.ESCALATED, world.candidates, count, 0))]
    if source == NOTHING or not red.sessions[source].implant:
        return False
    session.root = True
    world.scene.hosts[target].roots += 1
    world.systems[target].files |= ESCALATE_FILE
    if session.implant:
        note_id(red, session.id)
    return True


@rule
def _impact(world: Record, red: Record, target: int) -> bool:
    """Stop the operational service. That harms no user, and blue is charged whether or not it works."""
    host = world.scene.hosts[target]
    if not (host.services & OT and _has_root(red, target)):
        return False
    host.services &= ~OT
    return True


@rule
def _degrade(world: Record, red: Record, target: int) -> bool:
    """Make each of the target's services less reliable. This needs no source."""
    if not _has_root(red, target):
        return False
    reliability = world.systems[target].reliability
    for service in range(SERVICES):
        reliability[service] = max(reliability[service] - DEGRADATION, 0)
    world.scene.degraded[target // SLOTS] |= 1 << target % SLOTS
    return True
