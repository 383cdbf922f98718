"""Proximal policy optimisation, with a separate actor and critic."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .guidance import Guidance
from .learning import Experience, Floats, UpdateReport, as_tensor, distinct
from .networks import Network, Optimiser
from .settings import Handover, Phase, PPOSettings

MAX_LOG_RATIO = 20.0


class ActorCritic:
    def __init__(self, inputs: int, actions: int, hidden: tuple[int, ...], seed: int = 0) -> None:
        generator = torch.Generator().manual_seed(seed)
        self.actor = Network((inputs, *hidden, actions), generator)
        self.critic = Network((inputs, *hidden, 1), generator)
        self.networks = {"actor": self.actor, "critic": self.critic}

    def probabilities(self, observations: NDArray[Any]) -> Floats:
        return self.actor(as_tensor(observations)).softmax(dim=1).numpy()

    def values(self, observations: NDArray[Any]) -> Floats:
        return self.critic(as_tensor(observations)).numpy()[:, 0]


class _Samples(NamedTuple):
    """Observations repeat often, so the networks see each distinct one once and `rows` leads to it."""

    inputs: Tensor
    rows: Tensor
    actions: Tensor
    old_log_probabilities: Tensor
    advantages: Tensor
    returns: Tensor
    critic_weights: Tensor
    advice: Tensor
    advised: Tensor
    penalties: Tensor | None  # of the masks on the new policy

    def take(self, chosen: Tensor) -> "_Samples":
        used, rows = torch.unique(self.rows[chosen], return_inverse=True)
        penalties = None if self.penalties is None else self.penalties[chosen]
        return _Samples._make((self.inputs[used], rows, *(part[chosen] for part in self[2:-1]), penalties))


class PPO:
    def __init__(self, model: ActorCritic, settings: PPOSettings, handover: Handover, seed: int) -> None:
        self.model, self._settings, self._handover = model, settings, handover
        self._updates = 0
        self._actor = Optimiser(model.actor, settings.actor_max_norm)
        self._critic = Optimiser(model.critic, settings.critic_max_norm)
        self._shuffle = torch.Generator().manual_seed(seed)

    def _settings_for(self, guidance: Guidance) -> PPOSettings:
        phase: Phase = getattr(self._handover, guidance.phase)
        return phase.apply(self._settings)

    def games(self, guidance: Guidance) -> int:
        return self._settings_for(guidance).games

    def update(self, experience: Experience, guidance: Guidance) -> UpdateReport | None:
        settings = self._settings_for(guidance)
        critic_epochs = settings.epochs if settings.critic_epochs is None else settings.critic_epochs
        if not experience.sampled.any() or not (settings.epochs or critic_epochs):
            return None
        samples, report = self._prepare(experience, guidance, settings)
        coefficient = settings.entropy * settings.entropy_decay**self._updates + guidance.entropy_bonus
        self._updates += 1
        # One network after the other, so that each stays in the processor's cache.
        if critic_epochs:
            for batch in self._batches(samples, critic_epochs):
                errors = self._train_critic(batch, settings)
            report = report._replace(critic_loss=errors.square().mean().item())
        if settings.epochs:
            for batch in self._batches(samples, settings.epochs):
                loss, entropy, log_ratio = self._train_actor(batch, guidance, settings, coefficient)
            report = report._replace(
                actor_loss=loss.item(),
                entropy=entropy.item(),
                entropy_coefficient=coefficient,
                approx_kl=(log_ratio.expm1() - log_ratio).mean().item(),
                clip_fraction=(log_ratio.expm1().abs() > settings.clip).float().mean().item(),
            )
        return report

    def _prepare(
        self, experience: Experience, guidance: Guidance, settings: PPOSettings
    ) -> tuple[_Samples, UpdateReport]:
        sampled = experience.sampled
        observations, places = distinct(experience.observations)
        values = self.model.values(observations)[places]
        advantages = generalised_advantages(experience.rewards, values, sampled, settings)[sampled]
        returns = advantages + values[:-1][sampled]
        explained_variance = float(1 - advantages.var() / returns.var()) if returns.var() else None
        if settings.normalise_advantages:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        used, rows = torch.unique(torch.from_numpy(places[:-1][sampled]), return_inverse=True)
        inputs = as_tensor(observations)[used]
        actions, advised = experience.actions[sampled], experience.advised[sampled]
        old_penalties, new_penalties = (
            None if penalties is None else as_tensor(penalties)
            for penalties in (guidance.penalties(advised, "old"), guidance.penalties(advised, "new"))
        )
        played = torch.from_numpy(actions)[:, None]
        old = _log_probabilities(self.model.actor(inputs).log_softmax(dim=1)[rows], old_penalties, played)
        followed = (actions == advised) & guidance.needs_teacher
        critic_weights = settings.critic_weight * (1 + settings.critic_teacher_weight * followed)
        samples = _Samples(
            *(inputs, rows, played, old),
            *(as_tensor(advantages[:, None]), as_tensor(returns[:, None]), as_tensor(critic_weights[:, None])),
            *(as_tensor(experience.advice[sampled]), torch.from_numpy(advised), new_penalties),
        )
        return samples, UpdateReport(len(actions), explained_variance=explained_variance)

    def _batches(self, samples: _Samples, epochs: int) -> Iterator[_Samples]:
        parts = min(self._settings.minibatches, len(samples.rows))
        for _ in range(epochs):
            if parts == 1:
                yield samples
            else:
                yield from map(
                    samples.take, torch.randperm(len(samples.rows), generator=self._shuffle).tensor_split(parts)
                )

    def _train_actor(
        self, batch: _Samples, guidance: Guidance, settings: PPOSettings, coefficient: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        logits = self.model.actor(batch.inputs).requires_grad_()
        log_policy = logits.log_softmax(dim=1).index_select(0, batch.rows)
        log_ratio = _log_probabilities(log_policy, batch.penalties, batch.actions) - batch.old_log_probabilities
        # A hard mask on the new policy alone can give a ratio past the range of a float.
        ratio = (log_ratio if batch.penalties is None else log_ratio.clamp(max=MAX_LOG_RATIO)).exp()
        clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
        loss = -torch.minimum(ratio * batch.advantages, clipped * batch.advantages).mean()
        loss = guidance.loss(loss, log_policy, batch.advice, batch.advised)
        entropy = -(log_policy.exp() * log_policy).sum() / len(ratio)
        [gradient] = torch.autograd.grad(loss - coefficient * entropy, logits)
        self._actor.step(gradient, settings.actor_lr)
        return loss, entropy, log_ratio

    def _train_critic(self, batch: _Samples, settings: PPOSettings) -> Tensor:
        values = self.model.critic(batch.inputs)
        errors = values.index_select(0, batch.rows) - batch.returns
        gradient = torch.zeros_like(values).index_add_(
            0, batch.rows, errors * batch.critic_weights, alpha=2 / len(errors)
        )
        self._critic.step(gradient, settings.critic_lr)
        return errors


def _log_probabilities(log_policy: Tensor, penalties: Tensor | None, actions: Tensor) -> Tensor:
    return (log_policy if penalties is None else (log_policy + penalties).log_softmax(dim=1)).gather(1, actions)


def generalised_advantages(
    rewards: NDArray[np.float64], values: Floats, sampled: NDArray[np.bool_], settings: PPOSettings
) -> NDArray[np.float64]:
    """GAE. The trace stops at an operator's move, so that the agent gets neither credit nor blame for it."""
    following = values[1:].astype(np.float64)
    following[-1] *= settings.bootstrap
    advantages = (rewards + settings.gamma * following - values[:-1]) * sampled
    for step in reversed(range(len(rewards) - 1)):
        advantages[step] += settings.gamma * settings.gae_lambda * advantages[step + 1] * sampled[step]
    return advantages
