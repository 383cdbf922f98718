"""Proximal policy optimisation, with a separate actor and critic."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .guidance import Guidance
from .networks import Network, Optimiser
from .settings import PPOSettings

Floats = NDArray[np.float32]


class Experience(NamedTuple):
    """Whole episodes, as `[steps, games, ...]`. There is one more observation than there are steps."""

    observations: NDArray[Any]
    actions: NDArray[np.int64]
    rewards: NDArray[np.float64]
    sampled: NDArray[np.bool_]  # false where the operator chose
    advice: Floats | None


class UpdateReport(NamedTuple):
    samples: int
    actor_loss: float
    critic_loss: float
    entropy: float
    entropy_coefficient: float
    approx_kl: float
    clip_fraction: float
    explained_variance: float


class ActorCritic:
    def __init__(self, inputs: int, actions: int, hidden: tuple[int, ...], seed: int = 0) -> None:
        generator = torch.Generator().manual_seed(seed)
        self.actor = Network((inputs, *hidden, actions), generator)
        self.critic = Network((inputs, *hidden, 1), generator)

    def probabilities(self, observations: NDArray[Any]) -> Floats:
        return self.actor(_tensor(observations)).softmax(dim=1).numpy()

    def values(self, observations: NDArray[Any]) -> Floats:
        return self.critic(_tensor(observations)).numpy()[:, 0]


class _Samples(NamedTuple):
    """Observations repeat often, so the networks see each distinct one once and `rows` leads to it."""

    distinct: Tensor
    rows: Tensor
    actions: Tensor
    old_log_probabilities: Tensor
    advantages: Tensor
    returns: Tensor
    advice: Tensor | None

    def take(self, chosen: Tensor) -> "_Samples":
        used, rows = torch.unique(self.rows[chosen], return_inverse=True)
        return _Samples(self.distinct[used], rows, *(part if part is None else part[chosen] for part in self[2:]))  # type: ignore[arg-type]


class PPO:
    def __init__(self, model: ActorCritic, settings: PPOSettings, seed: int) -> None:
        self.model, self.settings = model, settings
        self.updates = 0
        self._actor = Optimiser(model.actor, settings.actor_lr, settings.actor_max_norm)
        self._critic = Optimiser(model.critic, settings.critic_lr, settings.critic_max_norm)
        self._shuffle = torch.Generator().manual_seed(seed)

    def update(self, experience: Experience, guidance: Guidance) -> UpdateReport | None:
        """Learn from one batch of episodes. There is nothing to report if the operator made every move."""
        if not experience.sampled.any():
            return None
        settings = self.settings
        entropy_coefficient = settings.entropy * settings.entropy_decay**self.updates + guidance.entropy_bonus
        samples, explained_variance = self._prepare(experience)
        for _ in range(settings.epochs):
            for batch in self._minibatches(samples):
                actor_loss, entropy, log_ratio = self._train_actor(batch, guidance, entropy_coefficient)
                critic_errors = self._train_critic(batch)
        if not (self.model.actor.weights.sum() + self.model.critic.weights.sum()).isfinite():
            raise FloatingPointError("Training diverged: the weights are no longer finite. Lower the learning rates.")
        self.updates += 1
        return UpdateReport(
            samples=len(samples.rows),
            actor_loss=actor_loss.item(),
            critic_loss=critic_errors.square().mean().item(),
            entropy=entropy.item(),
            entropy_coefficient=entropy_coefficient,
            approx_kl=(log_ratio.expm1() - log_ratio).mean().item(),
            clip_fraction=(log_ratio.expm1().abs() > settings.clip).float().mean().item(),
            explained_variance=explained_variance,
        )

    def _prepare(self, experience: Experience) -> tuple[_Samples, float]:
        sampled = experience.sampled
        distinct, rows = _distinct(experience.observations)
        values = self.model.values(distinct)[rows]
        advantages = generalised_advantages(experience.rewards, values, sampled, self.settings)[sampled]
        returns = advantages + values[:-1][sampled]
        explained_variance = float(1 - advantages.var() / returns.var()) if returns.var() else float("nan")
        if self.settings.normalise_advantages:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        used, rows = torch.unique(torch.from_numpy(rows[:-1][sampled]), return_inverse=True)
        inputs, actions = _tensor(distinct)[used], torch.from_numpy(experience.actions[sampled])
        old = self.model.actor(inputs).log_softmax(dim=1)[rows, actions]
        advice = None if experience.advice is None else _tensor(experience.advice[sampled])
        return _Samples(inputs, rows, actions, old, _tensor(advantages), _tensor(returns), advice), explained_variance

    def _minibatches(self, samples: _Samples) -> list[_Samples]:
        if self.settings.minibatches == 1:
            return [samples]
        order = torch.randperm(len(samples.rows), generator=self._shuffle)
        return [samples.take(chosen) for chosen in order.tensor_split(min(self.settings.minibatches, len(order)))]

    def _train_actor(self, batch: _Samples, guidance: Guidance, coefficient: float) -> tuple[Tensor, Tensor, Tensor]:
        logits = self.model.actor(batch.distinct).requires_grad_()
        log_policy = logits.log_softmax(dim=1).index_select(0, batch.rows)
        log_ratio = log_policy.gather(1, batch.actions[:, None])[:, 0] - batch.old_log_probabilities
        ratio, clip = log_ratio.exp(), self.settings.clip
        loss = -torch.minimum(ratio * batch.advantages, ratio.clamp(1 - clip, 1 + clip) * batch.advantages).mean()
        if batch.advice is not None:
            loss = guidance.loss(loss, log_policy, batch.advice)
        entropy = -(log_policy.exp() * log_policy).sum() / len(ratio)
        self._actor.step(*torch.autograd.grad(loss - coefficient * entropy, logits))
        return loss, entropy, log_ratio

    def _train_critic(self, batch: _Samples) -> Tensor:
        values = self.model.critic(batch.distinct)
        errors = values.index_select(0, batch.rows) - batch.returns[:, None]
        slope = 2 * self.settings.critic_weight / len(errors)
        self._critic.step(torch.zeros_like(values).index_add_(0, batch.rows, errors, alpha=slope))
        return errors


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


def _distinct(observations: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    flat = np.ascontiguousarray(observations).reshape(-1, observations.shape[-1])
    _, first, rows = np.unique(flat.view(f"V{flat[0].nbytes}"), return_index=True, return_inverse=True)
    return flat[first], rows.reshape(observations.shape[:-1])


def _tensor(array: NDArray[Any]) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))
