"""The inside of the `LearnerProcess`: a copy of the run's PPO, which makes each update that it is sent."""

import sys
from contextlib import suppress
from itertools import cycle
from multiprocessing.connection import Connection

import msgspec

from ...models.actor_critic import ActorCritic
from ...models.networks import prepare_torch
from ...models.ppo import PPO
from ..agents.trained import new_model
from .learner_process import Layout, Slot
from .overlap import load_state, save_state


def serve(connection: Connection, slots: list[Slot]) -> None:
    """Answer requests until the engine goes. A request with no state carries on from the one before."""
    sys.path[:], layout = msgspec.json.decode(connection.recv_bytes(), type=tuple[list[str], Layout])
    spec, game = slots[0].get(layout)
    _, model = new_model(spec, game, 0, spec.device)
    assert isinstance(model, ActorCritic)
    learner = PPO(model, spec.ppo, spec.handover, 0)
    prepare_torch(spec.threads)
    connection.send_bytes(b"ready")
    for slot in cycle(slots):
        state, experience, guidance = slot.get(msgspec.json.decode(connection.recv_bytes(), type=Layout))
        if state:
            load_state(learner, state)
        report = learner.update(experience, guidance)
        connection.send_bytes(msgspec.json.encode(slot.put((save_state(learner), report))))


if __name__ == "__main__":
    pipe, *shared = map(int, sys.argv[1:])
    with suppress(EOFError, ConnectionError):
        serve(Connection(pipe), [Slot(descriptor) for descriptor in shared])
