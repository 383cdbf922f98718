"""Deep Q-learning (Mnih et al., 2015), with Double DQN's target and a dueling head as options."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import huber_loss, mse_loss

from .action_space import ActionSpace
from .guidance import Guidance
from .learning import Experience, Floats, UpdateReport, prefixed
from .losses import gradient_of
from .networks import MLP, MakeNetwork, Network
from .optimisers import OPTIMISERS
from .random_state import generator_state, set_generator_state
from .settings import DQNSettings

# Batches are drawn from the replay buffer many at a time, which is faster, but only up to this many transitions.
DRAWN_AT_ONCE = 1024


class QNetwork:
    """Estimates the value of each action, and plays epsilon-greedily on those estimates."""

    def __init__(
        self,
        inputs: int,
        action_space: ActionSpace,
        settings: DQNSettings,
        seed: int = 0,
        device: str = "cpu",
        make_network: MakeNetwork | None = None,
    ) -> None:
        """The network is an MLP, unless `make_network` is given."""
        outputs = 1 + action_space.size if settings.dueling else action_space.size
        features = inputs - action_space.mask_size
        generator = torch.Generator().manual_seed(seed)
        self.q: Network
        if make_network:
            self.q = make_network(features, outputs, generator)
        else:
            self.q = MLP((features, *settings.hidden, outputs), generator, device)
        self.recurrent = self.q.recurrent
        self.q.bounds_steps |= action_space.strict  # a game that masks its actions has sparse inputs and outputs
        self.networks: dict[str, Network] = {"q": self.q}
        self.action_space = action_space
        self.epsilon = 0.0
        self.team_size = 1
        self._dueling = settings.dueling

    def head(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        """Turn the network's outputs into masked action values.

        A dueling network's outputs are the state's value and each action's advantage (Wang et al., arXiv 1511.06581).
        """
        if self._dueling:
            value, advantages = outputs.split_with_sizes([1, self.action_space.size], dim=1)
            outputs = advantages + (value - advantages.mean(dim=1, keepdim=True))
        return self.action_space.mask(outputs, inputs)

    def action_values(self, inputs: Tensor, network: Network | None = None) -> Tensor:
        """Return the masked action values, by this model's network or by another of the same shape."""
        return self.head((network or self.q)(self.action_space.features(inputs)), inputs)

    def assess(self, inputs: NDArray[Any]) -> tuple[Floats, Floats]:
        """Return the epsilon-greedy probabilities of the game's actions, and the value of the best action."""
        batch = self.q.tensor(inputs)
        return self.interpret(self.q(self.action_space.features(batch)), batch)

    def interpret(self, outputs: Tensor, inputs: Tensor) -> tuple[Floats, Floats]:
        """Return what `assess` does, given the network's outputs."""
        values = self.head(outputs, inputs).numpy(force=True)
        if (allowed := self.action_space.allowed(inputs.numpy(force=True))) is None:
            probabilities = np.full_like(values, self.epsilon / values.shape[1])
        else:
            probabilities = (allowed * self.epsilon / allowed.sum(axis=1, keepdims=True)).astype(np.float32)
        best = np.arange(len(values)), values.argmax(axis=1)
        probabilities[best] += 1 - self.epsilon
        return self.action_space.widen(probabilities, inputs.numpy(force=True)), values[best]

    def values(self, inputs: NDArray[Any]) -> Floats:
        """Return the value of the best action in each state."""
        return self.assess(inputs)[1]


class Transitions(NamedTuple):
    """Decisions and what came of them. A discount is the weight of the next state's value in the target."""

    states: NDArray[Any]
    next_states: NDArray[Any]
    actions: NDArray[np.int64]
    rewards: NDArray[Any]
    discounts: NDArray[Any]


