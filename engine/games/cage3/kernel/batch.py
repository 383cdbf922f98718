"""The order of a step, and the entry points that reset and step a batch of environments."""

import numpy as np

from ....protocols import NOTHING
from ...jit import entry_point, rule
from ...rng import random_bits
from ..state import Record, Table
from ..terms import (
    ACTIONS,
    ALLOW,
    ARRIVED,
    BLOCK,
    BLUE,
    DRONES,
    EVERY_DRONE,
    GREEN,
    RED,
    REMOVE,
    RETAKE,
    SLEEP,
    Move,
    Result,
)
from .actions import exploit, flood, remove, retake, seize, send, set_block, take_for_red
from .draws import draw_other_drone, draw_share, draw_whole
from .lanes import between
from .links import link
from .messages import broadcast
from .movement import fly, launch
from .observe import observe
from .sets import but_lowest, has, lowest, only
from .traffic import pass_traffic
from .worm import hatch, worm_chooses


@rule
def start_episode(world: Record) -> None:
    scene = world.scene
    scene.step = scene.red = scene.awake = scene.won = 0
    scene.over = False
    _clear_step(scene)
    scene.process_alerts = EVERY_DRONE  # quirk: the first observation has a false alarm
    launch(world)
    for drone in range(DRONES):
        hatch(world, drone)
        scene.links[drone] = scene.blocks[drone] = scene.intruders[drone] = world.jammed[drone] = 0
        scene.moves[drone] = Move.SLEEP.value
        scene.seen_x[drone], scene.seen_y[drone] = scene.x[drone], scene.y[drone]
        scene.sight[drone] = EVERY_DRONE
        for other in range(DRONES):
            world.shells[drone, other] = 0
            world.stop[drone, other] = NOTHING
    link(world)


@rule
def _clear_step(scene: Record) -> None:
    """Forget all that lasts for one step."""
    scene.penalty = scene.process_alerts = 0
    scene.trojan = NOTHING
    for drone in range(DRONES):
        scene.flagged[drone] = scene.heard[drone] = scene.loads[drone] = 0
        scene.sent[drone] = NOTHING
        scene.results[drone] = Result.UNKNOWN.value
        scene.traffic[GREEN + drone].fate = ARRIVED


@rule
def play_step(world: Record, actions: Table) -> int:
    """Play one step, and return what it cost blue. Only the side that holds a drone at the start acts on it."""
    scene = world.scene
    scene.step += 1
    scene.awake = scene.red
    _clear_step(scene)
    for drone in range(DRONES):
        if not world.red_is_outside:
            worm_chooses(world, drone)
        scene.traffic[GREEN + drone].target = draw_other_drone(world, drone)
    if draw_share(world) < 0.05:
        scene.trojan = draw_whole(world, 0, DRONES - 2)  # quirk: it never picks the last drone
    failures = _act(world, actions)
    if scene.trojan != NOTHING:
        take_for_red(world, scene.trojan)
    if scene.red == EVERY_DRONE:
        scene.penalty = world.max_steps - scene.step
    scene.over = scene.red == EVERY_DRONE or scene.step == world.max_steps
    for drone in range(DRONES):
        scene.seen_x[drone], scene.seen_y[drone] = scene.x[drone], scene.y[drone]
        scene.sight[drone] = world.connected[drone]
    fly(world)
    link(world)
    return int(failures + DRONES * scene.penalty)


@rule
def _act(world: Record, actions: Table) -> int:
    """Carry the traffic, and let each kind of action take effect in its turn. Return how many green messages failed."""
    scene = world.scene
    blue = ~scene.awake
    retaking = between(actions, RETAKE, RETAKE + DRONES) & blue
    exploiting = between(scene.moves, Move.EXPLOIT.value, Move.EXPLOIT.value + 1)
    flooding = between(scene.moves, Move.FLOOD.value, Move.FLOOD.value + 1)
    for drone in range(DRONES):
        scene.traffic[BLUE + drone].target = actions[drone] - RETAKE
    pass_traffic(world, retaking << BLUE | (exploiting | flooding) << RED | EVERY_DRONE << GREEN)

    scene.won = 0
    drones = between(actions, BLOCK, SLEEP) & blue
    while drones:
        drone, drones = lowest(drones), but_lowest(drones)
        _tell(scene, drone, set_block(world, drone, (actions[drone] - BLOCK) % DRONES, actions[drone] < ALLOW))
    worms = between(scene.moves, Move.BLOCK.value, Move.ALLOW.value + 1)
    while worms:
        worm, worms = lowest(worms), but_lowest(worms)
        source = int(scene.traffic[RED + worm].target)
        scene.won |= set_block(world, worm, source, scene.moves[worm] == Move.BLOCK) << worm
    while exploiting:
        worm, exploiting = lowest(exploiting), but_lowest(exploiting)
        scene.won |= exploit(world, worm) << worm
    drones = between(actions, REMOVE, REMOVE + 1) & blue
    while drones:
        drone, drones = lowest(drones), but_lowest(drones)
        _tell(scene, drone, remove(world, drone))
    worms = between(scene.moves, Move.SEIZE.value, Move.SEIZE.value + 1)
    while worms:
        worm, worms = lowest(worms), but_lowest(worms)
        scene.won |= seize(world, worm) << worm
    while retaking:
        drone, retaking = lowest(retaking), but_lowest(retaking)
        _tell(scene, drone, retake(world, drone))
    failures = 0
    for drone in range(DRONES):
        if has(flooding, drone) and flood(world, drone):
            scene.won |= only(drone)
        failures += not send(world, drone)
    return failures


@rule
def _tell(scene: Record, drone: int, result: bool) -> None:
    scene.results[drone] = Result.TRUE.value if result else Result.FALSE.value


@entry_point
def reset(worlds: Table, env_indices: Table, seeds: Table, observations: Table, held: Table) -> None:
    """Start an episode in each of these environments from one seed each, and observe all the environments."""
    for place, env_index in enumerate(env_indices):
        world = worlds[env_index]
        world.rng = world.seed = seeds[place]
        start_episode(world)
    for env_index in range(len(worlds)):
        observe(worlds[env_index], observations[env_index], held[env_index])


@entry_point
def step(
    worlds: Table,
    actions: Table,
    messages: Table,
    restarts: bool,
    observations: Table,
    held: Table,
    rewards: Table,
    ended: Table,
) -> bool:
    """Step each environment. One whose episode is over starts its next if it `restarts`, and otherwise stands still.

    `messages` is empty if none are given. If any action is out of range, change nothing and return False.
    """
    valid = True
    for action in actions.flat:
        valid &= (action >= 0) & (action < ACTIONS)
    if not valid:
        return False
    for env_index in range(len(worlds)):
        world = worlds[env_index]
        scene, cost = world.scene, 0
        if not scene.over:
            cost = play_step(world, actions[env_index])
            broadcast(world, actions[env_index], messages[env_index], len(messages) > 0)
        elif restarts:
            world.rng = world.seed = random_bits(world) >> np.uint64(1)
            start_episode(world)
        else:
            scene.awake = scene.red
            _clear_step(scene)
        observe(world, observations[env_index], held[env_index])
        rewards[env_index] = -cost
        ended[env_index] = scene.over
    return True
