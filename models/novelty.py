"""A probabilistic neural network over transitions: how likely an outcome is, after a state and an action.

Each distinct transition that was seen is a pattern unit. A Parzen kernel on the Hamming distance between states weighs
the units, and the summation layer adds up those with the same outcome.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# A unit's weight falls by this factor for each bit in which its state differs; another action counts as one bit.
FALL_OFF = 0.001
# The weight of "something never seen", as a count. It makes every outcome unlikely far from all that is known.
UNSEEN = 1.0
KERNEL = FALL_OFF ** np.arange(64)

Words = NDArray[np.uint64]


def as_words(bits: NDArray[np.bool_]) -> Words:
    packed = np.packbits(bits, axis=1)
    words = np.zeros((len(bits), -(-packed.shape[1] // 8) * 8), np.uint8)
    words[:, : packed.shape[1]] = packed
    return words.view(np.uint64)


def count_rows(rows: Words, counts: NDArray[Any]) -> tuple[Words, NDArray[np.float64], NDArray[np.intp]]:
    """The distinct rows in order, the sum of the counts of each, and where each row stands among them."""
    order = np.lexsort(rows.T[::-1])
    ordered = rows[order]
    starts = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
    places = np.empty(len(rows), np.intp)
    places[order] = starts.cumsum() - 1
    return ordered[starts], np.bincount(places, counts).astype(np.float64), places


class Patterns(NamedTuple):
    """A row is the outcome's words, the state's words, and the action."""

    rows: Words
    counts: NDArray[np.float64]


class PNN:
    def __init__(self, patterns: Patterns, outcome_words: int) -> None:
        rows, self._counts, _ = count_rows(*patterns)
        self.patterns, self._split = Patterns(rows, self._counts), outcome_words
        contexts, self._totals, self._context_of = count_rows(rows[:, outcome_words:], self._counts)
        self._states, self._actions = np.ascontiguousarray(contexts[:, :-1].T), contexts[:, -1].copy()
        outcomes, sizes, _ = count_rows(rows[:, :outcome_words], np.ones(len(rows)))
        ends = sizes.cumsum().astype(int).tolist()
        self._units = dict(zip(map(bytes, outcomes), map(slice, [0, *ends], ends), strict=False))

    def probability(self, row: Words) -> float:
        if (units := self._units.get(bytes(row[: self._split]))) is None:
            return 0.0
        distances = (self._actions != row[-1]).astype(np.intp)
        for known, word in zip(self._states, row[self._split : -1], strict=True):
            distances += np.bitwise_count(known ^ word)
        weights = KERNEL.take(distances, mode="clip")
        return float(weights[self._context_of[units]] @ self._counts[units] / (weights @ self._totals + UNSEEN))
