"""Sets up the learner that a spec asks for."""

import torch

from ..models.dqn import DQN, QNetwork
from ..models.guidance import Guidance
from ..models.learning import Experience, Learner, UpdateReport
from ..models.ppo import PPO, ActorCritic
from .errors import InputError
from .rehearsal import Rehearser
from .rollout import Rollout
from .sim.game import Game
from .spec import RunSpec
from .teachers import Teacher
from .trained import load_trained, new_model


class Trainer:
    def __init__(self, spec: RunSpec, game: Game, teacher: Teacher | None, seeds: tuple[int, int, int]) -> None:
        torch.set_num_threads(spec.threads)
        # Adam's moments for idle units decay into denormal numbers, which are many times slower.
        torch.set_flush_denormal(True)
        weights_seed, learner_seed, rehearsal_seed = seeds
        self.model = model = new_model(spec, game, weights_seed)
        self.learner: Learner
        self._rehearser: Rehearser | None = None
        if isinstance(model, QNetwork):
            self.learner = DQN(model, spec.dqn, learner_seed)
            return
        self.learner = PPO(model, spec.ppo, spec.handover, learner_seed)
        self._rehearser = Rehearser(teacher, model.actor, rehearsal_seed) if teacher else None
        if spec.ppo.critic_from:
            donor = load_trained(spec.ppo.critic_from, game).model
            if not isinstance(donor, ActorCritic) or donor.critic.sizes != model.critic.sizes:
                raise InputError(
                    f"ppo.critic_from: {spec.ppo.critic_from} has no critic of sizes {model.critic.sizes}."
                )
            model.critic.weights.copy_(donor.critic.weights)

    def learn(self, rollout: Rollout, guidance: Guidance) -> UpdateReport | None:
        experience = Experience(
            *(rollout.inputs, rollout.actions, rollout.shaped_rewards, ~rollout.steered),
            *(rollout.advice[:-1], rollout.advised[:-1]),
        )
        report = self.learner.update(experience, guidance)
        if self._rehearser and guidance.rehearsals:
            self._rehearser.rehearse(rollout.observations, guidance)
        if not all(network.weights.sum().isfinite() for network in self.model.networks.values()):
            raise FloatingPointError("Training diverged: the weights are no longer finite. Lower the learning rates.")
        return report
