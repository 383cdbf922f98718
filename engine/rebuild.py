"""Finds the policy that played a logged step: in a checkpoint, or by repeating the run up to that step."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from ..models.dqn import QNetwork
from .commands import Override, Ruling
from .records import Decision, Position
from .rollout import Rollout
from .session import WATCHED, Observer, Session
from .trained import Trained


class _Reached(Exception):
    pass


class _Repeat(Observer):
    """Makes the operator's moves again, and stops before the agent learns from the wanted episode."""

    def __init__(self, steered: dict[Position, int], episode: int) -> None:
        self._steered, self._episode = steered, episode

    def attending(self) -> bool:
        return bool(self._steered)

    def review(self, rollout: Rollout) -> Ruling | None:
        position = Position(rollout.first_episode + WATCHED, rollout.played + 1)
        return Override(position, self._steered[position]) if position in self._steered else None

    def played(self, rollout: Rollout) -> None:
        if rollout.played == rollout.steps and self._episode < rollout.first_episode + rollout.games:
            raise _Reached


def gives(trained: Trained, inputs: NDArray[np.float32], logged: Decision) -> bool:
    """Whether this is the policy that made the logged decision."""
    if isinstance(trained.model, QNetwork):
        trained.model.epsilon = float(logged.agent.min()) * len(logged.agent)
    ours = np.append(trained.model.probabilities(inputs[None]), trained.model.values(inputs[None]))
    return bool(np.allclose(ours, np.append(logged.agent, logged.value or 0), rtol=1e-3, atol=1e-6))


def rewind(trained: Trained, episode: int) -> None:
    """Give `trained` the weights that its run had in `episode`, by training again from the run's seed."""
    run = trained.saved.run
    spec = run.header.spec
    session = Session(spec, trained.game, {spec.teacher: trained.teacher} if spec.techniques else {})
    with suppress(_Reached):
        session.run(_Repeat(run.steered(), episode))
    assert session.trainer
    trained.model = session.trainer.model
