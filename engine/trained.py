"""The networks that a spec trains, and the agents that checkpoints and agent files hold."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..models import checkpoint
from ..models.actor_critic import ActorCritic
from ..models.dqn import QNetwork
from ..models.repertoire import Repertoire
from .errors import InputError
from .sim.game import Game
from .sim.senses import Senses
from .sim.view import BlueView
from .spec import RunSpec
from .store.saved import Saved
from .teachers import Teacher, make_teacher
from .trust import needs_naming

MOST_WEIGHTS = 1 << 28


def new_model(spec: RunSpec, game: Game, seed: int, device: str) -> tuple[Senses, ActorCritic | QNetwork]:
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("device: this torch finds no CUDA device. Leave --device out to use the CPU.")
    senses = Senses(game, spec.policy.memory, spec.policy.actions)
    inputs = spec.guidance_after(0, game).inputs(len(senses.names))
    repertoire = Repertoire(len(game.actions), senses.repertoire, senses.flags)
    sizes = np.array([inputs, *(spec.dqn if spec.agent == "dqn" else spec.ppo).hidden, repertoire.size])
    if sizes[1:] @ sizes[:-1] > MOST_WEIGHTS:
        raise InputError(f"hidden: the network would have more than the limit of {MOST_WEIGHTS:,} weights.")
    if spec.agent == "dqn":
        return senses, QNetwork(inputs, repertoire, spec.dqn, seed, device)
    return senses, ActorCritic(inputs, repertoire, spec.ppo, seed, device)


class Trained:
    """A saved agent at play. One that was shown its teacher's advice as a feature goes on needing that teacher."""

    def __init__(self, saved: Saved, teacher: str | None = None, device: str = "cpu") -> None:
        """A teacher that is code, or a server, is used only if `teacher` names it again."""
        self.saved, self.game, spec = saved, saved.header.game, saved.header.spec
        weights = saved.weights()
        self.senses, self.model = new_model(spec, self.game, 0, device)
        try:
            checkpoint.load(self.model.networks, *weights)
        except ValueError as error:
            raise InputError(f"{saved.path}: the agent is damaged: {error}.") from error
        self.guidance = spec.guidance_after(saved.episodes, self.game)
        self.remembers = self.senses.remembers
        self._teacher_name = teacher

    @cached_property
    def teacher(self) -> Teacher:
        spec = self.saved.header.spec
        name = self._teacher_name or spec.teacher
        if (needed := needs_naming(name, spec)) and needed != self._teacher_name:
            raise InputError(
                f"{self.saved.path}: this needs the run's teacher, {needed}. A file never runs code or calls a "
                "server by itself: `explain` takes code that you name again with --teacher, or another teacher."
            )
        return make_teacher(name, self.game, spec.llm)

    def inputs(self, view: BlueView) -> NDArray[Any]:
        shown = self.guidance.shows_advice
        advised = self.teacher.advise(view).argmax(axis=1) if shown else np.zeros(len(view), np.int64)
        return self.guidance.observe(self.senses.read(view), advised)

    def assess(self, view: BlueView) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        inputs = self.inputs(view)
        probabilities, values = self.model.assess(inputs)
        return probabilities, self.model.values(inputs) if values is None else values

    def advise(self, view: BlueView) -> NDArray[np.float32]:
        return self.model.assess(self.inputs(view))[0]
