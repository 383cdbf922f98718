"""Finds the policy that played a logged step: in a checkpoint, or by repeating the run up to that step."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from ...models.dqn import QNetwork
from ..agents.agent import Agent
from ..agents.trained import TrainedAgent
from ..store.reader import RunReader
from ..store.records import Decision
from ..training.callbacks import Callback
from ..training.loop import Loop
from ..training.rollout import Rollout


class _Reached(Exception):
    pass


class _Until(Callback):
    """Stops before the agent learns from the wanted episode."""

    def __init__(self, episode: int) -> None:
        self._episode = episode

    def played(self, rollout: Rollout) -> None:
        if rollout.over and self._episode < rollout.first_episode + rollout.num_envs:
            raise _Reached


def gives(trained: TrainedAgent, inputs: NDArray[np.float32], logged: Decision) -> bool:
    """Return whether this is the policy that made the logged decision."""
    model = trained.model
    if isinstance(model, QNetwork):
        open_actions = logged.agent[logged.agent > 0]
        model.epsilon = float(open_actions.min()) * len(open_actions) if len(open_actions) > 1 else 0.0
    ours, theirs = model.assess(inputs[None])[0][0], logged.agent
    if model.team_size == 1:  # a team critic's value takes the other agents' inputs too
        ours, theirs = np.append(ours, model.values(inputs[None])), np.append(theirs, logged.value or 0)
    return bool(np.allclose(ours, theirs, rtol=1e-3, atol=1e-6))


def rewind(trained: TrainedAgent, run: RunReader, episode: int, teacher: Agent | None) -> None:
    """Give `trained` the weights that its run had in `episode`, by training again from the run's seed."""
    loop = Loop(run.header.spec, trained.game, teacher=teacher, attachments=run.attachments())
    loop.script = run.script()
    with suppress(_Reached):
        loop.run(_Until(episode))
    assert loop.trainer
    trained.model = loop.trainer.model
