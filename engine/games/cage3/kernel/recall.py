"""Keeps each blue drone's memory, and turns it into flags. It reads nothing but what that drone was given."""

from ...jit import entry_point, rule
from ..memory import DRONES_ON_DUTY, FIRST_DRONE, FRAIL_RANGE, RECENT_STEPS, STEPS_ON_DUTY, Flag
from ..state import Record, Table
from ..terms import (
    BLOCKED_AT,
    DRONES,
    EVERY_DRONE,
    FLAGGED_AT,
    LINK_RANGE,
    OTHER_SIZE,
    OTHERS_AT,
    POSITION_AT,
    PROCESS_ALERT_AT,
    RESULT_AT,
    RETAKE,
    Field,
    Result,
)
from .sets import has, size

# The numbers of all the drones add up to this, and an observation lists all but its own.
SUM_OF_NUMBERS = DRONES * (DRONES - 1) // 2


@rule
def _set_at(observation: Table, start: int) -> int:
    drones = 0
    for drone in range(DRONES):
        drones |= int(observation[start + drone] != 0) << drone
    return drones


@rule
def _forget(memory: Record) -> None:
    memory.back_at = memory.alerted_at = 0
    memory.connected = memory.heard = memory.missing = memory.flagged = memory.blocked = 0
    for drone in range(DRONES):
        other = memory.drones[drone]
        other.x = other.y = other.missing_steps = other.flagged_at = other.flagged_before = 0
        other.tried_at = other.retaken_at = other.failures = other.retakes_heard = 0


@rule
def _look(memory: Record, observation: Table) -> None:
    """Note the positions. The observation shows a drone that is out of reach at 0, 0."""
    own = memory.drones[memory.drone]
    own.x, own.y = observation[POSITION_AT], observation[POSITION_AT + 1]
    connected = 0
    for place in range(DRONES - 1):
        drone, at = place + (place >= memory.drone), OTHERS_AT + OTHER_SIZE * place
        x, y = observation[at + 1], observation[at + 2]
        if x | y:
            connected |= 1 << drone
            memory.drones[drone].x, memory.drones[drone].y = x, y
    memory.connected = connected


@rule
def _listen(memory: Record, inbox: Table) -> None:
    """Note the heartbeats. A drone always hears its own, so an empty inbox says nothing of the others."""
    heard = 0
    for drone in range(DRONES):
        memory.drones[drone].retakes_heard = 0
    for slot in range(len(inbox)):
        sender, target = inbox[slot, Field.HIGH_BYTE.value], inbox[slot, Field.LOW_BYTE.value] - RETAKE
        if inbox[slot, Field.HEARD.value] and sender < DRONES:
            heard |= 1 << sender
            if target < DRONES:
                memory.drones[target].retakes_heard += 1
    memory.heard = heard
    memory.missing = memory.connected & ~heard if heard else 0
    for drone in range(DRONES):
        other = memory.drones[drone]
        other.missing_steps = (other.missing_steps + 1) * has(memory.missing, drone)


@rule
def _note_alerts(memory: Record, observation: Table) -> None:
    if observation[PROCESS_ALERT_AT]:
        memory.alerted_at = memory.step
    for drone in range(DRONES if memory.flagged else 0):
        if has(memory.flagged, drone):
            other = memory.drones[drone]
            other.flagged_before, other.flagged_at = other.flagged_at, memory.step


@rule
def _note_retake(memory: Record, target: int, result: int) -> None:
    other = memory.drones[target]
    if not _is_recent(memory, other.tried_at):
        other.failures = 0
    other.tried_at = memory.step
    if result == Result.TRUE.value:
        other.retaken_at, other.failures = memory.step, 0
    else:
        other.failures += 1


@entry_point
def remember(memories: Table, actions: Table, observations: Table, inboxes: Table) -> None:
    """Add a step to each row's memory. `inboxes` has no slots if there is no evidence.

    Only the false alarm at a reset is a process alert that comes with no flag. It starts the row's memory anew, since
    the official evaluation does not tell an agent that an episode has begun.
    """
    for row in range(len(memories)):
        memory, observation = memories[row], observations[row]
        listed = 0
        for place in range(DRONES - 1):
            listed += observation[OTHERS_AT + OTHER_SIZE * place]
        was_held = memory.held
        memory.held = SUM_OF_NUMBERS - DRONES < listed <= SUM_OF_NUMBERS
        memory.step += 1
        if not memory.held:
            _forget(memory)
            continue
        memory.drone = SUM_OF_NUMBERS - listed
        memory.flagged = _set_at(observation, FLAGGED_AT)
        if observation[PROCESS_ALERT_AT] and not memory.flagged:
            _forget(memory)
            memory.step = 0
        elif not was_held:
            memory.back_at = memory.step
        elif RETAKE <= actions[row] < RETAKE + DRONES:
            _note_retake(memory, actions[row] - RETAKE, observation[RESULT_AT])
        memory.blocked = _set_at(observation, BLOCKED_AT)
        _look(memory, observation)
        _note_alerts(memory, observation)
        _listen(memory, inboxes[row])


