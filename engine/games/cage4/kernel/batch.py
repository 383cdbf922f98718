"""The order of a step, and the entry points that reset and step a batch of environments."""

import numpy as np

from ....protocols import NOTHING
from ...jit import entry_point, rule
from ...rng import random_bits
from ...vectors import prefetch
from ..state import BUSY_LINES, Record, Table
from ..terms import BLUE_AGENTS, MESSAGE_BITS, ORDERS, RED_AGENTS, Cause, Move, Outcome
from .blue import blue_acts, blue_submits
from .finite_state import red_chooses, red_learns
from .green import green_acts
from .layout import start_episode, start_phase
from .ledger import charge
from .observe import observe
from .red import red_acts
from .sessions import find_session, hand_over, promote

# What `step` reports.
FINE, BAD_ACTION, OVERFLOWED = range(3)
# In a batch larger than this, the state no longer stays in the processor's cache, so the next one is fetched early.
CACHED_WORLDS = 512


@rule
def play_step(world: Record, actions: Table) -> None:
    """Play one step. Blue acts before green and red, so it wins every race within a step."""
    scene = world.scene
    world.cost = scene.record_count = scene.charge_count = 0
    if scene.phase < len(world.phase_starts) and scene.step == world.phase_starts[scene.phase]:
        start_phase(world, scene.phase + 1)
    for agent in range(BLUE_AGENTS):
        blue_submits(world, scene.blue_jobs[agent], ORDERS[agent, actions[agent]])
    for agent in range(RED_AGENTS):
        _red_prepares(world, agent)
    for agent in range(BLUE_AGENTS):
        blue_acts(world, scene.blue_jobs[agent])
    green_acts(world)
    for agent in range(RED_AGENTS):
        job = scene.red_jobs[agent]
        if job.outcome == Outcome.FAILED and red_acts(world, agent):
            job.outcome = Outcome.SUCCEEDED.value
    hand_over(world)
    for agent in range(RED_AGENTS):
        red, job = world.reds[agent], scene.red_jobs[agent]
        if red.session_count:
            if red.changed:
                promote(world, red)
            red_learns(world, agent)
            # An Impact is charged even if it failed or was dropped.
            charge(world, Cause.IMPACT, job.target, (job.move == Move.IMPACT) & (job.outcome != Outcome.NOT_DUE))
    scene.step += 1


@rule
def _red_prepares(world: Record, agent: int) -> None:
    """Let an active agent that is free choose, and count its job down.

    A job that falls due is dropped if its source is gone. Otherwise it stands as failed until it succeeds.
    """
    red, job = world.reds[agent], world.scene.red_jobs[agent]
    job.outcome = Outcome.NOT_DUE.value
    job.exploit = NOTHING
    if not job.steps_left:
        if not red.session_count or world.red_is_outside:
            return
        red_chooses(world, agent)
    job.steps_left -= 1
    if not job.steps_left:
        job.outcome = Outcome.DROPPED.value if find_session(red, job.source) == NOTHING else Outcome.FAILED.value


@entry_point
def reset(worlds: Table, env_indices: Table, seeds: Table, observations: Table) -> None:
    """Start an episode in each of these environments from one seed each, and observe all the environments."""
    for place, env_index in enumerate(env_indices):
        world = worlds[env_index]
        world.rng = world.seed = seeds[place]
        start_episode(world)
    for env_index in range(len(worlds)):
        observe(worlds[env_index], observations[env_index], True)


@entry_point
def step(worlds: Table, actions: Table, messages: Table, observations: Table, rewards: Table, ended: Table) -> int:
    """Step each environment, or start its next episode if the last one has ended.

    `messages` is empty if no agent sends one. If any action is out of range, nothing is changed.
    """
    valid = True
    for action in actions.flat:
        valid &= (action >= 0) & (action < ORDERS.shape[1])
    if not valid:
        return BAD_ACTION
    overflowed = False
    memory = worlds.view(np.uint8)
    for env_index in range(len(worlds)):
        if len(worlds) > CACHED_WORLDS:
            for line in BUSY_LINES:
                prefetch(memory, (env_index + 1) * worlds.itemsize + line)
        world = worlds[env_index]
        if world.scene.step == world.max_steps:
            world.rng = world.seed = random_bits(world) >> np.uint64(1)
            start_episode(world)
        else:
            play_step(world, actions[env_index])
            for agent in range(BLUE_AGENTS):
                for bit in range(MESSAGE_BITS):
                    world.scene.blue_jobs[agent].message[bit] = messages[env_index, agent, bit] if len(messages) else 0
        observe(world, observations[env_index], len(messages) > 0)
        rewards[env_index] = -world.cost
        ended[env_index] = world.scene.step == world.max_steps
        overflowed |= world.overflowed
    return OVERFLOWED if overflowed else FINE
