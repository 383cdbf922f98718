"""The finite-state attacker. It keeps a label for each host that it knows, which is a belief and can be wrong."""

from ....protocols import NOTHING
from ...jit import rule
from ..state import Record
from ..terms import (
    FINISHED,
    KNOWN,
    MOVE_ODDS,
    MOVE_STEPS,
    RED_OWNER,
    REVEALS,
    ROOT_ACCESS,
    SCANNED,
    SLOTS,
    SUBNETS,
    SWEPT,
    UNKNOWN,
    USER_ACCESS,
    Draw,
    Move,
    Outcome,
)
from .draws import draw_from, draw_member, has
from .sessions import find_session, note_id


@rule
def red_chooses(world: Record, agent: int) -> None:
    """Draw a host, a move that suits its label, and a source among every id that the agent has had as an implant."""
    red, job = world.reds[agent], world.scene.red_jobs[agent]
    job.target = draw_from(world, Draw.RED_HOST, red.targets, red.target_count, 0)
    job.move = draw_from(world, Draw.RED_ACTION, MOVE_ODDS[red.labels[job.target]], MOVE_ODDS.shape[1], 0)
    if job.move == Move.SWEEP:
        job.target = draw_member(world, Draw.RED_SUBNET, red.subnets, 0)
    job.source = draw_from(world, Draw.RED_SESSION, red.ids, red.id_count, 0)
    job.steps_left = MOVE_STEPS[job.move]


@rule
def red_learns(world: Record, agent: int) -> None:
    """Update an active agent's labels from its job, and from the sessions that it now has."""
    red, job = world.reds[agent], world.scene.red_jobs[agent]
    if job.outcome == Outcome.SUCCEEDED and job.move < Move.IMPACT:
        _learn_from_success(world, agent, red, job)
    if not red.changed:
        return
    red.changed = False
    for place in range(red.session_count):
        session = red.sessions[place]
        _get_to_know(red, session.host)
        red.subnets |= 1 << session.host // SLOTS
        if session.implant:
            note_id(red, session.id)
    red.started = True
    for place in range(red.target_count):
        host = red.targets[place]
        # After the handover, the sessions on a host are all its owner's.
        holds = (RED_OWNER[host // SLOTS] == agent) & (world.scene.hosts[host].sessions != 0)
        lost = (red.labels[host] >= USER_ACCESS) & (not holds)
        red.labels[host] = KNOWN | SWEPT if lost else red.labels[host]


@rule
def _learn_from_success(world: Record, agent: int, red: Record, job: Record) -> None:
    target = job.target
    if job.move == Move.SWEEP:
        for host in range(SLOTS * target, SLOTS * (target + 1)):
            if red.labels[host] != UNKNOWN:
                red.labels[host] |= SWEPT
            elif world.scene.hosts[host].services:
                _get_to_know(red, host)
    elif job.move == Move.LOUD_SCAN or job.move == Move.QUIET_SCAN:
        _advance(red, target, KNOWN, SCANNED)
    elif job.move == Move.EXPLOIT:
        _advance(red, target, SCANNED, USER_ACCESS)
        red.changed = True
        if RED_OWNER[target // SLOTS] != agent:
            _finish_with(red, target)
    elif job.move == Move.ESCALATE:
        _advance(red, target, USER_ACCESS, ROOT_ACCESS)
        if target % SLOTS == 0 and find_session(red, job.source) != NOTHING:
            for subnet in range(SUBNETS):
                if has(REVEALS[target // SLOTS], subnet):
                    _get_to_know(red, SLOTS * subnet)


@rule
def _advance(red: Record, host: int, old: int, new: int) -> None:
    """Change a host's label, unless it has become some other by now."""
    if red.labels[host] & ~SWEPT == old:
        red.labels[host] += new - old


@rule
def _get_to_know(red: Record, host: int) -> None:
    """Label a host that is new to the agent. Only its very first foothold counts as broken into."""
    if red.labels[host] == UNKNOWN:
        red.labels[host] = KNOWN if red.started else USER_ACCESS
        red.targets[red.target_count] = host
        red.target_count += 1


@rule
def _finish_with(red: Record, host: int) -> None:
    """Never draw this host again. So each agent takes each foreign server at most once."""
    red.labels[host] = FINISHED
    for place in range(red.target_count):
        if red.targets[place] == host:
            red.target_count -= 1
            red.targets[place] = red.targets[red.target_count]
            return
