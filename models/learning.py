"""What passes between the session and a learner."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from .guidance import Guidance
from .networks import Network

Floats = NDArray[np.float32]


class Experience(NamedTuple):
    """Whole episodes, as `[steps, games, ...]`. There is one more observation than there are steps."""

    observations: NDArray[Any]
    actions: NDArray[np.int64]
    rewards: NDArray[np.float64]
    sampled: NDArray[np.bool_]  # false where the operator chose
    # Meaningful while the guidance needs the teacher.
    advice: Floats
    advised: NDArray[np.int64]


class UpdateReport(NamedTuple):
    """A learner leaves out what it does not have."""

    samples: int
    critic_loss: float | None = None
    explained_variance: float | None = None
    actor_loss: float | None = None
    entropy: float | None = None
    entropy_coefficient: float | None = None
    approx_kl: float | None = None
    clip_fraction: float | None = None
    epsilon: float | None = None


class Model(Protocol):
    networks: dict[str, Network]

    def probabilities(self, observations: NDArray[Any]) -> Floats: ...

    def values(self, observations: NDArray[Any]) -> Floats: ...


class Learner(Protocol):
    def games(self, guidance: Guidance) -> int:
        """How many episodes it wants for its next update."""

    def update(self, experience: Experience, guidance: Guidance) -> UpdateReport | None:
        """Learn from one batch of episodes. There is nothing to report if nothing was learned."""


def as_tensor(array: NDArray[Any]) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))


def distinct(observations: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct vectors along the last axis, and the row of each among them."""
    flat = np.ascontiguousarray(observations).reshape(-1, observations.shape[-1])
    _, first, rows = np.unique(flat.view(f"V{flat[0].nbytes}"), return_index=True, return_inverse=True)
    return flat[first], rows.reshape(observations.shape[:-1])