@rule
def _squared_distance(memory: Record, one: int, other: int) -> int:
    across = int(memory.drones[one].x) - int(memory.drones[other].x)
    along = int(memory.drones[one].y) - int(memory.drones[other].y)
    return across * across + along * along


@rule
def _near(memory: Record, drone: int, reach: int) -> int:
    """Return the other drones in sight that are nearer to this one than `reach`."""
    near = 0
    for other in range(DRONES):
        near |= int(_squared_distance(memory, drone, other) < reach * reach) << other
    return int(near & (memory.connected | 1 << memory.drone) & ~(1 << drone))


@rule
def _spread(memory: Record, drones: int, reach: int) -> int:
    """Return the drones that are one link away from any of these."""
    reached = 0
    for drone in range(DRONES):
        if has(drones, drone):
            reached |= _near(memory, drone, reach)
    return reached


@rule
def _firmly_connected(memory: Record) -> int:
    reached = newest = 1 << memory.drone
    while newest:
        newest = _spread(memory, newest, FRAIL_RANGE) & ~reached
        reached |= newest
    return int(reached)


@rule
def _nearer_than_this(memory: Record, target: int) -> int:
    """Return the drones in sight that are nearer to a target than this one. The lower number wins a tie."""
    own, nearer = DRONES * _squared_distance(memory, target, memory.drone) + memory.drone, 0
    for other in range(DRONES):
        nearer |= int(DRONES * _squared_distance(memory, target, other) + other < own) << other
    return int(nearer & memory.connected & ~(1 << target))


@rule
def _flag(flag: Flag, condition: object) -> int:
    return int(bool(condition)) << flag.value


@rule
def _is_latest(memory: Record, time: int) -> bool:
    return bool(time > 0 and time == memory.step)


@rule
def _is_recent(memory: Record, time: int) -> bool:
    return bool(time > 0 and memory.step - time < RECENT_STEPS)


@rule
def _own_flags(memory: Record, linked: int, hears: bool) -> int:
    missing = memory.missing if hears else 0
    links, missed = size(linked), size(missing)
    return (
        _flag(Flag.JUST_BACK, _is_latest(memory, memory.back_at))
        | _flag(Flag.ODD_STEP, memory.step % 2 == 0)
        | _flag(Flag.PROCESS_ALERT, _is_latest(memory, memory.alerted_at))
        | _flag(Flag.FLAGS_ANY, memory.flagged & ~(1 << memory.drone))
        | _flag(Flag.BLOCKS_ANY, memory.blocked)
        | _flag(Flag.LINKS_4, links >= 4)
        | _flag(Flag.LINKS_8, links >= 8)
        | _flag(Flag.HEARS, hears)
        | _flag(Flag.MISSES_1, missed >= 1)
        | _flag(Flag.MISSES_2, missed >= 2)
        | _flag(Flag.MISSES_3, missed >= 3)
        | _flag(Flag.FLAGS_A_MISSING_ONE, memory.flagged & missing)
    )


@rule
def _history_flags(memory: Record, drone: int) -> int:
    other = memory.drones[drone]
    tried = _is_recent(memory, other.tried_at)
    return (
        _flag(Flag.DRONE, True)
        | _flag(Flag.ITSELF, drone == memory.drone)
        | _flag(Flag.BLOCKED, has(memory.blocked, drone))
        | _flag(Flag.PATROLLED, (memory.step > 0) & (memory.step % DRONES == drone))
        | _flag(Flag.FLAGGED, has(memory.flagged, drone))
        | _flag(Flag.FLAGGED_TWICE, _is_recent(memory, other.flagged_before))
        | _flag(Flag.JUST_TRIED, _is_latest(memory, other.tried_at))
        | _flag(Flag.TRIED_RECENTLY, tried)
        | _flag(Flag.RETAKEN, _is_latest(memory, other.retaken_at))
        | _flag(Flag.FAILURES_2, tried & (other.failures >= 2))
        | _flag(Flag.FAILURES_4, tried & (other.failures >= 4))
    )


