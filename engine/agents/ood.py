"""The out-of-distribution (OOD) detector. It scores how familiar each of blue's transitions is, for any agent."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.novelty import PNN, Patterns, Words, as_words
from ..errors import InputError
from ..games.cage2 import BlueView, Cage2, as_cage2
from ..games.status import Activity, Belief
from ..protocols import Game
from ..store.records import NO_ATTACHMENTS, Attachments
from .parts import part_file, read_part

# How many transitions' scores are cached.
REMEMBERED = 1 << 18


def transitions(game: Cage2, before: NDArray[Any], actions: NDArray[Any], after: NDArray[Any]) -> Words:
    """Pack each transition into a row of 64-bit words: its outcome, then its state, and then its action.

    The state is each host's activity, belief and isolation. The outcome is the activity that follows.
    """
    state, following = BlueView.of(game, before), BlueView.of(game, after)
    facts = [
        state.activity == Activity.SCAN.value,
        state.activity == Activity.EXPLOIT.value,
        state.belief == Belief.UNKNOWN.value,
        state.belief >= Belief.USER.value,
    ]
    if game.rules == "thesis":
        facts.append(state.isolated == 1)
    outcome = [following.activity == Activity.SCAN.value, following.activity == Activity.EXPLOIT.value]
    return np.hstack([as_words(np.hstack(outcome)), as_words(np.hstack(facts)), actions[:, None].astype(np.uint64)])


class OODDetector:
    """Estimates how likely a transition is from those that it was fitted on.

    A transition is unfamiliar if its probability is at most `threshold`.
    """

    def __init__(self, game: Cage2, patterns: Patterns, threshold: float) -> None:
        self.game = game
        self.threshold = threshold
        outcome_words = math.ceil(2 * game.hosts / 64)  # an outcome has two bits for each host
        self._network = PNN(patterns, outcome_words)
        self._score = lru_cache(REMEMBERED)(self._score_afresh)

    def __reduce__(self) -> tuple[type["OODDetector"], tuple[Cage2, Patterns, float]]:
        return OODDetector, (self.game, self._network.patterns, self.threshold)

    def _score_afresh(self, before: bytes, action: int, after: bytes) -> float:
        first, second = np.frombuffer(before, np.float32), np.frombuffer(after, np.float32)
        [row] = transitions(self.game, first[None], np.array([action]), second[None])
        return self._network.probability(row)

    def familiarity(self, before: NDArray[Any], actions: NDArray[Any], after: NDArray[Any]) -> NDArray[np.float64]:
        """Return the probability of each transition, given as observations before, actions and observations after."""
        befores, afters = (map(bytes, observations.astype(np.float32)) for observations in (before, after))
        return np.fromiter(map(self._score, befores, actions.tolist(), afters), np.float64, len(actions))

    def as_file(self, made_from: str) -> bytes:
        """Return the contents of the detector's file. `made_from` says what it was fitted on."""
        return part_file("monitor", self.game, made_from, self._network.patterns._asdict(), self.threshold)


def load_ood_detector(name: str, played: Game, attachments: Attachments = NO_ATTACHMENTS) -> OODDetector:
    """Load a shipped detector by name, or a file by path, and check that it fits the game."""
    game = as_cage2(played, "The OOD detector")
    card, tensors = read_part(name, "monitor", game, attachments)
    quiet = np.zeros((1, game.observation_size))
    width = transitions(game, quiet, np.zeros(1), quiet).shape[1]
    rows, counts = (tensors.get(field, np.zeros(0)) for field in Patterns._fields)
    fits = rows.dtype == np.uint64 and counts.ndim == 1 and rows.shape == (len(counts), width)
    if not (fits and len(counts) and np.isfinite(counts).all() and counts.min() > 0 and 0 <= card.threshold <= 1):
        raise InputError(f"The OOD detector {name} is damaged: its patterns do not fit its game.")
    return OODDetector(game, Patterns(rows, counts), card.threshold)
