"""How the rest of the engine follows a `Loop`, and steers it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from ..store.commands import OperatorDecision
from .rollout import Rollout

if TYPE_CHECKING:
    from ...models.learning import UpdateReport


class Callback:
    """Follows a loop, and may steer it. This base class only lets it run."""

    def attending(self) -> bool:
        """Return whether someone wants to see the next step before it is played."""
        return False

    def needs_all_advice(self) -> bool:
        """Return whether `to_review` needs the teacher's advice in every environment, even after the handover."""
        return False

    def to_review(self, rollout: Rollout) -> Iterable[int]:
        """Give the environments whose next step is to be reviewed. Each becomes the watched one in its turn."""
        return [rollout.watched]

    def review(self, rollout: Rollout) -> Sequence[OperatorDecision]:
        """Show the watched environment's next step, wait, and return whatever the operator decides for it."""
        return ()

    def starting(self) -> None:
        """Hear that a batch is about to start, which is the moment to add to the script."""

    def played(self, rollout: Rollout) -> None:
        """Hear that a batch of episodes is over, or has been cut short."""

    def learning(self, task: str, share: float | None) -> None:
        """Hear what the agent's update is doing and, if that is known, how far it has got."""

    def updated(self, teacher_weight: float, report: UpdateReport | None) -> None:
        """Hear that the agent has had its turn to learn from the latest batch."""


class Batches(Callback):
    """Hands each whole batch to a function, and tells another how many episodes it held."""

    def __init__(self, take: Callable[[Rollout], object], advance: Callable[[int], None] = lambda _: None) -> None:
        self._take, self._advance = take, advance

    def played(self, rollout: Rollout) -> None:
        if rollout.over:
            self._take(rollout)
            self._advance(rollout.num_envs)
