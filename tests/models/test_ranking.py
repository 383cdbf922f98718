"""Precision, recall and ranking, against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from watchfloor.models.networks import prepare_torch
from watchfloor.models.node_classifier import GraphShape, NodeClassifier
from watchfloor.models.ranking import PrecisionRecall, concordance, precision_and_recall

examples = st.lists(st.tuples(st.integers(0, 4), st.booleans()), min_size=1, max_size=30)


@given(examples)
def test_average_precision_and_the_best_threshold_follow_their_definitions(pairs):
    scores, labels = map(np.array, zip(*pairs, (0, True), strict=True))
    curve = PrecisionRecall.of(scores, labels)
    at_each_positive = [labels[scores >= score].mean() for score in scores[labels]]
    assert curve.average_precision == pytest.approx(np.mean(at_each_positive))

    def f1(threshold):
        return 2 * (labels & (scores >= threshold)).sum() / (labels.sum() + (scores >= threshold).sum())

    assert f1(curve.best_threshold) == pytest.approx(max(map(f1, range(6))))


def test_a_constant_score_gets_the_base_rate_whatever_the_order():
    labels = np.arange(10) < 3
    assert PrecisionRecall.of(np.ones(10), labels).average_precision == pytest.approx(0.3)
    assert precision_and_recall(np.arange(10) < 6, labels) == (0.5, 1)


def test_concordance_compares_only_within_a_row():
    scores = np.array([[3, 1, 3, 5], [9, 8, 1, 1], [1, 2, 3, 4]])
    labels = np.array([[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0]], bool)
    np.testing.assert_equal(concordance(scores, labels), [0.5, 1, np.nan])


def test_only_message_passing_learns_a_label_that_depends_on_a_neighbour():
    prepare_torch(1)
    rng = np.random.default_rng(0)
    marked = rng.random((3000, 6)) < 0.3
    links = np.broadcast_to(np.roll(np.eye(6, dtype=bool), 1, axis=1), (3000, 1, 6, 6)).copy()
    graphs, labels = (marked[..., None].astype(np.float32), links, np.zeros((3000, 1))), np.roll(marked, -1, axis=1)
    precisions = []
    for messages in (True, False):
        network = NodeClassifier(GraphShape(6, 1, 1, 1), (16, 16), messages)
        network.fit(graphs, labels, 15, 0, lambda _: None)
        precisions.append(PrecisionRecall.of(network.probabilities(graphs)[0], labels).average_precision)
    assert precisions == pytest.approx([1, 0.3], abs=0.03)
