"""The observation that each blue agent is given."""

import numpy as np

from ...jit import rule
from ..state import Record, Table
from ..terms import (
    BLOCKED_AT,
    DRONES,
    FLAGGED_AT,
    OBSERVATION_SIZE,
    OTHER_SIZE,
    OTHERS_AT,
    POSITION_AT,
    PROCESS_ALERT_AT,
    RESULT_AT,
)
from .sets import but_lowest, has, lowest


@rule
def observe(scene: Record, observations: Table, held: Table) -> None:
    """Write each drone's observation, and whether blue holds it.

    A drone that was lost in this step is told only its result. One that red held throughout is told nothing.
    """
    for drone in range(DRONES):
        seen = observations[drone]
        for place in range(OBSERVATION_SIZE):
            seen[place] = 0
        held[drone] = not has(scene.red, drone)
        if not has(scene.red & scene.awake, drone):
            seen[RESULT_AT] = scene.results[drone]
        if not held[drone]:
            continue
        _mark(seen, BLOCKED_AT, scene.blocks[drone])
        seen[PROCESS_ALERT_AT] = has(scene.process_alerts, drone)
        _mark(seen, FLAGGED_AT, scene.flagged[drone])
        seen[POSITION_AT] = np.int8(scene.seen_x[drone])
        seen[POSITION_AT + 1] = np.int8(scene.seen_y[drone])
        for place in range(DRONES - 1):
            other, start = place + (place >= drone), OTHERS_AT + OTHER_SIZE * place
            shown = has(scene.sight[drone], other)
            seen[start] = other
            seen[start + 1] = np.int8(scene.seen_x[other]) * shown
            seen[start + 2] = np.int8(scene.seen_y[other]) * shown


@rule
def _mark(seen: Table, start: int, drones: int) -> None:
    left = int(drones)
    while left:
        seen[start + lowest(left)] = 1
        left = but_lowest(left)
