"""Optimisers for a `Network`. Torch's own classes would import its compiler, which takes longer than a short run."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .networks import LARGE_MATRIX, Network


class Adam:
    """Adam (Kingma and Ba, arXiv 1412.6980), on a gradient whose norm is first clipped to `max_norm`."""

    def __init__(self, network: Network, max_norm: float) -> None:
        self.network = network
        self._max_norm = max_norm
        self._mean = torch.zeros_like(network.weights)
        self._variance = torch.zeros_like(network.weights)
        self._steps = network.weights.new_zeros(())

    def step(self, output_gradient: Tensor, learning_rate: float) -> None:
        """Take one step, given the loss's gradient at the outputs of the network's latest `forward`."""
        network = self.network
        network.backward(output_gradient)
        if self._max_norm < math.inf:
            norm = float(network.gradient.dot(network.gradient)) ** 0.5
            if norm > self._max_norm:
                network.gradient.mul_(self._max_norm / norm)
        self._descend(learning_rate)

    def _descend(self, learning_rate: float) -> None:
        """Move the weights. This calls the kernel of `torch.optim.Adam`, whose wrapper costs more than the kernel."""
        self._steps.add_(1)
        torch._fused_adam_(
            [self.network.weights], [self.network.gradient], [self._mean], [self._variance], [], [self._steps],
            lr=learning_rate, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.0, amsgrad=False, maximize=False,
        )  # fmt: skip

    def state(self) -> dict[str, Tensor]:
        """Return the optimiser's live tensors, to be saved or to be filled from a saved state."""
        return {"mean": self._mean, "variance": self._variance, "steps": self._steps}


SOAP_BETA_1 = 0.9
SOAP_BETA_2 = 0.99
# SOAP brings its bases up to date at these first steps, and from then on at a fixed interval.
EARLY_REFRESHES = (1, 3, 6, 10)
REFRESH_EVERY = 20
# A side of a matrix that is longer than this is not rotated, since the cost grows with the cube of its length.
LONGEST_SIDE = 512


class _Side(NamedTuple):
    """The gradient's running second moment along one axis of a matrix, and that moment's eigenvectors."""

    moment: Tensor
    basis: Tensor


class SOAP(Adam):
    """Adam in the eigenbases of each layer's gradient (Vyas et al., arXiv 2409.11321).

    Rare features then learn as fast as common ones. PPO depends on that when it is shown blue's memory.
    """

    def __init__(self, network: Network, max_norm: float) -> None:
        super().__init__(network, max_norm)
        flat_tensors = network.weights, network.gradient, self._mean, self._variance
        self._layers = list(zip(*map(network.blocks, flat_tensors), strict=True))
        self._sides = [
            {
                axis: _Side(weights.new_zeros(size, size), torch.eye(size, device=weights.device))
                for axis, size in enumerate(weights.shape)
                if size <= LONGEST_SIDE
            }
            for weights in network.blocks(network.weights)
        ]

    def _descend(self, learning_rate: float) -> None:
        steps = int(self._steps.add_(1))
        self._mean.lerp_(self.network.gradient, 1 - SOAP_BETA_1)
        for (weights, gradient, mean, variance), sides in zip(self._layers, self._sides, strict=True):
            for axis, side in sides.items():
                rows = gradient.T if axis else gradient
                side.moment.addmm_(rows, rows.T, beta=SOAP_BETA_2, alpha=1 - SOAP_BETA_2)
                if steps in EARLY_REFRESHES or steps % REFRESH_EVERY == 0:
                    order = _refresh_basis(side, first=steps == 1)
                    variance.copy_(variance.index_select(axis, order))
            if steps > 1:  # the first gradient only sets the bases
                precision = self.network.precision if weights.numel() >= LARGE_MATRIX else torch.float32
                bases = {axis: side.basis.to(precision) for axis, side in sides.items()}
                variance.lerp_(_rotate(gradient, bases).square(), 1 - SOAP_BETA_2)
                scale = (variance / (1 - SOAP_BETA_2 ** (steps - 1))).sqrt_().add_(1e-8)
                step = _rotate(mean, bases) / scale
                change = _rotate(step.clamp_(-1, 1) if self.network.bounds_steps else step, bases, back=True)
                weights.sub_(change, alpha=learning_rate / (1 - SOAP_BETA_1**steps))

    def state(self) -> dict[str, Tensor]:
        state = super().state()
        for layer, sides in enumerate(self._sides):
            for axis, side in sides.items():
                state[f"{layer}.{axis}.moment"] = side.moment
                state[f"{layer}.{axis}.basis"] = side.basis
        return state


def _rotate(matrix: Tensor, bases: dict[int, Tensor], back: bool = False) -> Tensor:
    """Return the matrix in each axis's eigenbasis or, with `back`, return it from them. It is rounded as they are."""
    for axis, basis in bases.items():
        rotation = basis.T if back else basis
        matrix = matrix.to(basis.dtype)
        matrix = matrix @ rotation if axis else rotation.T @ matrix
    return matrix.float()


def _refresh_basis(side: _Side, first: bool) -> Tensor:
    """Bring the basis up to date, and return the old place of each of its vectors.

    The first time takes a full eigendecomposition. After that, one step of power iteration is enough.
    """
    moment, basis = side
    if first:
        eigenvectors = torch.linalg.eigh(moment.double().nan_to_num()).eigenvectors
        basis.copy_(eigenvectors.flip(1))
        return torch.arange(len(basis), device=basis.device)
    stretched = moment @ basis
    order = (basis * stretched).sum(dim=0).argsort(descending=True, stable=True)
    basis.copy_(torch.linalg.qr(stretched.add_(basis, alpha=1e-12)[:, order]).Q)
    return order


OPTIMISERS = {"adam": Adam, "soap": SOAP}