@rule
def _missing_flags(memory: Record, drone: int, nearer: int) -> int:
    """Connected drones see and hear the same, so they agree on who is on duty with no word about it."""
    other, rank = memory.drones[drone], size(nearer & memory.heard)
    steps, available = other.missing_steps, 1 + size(memory.connected & memory.heard)
    relieved = (steps - 1) // STEPS_ON_DUTY * DRONES_ON_DUTY
    return (
        _flag(Flag.MISSING, True)
        | _flag(Flag.MISSING_2_STEPS, steps >= 2)
        | _flag(Flag.MISSING_3_STEPS, steps >= 3)
        | _flag(Flag.MISSING_5_STEPS, steps >= 5)
        | _flag(Flag.NEARER_1, rank >= 1)
        | _flag(Flag.NEARER_2, rank >= 2)
        | _flag(Flag.NEARER_3, rank >= 3)
        | _flag(Flag.NEARER_4, rank >= 4)
        | _flag(Flag.NEARER_6, rank >= 6)
        | _flag(Flag.ON_DUTY, (rank - relieved) % available < DRONES_ON_DUTY)
        | _flag(Flag.RETAKES_HEARD_1, other.retakes_heard >= 1)
        | _flag(Flag.RETAKES_HEARD_2, other.retakes_heard >= 2)
        | _flag(Flag.RETAKES_HEARD_3, other.retakes_heard >= 3)
    )


@rule
def _write_drones(memory: Record, shown: int, linked: int, hears: bool, flags: Table) -> None:
    """Add the flags of each drone that is `shown`."""
    within_two_hops = linked | _spread(memory, linked, LINK_RANGE)
    firm = _firmly_connected(memory)
    for drone in range(DRONES):
        if not has(shown, drone):
            continue
        part = _history_flags(memory, drone)
        if has(memory.connected, drone):
            links, nearer = size(_near(memory, drone, LINK_RANGE)), _nearer_than_this(memory, drone)
            part |= (
                _flag(Flag.CONNECTED, True)
                | _flag(Flag.FIRMLY_CONNECTED, has(firm, drone))
                | _flag(Flag.HOPS_2, not has(linked, drone))
                | _flag(Flag.HOPS_3, not has(within_two_hops, drone))
                | _flag(Flag.ITS_LINKS_4, links >= 4)
                | _flag(Flag.ITS_LINKS_8, links >= 8)
                | _flag(Flag.NEAREST, nearer == 0)
            )
            if hears and has(memory.missing, drone):
                part |= _missing_flags(memory, drone, nearer)
        flags[FIRST_DRONE + drone] |= part


@entry_point
def write_flags(memories: Table, messages: bool, only_useful: bool, flags: Table) -> None:
    """Fill `flags`, which holds zeros. With `only_useful`, a drone on which no action can help is left empty.

    A Retake can help against a missing drone. With no heartbeats to go by, that is any linked or flagged one.
    """
    for row in range(len(memories)):
        memory = memories[row]
        if not memory.held:
            flags[row, 0] = _flag(Flag.ALLOWS_FIRST, True) | _flag(Flag.LOST, True)
            continue
        linked = _near(memory, memory.drone, LINK_RANGE)
        hears = messages and memory.heard != 0
        own = _own_flags(memory, linked, hears)
        flags[row, 0] = own | _flag(Flag.ALLOWS_FIRST, True) | _flag(Flag.ALLOWS_SECOND, True)
        to_retake = to_block = to_allow = EVERY_DRONE
        if only_useful:
            suspects = memory.missing if hears else memory.flagged & memory.connected
            to_retake = suspects if hears else suspects | linked
            to_block = suspects & ~memory.blocked
            to_allow = memory.blocked
        shown = to_retake | to_allow
        if not shown:
            continue
        for drone in range(DRONES):
            if has(shown, drone):
                flags[row, FIRST_DRONE + drone] = (
                    own
                    | _flag(Flag.ALLOWS_FIRST, has(to_retake, drone))
                    | _flag(Flag.ALLOWS_SECOND, has(to_block, drone))
                    | _flag(Flag.ALLOWS_THIRD, has(to_allow, drone))
                )
        _write_drones(memory, shown, linked, hears, flags[row])
