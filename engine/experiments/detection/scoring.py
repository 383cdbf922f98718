"""Scores the detector and its baselines under one policy: for each of the other 17 drones, and for whole graphs."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ....models.intervals import margin_of_mean
from ....models.node_classifier import NodeClassifier
from ....models.ranking import PrecisionRecall, concordance, precision_and_recall, share
from ...games.cage3.terms import OTHERS
from ...protocols import Array
from ..statistics import Estimate
from .examples import Examples

BASE_RATE, FLAGGED, STEP, HEARTBEAT = "base rate", "flagged in this step", "step number alone", "heartbeat rule"
NO_MESSAGE_PASSING, GCN = "no message passing", "GCN"
# These say only yes or no, so they need no threshold.
RULES = (BASE_RATE, FLAGGED, HEARTBEAT)
# The test episodes are dealt into this many groups, and a figure's interval comes from its spread across them.
GROUPS = 10
# The step number's baseline is red's share as a polynomial in the step, of this degree.
DEGREE = 3


class Scores(Struct, frozen=True):
    """One detector's figures. `ranking` is how often it puts a red drone above a blue one of the same graph."""

    precision: Estimate
    recall: Estimate
    average_precision: Estimate
    ranking: Estimate | None = None


class Task(Struct, frozen=True):
    """Each detector's figures for nodes, or for whole graphs, and how the GCN's average precision compares."""

    detectors: dict[str, Scores]
    ratio_to_step: Estimate
    gain_from_messages: Estimate


class Section(Struct, frozen=True):
    """The figures under one policy, on the first `steps` of each test episode. Intervals are 95%, over episodes."""

    policy: str
    trained_on: bool
    reads_messages: bool  # if so, its own moves carry some of what it heard into the graphs
    steps: int
    episodes: int
    graphs: int
    nodes: Task
    whole_graphs: Task


class Verdicts(NamedTuple):
    """Each detector's scores for some graphs, as `[graphs, 17]` for nodes or `[graphs, 1]` for whole graphs."""

    scores: dict[str, Array]
    labels: Array
    step: Array
    episode: Array

    def only(self, rows: Array) -> "Verdicts":
        scores = {name: each[rows] for name, each in self.scores.items()}
        return Verdicts(scores, self.labels[rows], self.step[rows], self.episode[rows])

    def threshold(self, name: str) -> float:
        return 1 if name in RULES else PrecisionRecall.of(self.scores[name], self.labels).best_threshold


def verdicts_on(examples: Examples, networks: Mapping[str, NodeClassifier], heartbeat: bool) -> tuple[Verdicts, ...]:
    """Return the verdicts on the nodes, and on the whole graphs. The observer's own node is never scored."""
    others = np.arange(len(examples.red))[:, None], OTHERS[examples.observer]
    rules = {BASE_RATE: np.ones_like(examples.red), FLAGGED: examples.graphs.node_feature("flagged, now") > 0}
    if heartbeat:
        rules[HEARTBEAT] = examples.silent
    of_nodes: dict[str, Array] = {name: called[others].astype(np.float32) for name, called in rules.items()}
    of_graphs = {name: scores.max(axis=1, keepdims=True) for name, scores in of_nodes.items()}
    for name, network in networks.items():
        by_node, by_graph = network.probabilities(examples.graphs)
        of_nodes[name], of_graphs[name] = by_node[others], by_graph[:, None]
    labels = examples.red[others]
    return (
        Verdicts(of_nodes, labels, examples.step, examples.episode),
        Verdicts(of_graphs, labels.any(axis=1, keepdims=True), examples.step, examples.episode),
    )


def score(held_out: Verdicts, test: Verdicts, steps: int) -> Task:
    """Score the first `steps` of the test episodes. The thresholds and the step's baseline come from `held_out`."""
    held_out, test = held_out.only(held_out.step <= steps), test.only(test.step <= steps)
    degree = min(DEGREE, int(np.ptp(held_out.step)))
    trend = np.polynomial.Polynomial.fit(held_out.step, held_out.labels.mean(axis=1), degree, domain=(0, steps))
    for verdicts in (held_out, test):
        verdicts.scores[STEP] = np.broadcast_to(trend(verdicts.step)[:, None], verdicts.labels.shape)
    groups = [test.only(test.episode % GROUPS == group) for group in range(GROUPS)]

    def measured(measure: Callable[..., object], *arguments: object) -> Array:
        """Return a measure of all the test episodes, and then of each group."""
        return np.array([measure(verdicts, *arguments) for verdicts in (test, *groups)])

    detectors, precisions = {}, {}
    for name in (BASE_RATE, FLAGGED, STEP, NO_MESSAGE_PASSING, GCN, HEARTBEAT):
        if name in test.scores:
            precision, recall = measured(_at_threshold, name, held_out.threshold(name)).T
            precisions[name] = measured(_average_precision, name)
            ranking = _estimate(measured(_ranking, name)) if test.labels.shape[1] > 1 else None
            detectors[name] = Scores(_estimate(precision), _estimate(recall), _estimate(precisions[name]), ranking)
    ratio, gain = precisions[GCN] / precisions[STEP], precisions[GCN] - precisions[NO_MESSAGE_PASSING]
    return Task(detectors, _estimate(ratio), _estimate(gain))


def _at_threshold(verdicts: Verdicts, name: str, threshold: float) -> tuple[float, float]:
    return precision_and_recall(verdicts.scores[name] >= threshold, verdicts.labels)


def _average_precision(verdicts: Verdicts, name: str) -> float:
    return PrecisionRecall.of(verdicts.scores[name], verdicts.labels).average_precision


def _ranking(verdicts: Verdicts, name: str) -> float:
    by_graph = concordance(verdicts.scores[name], verdicts.labels)
    return share(np.nansum(by_graph), np.isfinite(by_graph).sum())


def _estimate(figures: Array) -> Estimate:
    """`figures` holds that of all the episodes, and then each group's. One that is not defined is NaN."""
    value, by_group = float(figures[0]), figures[1:]
    if np.isnan(value):
        return Estimate(None)
    margin = margin_of_mean(by_group[np.isfinite(by_group)])
    return Estimate(value) if margin is None else Estimate(value, value - margin, value + margin)
