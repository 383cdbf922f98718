"""What a step leaves behind: the records that blue's monitoring keeps, and the costs that make up the reward.

Each entry is written whether or not it `counts`, and only then is it kept or not. Green's failures are random, and a
branch on them would often be mispredicted.
"""

from ...jit import rule
from ..state import Record
from ..terms import COSTS, SLOTS, Cause, Event


@rule
def note(world: Record, event: Event, host: int, other: int, detail: int, counts: bool) -> None:
    """Record an event on a host."""
    scene = world.scene
    count = scene.record_count
    record = scene.records[count]
    record.event = event.value
    record.host = host
    record.other = other
    record.detail = detail
    scene.record_count = count + counts


@rule
def charge(world: Record, cause: Cause, host: int, counts: bool) -> None:
    """Charge blue what this cause costs in the host's subnet, in this phase. That may be nothing."""
    scene = world.scene
    count = scene.charge_count
    amount = COSTS[scene.phase, host // SLOTS, cause.value]
    entry = scene.charges[count]
    entry.cause = cause.value
    entry.host = host
    entry.amount = amount
    scene.charge_count = count + counts
    world.cost += amount * counts
