"""The networks that learners train, and the fast multilayer perceptron. `modules` adapts any `torch.nn.Module`.

A training step is the same for all. `forward` gives the outputs, autograd gives the loss's gradient at those outputs,
and an optimiser hands that gradient to `backward`.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .settings import Precision

# In bfloat16, a batch is padded to one of so many lengths between one power of two and the next. Torch compiles the
# product of each new pair of shapes, which takes as long as several training steps.
LENGTHS_IN_AN_OCTAVE = 16
# For the same reason, play goes through oneDNN only with batches whose length is a multiple of this.
ONEDNN_ROWS = 64
# A matrix with fewer numbers than this is multiplied sooner than oneDNN, which bfloat16 needs too, could be called.
LARGE_MATRIX = 10_000


def prepare_torch(threads: int) -> None:
    """Set torch's number of threads, and make it round denormal numbers to zero.

    An optimiser's moments for idle units decay into denormal numbers, on which arithmetic is many times slower.
    """
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)


def number_type(precision: Precision, device: str) -> torch.dtype:
    """Return the type that a setting stands for on this machine."""
    if precision == "auto":
        precision = "bfloat16" if device == "cpu" and torch.cpu._is_avx512_bf16_supported() else "float32"
    return torch.bfloat16 if precision == "bfloat16" else torch.float32


class Network(Protocol):
    """A trainable function from `[rows, inputs]` to `[rows, outputs]`.

    All its weights stand in one flat tensor, so that clipping, Adam, averaging and saving are one call each.
    """

    # The width of the input, of each hidden layer that is known, and of the output.
    sizes: tuple[int, ...]
    device: str
    weights: Tensor
    gradient: Tensor
    # A recurrent network takes whole episodes, as `[steps, rows, inputs]`, and returns `[steps * rows, outputs]`.
    recurrent: bool = False
    # Whether SOAP clips the ratio of the mean gradient to its scale, in the rotated space, to at most 1.
    bounds_steps: bool = False
    # The type in which training steps multiply matrices. The weights, the loss and play are always in float32.
    precision: torch.dtype = torch.float32

    def train_in(self, precision: torch.dtype) -> None:
        self.precision = precision

    def __call__(self, inputs: Tensor) -> Tensor:
        """Return the outputs, for play or as a target. Nothing can be learned from them."""

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the outputs for a training step, as a leaf of autograd's graph."""

    def backward(self, gradient: Tensor) -> None:
        """Fill `self.gradient`, given the loss's gradient at the outputs of the latest `forward`."""

    def blocks(self, flat: Tensor) -> list[Tensor]:
        """Cut a tensor that is laid out like `weights` into views, one for each matrix that SOAP rotates."""

    def named_tensors(self) -> dict[str, Tensor]:
        """Return live views of all that a checkpoint holds, by name."""

    def fixed_tensors(self) -> dict[str, Tensor]:
        """Return those of the named tensors that are not among the `weights`, and so are never trained."""
        return {}

    def copy(self) -> "Network":
        """Return a network like this one, with weights of its own that start as these."""

    def tensor(self, array: NDArray[Any], dtype: type[np.generic] = np.float32) -> Tensor:
        """Return the array as a tensor on this network's device."""
        return torch.from_numpy(np.ascontiguousarray(array, dtype)).to(self.device)

    def inputs(self, array: NDArray[Any]) -> Tensor:
        """Return inputs as a tensor. A network may keep them in a smaller type than floats."""
        return self.tensor(array)


# Makes a network from its numbers of inputs and outputs. The generator gives its first weights.
MakeNetwork = Callable[[int, int, torch.Generator], Network]


