"""A ReLU network with its own backward pass and optimiser.

These networks are so small that autograd's bookkeeping and a step per tensor cost a third of an update. All the
weights stand in one flat tensor, so clipping and Adam are one call each.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.optim.adam import adam


class Network:
    def __init__(self, sizes: Sequence[int], generator: torch.Generator | None = None) -> None:
        """`sizes` runs from the input to the output. Weights start as in `torch.nn.Linear`."""
        self.sizes = tuple(sizes)
        self.weights = torch.empty(sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes)))
        self.gradient = torch.zeros_like(self.weights)
        self.layers = self._split(self.weights)
        self._layer_gradients = self._split(self.gradient)
        self._inputs: list[Tensor] = []
        for weight, bias in self.layers:
            bound = len(weight) ** -0.5
            weight.uniform_(-bound, bound, generator=generator)
            bias.uniform_(-bound, bound, generator=generator)

    def _split(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(self.sizes)]
        blocks = torch.split(flat, [rows * columns for rows, columns in shapes])
        return [(block.view(shape)[:-1], block.view(shape)[-1]) for block, shape in zip(blocks, shapes, strict=True)]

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


class Optimiser:
    """Adam with a clipped gradient. torch's class would import its compiler, which takes longer than a short run."""

    def __init__(self, network: Network, max_norm: float) -> None:
        self.network, self._max_norm = network, max_norm
        self._mean, self._variance = torch.zeros_like(network.weights), torch.zeros_like(network.weights)
        self._steps = torch.zeros(())

    def step(self, output_gradient: Tensor, learning_rate: float) -> None:
        network = self.network
        network.backward(output_gradient)
        norm = float(network.gradient @ network.gradient) ** 0.5
        if norm > self._max_norm:
            network.gradient.mul_(self._max_norm / norm)
        adam(
            [network.weights], [network.gradient], [self._mean], [self._variance], [], [self._steps],
            fused=True, amsgrad=False, maximize=False,
            lr=learning_rate, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.0,
        )  # fmt: skip
