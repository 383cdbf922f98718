"""Deep Q-learning with a replay buffer, a target network and epsilon-greedy play (thesis, 4.3.1)."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .guidance import Guidance
from .learning import Experience, Floats, UpdateReport, as_tensor
from .networks import Network, Optimiser
from .settings import DQNSettings


class QNetwork:
    def __init__(self, inputs: int, actions: int, hidden: tuple[int, ...], seed: int = 0) -> None:
        self.q = Network((inputs, *hidden, actions), torch.Generator().manual_seed(seed))
        self.networks = {"q": self.q}
        self.epsilon = 0.0

    def probabilities(self, observations: NDArray[Any]) -> Floats:
        values = self.q(as_tensor(observations)).numpy()
        probabilities = np.full_like(values, self.epsilon / values.shape[1])
        probabilities[np.arange(len(values)), values.argmax(axis=1)] += 1 - self.epsilon
        return probabilities

    def values(self, observations: NDArray[Any]) -> Floats:
        return self.q(as_tensor(observations)).amax(dim=1).numpy()


class DQN:
    def __init__(self, model: QNetwork, settings: DQNSettings, seed: int) -> None:
        self.model, self._settings = model, settings
        model.epsilon = settings.epsilon
        self.target = Network(model.q.sizes, torch.Generator())
        self.target.weights.copy_(model.q.weights)
        self._optimiser = Optimiser(model.q, settings.max_norm or math.inf)
        self._rng = np.random.default_rng(seed)
        self._states, self._next_states = np.zeros((2, settings.buffer, model.q.sizes[0]), np.float32)
        self._actions, self._rewards = np.zeros(settings.buffer, np.int64), np.zeros(settings.buffer, np.float32)
        self._stored = self._batches = 0

    def games(self, guidance: Guidance) -> int:
        return self._settings.games

    def update(self, experience: Experience, guidance: Guidance) -> UpdateReport | None:
        """One batch for every few steps that were played."""
        settings, sampled = self._settings, experience.sampled
        count = int(sampled.sum())
        places = (self._stored + np.arange(count)) % settings.buffer
        self._states[places] = experience.observations[:-1][sampled]
        self._next_states[places] = experience.observations[1:][sampled]
        self._actions[places], self._rewards[places] = experience.actions[sampled], experience.rewards[sampled]
        self._stored += count
        losses = [self._train() for _ in range(self._stored // settings.steps_per_batch - self._batches)]
        return UpdateReport(count, critic_loss=float(np.mean(losses)), epsilon=self.model.epsilon) if losses else None

    def _train(self) -> float:
        settings = self._settings
        chosen = self._rng.integers(min(self._stored, settings.buffer), size=settings.batch)
        best_next = self.target(as_tensor(self._next_states[chosen])).amax(dim=1)
        targets = as_tensor(self._rewards[chosen]) + settings.gamma * best_next
        values, actions = (
            self.model.q(as_tensor(self._states[chosen])),
            torch.from_numpy(self._actions[chosen])[:, None],
        )
        errors = values.gather(1, actions) - targets[:, None]
        self._optimiser.step(
            torch.zeros_like(values).scatter_(1, actions, 2 * errors / len(errors)), settings.learning_rate
        )
        self._batches += 1
        if self._batches % settings.target_every == 0:
            self.target.weights.copy_(self.model.q.weights)
        floor = min(settings.epsilon_floor, settings.epsilon)
        self.model.epsilon = max(self.model.epsilon * settings.epsilon_decay, floor)
        return errors.square().mean().item()
