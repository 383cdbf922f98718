"""Recognises the attacker, and its switch, from blue's memory."""

import hashlib

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray

from ....models import checkpoint
from ....models.losses import cross_entropy, gradient_of
from ....models.networks import MLP
from ....models.optimisers import SOAP
from ...config.spec import PolicySettings
from ...errors import InputError
from ...games.cage2 import BlueView, Cage2
from ...games.features import FeatureExtractor
from ...store.records import Attachments
from ..parts import part_file, read_part

CLASSES = ("b_line", "meander", "switched")
HIDDEN = (64, 32)
STEPS = 1500
BATCH = 1024
LEARNING_RATE = 0.003


class Classifier:
    """A small network that tells from blue's memory which of `CLASSES` is attacking."""

    def __init__(self, game: Cage2, seed: int = 0) -> None:
        self.game = game
        self.extractor = FeatureExtractor(game, PolicySettings(memory=True))
        self._network = MLP((len(self.extractor.names), *HIDDEN, len(CLASSES)), torch.Generator().manual_seed(seed))

    def probabilities(self, view: BlueView) -> NDArray[np.float32]:
        """Return the probability of each class in each row."""
        return self.classify(self.extractor.read(view))

    def classify(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        return self._network(self._network.tensor(features)).softmax(dim=1).numpy()

    def fit(self, features: NDArray[np.float32], labels: NDArray[np.intp], rng: np.random.Generator) -> None:
        """Train the network to minimise its cross-entropy on these examples."""
        optimiser = SOAP(self._network, 1.0)
        targets = np.eye(len(CLASSES), dtype=np.float32)
        for step in range(STEPS):
            chosen = rng.integers(len(labels), size=BATCH)
            logits = self._network.forward(self._network.tensor(features[chosen]))
            loss = cross_entropy(logits, self._network.tensor(targets[labels[chosen]])).mean()
            optimiser.step(gradient_of(loss, logits), LEARNING_RATE * (1 - step / STEPS))

    def as_file(self, made_from: str) -> bytes:
        """Return the contents of the classifier's file. `made_from` says what it was fitted on."""
        weights, _ = checkpoint.save({"classifier": self._network})
        return part_file("classifier", self.game, made_from, safetensors.numpy.load(weights))

    @classmethod
    def load(cls, name: str, game: Cage2, attachments: Attachments) -> "Classifier":
        card, tensors = read_part(name, "classifier", game, attachments)
        classifier = cls(card.game)
        weights = safetensors.numpy.save(tensors)
        try:
            checkpoint.load({"classifier": classifier._network}, weights, hashlib.sha256(weights).hexdigest())
        except ValueError as error:
            raise InputError(f"The classifier {name} is damaged: {error}.") from error
        return classifier