def outcomes(experience: Experience, gamma: float) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return the reward, the discount and the last step of the transition that starts at each step of each row.

    A transition lasts until the row's next turn, or until its episode ends. Its reward is the discounted sum over those
    steps. Its discount is `gamma` to the power of their number, or zero if the episode terminated.
    """
    rewards = experience.rewards.copy()
    discounts = np.full(rewards.shape, gamma, np.float64)
    if experience.terminated is not None:
        discounts[experience.terminated] = 0
    last_steps = np.indices(rewards.shape)[0]
    goes_on = experience.busy[1:] & ~experience.ends[:-1]
    for step in np.flatnonzero(goes_on.any(axis=1))[::-1]:
        rows = goes_on[step]
        rewards[step, rows] += gamma * rewards[step + 1, rows]
        discounts[step, rows] = gamma * discounts[step + 1, rows]
        last_steps[step, rows] = last_steps[step + 1, rows]
    return rewards, discounts, last_steps


def transitions(experience: Experience, gamma: float) -> Transitions:
    """Return a transition for each of the agent's decisions."""
    rewards, discounts, last_steps = outcomes(experience, gamma)
    decisions = experience.decisions
    return Transitions(
        states=experience.of_samples(experience.observations),
        next_states=experience.observations[last_steps[decisions] + 1, decisions.nonzero()[1]],
        actions=experience.actions[decisions],
        rewards=rewards[decisions],
        discounts=discounts[decisions],
    )


class Buffer(Protocol):
    """What DQN itself asks of a replay buffer."""

    added: int  # how many transitions it has been given, counting those that have been replaced

    def state(self) -> dict[str, Tensor]:
        """Return what a resumed run needs, under names that start with `buffer.`."""

    def restore(self, state: dict[str, Tensor], added: int) -> None:
        """Go back to a saved state."""


class ReplayBuffer:
    """Keeps the latest transitions. Once it is full, each new one replaces the oldest."""

    def __init__(self, capacity: int, inputs: int, input_type: type[np.generic], gamma: float) -> None:
        self.added = 0  # this counts the transitions that have been replaced too
        self._capacity = capacity
        self._gamma = np.float32(gamma)
        self._arrays = Transitions(
            states=np.zeros((capacity, inputs), input_type),
            next_states=np.zeros((capacity, inputs), input_type),
            actions=np.zeros(capacity, np.int64),
            rewards=np.zeros(capacity, np.float32),
            discounts=np.zeros(capacity, np.float32),
        )

    def add(self, new: Transitions) -> None:
        places = (self.added + np.arange(len(new.actions))) % self._capacity
        for array, values in zip(self._arrays, new, strict=True):
            array[places] = values
        self.added += len(places)

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Transitions:
        """Draw transitions uniformly and with replacement, as arrays that start with this shape."""
        chosen = rng.integers(min(self.added, self._capacity), size=shape)
        return Transitions._make(array.take(chosen, axis=0) for array in self._arrays)

    def state(self) -> dict[str, Tensor]:
        """Return the filled part of each array, by its place. The discounts are left out if they are all `gamma`."""
        *arrays, discounts = (array[: self.added] for array in self._arrays)
        if (discounts != self._gamma).any():
            arrays.append(discounts)
        return {f"buffer.{place}": torch.from_numpy(array) for place, array in enumerate(arrays)}

    def restore(self, state: dict[str, Tensor], added: int) -> None:
        self.added = added
        self._arrays.discounts[:added] = self._gamma
        for place, array in enumerate(self._arrays):
            name = f"buffer.{place}"
            if name in state or array is not self._arrays.discounts:
                array[: len(state[name])] = state[name].numpy()


