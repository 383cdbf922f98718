"""What an attacker from outside the kernel is shown, which moves it may make, and how they become red's jobs.

A row is one red agent in one environment, numbered `env_index * RED_AGENTS + agent`. All that it is shown comes from
that agent's own record, its own job and its own notes.
"""

import numpy as np

from ....protocols import NOTHING
from ....red_view import RED_SLEEPS
from ...jit import entry_point, rule
from ...rng import GOLDEN_GAMMA, random_bits
from ..state import KNOWABLE, Record, Table
from ..terms import (
    FINISHED,
    FIRST_RED_ACTION,
    HOSTS,
    MOVE_STEPS,
    RED_AGENTS,
    RED_FEATURES,
    RED_OWNER,
    SCANNED,
    SLOTS,
    SUBNETS,
    SWEPT,
    Exploit,
    Move,
    Outcome,
)
from .draws import has
from .red import place_in_seen

IS_KNOWN, IS_OWN, IS_SWEPT, IS_SCANNED, SESSION, ROOT, LAST_TARGET, FIRST_PORT = range(8)
LABEL_D, LABEL_S = RED_FEATURES.index("label_d"), RED_FEATURES.index("label_s")
SWEEPS, LOUD_SCANS, QUIET_SCANS, PROBES, EXPLOITS, ESCALATIONS, IMPACTS, DEGRADES = FIRST_RED_ACTION.tolist()
# An episode's seed is mixed with this, to give the attacker a random stream apart from the kernel's.
ATTACKERS_STREAM = np.uint64(0xA77AC4E4A77AC4E4)


@rule
def choose_source(red: Record, agent: int, move: int, target: int) -> int:
    """Return the place of the oldest session that can make a move. One in the target's subnet comes first.

    Scans and exploits follow the same order, so an exploit comes from the session that holds the latest scan.
    """
    subnet = target if move == Move.SWEEP else target // SLOTS
    chosen = NOTHING
    for place in range(red.session_count):
        session = red.sessions[place]
        if move >= Move.IMPACT:
            can = session.root & (session.host == target)
        elif move == Move.EXPLOIT:
            can = red.seen[place, place_in_seen(agent, target)] != 0
        else:
            can = session.implant | (move == Move.SWEEP) | (move == Move.PROBE)
        if can and session.host // SLOTS == subnet:
            return place
        if can and chosen == NOTHING:
            chosen = place
    return chosen


@entry_point
def list_free(worlds: Table, notes: Table, rows: Table) -> int:
    """List the rows that have a session and no job, and return how many there are. A new episode clears its notes."""
    count = 0
    for env_index in range(len(worlds)):
        world = worlds[env_index]
        if world.scene.step == world.max_steps:
            continue
        for agent in range(RED_AGENTS):
            row = env_index * RED_AGENTS + agent
            if world.scene.step == 0:
                notes[row].last_action = RED_SLEEPS
                notes[row].swept = 0
            rows[count] = row
            count += (world.scene.red_jobs[agent].steps_left == 0) & (world.reds[agent].session_count != 0)
    return count


