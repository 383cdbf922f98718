"""The ways in which a teacher can guide the agent (thesis, 4.4), and the schedule on which each fades."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from ..settings import Count, Positive, Share, Size

if TYPE_CHECKING:
    from torch import Tensor

Floats = NDArray[np.float32]
Actions = NDArray[np.int64]
# A mask can apply to the policy that actions are drawn from, and to the new and the old policy in PPO's ratio.
Policy = Literal["sampling", "new", "old"]
MASKED_POLICIES = {"sampling": ("sampling",), "new": ("sampling", "new"), "both": ("sampling", "new", "old")}

# Adding this to a logit rules its action out.
FORBIDDEN = -500.0
# A weight that shrinks by a factor would never reach zero, so it is set to zero once it falls below this.
NEGLIGIBLE = 0.01


class Schedule(Struct, frozen=True):
    """How a teacher's weight falls from 1 to 0.

    The weight stays at 1 for `hold` episodes. It then falls by `fade`, and again after each `every` episodes. A fade of
    1 ends the guidance at once, and a fade of 0 never ends it.
    """

    hold: Annotated[int, Meta(ge=0, le=1 << 40)] = 32
    fade: Share = 0.25
    every: Count = 8
    decay: Literal["linear", "factor"] = "linear"  # whether `fade` is subtracted, or is a share of what is left

    def fades(self, played: int) -> int:
        """Return how many times the weight has been lowered once `played` episodes are over."""
        return max(0, (played - self.hold) // self.every + 1)

    @property
    def last_fade(self) -> float:
        """The number of fades after which the weight is zero. It is infinite if the weight never falls."""
        if self.fade < 1e-9:
            return math.inf
        if self.decay == "linear" or self.fade == 1:
            return math.ceil(round(1 / self.fade, 9))
        return math.floor(math.log(NEGLIGIBLE) / math.log1p(-self.fade)) + 1

    def weight(self, played: int) -> float:
        """Return the teacher's weight once `played` episodes are over."""
        if (fades := self.fades(played)) >= self.last_fade:
            return 0.0
        return round(1 - self.fade * fades, 12) if self.decay == "linear" else (1 - self.fade) ** fades


class Technique(Schedule, frozen=True, tag_field="kind"):
    """One way to guide the agent. A technique overrides the hooks that it needs, and the others change nothing.

    In the hooks, `advised` holds the teacher's action for each row, and `hosts` holds the host of each action.
    """

    def observe(self, advised: Actions, weight: float, actions: int) -> Floats:
        """Return the features to append to each observation."""
        return np.zeros((len(advised), 0), np.float32)

    def mask(self, advised: Actions, weight: float, hosts: Actions, policy: Policy) -> Floats | None:
        """Return what to add to this policy's logits, if anything. Adding log(c) scales a probability by c."""
        return None

    def reward(self, played: Actions, advised: Actions, weight: float, hosts: Actions) -> NDArray[np.float64] | float:
        """Return what to add to each row's reward."""
        return 0.0

    def loss(self, loss: Tensor, log_policy: Tensor, advice: Tensor, advised: Tensor, weight: float) -> Tensor:
        """Return the policy loss that PPO should use in place of `loss`. The entropy term is added afterwards."""
        return loss

    def entropy_bonus(self, played: int) -> float:
        """Return what to add to PPO's entropy coefficient once `played` episodes are over."""
        return 0.0


class Mask(Technique, frozen=True, tag="mask"):
    """Scales the probability of each action that the teacher did not advise by `1 - weight`.

    With `by = "host"`, it spares every action on the advised host.
    """

    by: Literal["action", "host"] = "action"
    # Sampling is always masked. "new" also masks the new policy in PPO's ratio, and "both" masks the old one as well.
    mode: Literal["sampling", "new", "both"] = "sampling"

    def penalty(self, weight: float) -> float:
        """Return what is added to the logit of an action that was not advised."""
        return math.log1p(-weight) if weight < 1 else FORBIDDEN

    def mask(self, advised: Actions, weight: float, hosts: Actions, policy: Policy) -> Floats | None:
        if policy not in MASKED_POLICIES[self.mode]:
            return None
        groups = hosts if self.by == "host" else np.arange(len(hosts))
        is_advised = groups == groups[advised, None]
        return np.where(is_advised, np.float32(0), np.float32(self.penalty(weight)))


class LogitMask(Mask, frozen=True, tag="logit_mask"):
    """Takes `strength * weight` off the logit of each action that the teacher did not advise."""

    mode: Literal["sampling", "new", "both"] = "both"
    strength: Annotated[float, Meta(ge=0, le=1e6)] = 1.0

    def penalty(self, weight: float) -> float:
        return -self.strength * weight


