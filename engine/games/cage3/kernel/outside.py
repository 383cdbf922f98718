"""What a worm from outside the kernel is shown. It has only its own drone's last observation and its own sessions."""

import numpy as np

from ...jit import entry_point
from ...rng import random_bits
from ..state import Table
from ..terms import DRONES, RED_FEATURES
from .links import neighbours
from .sets import has
from .worm import farthest

OWN, CONNECTED, LINKED, FARTHEST, SHELL, BLOCKED = range(len(RED_FEATURES))
# This is mixed into an episode's seed, so that a worm's random numbers tell it nothing of the rules' draws.
_STREAM = np.uint64(0x5851F42D4C957F2D)


@entry_point
def show(worlds: Table, envs: Table, worms: Table, hosts: Table, streams: Table) -> None:
    """Write each row's features of every drone, and draw its random number from a stream of its own."""
    for row in range(len(envs)):
        world, worm = worlds[envs[row]], worms[row]
        scene = world.scene
        linked = neighbours(scene.seen_x, scene.seen_y, worm)
        for drone in range(DRONES):
            hosts[row, OWN, drone] = drone == worm
            hosts[row, CONNECTED, drone] = drone != worm and has(scene.sight[worm], drone)
            hosts[row, LINKED, drone] = has(linked, drone)
            hosts[row, SHELL, drone] = has(scene.intruders[drone], worm)
            hosts[row, BLOCKED, drone] = has(scene.blocks[worm], drone)
        hosts[row, FARTHEST, farthest(scene, worm)] = True
        stream = streams[row]
        stream.rng = world.seed ^ _STREAM
        stream.rng = random_bits(stream) + np.uint64(DRONES * scene.step + worm)
        stream.share = np.int64(random_bits(stream) >> np.uint64(11)) * 2.0**-53
