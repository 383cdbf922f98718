"""What the learners' losses have in common."""

from typing import Any

import torch
from torch import Tensor

# Log-probabilities are raised to this before `exp`, which is many times slower where it underflows.
MIN_LOG_PROBABILITY = -80.0


def gradient_of(loss: Tensor, outputs: Tensor) -> Tensor:
    """Return the loss's gradient at a network's outputs, by autograd. An optimiser takes it from there."""
    return torch.autograd.grad(loss, outputs)[0]


def cross_entropy(logits: Tensor, targets: Tensor, probabilities: Tensor | None = None) -> Tensor:
    """Return each row's cross-entropy from the target distribution to the softmax of the logits.

    A caller that has that softmax already may pass it as `probabilities`.
    """
    if probabilities is None:
        probabilities = logits.detach().softmax(dim=1)
    losses: Tensor = _SoftmaxCrossEntropy.apply(logits, targets, probabilities.detach())  # type: ignore[no-untyped-call]
    return losses


def probabilities_from(log_probabilities: Tensor) -> Tensor:
    """Return the exponential, quickly even where actions are masked."""
    probabilities: Tensor = _Exponential.apply(log_probabilities)  # type: ignore[no-untyped-call]
    return probabilities


class _Exponential(torch.autograd.Function):
    """The floor and the exponential as one operation of autograd, since `clamp` has a slow backward pass."""

    @staticmethod
    def forward(context: Any, log_probabilities: Tensor) -> Tensor:
        probabilities = log_probabilities.clamp(min=MIN_LOG_PROBABILITY).exp_()
        context.save_for_backward(log_probabilities, probabilities)
        return probabilities

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        log_probabilities, probabilities = context.saved_tensors
        above_floor: Tensor = torch.ops.aten.threshold_backward.default(
            gradient * probabilities, log_probabilities, MIN_LOG_PROBABILITY
        )
        return above_floor


class _SoftmaxCrossEntropy(torch.autograd.Function):
    """Softmax and cross-entropy as one operation of autograd.

    Torch's own `cross_entropy` rounds its gradient differently, so stored runs and shipped agents would not repeat.
    """

    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor, probabilities: Tensor) -> Tensor:
        context.save_for_backward(targets, probabilities)
        return -(targets * logits.log_softmax(dim=1)).sum(dim=1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        targets, probabilities = context.saved_tensors
        return (probabilities - targets) * gradient[:, None], None, None