class MLP(Network):
    """A multilayer perceptron with ReLUs, and a backward pass of its own.

    These networks are so small that autograd's bookkeeping and a step for each tensor would cost a third of an update.
    """

    def __init__(self, sizes: Sequence[int], generator: torch.Generator | None = None, device: str = "cpu") -> None:
        """`sizes` runs from the input to the output. Weights start as in `torch.nn.Linear`, the same on any device."""
        self.sizes = tuple(sizes)
        self.device = device
        start = torch.empty(sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes)))
        for weight, bias in self._layers_of(start):
            bound = len(weight) ** -0.5
            weight.uniform_(-bound, bound, generator=generator)
            bias.uniform_(-bound, bound, generator=generator)
        self.weights = start.to(device)
        self.gradient = torch.zeros_like(self.weights)
        self.layers = self._layers_of(self.weights)
        self._layer_inputs: list[Tensor] = []
        self.train_in(torch.float32)

    def train_in(self, precision: torch.dtype) -> None:
        self.precision = precision
        # In float32 these are the weights and the gradient themselves.
        self._rounded_weights = self.weights.to(precision)
        self._rounded_gradient = self.gradient.to(precision)
        self._rounded_layers = self._layers_of(self._rounded_weights)
        self._layer_gradients = self._layers_of(self._rounded_gradient)
        self._transposed = [weight.T for weight, _ in self._rounded_layers]
        # `addmm` calls MKL, which runs at half speed on AMD's processors. oneDNN does not, but it rounds float32 in its
        # own way. So play uses it only where training does too, and the rest repeat the results of earlier releases.
        self._plays_through_onednn = (
            precision != torch.float32
            and self.device == "cpu"
            and hasattr(torch.ops.mkldnn, "_linear_pointwise")
            and len(self.layers) > 1
            and self.layers[0][0].numel() >= LARGE_MATRIX
        )

    def blocks(self, flat: Tensor) -> list[Tensor]:
        """Return a view for each layer, as `[inputs + 1, outputs]` with the biases in the last row."""
        shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(self.sizes)]
        parts = torch.split(flat, [rows * columns for rows, columns in shapes])
        return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]

    def _layers_of(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        return [(block[:-1], block[-1]) for block in self.blocks(flat)]

    def named_tensors(self) -> dict[str, Tensor]:
        """Return the weights, named and shaped as in a stack of `torch.nn.Linear`."""
        tensors = {}
        for layer, (weight, bias) in enumerate(self.layers):
            tensors[f"{layer}.weight"] = weight.T
            tensors[f"{layer}.bias"] = bias
        return tensors

    def copy(self) -> "MLP":
        twin = MLP(self.sizes, torch.Generator(), self.device)
        twin.weights.copy_(self.weights)
        return twin

    def __call__(self, inputs: Tensor) -> Tensor:
        if not (self._plays_through_onednn and len(inputs) % ONEDNN_ROWS == 0):
            return _activations(self.layers, inputs)[-1]
        weight, bias = self.layers[0]
        hidden = torch.ops.mkldnn._linear_pointwise.default(inputs, weight.T, bias, "relu", [], "")
        return _activations(self.layers[1:], hidden)[-1]

    def _rounded(self, batch: Tensor) -> Tensor:
        """Return a batch in the training step's precision. Rows of zeros may be added, which give no gradient."""
        if self.precision == torch.float32:
            return batch
        rows, width = batch.shape
        spare = -rows % max(1, (1 << rows.bit_length()) // (2 * LENGTHS_IN_AN_OCTAVE))
        padded = batch.new_empty(rows + spare, width, dtype=self.precision)
        padded[:rows] = batch
        padded[rows:] = 0
        return padded

    def forward(self, inputs: Tensor) -> Tensor:
        self._rounded_weights.copy_(self.weights)
        *self._layer_inputs, outputs = _activations(self._rounded_layers, self._rounded(inputs))
        return outputs[: len(inputs)].float().requires_grad_()

    def backward(self, gradient: Tensor) -> None:
        gradient = self._rounded(gradient)
        for layer in reversed(range(len(self.layers))):
            inputs = self._layer_inputs[layer]
            weight_gradient, bias_gradient = self._layer_gradients[layer]
            torch.mm(inputs.t(), gradient, out=weight_gradient)
            torch.sum(gradient, dim=0, out=bias_gradient)
            if layer:
                # ReLU passes the gradient on only where its output was positive.
                gradient = torch.ops.aten.threshold_backward.default(gradient.mm(self._transposed[layer]), inputs, 0)
        self.gradient.copy_(self._rounded_gradient)


def _activations(layers: Sequence[tuple[Tensor, Tensor]], inputs: Tensor) -> list[Tensor]:
    """Return the input of each layer, followed by the network's outputs."""
    activations = [inputs]
    for weight, bias in layers[:-1]:
        activations.append(torch.addmm(bias, activations[-1], weight).relu_())
    weight, bias = layers[-1]
    activations.append(torch.addmm(bias, activations[-1], weight))
    return activations
