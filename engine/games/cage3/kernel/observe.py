"""The observation that each blue agent is given."""

import numpy as np

from ...jit import rule
from ..state import Record, Table
from ..terms import (
    BLOCKED_AT,
    DRONES,
    FLAGGED_AT,
    OBSERVATION_SIZE,
    OTHERS_AT,
    POSITION_AT,
    PROCESS_ALERT_AT,
    RESULT_AT,
)
from .lanes import write_flags, write_others
from .sets import has


@rule
def observe(world: Record, observations: Table, held: Table) -> None:
    """Write each drone's observation, and whether blue holds it.

    A drone that was lost in this step is told only its result. One that red held throughout is told nothing.
    """
    scene, entries = world.scene, world.entries
    write_flags(held, 0, ~scene.red)
    for drone in range(DRONES):
        entries[drone] = drone | np.int32(scene.seen_x[drone]) << 8 | np.int32(scene.seen_y[drone]) << 16
    for drone in range(DRONES):
        seen = observations[drone]
        if has(scene.red, drone):
            for place in range(OBSERVATION_SIZE):
                seen[place] = 0
            seen[RESULT_AT] = 0 if has(scene.awake, drone) else scene.results[drone]
            continue
        seen[RESULT_AT] = scene.results[drone]
        write_flags(seen, BLOCKED_AT, scene.blocks[drone])
        seen[PROCESS_ALERT_AT] = has(scene.process_alerts, drone)
        write_flags(seen, FLAGGED_AT, scene.flagged[drone])
        seen[POSITION_AT] = entries[drone] >> 8
        seen[POSITION_AT + 1] = entries[drone] >> 16
        write_others(seen, OTHERS_AT, entries, scene.sight[drone], drone)
