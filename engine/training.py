"""The learner that a spec asks for, as an agent."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..models import checkpoint
from ..models.actor_critic import ActorCritic
from ..models.corrections import Corrections
from ..models.dqn import DQN, QNetwork
from ..models.guidance import Guidance
from ..models.learning import Experience, Learner, Stateful, UpdateReport, prefixed
from ..models.ppo import PPO
from .agents import Agent, Probabilities
from .errors import InputError
from .rehearsal import Rehearser
from .rollout import OPERATOR, Rollout
from .sim.game import Game
from .sim.view import BlueView
from .spec import RunSpec
from .store.saved import find_saved
from .teachers import Teacher
from .trained import Trained, new_model


class Trainer(Agent):
    explores = True

    def __init__(self, spec: RunSpec, game: Game, teacher: Teacher | None, seeds: tuple[int, int, int]) -> None:
        super().__init__(game)
        weights_seed, learner_seed, rehearsal_seed = seeds
        self.senses, self.model = _, model = new_model(spec, game, weights_seed, spec.device)
        if start := spec.policy.start_from:
            try:
                checkpoint.load(model.networks, *find_saved(start, game).weights())
            except ValueError as error:
                raise InputError(f"policy.start_from: {start} is not built like this agent: {error}.") from error
        self.learner: Learner
        self._rehearser: Rehearser | None = None
        self._corrections: Corrections | None = None
        if isinstance(model, QNetwork):
            self.learner = DQN(model, spec.dqn, learner_seed)
            return
        self.learner = PPO(model, spec.ppo, spec.handover, learner_seed)
        self._rehearser = Rehearser(teacher, model, self.senses, rehearsal_seed) if teacher else None
        self._corrections = Corrections(model, spec.corrections) if spec.corrections.steps else None
        if self._corrections and teacher:
            observe = spec.guidance_after(0, game).observe
            for view, action in teacher.lessons:
                self._corrections.add(observe(self.senses.read(view), np.array([action])), np.array([action]))
        if spec.ppo.critic_from:
            donor = Trained(find_saved(spec.ppo.critic_from, game)).model
            theirs = donor.critic if isinstance(donor, ActorCritic) else None
            if not (theirs and model.critic and theirs.sizes == model.critic.sizes):
                raise InputError("ppo.critic_from: both runs need a critic of its own, and of the same sizes.")
            model.critic.weights.copy_(theirs.weights)

    def assess(self, view: BlueView) -> tuple[Probabilities, NDArray[np.float32] | None]:
        return self.model.assess(self.senses.read(view))

    def learn(self, rollout: Rollout, guidance: Guidance, done: int, episodes: int) -> UpdateReport | None:
        """`done` of the run's `episodes` went before these."""
        chances = np.take_along_axis(rollout.probabilities, rollout.actions[..., None], axis=2)[..., 0]
        experience = Experience(
            *(rollout.inputs, rollout.actions, rollout.shaped_rewards, ~rollout.steered),
            *(rollout.advice[:-1], rollout.advised[:-1], chances),
            values=rollout.values,
            progress=done / episodes,
            last=done + rollout.games == episodes,
        )
        report = self.learner.update(experience, guidance)
        if self._rehearser and guidance.rehearsals:
            self._rehearser.rehearse(rollout, guidance)
        if self._corrections:
            overridden = rollout.chosen_by == OPERATOR
            self._corrections.add(rollout.inputs[:-1][overridden], rollout.actions[overridden])
            self._corrections.fit(experience.of_samples(rollout.inputs))
        if not all(network.weights.sum().isfinite() for network in self.model.networks.values()):
            raise FloatingPointError("Training diverged: the weights are no longer finite. Lower the learning rates.")
        return report

    def _parts(self) -> dict[str, Stateful]:
        parts = {"learner": self.learner, "rehearser": self._rehearser, "corrections": self._corrections}
        return {name: part for name, part in parts.items() if part}

    def _tensors(self) -> dict[str, torch.Tensor]:
        tensors = prefixed("weights", {name: network.weights for name, network in self.model.networks.items()})
        for name, part in self._parts().items():
            tensors |= prefixed(name, part.state())
        return tensors

    def state(self) -> dict[str, NDArray[Any]]:
        return {name: tensor.contiguous().numpy(force=True) for name, tensor in self._tensors().items()}

    def restore(self, state: dict[str, NDArray[Any]]) -> None:
        """A state that does not fit is a `ValueError` or a `KeyError`."""
        saved = {name: torch.from_numpy(array) for name, array in state.items()}
        for name, tensor in self._tensors().items():
            grows = ".examples." in name
            if saved[name].shape[grows:] != tensor.shape[grows:] or not saved[name].isfinite().all():
                raise ValueError(f"{name} is misshapen, or not finite")
            if not grows:
                tensor.copy_(saved[name])
        for name, part in self._parts().items():
            part.restored({key.removeprefix(f"{name}."): tensor for key, tensor in saved.items()})
