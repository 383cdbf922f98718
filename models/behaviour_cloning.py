"""Behaviour cloning: fitting an actor to examples of a teacher's advice."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .actor_critic import ActorCritic
from .learning import Floats, prefixed
from .losses import cross_entropy, gradient_of
from .optimisers import Adam

MAX_NORM = 1.0
# The oldest examples are dropped once the examples hold more than this many numbers.
CAPACITY = 1 << 26


class BehaviourCloner:
    """Keeps a growing set of examples, and fits an actor to them with an optimiser of its own."""

    def __init__(self, model: ActorCritic, seed: int) -> None:
        self._model = model
        self._optimiser = Adam(model.actor, MAX_NORM)
        self._generator = torch.Generator().manual_seed(seed)
        self._inputs = model.actor.weights.new_zeros(0, model.actor.sizes[0] + model.action_space.mask_size)
        self._targets = model.actor.weights.new_zeros(0, model.action_space.size)

    def remember(self, inputs: Floats, targets: Floats) -> None:
        """Add examples, whose targets are distributions over the game's actions."""
        tensor = self._model.actor.tensor
        kept = CAPACITY // (inputs.shape[1] + targets.shape[1])
        targets = self._model.action_space.narrow(targets, inputs)
        self._inputs = torch.cat([self._inputs, tensor(inputs)])[-kept:]
        self._targets = torch.cat([self._targets, tensor(targets)])[-kept:]

    def forget(self) -> None:
        """Drop all the examples."""
        self._inputs = self._inputs[:0].clone()
        self._targets = self._targets[:0].clone()

    def fit(
        self, steps: int, batch: int, learning_rate: float, progress: Callable[[float], None] = lambda _: None
    ) -> None:
        """Lower the cross-entropy on random batches. The learning rate falls to zero, so that the fit ends settled."""
        model = self._model
        for step in range(steps):
            progress(step / steps)
            inputs, targets = self._draw(batch)
            outputs = model.actor.forward(model.action_space.features(inputs))
            logits, _ = model.heads(outputs, inputs)
            loss = self._loss(logits, targets)
            self._optimiser.step(gradient_of(loss, outputs), learning_rate * (1 - step / steps))

    def _draw(self, count: int) -> tuple[Tensor, Tensor]:
        chosen = torch.randint(len(self._inputs), (count,), generator=self._generator).to(self._inputs.device)
        return self._inputs.index_select(0, chosen), self._targets.index_select(0, chosen)

    def _loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(logits, targets).mean()

    def state(self) -> dict[str, Tensor]:
        return {
            **prefixed("optimiser", self._optimiser.state()),
            "examples.inputs": self._inputs,
            "examples.targets": self._targets,
            "generator": self._generator.get_state(),
        }

    def restored(self, state: dict[str, Tensor]) -> None:
        self._inputs = state["examples.inputs"].to(self._inputs.device)
        self._targets = state["examples.targets"].to(self._targets.device)
        self._generator.set_state(state["generator"])


class EpisodeCloner(BehaviourCloner):
    """Fits a recurrent actor. An example is a whole episode, in which a step with no decision has a target of zeros."""

    def __init__(self, model: ActorCritic, seed: int, steps: int) -> None:
        """Every episode is padded to so many `steps`."""
        super().__init__(model, seed)
        self._steps = steps
        self._inputs = self._inputs.new_zeros(0, steps, self._inputs.shape[1])
        self._targets = self._targets.new_zeros(0, steps, self._targets.shape[1])

    def remember_episodes(self, inputs: Floats, acting: NDArray[np.bool_], targets: Floats) -> None:
        """Add episodes, given as `[steps, rows, size]`, with a target for each step at which a row was `acting`."""
        tensor, played = self._model.actor.tensor, len(inputs)
        padded_inputs = np.zeros((self._steps, *inputs.shape[1:]), np.float32)
        padded_inputs[:played] = inputs
        padded_targets = np.zeros((*padded_inputs.shape[:2], self._targets.shape[2]), np.float32)
        padded_targets[:played][acting] = self._model.action_space.narrow(targets, inputs[acting])
        kept = max(1, CAPACITY // (self._steps * (inputs.shape[2] + targets.shape[1])))
        useful = acting.any(axis=0)
        self._inputs = torch.cat([self._inputs, tensor(padded_inputs.swapaxes(0, 1)[useful])])[-kept:]
        self._targets = torch.cat([self._targets, tensor(padded_targets.swapaxes(0, 1)[useful])])[-kept:]

    def _draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Draw enough episodes to make so many steps."""
        inputs, targets = super()._draw(-(-count // self._steps))
        return inputs.transpose(0, 1).contiguous(), targets.transpose(0, 1).flatten(0, 1)

    def _loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        advised = targets.any(dim=1)
        return super()._loss(logits[advised], targets[advised])
