"""Behaviour cloning: fitting an actor to examples of a teacher's advice."""

from collections.abc import Callable

import torch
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

    def fit(
        self, steps: int, batch: int, learning_rate: float, progress: Callable[[float], None] = lambda _: None
    ) -> None:
        """Lower the cross-entropy on random batches. The learning rate falls to zero, so that the fit ends settled."""
        model = self._model
        for step in range(steps):
            progress(step / steps)
            chosen = torch.randint(len(self._inputs), (batch,), generator=self._generator).to(self._inputs.device)
            inputs = self._inputs.index_select(0, chosen)
            targets = self._targets.index_select(0, chosen)
            outputs = model.actor.forward(model.action_space.features(inputs))
            logits, _ = model.heads(outputs, inputs)
            loss = cross_entropy(logits, targets).mean()
            self._optimiser.step(gradient_of(loss, outputs), learning_rate * (1 - step / steps))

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
