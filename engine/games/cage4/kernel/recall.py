"""Keeps each blue agent's memory, and turns it into flags. It reads nothing but what that agent was given."""

import numpy as np

from ...jit import entry_point, rule
from ..memory import (
    FIRST_FROM_EVIDENCE,
    FIRST_HOST,
    FIRST_LINK,
    FROM_OUTSIDE,
    NOT_SCANNED,
    OWN_HOSTS,
    RECENT_STEPS,
    SCANNER_GONE,
    Flag,
)
from ..state import Record, Table
from ..terms import (
    BLOCKS_AT,
    BLUE_AGENTS,
    CON,
    CONNECTION_ALERTS_AT,
    DEFENDER,
    MOST_ZONES,
    OPA,
    OPB,
    PARTNERS,
    PHASES,
    PROCESS_ALERTS_AT,
    REVEALS,
    RZA,
    RZB,
    SERVER_SLOTS,
    SLOTS,
    SUBNETS,
    VERB_STEPS,
    ZONE,
    ZONE_BITS,
    ZONES,
    Field,
    Verb,
)

ZONE_COUNTS = np.array([len(zones) for zones in ZONES])
OWN_SUBNETS = np.zeros((BLUE_AGENTS, MOST_ZONES), np.int64)
for _agent, _zones in enumerate(ZONES):
    OWN_SUBNETS[_agent, : len(_zones)] = _zones
# A host that has this many decoys has every one that changes what red tries.
ENOUGH_DECOYS = 4


@entry_point
def remember(memories: Table, orders: Table, actions: Table, observations: Table, evidence: Table, step: int) -> None:
    """Bring each row's memory up to this step. `evidence` is empty if there is none."""
    for row in range(len(memories)):
        memory = memories[row]
        _follow_job(memory, orders[actions[row]], step)
        _read_observation(memory, observations[row], step)
        if len(evidence):
            _read_evidence(memory, evidence[row], step)


