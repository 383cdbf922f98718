"""The message channel. It uses no bandwidth, and neither a block nor a drone that red holds stops a message."""

from ....protocols import NOTHING
from ...jit import entry_point, rule
from ..state import Record, Table
from ..terms import DRONES, Field, heartbeat
from .sets import but_lowest, has, lowest, only

_heartbeat = rule(heartbeat)


@rule
def broadcast(world: Record, actions: Table, messages: Table, given: bool) -> None:
    """Send the message of each agent that acted, over the links that stand after the move.

    It reaches each blue drone that is connected to the sender's, and the sender itself. An agent that has just lost
    its drone reaches only itself.
    """
    scene, speaking = world.scene, 0
    for drone in range(DRONES):
        message = messages[drone] if given else _heartbeat(drone, actions[drone]) if world.heartbeats else NOTHING
        scene.sent[drone] = NOTHING if has(scene.awake, drone) else message
        speaking |= (scene.sent[drone] != NOTHING) << drone
    for drone in range(DRONES):
        in_reach = only(drone) if has(scene.red, drone) else world.connected[drone] & ~scene.red
        scene.heard[drone] = speaking & in_reach


@entry_point
def deliver(worlds: Table, inboxes: Table) -> None:
    """Fill each agent's empty inbox with the messages that it heard, in sending order and with no sender's name."""
    for env_index in range(len(worlds)):
        scene = worlds[env_index].scene
        for drone in range(DRONES):
            senders, slot = int(scene.heard[drone]), 0
            while senders:
                message = scene.sent[lowest(senders)]
                inboxes[env_index, drone, slot, Field.HEARD.value] = 1
                inboxes[env_index, drone, slot, Field.HIGH_BYTE.value] = message >> 8
                inboxes[env_index, drone, slot, Field.LOW_BYTE.value] = message & 255
                senders = but_lowest(senders)
                slot += 1
