"""The ways a teacher can guide the agent. Each fades on its own schedule, and a run composes a list of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from .settings import Count, Share

if TYPE_CHECKING:
    from torch import Tensor

Probabilities = NDArray[np.float32]


class Technique(Struct, frozen=True, tag_field="kind"):
    """Full weight for `hold` episodes, then `fade` less for each `every` episodes. A fade of 1 stops abruptly."""

    hold: Annotated[int, Meta(ge=0, le=1 << 40)] = 32
    fade: Share = 0.25
    every: Count = 8

    def fades(self, played: int) -> int:
        """How many times the weight has been lowered once `played` episodes are over."""
        return max(0, (played - self.hold) // self.every + 1)

    def weight(self, played: int) -> float:
        return max(0.0, round(1 - self.fade * self.fades(played), 12))

    def mask(self, probabilities: Probabilities, advice: Probabilities, weight: float) -> Probabilities:
        """The distribution that actions are drawn from."""
        return probabilities

    def loss(self, loss: Tensor, log_policy: Tensor, advice: Tensor, weight: float) -> Tensor:
        """The actor's loss, before its entropy term."""
        return loss

    def entropy_bonus(self, played: int) -> float:
        return 0.0


class Mask(Technique, frozen=True, tag="mask"):
    """Scales every action but the teacher's by `1 - weight`, at sampling only."""

    def mask(self, probabilities: Probabilities, advice: Probabilities, weight: float) -> Probabilities:
        top = np.arange(len(advice)), advice.argmax(axis=1)
        masked = probabilities * np.float32(1 - weight)
        # The floor lets a hard mask pick an action whose probability has underflowed.
        masked[top] = np.maximum(probabilities[top], 1e-30)
        masked /= masked.sum(axis=1, keepdims=True)
        return masked


class AuxiliaryLoss(Technique, frozen=True, tag="auxiliary_loss"):
    """Mixes PPO's loss with the teacher's: -log of its action's probability, or the KL divergence from its advice."""

    target: Literal["action", "distribution"] = "action"
    entropy_rise: Annotated[float, Meta(ge=0)] = 0.0  # added to the entropy coefficient at each fade
    entropy_fall: Annotated[float, Meta(ge=0)] = 0.0  # taken off again, at the same pace, once the teacher has gone

    def loss(self, loss: Tensor, log_policy: Tensor, advice: Tensor, weight: float) -> Tensor:
        if self.target == "action":
            teachers = -log_policy.gather(1, advice.argmax(dim=1, keepdim=True)).mean()
        else:
            teachers = (advice.xlogy(advice) - advice * log_policy).sum(dim=1).mean()
        return (1 - weight) * loss + weight * teachers

    def entropy_bonus(self, played: int) -> float:
        if not self.fade:
            return 0.0
        rises = min(self.fades(played), int(np.ceil(round(1 / self.fade, 9))))
        return max(0.0, rises * self.entropy_rise - (self.fades(played) - rises) * self.entropy_fall)


AnyTechnique = Mask | AuxiliaryLoss


class Guidance:
    """A run's techniques, at their weights after `played` episodes."""

    def __init__(self, techniques: tuple[Technique, ...], played: int) -> None:
        self._active = [(technique, weight) for technique in techniques if (weight := technique.weight(played))]
        self.weight = max((weight for _, weight in self._active), default=0.0)
        self.entropy_bonus = sum(technique.entropy_bonus(played) for technique in techniques)

    def mask(self, probabilities: Probabilities, advice: Probabilities) -> Probabilities:
        for technique, weight in self._active:
            probabilities = technique.mask(probabilities, advice, weight)
        return probabilities

    def loss(self, loss: Tensor, log_policy: Tensor, advice: Tensor) -> Tensor:
        for technique, weight in self._active:
            loss = technique.loss(loss, log_policy, advice, weight)
        return loss