@entry_point
def show(worlds: Table, notes: Table, rows: Table, hosts: Table, masks: Table, scans: Table) -> None:
    """Update these rows' notes, and fill `hosts[place, feature, host]` and `masks[place, action]`, which are all false.

    An agent whose job succeeds is always free in the next step, so no success is missed. `scans` is room to work in.
    """
    for place, row in enumerate(rows):
        world, agent, own = worlds[row // RED_AGENTS], row % RED_AGENTS, notes[row]
        red, job = world.reds[agent], world.scene.red_jobs[agent]
        features, mask = hosts[place], masks[place]
        own.step = world.scene.step
        own.succeeded = job.outcome == Outcome.SUCCEEDED
        own.rng = (world.seed ^ ATTACKERS_STREAM) + np.uint64(own.step * RED_AGENTS + agent) * GOLDEN_GAMMA
        own.random = np.float64(random_bits(own) >> np.uint64(11)) * 2.0**-53
        if own.succeeded and job.move == Move.SWEEP:
            own.swept |= 1 << job.target
        mask[RED_SLEEPS] = True
        for subnet in range(SUBNETS):
            mask[SWEEPS + subnet] = has(red.subnets, subnet)
        has_implant = _merge_scans(red, scans)
        for known in range(red.target_count):
            _show_host(red, agent, own, red.targets[known], has_implant, scans, features, mask)
        for host in range(0, HOSTS, SLOTS):
            if red.labels[host] == FINISHED:  # it has left the list of targets
                _show_host(red, agent, own, host, has_implant, scans, features, mask)
        _show_sessions(red, has_implant, features, mask)
        if own.last_action >= LOUD_SCANS:
            features[LAST_TARGET, job.target] = True
        elif own.last_action != RED_SLEEPS:
            for host in range(SLOTS * job.target, SLOTS * (job.target + 1)):
                features[LAST_TARGET, host] = features[IS_KNOWN, host]


@rule
def _merge_scans(red: Record, scans: Table) -> bool:
    """Mark the hosts of which some implant holds a scan, and return whether the agent has an implant."""
    has_implant = False
    for known in range(KNOWABLE):
        scans[known] = 0
    for place in range(red.session_count):
        if red.sessions[place].implant:
            has_implant = True
            for known in range(KNOWABLE):
                scans[known] |= red.seen[place, known]
    return has_implant


@rule
def _show_host(
    red: Record, agent: int, own: Record, host: int, has_implant: bool, scans: Table, features: Table, mask: Table
) -> None:
    """Show a host that the agent knows. Another agent's server may be taken only once, which bounds its sessions."""
    label, known = red.labels[host], place_in_seen(agent, host)
    features[IS_KNOWN, host] = mask[PROBES + host] = True
    features[IS_OWN, host] = RED_OWNER[host // SLOTS] == agent
    features[IS_SWEPT, host] = has(own.swept, host // SLOTS)
    features[LABEL_D, host] = label & SWEPT
    if label >= SCANNED:
        features[LABEL_S + (label - SCANNED) // 2, host] = True
    mask[LOUD_SCANS + host] = mask[QUIET_SCANS + host] = has_implant
    if scans[known]:
        features[IS_SCANNED, host] = True
        mask[EXPLOITS + host] = label != FINISHED
        candidates = red.seen[choose_source(red, agent, Move.EXPLOIT.value, host), known]
        for exploit in range(Exploit.SSH.value):
            features[FIRST_PORT + exploit, host] = has(candidates, exploit)


@rule
def _show_sessions(red: Record, has_implant: bool, features: Table, mask: Table) -> None:
    """Show the agent's sessions. A host that holds a shell may not be exploited, since the state has room for one."""
    for place in range(red.session_count):
        session = red.sessions[place]
        host = session.host
        features[SESSION, host] = True
        mask[ESCALATIONS + host] = has_implant
        mask[EXPLOITS + host] &= session.implant
        if session.root:
            features[ROOT, host] = mask[IMPACTS + host] = mask[DEGRADES + host] = True


@entry_point
def start_jobs(worlds: Table, notes: Table, rows: Table, actions: Table) -> None:
    """Give each of these rows the job that its action stands for. Its mask must allow the action."""
    for place, row in enumerate(rows):
        action = notes[row].last_action = actions[place]
        if action == RED_SLEEPS:
            continue
        world, agent = worlds[row // RED_AGENTS], row % RED_AGENTS
        red, job = world.reds[agent], world.scene.red_jobs[agent]
        job.move = Move.SWEEP.value if action < LOUD_SCANS else Move.LOUD_SCAN.value + (action - LOUD_SCANS) // HOSTS
        job.target = action - FIRST_RED_ACTION[job.move]
        job.source = red.sessions[choose_source(red, agent, job.move, job.target)].id
        job.steps_left = MOVE_STEPS[job.move]
