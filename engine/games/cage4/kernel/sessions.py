"""Red's sessions: how they are made and ended, handed over to a subnet's owner, and promoted."""

from ....protocols import NOTHING
from ...jit import rule
from ..state import KNOWABLE, MOST_IDS, MOST_SESSIONS, Record
from ..terms import RED_AGENTS, RED_OWNER, SLOTS, Draw
from .draws import draw_below, draw_from

PID_STEPS = 9


@rule
def new_pid(world: Record, host: int) -> int:
    """Return a pid that is 1 to 9 above the host's highest. So pids are used again once their processes have gone."""
    system = world.systems[host]
    system.highest_pid += 1 + draw_below(world, Draw.PID, PID_STEPS, 0)
    return int(system.highest_pid)


@rule
def find_session(red: Record, session_id: int) -> int:
    """Return the place of the agent's session that has this id, or NOTHING."""
    for place in range(red.session_count):
        if red.sessions[place].id == session_id:
            return place
    return NOTHING


@rule
def note_id(red: Record, session_id: int) -> None:
    """Add an id to those from which the agent draws its source. It is never taken out again."""
    if not red.has_id[session_id]:
        red.has_id[session_id] = True
        red.ids[red.id_count] = session_id
        red.id_count += 1


@rule
def add_session(world: Record, agent: int, host: int, pid: int, implant: bool) -> int:
    """Give an agent a session, with the id after its highest, and return that id."""
    red = world.reds[agent]
    session_id = 0
    for place in range(red.session_count):
        session_id = max(session_id, red.sessions[place].id + 1)
    if red.session_count == MOST_SESSIONS or session_id == MOST_IDS:
        world.overflowed = True
        return 0
    session = red.sessions[red.session_count]
    session.id = session_id
    session.host = host
    session.pid = pid
    session.root = False
    session.implant = implant
    red.seen[red.session_count] = 0
    red.session_count += 1
    red.changed = True
    red.holds_foreign |= RED_OWNER[host // SLOTS] != agent
    world.scene.hosts[host].sessions += 1
    return session_id


@rule
def end_session(world: Record, red: Record, place: int) -> None:
    """End a session. The later ones move up, so that they stay in the order in which they were made."""
    host = world.scene.hosts[red.sessions[place].host]
    host.sessions -= 1
    host.roots -= red.sessions[place].root
    red.session_count -= 1
    for later in range(place, red.session_count):
        red.sessions[later] = red.sessions[later + 1]
        for known in range(KNOWABLE):
            red.seen[later, known] = red.seen[later + 1, known]
    red.changed = True


@rule
def hand_over(world: Record) -> None:
    """Move each session that lies outside its agent's subnets to their owner, in whose hands it is a fresh implant."""
    for agent in range(RED_AGENTS):
        red = world.reds[agent]
        if not red.holds_foreign:
            continue
        red.holds_foreign = False
        place = 0
        while place < red.session_count:
            session = red.sessions[place]
            owner = RED_OWNER[session.host // SLOTS]
            if owner == agent:
                place += 1
                continue
            session_id = add_session(world, owner, session.host, session.pid, True)
            if not session.implant:
                note_id(world.reds[owner], session_id)
            end_session(world, red, place)


@rule
def promote(world: Record, red: Record) -> None:
    """If an active agent has no session 0, give that id to one of its sessions."""
    if find_session(red, 0) == NOTHING:
        for place in range(red.session_count):
            world.candidates[place] = red.sessions[place].id
        promoted = draw_from(world, Draw.PROMOTED, world.candidates, red.session_count, 0)
        red.sessions[find_session(red, promoted)].id = 0