@rule
def _follow_job(memory: Record, order: Record, step: int) -> None:
    """Start the job that was ordered, unless one is under way, and note the effect of one that is due."""
    if not memory.steps_left:
        memory.target = SLOTS * ZONE[order.target // SLOTS] + order.target % SLOTS
        on_empty_slot = Verb.ANALYSE <= order.verb <= Verb.DECOY and not memory.hosts[memory.target].present
        memory.verb = order.verb * (not on_empty_slot)
        memory.steps_left = VERB_STEPS[memory.verb]
    memory.steps_left -= 1
    if memory.steps_left:
        return
    host = memory.hosts[memory.target]
    if memory.verb == Verb.DECOY:
        host.decoys = min(host.decoys + 1, ENOUGH_DECOYS)
    if memory.verb == Verb.ANALYSE or memory.verb == Verb.RESTORE:
        host.last_checked = step
        host.unverified = False
    if memory.verb == Verb.REMOVE or memory.verb == Verb.RESTORE:
        host.unverified |= memory.verb == Verb.REMOVE and host.broken_into != 0
        host.broken_into = 0
        host.alerted = False
    if memory.verb == Verb.RESTORE:
        host.decoys = 0
        host.exploited = host.after_logins = host.root = False
        host.source = 0
        for other in memory.hosts:
            if other.scanned_by == memory.target:
                other.scanned_by = SCANNER_GONE


@rule
def _read_observation(memory: Record, observation: Table, step: int) -> None:
    if observation[0] != memory.phase:
        memory.phase = observation[0]
        memory.phase_started = step
    for place in range(SLOTS * ZONE_COUNTS[memory.agent]):
        host, bit = memory.hosts[place], 1 + ZONE_BITS * (place // SLOTS) + place % SLOTS
        if observation[bit + PROCESS_ALERTS_AT]:
            host.alerted = host.ever_alerted = True
        if observation[bit + CONNECTION_ALERTS_AT]:
            host.last_connection = step


@rule
def _read_evidence(memory: Record, evidence: Table, step: int) -> None:
    """Only one red agent works from inside an agent's zones, so at most one of its hosts scans in a step."""
    scanner = FROM_OUTSIDE
    for place in range(SLOTS * ZONE_COUNTS[memory.agent]):
        counts = evidence[SLOTS * OWN_SUBNETS[memory.agent, place // SLOTS] + place % SLOTS]
        host = memory.hosts[place]
        if counts[Field.SCANS_MADE.value]:
            scanner = place
            host.last_scan = step
        if scanner == place or counts[Field.SSH_LOGINS_MADE.value] or counts[Field.DECOY_CONNECTIONS_MADE.value]:
            host.unverified |= not host.source
            host.source = host.source or step
            memory.first_source = memory.first_source or step
            memory.last_attack = step
        if counts[Field.ESCALATE_FILES.value]:
            host.root = True
        if counts[Field.NEW_PROCESSES.value]:
            host.broken_into = memory.last_attack = step
            host.exploited = host.ever_exploited = True
            host.after_logins = counts[Field.SSH_LOGINS.value] != 0
            if host.scanned_by != SCANNER_GONE or _is_inner(place):
                host.scanned_by = NOT_SCANNED
    for place in range(SLOTS * ZONE_COUNTS[memory.agent]):
        host = memory.hosts[place]
        scans = evidence[SLOTS * OWN_SUBNETS[memory.agent, place // SLOTS] + place % SLOTS, Field.SCANS.value]
        if scans and (scanner != FROM_OUTSIDE or host.scanned_by == NOT_SCANNED):
            host.scanned_by = scanner


@rule
def _is_inner(place: int) -> bool:
    """Return whether only the zone's own red agent can reach a host. Others can reach server 0."""
    return place % SLOTS != 0


@rule
def _flag(flag: Flag, holds: bool) -> int:
    return int(np.int64(holds) << flag.value)


@entry_point
def write_flags(
    memories: Table, observations: Table, step: int, evidence: bool, only_useful: bool, flags: Table
) -> None:
    """Fill `flags[row, part]`, which is all 0. A part that allows no action is left so."""
    shown = -1 if evidence else (1 << FIRST_FROM_EVIDENCE.value) - 1
    for row in range(len(memories)):
        memory, parts = memories[row], flags[row]
        own = _agent_flags(memory, step)
        parts[0] = (own | _flag(Flag.ALLOWS_FIRST, True) | _flag(Flag.ALLOWS_SECOND, not only_useful)) & shown
        for zone in range(ZONE_COUNTS[memory.agent]):
            shared = own | _zone_flags(memory, zone)
            for place in range(SLOTS * zone, SLOTS * (zone + 1)):
                if memory.hosts[place].present:
                    host = _host_flags(memory, place, step, evidence, only_useful)
                    parts[FIRST_HOST + place] = (shared | host | _intrusion_flags(memory, place, step)) & shown
            subnet = OWN_SUBNETS[memory.agent, zone]
            for place in range(SUBNETS - 1):
                other = place + (place >= subnet)
                blocked = observations[row, 1 + ZONE_BITS * zone + BLOCKS_AT + other] != 0
                link = _link_flags(memory.phase, subnet, other, blocked, only_useful)
                if link:
                    parts[FIRST_LINK + (SUBNETS - 1) * zone + place] = (own | link) & shown


@rule
def _agent_flags(memory: Record, step: int) -> int:
    sources = shells = 0
    for place in range(SLOTS * ZONE_COUNTS[memory.agent]):
        host = memory.hosts[place]
        sources += host.source != 0
        shells += host.broken_into != 0
    subnet = OWN_SUBNETS[memory.agent, 0]
    side_a, side_b = subnet in (OPA, RZA), subnet in (OPB, RZB)
    operational, restricted = subnet in (OPA, OPB), subnet in (RZA, RZB)
    return (
        _flag(Flag.OPERATIONAL_ZONE, operational)
        | _flag(Flag.RESTRICTED_ZONE, restricted)
        | _flag(Flag.SIDE_B, side_b)
        | _flag(Flag.ON_MISSION, (side_a and memory.phase == 1) or (side_b and memory.phase == 2))
        | _flag(Flag.PHASE_1, memory.phase == 1)
        | _flag(Flag.PHASE_2, memory.phase == 2)
        | _flag(Flag.PHASE_OLDER_THAN_100_STEPS, step - memory.phase_started > 100)
        | _flag(Flag.PHASE_OLDER_THAN_160_STEPS, step - memory.phase_started > 160)
        | _flag(Flag.EVER_ATTACKED, memory.last_attack != 0)
        | _flag(Flag.RECENTLY_ATTACKED, memory.last_attack != 0 and step - memory.last_attack < 2 * RECENT_STEPS)
        | _flag(Flag.SOURCES_1, sources >= 1)
        | _flag(Flag.SOURCES_2, sources >= 2)
        | _flag(Flag.SHELLS_1, shells >= 1)
    )


@rule
def _zone_flags(memory: Record, zone: int) -> int:
    unscanned = 0
    for place in range(SLOTS * zone, SLOTS * (zone + 1)):
        host = memory.hosts[place]
        unscanned += host.present & ((host.scanned_by == NOT_SCANNED) | (host.scanned_by == FROM_OUTSIDE))
    return (
        _flag(Flag.UNSCANNED_IN_ZONE_1, unscanned >= 1)
        | _flag(Flag.UNSCANNED_IN_ZONE_2, unscanned >= 2)
        | _flag(Flag.UNSCANNED_IN_ZONE_4, unscanned >= 4)
        | _flag(Flag.UNSCANNED_IN_ZONE_8, unscanned >= 8)
    )


@rule
def _host_flags(memory: Record, place: int, step: int, evidence: bool, only_useful: bool) -> int:
    """Remove cannot help on a host where no exploit has ever been detected."""
    host = memory.hosts[place]
    under_way = memory.steps_left != 0 and memory.target == place
    may_have_suspects = host.ever_exploited if evidence else host.ever_alerted
    recent_connection = host.last_connection != 0 and step - host.last_connection < RECENT_STEPS
    return (
        _flag(Flag.ALLOWS_FIRST, True)
        | _flag(Flag.ALLOWS_SECOND, may_have_suspects or not only_useful)
        | _flag(Flag.ALLOWS_THIRD, True)
        | _flag(Flag.ALLOWS_FOURTH, host.decoys < ENOUGH_DECOYS or not only_useful)
        | _flag(Flag.HOST, True)
        | _flag(Flag.SERVER, place % SLOTS < SERVER_SLOTS)
        | _flag(Flag.SERVER_0, not _is_inner(place))
        | _flag(Flag.DECOYS_1, host.decoys >= 1)
        | _flag(Flag.DECOYS_2, host.decoys >= 2)
        | _flag(Flag.DECOYS_3, host.decoys >= 3)
        | _flag(Flag.UNCHECKED_16_STEPS, step - host.last_checked >= 16)
        | _flag(Flag.UNCHECKED_64_STEPS, step - host.last_checked >= 64)
        | _flag(Flag.BEING_REMOVED, under_way and memory.verb == Verb.REMOVE)
        | _flag(Flag.BEING_RESTORED, under_way and memory.verb == Verb.RESTORE)
        | _flag(Flag.PROCESS_ALERT, host.alerted and not evidence)
        | _flag(Flag.RECENT_CONNECTION_ALERT, recent_connection and not evidence)
    )


@rule
def _intrusion_flags(memory: Record, place: int, step: int) -> int:
    host = memory.hosts[place]
    is_source, scanned = host.source != 0, 0
    for other in range(OWN_HOSTS * is_source):
        scanned += memory.hosts[other].scanned_by == place
    return (
        _flag(Flag.SHELL, host.broken_into != 0)
        | _flag(Flag.SHELL_OLDER_THAN_2_STEPS, host.broken_into != 0 and step - host.broken_into > 2)
        | _flag(Flag.EXPLOITED, host.exploited)
        | _flag(Flag.UNVERIFIED, host.unverified)
        | _flag(Flag.ROOT, host.root)
        | _flag(Flag.SOURCE, is_source)
        | _flag(Flag.FIRST_SOURCE, is_source and host.source == memory.first_source)
        | _flag(Flag.SOURCE_FOR_16_STEPS, is_source and step - host.source >= 16)
        | _flag(Flag.NO_SCAN_FOR_6_STEPS, is_source and step - host.last_scan >= 6)
        | _flag(Flag.NO_SCAN_FOR_16_STEPS, is_source and step - host.last_scan >= 16)
        | _flag(Flag.SCANNED, host.scanned_by >= 0)
        | _flag(Flag.SCANNED_FROM_OUTSIDE, host.scanned_by == FROM_OUTSIDE)
        | _flag(Flag.SCANNER_GONE, host.scanned_by == SCANNER_GONE)
        | _flag(Flag.HOSTS_SCANNED_1, scanned >= 1)
        | _flag(Flag.HOSTS_SCANNED_2, scanned >= 2)
        | _flag(Flag.HOSTS_SCANNED_3, scanned >= 3)
        | _flag(Flag.HOSTS_SCANNED_5, scanned >= 5)
        | _flag(Flag.HOSTS_SCANNED_8, scanned >= 8)
    )


@rule
def _link_flags(phase: int, zone: int, other: int, blocked: bool, only_useful: bool) -> int:
    """A block can help only where red can attack from: the agent's other zones, and the subnets that reveal this."""
    from_own_zone = DEFENDER[other] == DEFENDER[zone]
    may_help = not blocked and (from_own_zone or REVEALS[other] >> zone & 1 != 0)
    if only_useful and not (blocked or may_help):
        return 0
    return (
        _flag(Flag.ALLOWS_FIRST, blocked or not only_useful)
        | _flag(Flag.ALLOWS_SECOND, may_help or not only_useful)
        | _flag(Flag.LINK, True)
        | _flag(Flag.BLOCKED, blocked)
        | _flag(Flag.IN_USE, PARTNERS[phase, zone] >> other & 1 != 0)
        | _flag(Flag.IN_USE_NEXT_PHASE, PARTNERS[min(phase + 1, PHASES - 1), zone] >> other & 1 != 0)
        | _flag(Flag.FROM_CONTRACTOR, other == CON)
        | _flag(Flag.FROM_OWN_ZONE, from_own_zone)
    )
