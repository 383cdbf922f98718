"""The networks that a spec trains, and the agents that a run's checkpoints hold."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..models import checkpoint
from ..models.dqn import QNetwork
from ..models.ppo import ActorCritic
from .errors import InputError
from .sim.game import Game
from .sim.view import BlueView
from .spec import RunSpec, names_code
from .store.catalogue import Checkpoint, find_checkpoint
from .teachers import Teacher, make_teacher


def new_model(spec: RunSpec, game: Game, seed: int = 0) -> ActorCritic | QNetwork:
    inputs, actions = spec.guidance_after(0, game).inputs(game.observation_size), len(game.actions)
    if spec.agent == "dqn":
        return QNetwork(inputs, actions, spec.dqn.hidden, seed)
    return ActorCritic(inputs, actions, spec.ppo.hidden, seed)


class Trained:
    """A checkpoint at play. One that was shown its teacher's advice as a feature goes on needing that teacher."""

    def __init__(self, saved: Checkpoint, teacher: str | None = None) -> None:
        """A teacher that is code is imported only if `teacher` names it again: a run file never runs code."""
        self.saved, self.game = saved, saved.run.header.game
        spec = saved.run.header.spec
        self.model = new_model(spec, self.game)
        try:
            checkpoint.load(self.model.networks, *saved.run.weights(saved.episodes))
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{saved.run.path}: the agent is damaged: {error}.") from error
        self.guidance = spec.guidance_after(saved.episodes, self.game)
        self._teacher_name = teacher or spec.teacher
        self._trusted = teacher is not None or not names_code(spec.teacher)

    @cached_property
    def teacher(self) -> Teacher:
        if not self._trusted:
            raise InputError(
                f"{self.saved.run.path}: this needs the run's teacher, which is the code {self._teacher_name}. "
                "A run file never runs code: `explain` imports it if you name it again with --teacher."
            )
        return make_teacher(self._teacher_name, self.game, self.saved.run.header.spec.llm)

    def inputs(self, observations: NDArray[Any]) -> NDArray[Any]:
        advised = np.zeros(len(observations), np.int64)
        if self.guidance.shows_advice:
            advised = self.teacher.advise(BlueView.read(self.game, observations)).argmax(axis=1)
        return self.guidance.observe(observations, advised)

    def probabilities(self, observations: NDArray[Any]) -> NDArray[np.float32]:
        return self.model.probabilities(self.inputs(observations))

    def values(self, observations: NDArray[Any]) -> NDArray[np.float32]:
        return self.model.values(self.inputs(observations))

    def advise(self, view: BlueView) -> NDArray[np.float32]:
        return self.probabilities(view.observations)


def load_trained(name: str, game: Game) -> Trained:
    return Trained(find_checkpoint(name, game))
