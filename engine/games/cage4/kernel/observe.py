"""What blue is shown: the flat observation, the action mask, and the counts of its records."""

import numpy as np

from ....protocols import NOTHING
from ...jit import entry_point, rule
from ..state import Record, Table
from ..terms import (
    ACTION_COUNTS,
    BLOCKS_AT,
    BLUE_AGENTS,
    CMD_FILE,
    CONNECTION_ALERTS_AT,
    DEFENDER,
    ESCALATE_FILE,
    HOSTS,
    MESSAGE_BITS,
    OBSERVATION_SIZE,
    OBSERVATION_SIZES,
    ORDERS,
    POLICY,
    POLICY_AT,
    PROCESS_ALERTS_AT,
    SLOTS,
    SUBNETS,
    ZONE,
    ZONE_BITS,
    Event,
    Field,
    Verb,
)

# The five observations stand end to end. By subnet, this is where its block starts among them.
ZONE_STARTS = OBSERVATION_SIZE * DEFENDER.astype(np.int64) + 1 + ZONE_BITS * ZONE.astype(np.int64)
# By event and host: the bit that its alert sets. If it raises none, this is a bit that is always set.
ALERT_BITS = np.full((len(Event), HOSTS), ZONE_STARTS[0], np.uint16)
for _host in np.flatnonzero(DEFENDER.repeat(SLOTS) != NOTHING):
    _start = ZONE_STARTS[_host // SLOTS] + _host % SLOTS
    ALERT_BITS[: Event.NEW_PROCESS, _host] = _start + CONNECTION_ALERTS_AT
    ALERT_BITS[Event.NEW_PROCESS : Event.ROUTED_SSH, _host] = _start + PROCESS_ALERTS_AT

# By event: the field that counts it on its host, and the field that counts it on its source.
FIELDS = np.full((len(Event), 2), NOTHING, np.int8)
FIELDS[Event.SCAN] = Field.SCANS, Field.SCANS_MADE
FIELDS[Event.SSH_LOGINS] = Field.SSH_LOGINS, Field.SSH_LOGINS_MADE
FIELDS[[Event.SSH_TRAFFIC, Event.ROUTED_SSH], 1] = Field.SSH_LOGINS_MADE
FIELDS[Event.DECOY_CONNECTION] = Field.DECOY_CONNECTIONS, Field.DECOY_CONNECTIONS_MADE
FIELDS[Event.HIGH_PORT_CONNECTION, 0] = Field.HIGH_PORT_CONNECTIONS
FIELDS[Event.REFUSED_CONNECTION, 0] = Field.REFUSED_CONNECTIONS
FIELDS[Event.NEW_PROCESS, 0] = Field.NEW_PROCESSES
FIELDS[Event.HIGH_PORT_PROCESS, 0] = Field.HIGH_PORT_PROCESSES


@rule
def show_phase(world: Record) -> None:
    """Write the phase, each zone's name and the phase's policy into the observations."""
    observations, phase = world.quiet_observations, world.scene.phase
    for agent in range(BLUE_AGENTS):
        observations[OBSERVATION_SIZE * agent] = phase
    for zone in range(SUBNETS):
        if DEFENDER[zone] != NOTHING:
            observations[ZONE_STARTS[zone] + zone] = 1
            for other in range(SUBNETS):
                observations[ZONE_STARTS[zone] + POLICY_AT + other] = POLICY[phase, zone, other]


@rule
def show_block(world: Record, zone: int, source: int, blocks: bool) -> None:
    world.quiet_observations[ZONE_STARTS[zone] + BLOCKS_AT + source] = blocks


@rule
def observe(world: Record, observations: Table, with_messages: bool) -> None:
    """Write the five observations end to end. An alert shows for one step only."""
    scene, quiet = world.scene, world.quiet_observations
    for place in range(BLUE_AGENTS * OBSERVATION_SIZE):
        observations[place] = quiet[place]
    for place in range(scene.record_count):
        observations[ALERT_BITS[scene.records[place].event, scene.records[place].host]] = 1
    if not with_messages:
        return
    for reader in range(BLUE_AGENTS):
        place = OBSERVATION_SIZE * reader + OBSERVATION_SIZES[reader] - MESSAGE_BITS * (BLUE_AGENTS - 1)
        for sender in range(BLUE_AGENTS):
            if sender != reader:
                for bit in range(MESSAGE_BITS):
                    observations[place + bit] = scene.blue_jobs[sender].message[bit]
                place += MESSAGE_BITS


@entry_point
def write_masks(worlds: Table, env_indices: Table, masks: Table) -> None:
    """Fill `masks[place, agent, action]` for these environments. It is false for padding and on an empty slot."""
    for place, env_index in enumerate(env_indices):
        hosts = worlds[env_index].scene.hosts
        for agent in range(BLUE_AGENTS):
            for action in range(masks.shape[2]):
                order = ORDERS[agent, action]
                on_empty_slot = Verb.ANALYSE <= order.verb <= Verb.DECOY and not hosts[order.target].services
                masks[place, agent, action] = action < ACTION_COUNTS[agent] and not on_empty_slot


@entry_point
def write_evidence(worlds: Table, evidence: Table) -> None:
    """Count each agent's records into `evidence[env_index, agent, host, field]`, which is all 0.

    An agent knows only its own hosts' addresses, so a source is named only if it is one of those.
    """
    for env_index in range(len(worlds)):
        scene = worlds[env_index].scene
        for host in range(HOSTS * (scene.step == 0)):
            if DEFENDER[host // SLOTS] != NOTHING and scene.hosts[host].services:
                evidence[env_index, DEFENDER[host // SLOTS], host, Field.LISTED.value] = 1
        for place in range(scene.record_count):
            record = scene.records[place]
            agent = DEFENDER[record.host // SLOTS]
            if agent == NOTHING:
                continue
            counts = evidence[env_index, agent]
            if FIELDS[record.event, 0] != NOTHING:
                counts[record.host, FIELDS[record.event, 0]] += 1
            if FIELDS[record.event, 1] != NOTHING and DEFENDER[record.other // SLOTS] == agent:
                counts[record.other, FIELDS[record.event, 1]] = 1
            if record.event == Event.FILES:
                counts[record.host, Field.CMD_FILES.value] = record.detail & CMD_FILE != 0
                counts[record.host, Field.ESCALATE_FILES.value] = record.detail & ESCALATE_FILE != 0
