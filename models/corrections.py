"""Trains the actor on the operator's overrides: the auxiliary loss, on those labelled states."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import one_hot

from .actor_critic import ActorCritic
from .imitation import MAX_NORM, imitate
from .learning import Floats, prefixed
from .optimisers import Adam
from .settings import CorrectionSettings

ANCHORS = 256


class Corrections:
    def __init__(self, model: ActorCritic, settings: CorrectionSettings) -> None:
        self._model, self._settings, self._optimiser = model, settings, Adam(model.actor, MAX_NORM)
        self._labels: dict[bytes, int] = {}  # the newest word on a state stands

    def add(self, inputs: Floats, actions: NDArray[np.int64]) -> None:
        columns = self._model.repertoire.columns(actions, inputs)
        self._labels.update(zip((row.tobytes() for row in inputs.astype(np.float32)), columns.tolist(), strict=True))

    def _examples(self) -> tuple[Floats, NDArray[np.int64]]:
        width = self._model.actor.sizes[0] + self._model.repertoire.flags
        inputs = np.frombuffer(bytearray().join(self._labels), np.float32).reshape(-1, width)
        return inputs, np.array(list(self._labels.values()), np.int64)

    def fit(self, played: Floats) -> None:
        """Until each correction is likely enough. States that were `played` hold the rest of the policy in place."""
        if not self._labels:
            return
        model, tensor = self._model, self._model.actor.tensor
        corrected, actions = self._examples()
        spread = played[:: max(1, len(played) // ANCHORS)].astype(np.float32)
        anchors = tensor(spread[[row.tobytes() not in self._labels for row in spread]])
        inputs, labels = torch.cat([tensor(corrected), anchors]), tensor(actions, np.int64)
        targets = model.logits(inputs)[0].softmax(dim=1)
        targets[: len(labels)] = one_hot(labels, targets.shape[1])
        # The corrections together count as much as the anchors together.
        weights = tensor(np.concatenate([np.full(n, 1 / max(n, 1)) for n in (len(labels), len(anchors))])[:, None])
        for _ in range(self._settings.steps):
            chances = model.logits(inputs[: len(labels)])[0].softmax(dim=1).gather(1, labels[:, None])
            if chances.min() >= self._settings.confidence:
                return
            imitate(model, self._optimiser, inputs, targets, weights, self._settings.learning_rate)

    def state(self) -> dict[str, Tensor]:
        inputs, actions = map(torch.from_numpy, self._examples())
        return prefixed("optimiser", self._optimiser.state()) | {"examples.inputs": inputs, "examples.actions": actions}

    def restored(self, state: dict[str, Tensor]) -> None:
        rows = (row.tobytes() for row in state["examples.inputs"].numpy())
        self._labels = dict(zip(rows, state["examples.actions"].tolist(), strict=True))
