"""How well scores pick out the positives among some examples. Examples with equal scores are never told apart."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class PrecisionRecall(NamedTuple):
    """The precision and the recall of calling every score from a threshold up positive.

    The thresholds are the distinct scores of the positives, highest first. No other can be better than those.
    """

    thresholds: NDArray[Any]
    precision: NDArray[np.float64]
    recall: NDArray[np.float64]

    @classmethod
    def of(cls, scores: NDArray[Any], labels: NDArray[np.bool_]) -> Self:
        thresholds, counts = (part[::-1] for part in np.unique(scores[labels], return_counts=True))
        found = np.cumsum(counts)
        called = scores.size - np.searchsorted(np.sort(scores, axis=None), thresholds)
        return cls(thresholds, found / called, found / max(counts.sum(), 1))

    @property
    def average_precision(self) -> float:
        """The mean of the precisions at which each positive is found. With no positives it is NaN."""
        return float(np.diff(self.recall, prepend=0) @ self.precision) if len(self.recall) else np.nan

    @property
    def best_threshold(self) -> float:
        """The threshold with the highest F1. With no positives, nothing reaches it."""
        f1 = 2 * self.precision * self.recall / (self.precision + self.recall)
        return float(self.thresholds[f1.argmax()]) if len(f1) else np.inf


def share(part: float | np.number, whole: float | np.number) -> float:
    return float(part / whole) if whole else np.nan


def precision_and_recall(called: NDArray[np.bool_], labels: NDArray[np.bool_]) -> tuple[float, float]:
    found = np.count_nonzero(called & labels)
    return share(found, np.count_nonzero(called)), share(found, np.count_nonzero(labels))


def concordance(scores: NDArray[Any], labels: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return, for each row, how often one of its positives scores above one of its negatives. A tie counts as half.

    A row that has only one kind gives NaN.
    """
    rows, columns = np.nonzero(labels)
    margins = scores[rows, columns, None] - scores[rows]
    wins = ((np.sign(margins) + 1) / 2 * ~labels[rows]).sum(axis=1)
    pairs = labels.sum(axis=1) * (~labels).sum(axis=1)
    return np.asarray(np.bincount(rows, wins, len(scores)) / np.where(pairs, pairs, np.nan))
