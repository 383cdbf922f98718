"""Sums up scenes for the log. No rule reads any of this."""

from ...jit import entry_point
from ...status import Access, Activity, Belief
from ..state import Table
from ..terms import ARRIVED, DRONES, GREEN, Cause
from .sets import has, only, size

HOST_COLUMNS = ("activity", "belief", "blocks", "access")


@entry_point
def itemise(scenes: Table, costs: Table) -> None:
    """Add each scene's costs to `[scenes, drones, causes]`. A message is charged to the drone at which it failed."""
    for index in range(len(scenes)):
        scene = scenes[index]
        for drone in range(DRONES):
            message = scene.traffic[GREEN + drone]
            if message.fate != ARRIVED:
                costs[index, message.at, message.fate] += 1
            costs[index, drone, Cause.WIPE_OUT.value] = scene.penalty


@entry_point
def describe_drones(scenes: Table, columns: Table) -> None:
    """Write `[HOST_COLUMNS, scenes, drones]`. All but the access is what the drones that blue holds know between them.

    The false alarm that starts an episode is left out, since blue knows it for one.
    """
    for index in range(len(scenes)):
        scene, flagged = scenes[index], 0
        for drone in range(DRONES):
            flagged |= 0 if has(scene.red, drone) else scene.flagged[drone] & ~only(drone)
        for drone in range(DRONES):
            lost = has(scene.red, drone)
            alerted = has(scene.process_alerts, drone) and not lost and scene.step > 0
            activity = Activity.EXPLOIT if alerted else Activity.SCAN if has(flagged, drone) else Activity.NONE
            belief = Belief.PRIVILEGED if lost else Belief.USER if alerted else Belief.NO
            access = Access.PRIVILEGED if lost else Access.USER if scene.intruders[drone] else Access.NONE
            columns[0, index, drone] = activity.value
            columns[1, index, drone] = belief.value
            columns[2, index, drone] = 0 if lost else size(scene.blocks[drone])
            columns[3, index, drone] = access.value
