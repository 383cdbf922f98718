"""Fits an actor to a growing set of examples."""

import torch

from .learning import Floats, as_tensor
from .networks import Network, Optimiser

MAX_NORM = 1.0
# Past this many numbers, the oldest examples are dropped.
CAPACITY = 1 << 26


class Imitation:
    def __init__(self, actor: Network, seed: int) -> None:
        self._actor, self._optimiser = actor, Optimiser(actor, MAX_NORM)
        self._generator = torch.Generator().manual_seed(seed)
        self._inputs, self._targets = torch.zeros(0, actor.sizes[0]), torch.zeros(0, actor.sizes[-1])

    def remember(self, inputs: Floats, targets: Floats) -> None:
        most = CAPACITY // (inputs.shape[1] + targets.shape[1])
        self._inputs = torch.cat([self._inputs, as_tensor(inputs)])[-most:]
        self._targets = torch.cat([self._targets, as_tensor(targets)])[-most:]

    def fit(self, steps: int, batch: int, learning_rate: float) -> None:
        """Lower the cross-entropy, at a rate that falls to zero so that the fit ends settled."""
        for step in range(steps):
            chosen = torch.randint(len(self._inputs), (batch,), generator=self._generator)
            gradient = (self._actor(self._inputs[chosen]).softmax(dim=1) - self._targets[chosen]) / batch
            self._optimiser.step(gradient, learning_rate * (1 - step / steps))
