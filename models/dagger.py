"""DAgger (Ross et al., arXiv 1011.0686): training an agent on the operator's overrides."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import one_hot

from .actor_critic import ActorCritic
from .dqn import QNetwork
from .learning import Floats, prefixed
from .losses import cross_entropy, gradient_of
from .optimisers import Adam
from .settings import DAggerSettings

MAX_NORM = 1.0
# About this many of the states that were played serve as anchors.
ANCHORS = 256
# A thorough fit goes on until the agent's pick has changed in no more than this share of the anchors.
MOST_CHANGED = 0.002


class _States(NamedTuple):
    """The overridden states, followed by the anchors. If the inputs are whole episodes, `rows` picks them out."""

    inputs: Tensor
    rows: Tensor | None = None

    def pick(self, outputs: Tensor) -> Tensor:
        return outputs if self.rows is None else outputs[self.rows]

    def first(self, count: int) -> "_States":
        return _States(self.inputs[:count]) if self.rows is None else _States(self.inputs, self.rows[:count])


class DAgger:
    """Keeps each overridden state with the operator's action, and fits the agent to all of them after an update.

    The agent is held to what it already does in some other states, the anchors, so that the rest of its policy stays
    in place. In each loss, the overrides together count as much as the anchors together.
    """

    def __init__(self, model: ActorCritic | QNetwork, settings: DAggerSettings, thorough: bool = False) -> None:
        """A `thorough` fit is for an agent that will train no further, and so could not mend any side effect.

        It takes every state that it is given as an anchor, and ends only when those have their old picks back.
        """
        self._thorough = thorough
        self._model = model
        self._settings = settings
        self._network = model.q if isinstance(model, QNetwork) else model.actor
        self._optimiser = Adam(self._network, MAX_NORM)
        self._labels: dict[bytes, int] = {}
        self._width = self._network.sizes[0] + model.action_space.mask_size  # of each example

    def add(self, inputs: Floats, actions: NDArray[np.int64]) -> None:
        """Keep these overrides. Each replaces any earlier override in the same state."""
        columns = self._model.action_space.columns(actions, inputs)
        for row, column in zip(inputs.astype(np.float32), columns.tolist(), strict=True):
            self._labels[row.tobytes()] = column

    @property
    def has_examples(self) -> bool:
        return bool(self._labels)

    def _examples(self) -> tuple[Floats, NDArray[np.int64]]:
        inputs = np.frombuffer(bytearray().join(self._labels), np.float32).reshape(-1, self._width)
        return inputs, np.array(list(self._labels.values()), np.int64)

    def fit(self, played: Floats, on_step: Callable[[], None] = lambda: None) -> None:
        """Train until the agent takes the operator's action in each overridden state. Anchors come from `played`."""
        if not self._labels:
            return
        states = self._states(played)
        labels = self._network.tensor(np.array(list(self._labels.values())), np.int64)
        if isinstance(self._model, QNetwork):
            self._fit_values(self._model, states, labels, on_step)
        else:
            self._fit_policy(self._model, states, labels, on_step)

    def _states(self, played: Floats) -> _States:
        overridden, _ = self._examples()
        stride = 1 if self._thorough else max(1, len(played) // ANCHORS)
        candidates = played[::stride].astype(np.float32)
        anchors = candidates[[row.tobytes() not in self._labels for row in candidates]]
        return _States(self._network.tensor(np.vstack([overridden, anchors])))

    def _fit_policy(self, model: ActorCritic, states: _States, labels: Tensor, on_step: Callable[[], None]) -> None:
        """Lower the cross-entropy until each label is likely enough. The states after the labelled ones are anchors."""
        count, inputs = len(labels), states.inputs
        overridden = states.first(count)
        targets = states.pick(model.logits(inputs)).softmax(dim=1)
        targets[:count] = one_hot(labels, targets.shape[1])
        for _ in range(self._settings.steps):
            probabilities = overridden.pick(model.logits(overridden.inputs)).softmax(dim=1).gather(1, labels[:, None])
            learned = probabilities.min() >= self._settings.confidence
            if learned and not self._thorough:
                return
            outputs = model.actor.forward(model.action_space.features(inputs))
            logits = states.pick(model.heads(outputs, inputs)[0])
            if learned and _same_picks(logits[count:], targets[count:]):
                return
            losses = cross_entropy(logits, targets)
            loss = _mean(losses[count:]) if learned else _mean(losses[:count]) + _mean(losses[count:])
            self._optimiser.step(gradient_of(loss, outputs), self._settings.learning_rate)
            on_step()

    def _fit_values(self, model: QNetwork, states: _States, labels: Tensor, on_step: Callable[[], None]) -> None:
        """Lower the large-margin loss (Hester et al., arXiv 1704.03732) until each label leads by the margin."""
        count, inputs = len(labels), states.inputs
        anchored = states.pick(model.action_values(inputs))[count:]
        margins = self._settings.margin * (1 - one_hot(labels, model.action_space.size).float())
        for _ in range(self._settings.steps):
            outputs = model.q.forward(model.action_space.features(inputs))
            values = states.pick(model.head(outputs, inputs))
            rival_values, rivals = (values[:count] + margins).max(dim=1)
            if torch.equal(rivals, labels) and (not self._thorough or _same_picks(values[count:], anchored)):
                return
            label_values = values[:count].gather(1, labels[:, None])[:, 0]
            drift = (values[count:] - anchored).square().sum(dim=1)
            loss = _mean(rival_values - label_values) + _mean(drift) / 2
            self._optimiser.step(gradient_of(loss, outputs), self._settings.learning_rate)
            on_step()

    def state(self) -> dict[str, Tensor]:
        inputs, actions = self._examples()
        return {
            **prefixed("optimiser", self._optimiser.state()),
            "examples.inputs": torch.from_numpy(inputs),
            "examples.actions": torch.from_numpy(actions),
        }

    def restored(self, state: dict[str, Tensor]) -> None:
        rows = (row.tobytes() for row in state["examples.inputs"].numpy())
        self._labels = dict(zip(rows, state["examples.actions"].tolist(), strict=True))


class EpisodeDAgger(DAgger):
    """DAgger for a recurrent network, whose state is the whole episode so far.

    An override is kept with the inputs that led up to it. They are padded to so many `steps`, and a further column
    marks the steps that are real.
    """

    def __init__(self, model: ActorCritic | QNetwork, settings: DAggerSettings, steps: int) -> None:
        super().__init__(model, settings)
        self._shape = steps, self._width + 1
        self._width = steps * (self._width + 1)

    def add_history(self, inputs: Floats, action: int) -> None:
        """Keep an override of the last of these steps, which are given as `[steps, size]`."""
        [column] = self._model.action_space.columns(np.array([action]), inputs[-1:]).tolist()
        if len(inputs) > self._shape[0]:  # it comes from a run with longer episodes, and this run never gets so far
            return
        self._labels[self._padded(inputs).tobytes()] = column

    def _padded(self, inputs: Floats) -> Floats:
        history = np.zeros(self._shape, np.float32)
        history[: len(inputs), :-1] = inputs
        history[: len(inputs), -1] = 1
        return history

    def _states(self, played: Floats) -> _States:
        """`played` holds whole episodes as `[steps, rows, size]`. Every step of a few of them is an anchor."""
        overridden = self._examples()[0].reshape(-1, *self._shape)
        anchors = played.swapaxes(0, 1)[:: max(1, played.shape[0] * played.shape[1] // ANCHORS)]
        episodes = np.concatenate([overridden, np.stack([self._padded(episode) for episode in anchors])])
        places = [(int(history[:, -1].sum()) - 1, number) for number, history in enumerate(overridden)]
        for number, episode in enumerate(anchors, len(overridden)):
            steps = range(len(episode))
            places += [
                (step, number) for step in steps if self._padded(episode[: step + 1]).tobytes() not in self._labels
            ]
        rows = np.array([step * len(episodes) + number for step, number in places])
        tensor = self._network.tensor
        return _States(tensor(episodes[..., :-1].swapaxes(0, 1)), tensor(rows, np.int64))


def _same_picks(now: Tensor, before: Tensor) -> bool:
    return bool(_mean((now.argmax(dim=1) != before.argmax(dim=1)).float()) <= MOST_CHANGED)


def _mean(losses: Tensor) -> Tensor:
    """Return the mean, or zero if there are no losses, as when every state that was played has been overridden."""
    return losses.sum() / max(1, len(losses))
