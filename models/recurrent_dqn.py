"""Deep recurrent Q-learning (Hausknecht and Stone, arXiv 1507.06527), on whole episodes."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .dqn import BaseDQN, QNetwork, outcomes
from .learning import Experience
from .settings import DQNSettings


class Episodes(NamedTuple):
    """Whole episodes, as `[episodes, steps, ...]`. The fields after `decided` mean something only where it is true."""

    states: NDArray[Any]  # there is one more of these, for the end
    decided: NDArray[np.bool_]
    actions: NDArray[np.int64]
    rewards: NDArray[Any]
    discounts: NDArray[Any]
    next_steps: NDArray[np.int64]


class EpisodeBuffer:
    """Keeps the latest episodes, each padded to the same number of steps."""

    def __init__(self, capacity: int, steps: int, inputs: int, input_type: type[np.generic]) -> None:
        self.added = 0
        self._episodes_added = 0
        self._capacity = capacity
        self._arrays = Episodes(
            states=np.zeros((capacity, steps + 1, inputs), input_type),
            decided=np.zeros((capacity, steps), np.bool_),
            actions=np.zeros((capacity, steps), np.int64),
            rewards=np.zeros((capacity, steps), np.float32),
            discounts=np.zeros((capacity, steps), np.float32),
            next_steps=np.zeros((capacity, steps), np.int64),
        )

    def add(self, new: Episodes) -> None:
        places = (self._episodes_added + np.arange(len(new.states))) % self._capacity
        for array, values in zip(self._arrays, new, strict=True):
            array[places] = 0
            array[places, : values.shape[1]] = values
        self._episodes_added += len(places)
        self.added += int(new.decided.sum())

    def sample(self, count: int, rng: np.random.Generator) -> Episodes:
        """Draw episodes uniformly and with replacement."""
        chosen = rng.integers(min(self._episodes_added, self._capacity), size=count)
        return Episodes._make(array[chosen] for array in self._arrays)

    def state(self) -> dict[str, Tensor]:
        named = self._arrays._asdict().items()
        arrays = {f"buffer.{name}": torch.from_numpy(array[: self._episodes_added]) for name, array in named}
        return arrays | {"buffer.episodes": torch.tensor([self._episodes_added])}

    def restore(self, state: dict[str, Tensor], added: int) -> None:
        self.added = added
        self._episodes_added = int(state["buffer.episodes"])
        for name, array in self._arrays._asdict().items():
            array[: self._episodes_added] = state[f"buffer.{name}"].numpy()


class RecurrentDQN(BaseDQN):
    """Replays whole episodes from their start, so that both networks work out their state as they would in play.

    The settings `buffer` and `batch` still count steps, and are rounded up to whole episodes.
    """

    _buffer: EpisodeBuffer

    def __init__(
        self, model: QNetwork, settings: DQNSettings, seed: int, input_type: type[np.generic], steps: int
    ) -> None:
        """No episode has more than so many `steps`."""
        super().__init__(model, settings, seed)
        self._buffer = EpisodeBuffer(-(-settings.buffer // steps), steps, self._input_size, input_type)
        self._episodes_in_batch = -(-settings.batch // steps)

    def _store(self, experience: Experience) -> None:
        rewards, discounts, last_steps = outcomes(experience, self._settings.gamma)
        decided = experience.decisions
        actions = np.zeros_like(experience.actions)
        states = experience.of_samples(experience.observations)
        actions[decided] = self.model.action_space.columns(experience.actions[decided], states)
        by_step = experience.observations, decided, actions, rewards, discounts, last_steps + 1
        self._buffer.add(Episodes._make(array.swapaxes(0, 1)[decided.any(axis=0)] for array in by_step))

    def _replay(self, batches: int) -> list[float]:
        mean_squares = []
        for _ in range(batches):
            errors = self._train(self._buffer.sample(self._episodes_in_batch, self._rng))
            mean_squares.append(errors.square().mean().item())
            self._count_batch()
        return mean_squares

    def _train(self, drawn: Episodes) -> Tensor:
        """Take one step down the temporal-difference loss of every decision in these episodes."""
        model, tensor = self.model, self.model.q.tensor
        states = tensor(drawn.states.swapaxes(0, 1))
        decisions = drawn.decided.nonzero()
        episodes, steps = decisions
        # The networks' outputs have a row for each step of each episode.
        rows = tensor(steps * len(drawn.states) + episodes, np.int64)
        next_rows = tensor(drawn.next_steps[decisions] * len(drawn.states) + episodes, np.int64)
        next_values = self._best_values(states)[next_rows, 0]
        targets = tensor(drawn.rewards[decisions]) + tensor(drawn.discounts[decisions]) * next_values
        outputs = model.q.forward(model.action_space.features(states))
        values = model.head(outputs, states)[rows, tensor(drawn.actions[decisions], np.int64)]
        return self._descend(outputs, values, targets)