class BaseDQN(ABC):
    """Trains a `QNetwork` on batches from a replay buffer, against a target network that follows it with a lag."""

    _buffer: Buffer

    def __init__(self, model: QNetwork, settings: DQNSettings, seed: int) -> None:
        self.model = model
        self._settings = settings
        model.epsilon = settings.epsilon
        self.target = model.q.copy()
        self._average = model.q.weights.clone()
        self._optimiser = OPTIMISERS[settings.optimiser](model.q, settings.max_norm or math.inf)
        self._rng = np.random.default_rng(seed)
        self._input_size = model.q.sizes[0] + model.action_space.mask_size
        self._batches = 0

    def num_envs(self, guidance: Guidance) -> int:
        return self._settings.games

    def update(self, experience: Experience, guidance: Guidance) -> UpdateReport | None:
        """Store the new transitions, and train on one batch for every `steps_per_batch` of them."""
        model, settings = self.model, self._settings
        self._store(experience)
        mean_squares = self._replay(self._buffer.added // settings.steps_per_batch - self._batches)

        # The first updates count equally, so that the untrained weights have no part in the average.
        turns = max(1, int(experience.turns.sum()))
        updates = max(1, round(self._buffer.added / turns))
        self._average.lerp_(model.q.weights, max(settings.average, 1 / updates))
        if experience.last:
            model.q.weights.copy_(self._average)

        episodes = experience.actions.shape[1] if experience.episodes is None else experience.episodes
        self._lower_epsilon(model.epsilon - settings.epsilon_step * episodes)
        if not mean_squares:
            return None
        samples = int(experience.decisions.sum())
        return UpdateReport(samples, critic_loss=float(np.mean(mean_squares)), epsilon=model.epsilon)

    @abstractmethod
    def _store(self, experience: Experience) -> None:
        """Add a batch of episodes to the buffer."""

    @abstractmethod
    def _replay(self, batches: int) -> list[float]:
        """Train on so many batches from the buffer, and return the mean squared error of each."""

    def _best_values(self, states: Tensor) -> Tensor:
        """Return the target network's value of the best action in each state.

        Double DQN picks that action with the trained network (van Hasselt et al., arXiv 1509.06461).
        """
        values = self.model.action_values(states, self.target)
        picking_values = self.model.action_values(states) if self._settings.double else values
        return values.gather(1, picking_values.argmax(dim=1, keepdim=True))

    def _descend(self, outputs: Tensor, values: Tensor, targets: Tensor) -> Tensor:
        """Move the values, which come from these outputs, towards their targets. Return the errors."""
        criterion = huber_loss if self._settings.huber else mse_loss
        loss = criterion(values, targets, reduction="sum")
        self._optimiser.step(gradient_of(loss, outputs) / len(values), self._settings.learning_rate)
        return values.detach() - targets

    def _count_batch(self) -> None:
        """Follow a batch of training with the target network, and with epsilon."""
        self._batches += 1
        if self._batches % self._settings.target_every == 0:
            self.target.weights.lerp_(self.model.q.weights, self._settings.tau)
        self._lower_epsilon(self.model.epsilon * self._settings.epsilon_decay)

    def _lower_epsilon(self, epsilon: float) -> None:
        """Set epsilon, but not below its floor. A run that starts below the floor stays where it started."""
        self.model.epsilon = max(epsilon, min(self._settings.epsilon_floor, self._settings.epsilon))

    def state(self) -> dict[str, Tensor]:
        return {
            **prefixed("optimiser", self._optimiser.state()),
            **self._buffer.state(),
            "target": self.target.weights,
            "average": self._average,
            "counts": torch.tensor([self._buffer.added, self._batches, self.model.epsilon], dtype=torch.float64),
            "rng": torch.from_numpy(generator_state(self._rng)),
        }

    def restored(self, state: dict[str, Tensor]) -> None:
        added, batches, self.model.epsilon = state["counts"].tolist()
        self._batches = int(batches)
        self._buffer.restore(state, int(added))
        set_generator_state(self._rng, state["rng"].numpy())


class DQN(BaseDQN):
    """Replays single transitions."""

    _buffer: ReplayBuffer

    def __init__(
        self, model: QNetwork, settings: DQNSettings, seed: int, input_type: type[np.generic] = np.float32
    ) -> None:
        """The replay buffer stores inputs as `input_type`."""
        super().__init__(model, settings, seed)
        self._buffer = ReplayBuffer(settings.buffer, self._input_size, input_type, settings.gamma)

    def _store(self, experience: Experience) -> None:
        new = transitions(experience, self._settings.gamma)
        self._buffer.add(new._replace(actions=self.model.action_space.columns(new.actions, new.states)))

    def _replay(self, batches: int) -> list[float]:
        settings, tensor = self._settings, self.model.q.tensor
        at_once = max(1, DRAWN_AT_ONCE // settings.batch)
        mean_squares = []
        for done in range(0, batches, at_once):
            drawn = self._buffer.sample((min(at_once, batches - done), settings.batch), self._rng)
            tensors = (
                tensor(drawn.states),
                tensor(drawn.next_states),
                tensor(drawn.actions[..., None], np.int64),
                tensor(drawn.rewards[..., None]),
                tensor(drawn.discounts[..., None]),
            )
            errors = []
            for batch in zip(*tensors, strict=True):
                errors.append(self._train(*batch))
                self._count_batch()
            mean_squares += torch.stack(errors).square().mean(dim=(1, 2)).tolist()
        return mean_squares

    def _train(
        self, states: Tensor, next_states: Tensor, actions: Tensor, rewards: Tensor, discounts: Tensor
    ) -> Tensor:
        """Take one step down the temporal-difference loss, and return the errors."""
        model = self.model
        targets = rewards + discounts * self._best_values(next_states)
        outputs = model.q.forward(model.action_space.features(states))
        return self._descend(outputs, model.head(outputs, states).gather(1, actions), targets)
