"""A ReLU network with its own backward pass.

These networks are so small that autograd's bookkeeping and a step per tensor cost a third of an update. All the
weights stand in one flat tensor, so clipping and Adam are one call each.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def prepare_torch(threads: int) -> None:
    """An optimiser's moments for idle units decay into denormal numbers, which are many times slower."""
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)


class Network:
    def __init__(self, sizes: Sequence[int], generator: torch.Generator | None = None, device: str = "cpu") -> None:
        """`sizes` runs from the input to the output. Weights start as in `torch.nn.Linear`, the same on any device."""
        self.sizes, self.device = tuple(sizes), device
        start = torch.empty(sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes)))
        for weight, bias in self._split(start):
            bound = len(weight) ** -0.5
            weight.uniform_(-bound, bound, generator=generator)
            bias.uniform_(-bound, bound, generator=generator)
        self.weights = start.to(device)
        self.gradient = torch.zeros_like(self.weights)
        self.layers = self._split(self.weights)
        self._layer_gradients = self._split(self.gradient)
        self._inputs: list[Tensor] = []

    def blocks(self, flat: Tensor) -> list[Tensor]:
        """A view for each layer, as `[inputs + 1, outputs]` with the biases last."""
        shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(self.sizes)]
        parts = torch.split(flat, [rows * columns for rows, columns in shapes])
        return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]

    def _split(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        return [(block[:-1], block[-1]) for block in self.blocks(flat)]

    def tensor(self, array: NDArray[Any], dtype: type[np.generic] = np.float32) -> Tensor:
        """The array, on this network's device."""
        return torch.from_numpy(np.ascontiguousarray(array, dtype)).to(self.device)

    def __call__(self, inputs: Tensor) -> Tensor:
        self._inputs = [inputs]
        for weight, bias in self.layers[:-1]:
            self._inputs.append(torch.addmm(bias, self._inputs[-1], weight).relu_())
        weight, bias = self.layers[-1]
        return torch.addmm(bias, self._inputs[-1], weight)

    def backward(self, gradient: Tensor) -> None:
        """Fill `self.gradient`, given the loss's gradient with respect to the latest call's output."""
        for layer in reversed(range(len(self.layers))):
            inputs, (of_weight, of_bias) = self._inputs[layer], self._layer_gradients[layer]
            torch.mm(inputs.T, gradient, out=of_weight)
            torch.sum(gradient, dim=0, out=of_bias)
            if layer:
                gradient = torch.ops.aten.threshold_backward.default(gradient @ self.layers[layer][0].T, inputs, 0)