class RewardShaping(Technique, frozen=True, tag="reward_shaping"):
    """Pays a bonus for playing the teacher's action, and a smaller one for any other action on the same host."""

    action_bonus: float = 2.5
    host_bonus: float = 1.0

    def reward(self, played: Actions, advised: Actions, weight: float, hosts: Actions) -> NDArray[np.float64]:
        host_bonuses = np.where(hosts[played] == hosts[advised], self.host_bonus, 0.0)
        return weight * np.where(played == advised, self.action_bonus, host_bonuses)


class Features(Technique, frozen=True, tag="features"):
    """Shows the agent the teacher's action, scaled by the weight. By default it never fades."""

    fade: Share = 0.0
    encoding: Literal["binary", "one_hot", "float"] = "one_hot"

    def observe(self, advised: Actions, weight: float, actions: int) -> Floats:
        column = advised[:, None]
        if self.encoding == "float":
            return (column * (weight / actions)).astype(np.float32)
        if self.encoding == "one_hot":
            return np.asarray((column == np.arange(actions)) * weight, np.float32)
        shifts = np.arange((actions - 1).bit_length())[::-1]
        bits = (column >> shifts) & 1
        return (bits * weight).astype(np.float32)


class AuxiliaryLoss(Technique, frozen=True, tag="auxiliary_loss"):
    """Mixes PPO's policy loss with a loss for departing from the teacher, which gets the teacher's weight.

    That loss is the negative log-probability of the teacher's action, or the KL divergence from its distribution.
    """

    target: Literal["action", "distribution"] = "action"
    entropy_rise: Size = 0.0  # added to the entropy coefficient at each fade
    entropy_fall: Size = 0.0  # taken off again, at the same pace, once the teacher has gone

    def loss(self, loss: Tensor, log_policy: Tensor, advice: Tensor, advised: Tensor, weight: float) -> Tensor:
        if self.target == "action":
            teacher_loss = -log_policy.gather(1, advised[:, None]).mean()
        else:
            teacher_loss = (advice.xlogy(advice) - advice * log_policy).sum(dim=1).mean()
        return (1 - weight) * loss + weight * teacher_loss

    def entropy_bonus(self, played: int) -> float:
        if math.isinf(self.last_fade):
            return 0.0
        falls = max(0, self.fades(played) - self.last_fade)
        # An abrupt schedule has no fades to rise with, so its bonus rises once in each interval of the hold.
        rises = min(played, self.hold) // self.every if self.fade == 1 else self.fades(played) - falls
        return max(0.0, rises * self.entropy_rise - falls * self.entropy_fall)


class BehaviourCloning(Technique, frozen=True, tag="rehearsal"):
    """Fits the actor to all the advice so far, after each update.

    The teacher is asked about the states that were played, and about imagined states that resemble them.
    """

    fade: Share = 1.0
    steps: Count = 100  # for each update, at full weight
    batch: Annotated[int, Meta(ge=1, le=1 << 16)] = 256
    learning_rate: Positive = 0.003
    imagined: Annotated[int, Meta(ge=0, le=1 << 20)] = 256  # new states for each update
    temperature: Annotated[float, Meta(ge=0.001)] = 0.05  # below 1, it sharpens the advice
    doubt: Share = 0.15  # the most probability that is spread over the advised host's actions

    def targets(self, advice: Floats, hosts: Actions, subjects: Actions | None = None) -> Floats:
        """Return the distributions that the actor is fitted to.

        The teacher is trusted more on where to act than on how. So its advice is sharpened, and then a share is spread
        evenly over the advised host's actions. That share grows with the probability that the teacher gave the host.
        If the teacher names the `subjects` of its advice, as it may when it advises waiting, those are the hosts.
        """
        advised = advice.argmax(axis=1)
        on_host = hosts == (hosts[advised] if subjects is None else subjects)[:, None]
        about_host = on_host | (np.arange(len(hosts)) == advised[:, None])
        doubt = self.doubt * (advice * about_host).sum(axis=1, keepdims=True) ** 2
        sharp = (advice / advice.max(axis=1, keepdims=True)) ** (1 / self.temperature)
        mixed = (1 - doubt) * sharp / sharp.sum(axis=1, keepdims=True) + doubt * on_host / on_host.sum(axis=1)[:, None]
        return np.asarray(mixed, np.float32)


AnyTechnique = Mask | LogitMask | RewardShaping | Features | AuxiliaryLoss | BehaviourCloning
