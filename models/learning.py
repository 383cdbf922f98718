"""What passes between the training loop and a learner."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from .guidance import Guidance
from .networks import Network

Floats = NDArray[np.float32]


class Experience(NamedTuple):
    """A batch of whole episodes to learn from, as arrays of `[steps, rows, ...]`.

    A row is one agent in one environment. There is one more observation than there are steps. At a busy step, `actions`
    holds the action under way, and the advice and the probability mean nothing.
    """

    observations: NDArray[Any]
    actions: NDArray[np.int64]
    rewards: NDArray[np.float64]
    sampled: NDArray[np.bool_]  # false where the operator chose
    # The teacher's distribution and its action. They are filled in only while the guidance needs the teacher.
    advice: Floats
    advised: NDArray[np.int64]
    # The model's probability of the action that was played, and its values if it gave them during play.
    probabilities: Floats
    values: Floats | None = None
    progress: float = 0.0  # the share of the run that was over before these episodes
    last: bool = False  # whether the run ends with these episodes
    # False while a row is busy with an earlier action, or is out of the game. None means that every row acts.
    acting: NDArray[np.bool_] | None = None
    # False once the row's episode has ended before this step. None means that every episode lasts to the last step.
    live: NDArray[np.bool_] | None = None
    # True at the step at which the row's episode came to an end of its own. None means that all were cut off.
    terminated: NDArray[np.bool_] | None = None
    # How many episodes the rows belong to. None means that each row is one.
    episodes: int | None = None
    stale: bool = False  # whether the weights that played these episodes have been updated since
    extended: bool = False  # whether these episodes lie beyond the end that the run first had

    @property
    def turns(self) -> NDArray[np.bool_]:
        """The steps at which an action was chosen, by the agent or by the operator."""
        turns = np.ones_like(self.sampled) if self.acting is None else self.acting
        return turns if self.live is None else turns & self.live

    @property
    def decisions(self) -> NDArray[np.bool_]:
        """The steps at which the agent itself chose an action."""
        return self.turns & self.sampled

    @property
    def busy(self) -> NDArray[np.bool_]:
        """The steps at which a row's episode went on without a new action from it."""
        busy = np.zeros_like(self.sampled) if self.acting is None else ~self.acting
        return busy if self.live is None else busy & self.live

    @property
    def ends(self) -> NDArray[np.bool_]:
        """The steps after which a row's episode does not go on, whether it terminated or was cut off."""
        ends = np.ones_like(self.sampled)
        ends[:-1] = False if self.live is None else ~self.live[1:]
        return ends if self.terminated is None else ends | self.terminated

    def of_samples(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return the array's vectors at the agent's own decisions."""
        return at_steps(array, self.decisions)


def at_steps(array: NDArray[Any], chosen: NDArray[np.bool_]) -> NDArray[Any]:
    """Return the vectors of a `[steps, rows, size]` array where `chosen` is true. If all are, nothing is copied."""
    steps = array[: len(chosen)]
    return steps.reshape(chosen.size, -1) if chosen.all() else steps[chosen]


class UpdateReport(NamedTuple):
    """The figures of one update, for the log. A learner leaves out those that it does not have."""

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
    """The networks of an agent that can learn, as they are used in play."""

    networks: dict[str, Network]
    team_size: int  # `values` takes rows in groups of so many, each of which is a whole team

    def assess(self, inputs: NDArray[Any]) -> tuple[Floats, Floats | None]:
        """Return the probabilities of the game's actions, and the states' values if the same pass gives them."""

    def values(self, inputs: NDArray[Any]) -> Floats:
        """Return the estimate of each state's value."""


class Stateful(Protocol):
    """A part of training whose state is saved, so that a stopped run resumes exactly."""

    def state(self) -> dict[str, Tensor]:
        """Return all that a resumed run needs, apart from the weights. Resuming fills these tensors in place."""

    def restored(self, state: dict[str, Tensor]) -> None:
        """Finish resuming: take from the saved state whatever could not be filled in place."""


class Learner(Stateful, Protocol):
    """An algorithm that improves a model from batches of episodes."""

    def num_envs(self, guidance: Guidance) -> int:
        """Return how many episodes should be played side by side for the next update."""

    def update(self, experience: Experience, guidance: Guidance) -> UpdateReport | None:
        """Learn from one batch of episodes. Return None if no training step was taken."""


def distinct(observations: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the distinct vectors along the last axis, and the place of each vector among them."""
    flat = np.ascontiguousarray(observations).reshape(-1, observations.shape[-1])
    _, first, rows = np.unique(flat.view(f"V{flat[0].nbytes}"), return_index=True, return_inverse=True)
    return flat[first], rows.reshape(observations.shape[:-1])


def tensors_of(model: Model) -> dict[str, Tensor]:
    """Return live views of the model's weights, and of the tensors that its modules hold beside them."""
    tensors = prefixed("weights", {name: network.weights for name, network in model.networks.items()})
    for name, network in model.networks.items():
        tensors |= prefixed(f"fixed.{name}", network.fixed_tensors())
    return tensors


def require_finite(model: Model) -> None:
    if not all(network.weights.sum().isfinite() for network in model.networks.values()):
        raise FloatingPointError("Training diverged: the weights are no longer finite. Lower the learning rates.")


def prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors, with the prefix and a dot before each name."""
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}
