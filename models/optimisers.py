"""Optimisers for a `Network`. torch's classes would import its compiler, which takes longer than a short run."""

import torch
from torch import Tensor
from torch.optim.adam import adam

from .networks import Network


class Adam:
    """The gradient is clipped first."""

    def __init__(self, network: Network, max_norm: float) -> None:
        self.network, self._max_norm = network, max_norm
        self._mean, self._variance = torch.zeros_like(network.weights), torch.zeros_like(network.weights)
        self._steps = network.weights.new_zeros(())

    def step(self, output_gradient: Tensor, learning_rate: float) -> None:
        network = self.network
        network.backward(output_gradient)
        norm = float(network.gradient @ network.gradient) ** 0.5
        if norm > self._max_norm:
            network.gradient.mul_(self._max_norm / norm)
        self._descend(learning_rate)

    def _descend(self, learning_rate: float) -> None:
        adam(
            [self.network.weights], [self.network.gradient], [self._mean], [self._variance], [], [self._steps],
            fused=True, amsgrad=False, maximize=False,
            lr=learning_rate, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.0,
        )  # fmt: skip

    def state(self) -> dict[str, Tensor]:
        """The live tensors, to save or to fill."""
        return {"mean": self._mean, "variance": self._variance, "steps": self._steps}


BETA_1, BETA_2 = 0.9, 0.99
EARLY_TURNS, TURN_EVERY = (1, 3, 6, 10), 20
# A layer's side that is longer than this is not rotated, since the cost grows with its cube.
LONGEST_SIDE = 512


class SOAP(Adam):
    """Adam in the eigenbases of each layer's gradient (Vyas et al., arXiv 2409.11321).

    Rare features then learn as fast as common ones, which PPO on blue's memory depends on.
    """

    def __init__(self, network: Network, max_norm: float) -> None:
        super().__init__(network, max_norm)
        self._layers = list(
            zip(*map(network.blocks, (network.weights, network.gradient, self._mean, self._variance)), strict=True)
        )
        # For each layer and side, the running second moment and its eigenvectors.
        self._sides = [
            {
                side: (weights.new_zeros(size, size), torch.eye(size, device=weights.device))
                for side, size in enumerate(weights.shape)
                if size <= LONGEST_SIDE
            }
            for weights, *_ in self._layers
        ]

    def _descend(self, learning_rate: float) -> None:
        steps = int(self._steps.add_(1))
        self._mean.lerp_(self.network.gradient, 1 - BETA_1)
        for (weights, gradient, mean, variance), sides in zip(self._layers, self._sides, strict=True):
            for side, (moment, basis) in sides.items():
                rows = gradient.T if side else gradient
                moment.addmm_(rows, rows.T, beta=BETA_2, alpha=1 - BETA_2)
                if steps in EARLY_TURNS or steps % TURN_EVERY == 0:
                    variance.copy_(variance.index_select(side, _turn(moment, basis, first=steps == 1)))
            if steps > 1:  # the first gradient only sets the bases
                variance.lerp_(_rotate(gradient, sides).square(), 1 - BETA_2)
                scale = (variance / (1 - BETA_2 ** (steps - 1))).sqrt_().add_(1e-8)
                change = _rotate(_rotate(mean, sides) / scale, sides, back=True)
                weights.sub_(change, alpha=learning_rate / (1 - BETA_1**steps))

    def state(self) -> dict[str, Tensor]:
        return super().state() | {
            f"{layer}.{side}.{name}": tensor
            for layer, sides in enumerate(self._sides)
            for side, pair in sides.items()
            for name, tensor in zip(("moment", "basis"), pair, strict=True)
        }


def _rotate(matrix: Tensor, sides: dict[int, tuple[Tensor, Tensor]], back: bool = False) -> Tensor:
    for side, (_, basis) in sides.items():
        turn = basis.T if back else basis
        matrix = matrix @ turn if side else turn.T @ matrix
    return matrix


def _turn(moment: Tensor, basis: Tensor, first: bool) -> Tensor:
    """Bring the basis up to date by one power iteration. Returns the old place of each of its vectors."""
    if first:
        basis.copy_(torch.linalg.eigh(moment.double().nan_to_num())[1].flip(1))
        return torch.arange(len(basis), device=basis.device)
    stretched = moment @ basis
    order = (basis * stretched).sum(dim=0).argsort(descending=True, stable=True)
    basis.copy_(torch.linalg.qr(stretched.add_(basis, alpha=1e-12)[:, order])[0])
    return order


OPTIMISERS = {"adam": Adam, "soap": SOAP}
