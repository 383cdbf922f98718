"""The whole study: collect graphs under some policies, train the network and its control, and score them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ....models.networks import prepare_torch
from ....models.node_classifier import NodeClassifier
from ....models.ranking import PrecisionRecall
from ...agents.agent import Agent
from ...agents.detector_file import FEATURES, DetectorCard
from ...agents.drone_detector import SHAPE, DroneDetector
from ...config.footprint import LEARNER_BYTES, memory_limit
from ...errors import InputError
from ...games.cage3 import as_cage3
from ...protocols import Array
from ..evaluation import Advance
from .examples import GRAPH_BYTES, Collector, Examples
from .scoring import GCN, NO_MESSAGE_PASSING, Section, Verdicts, score, verdicts_on

HIDDEN = (48, 32, 32)
# The slides' simulations are this long, so these first steps are also scored by themselves.
EARLY_STEPS = 200
# Scoring takes up to this much for each graph, besides the graph itself.
SCORING_BYTES = 500

# Starts a stage of the work, given what it is called and how large it is.
Stage = Callable[[str, int], Advance]


class Plan(NamedTuple):
    """How large a study is. The episodes are for each policy."""

    episodes: int
    test_episodes: int
    epochs: int
    steps: int
    seed: int = 0

    @property
    def threshold_episodes(self) -> int:
        return (self.test_episodes + 1) // 2


class Report(Struct, frozen=True):
    """How many graphs were collected and how many of those were learned from, with the figures of each policy."""

    graphs: int
    training_graphs: int
    detector: DetectorCard
    sections: list[Section]


class Study(NamedTuple):
    """All that a study makes."""

    detector: DroneDetector
    examples: Examples
    report: Report


def run_study(
    trained_on: Mapping[str, Agent],
    tested_on: Mapping[str, Agent],
    plan: Plan,
    stage: Stage = lambda *_: lambda _: None,
) -> Study:
    """Train one detector on the play of the agents in `trained_on`, and score it under each agent of both."""
    agents = {**trained_on, **tested_on}
    episodes = len(trained_on) * plan.episodes + len(agents) * (plan.threshold_episodes + plan.test_episodes)
    _require_room(episodes * plan.steps)
    prepare_torch(1)
    collector = Collector(episodes, plan.steps, plan.seed, stage("Playing", episodes))
    for policy, agent in enumerate(trained_on.values()):
        collector.collect(agent, plan.episodes, policy, "train")
    training = collector.examples
    held_out, tests = (
        [collector.collect(agent, count, policy, part) for policy, agent in enumerate(agents.values())]
        for part, count in (("threshold", plan.threshold_episodes), ("test", plan.test_episodes))
    )
    networks = _train(training, plan, stage("Training", 2 * plan.epochs * len(training.red)))
    advance = stage("Scoring", len(agents))
    sections, for_thresholds = [], []
    for (name, agent), *parts in zip(agents.items(), held_out, tests, strict=True):
        sends = as_cage3(agent.game, "The detector of compromised drones").messages
        before, after = (verdicts_on(part, networks, heartbeat=sends) for part in parts)
        if name in trained_on:
            for_thresholds.append(before)
        for steps in sorted({min(EARLY_STEPS, plan.steps), plan.steps}):
            nodes, whole = (score(*pair, steps) for pair in zip(before, after, strict=True))
            graphs = int(np.count_nonzero(after[0].step <= steps))
            hears = sends and agent.reads_evidence
            sections.append(Section(name, name in trained_on, hears, steps, plan.test_episodes, graphs, nodes, whole))
        advance(1)
    threshold, graph_threshold = map(_shared_threshold, zip(*for_thresholds, strict=True))
    made_from = f"{', '.join(trained_on)}, {plan.episodes:,} episodes{' each' if len(trained_on) > 1 else ''}"
    card = DetectorCard(made_from, FEATURES, HIDDEN, threshold, graph_threshold)
    report = Report(len(collector.examples.red), len(training.red), card, sections)
    return Study(DroneDetector(card, networks[GCN]), collector.examples, report)


def _require_room(graphs: int) -> None:
    needed, limit = LEARNER_BYTES + graphs * (GRAPH_BYTES + SCORING_BYTES), memory_limit()
    if needed > limit:
        raise InputError(
            f"{graphs:,} graphs need about {needed / 1e9:,.1f} GB of memory, and this can have {limit / 1e9:.1f} GB. "
            "Lower --episodes or --test-episodes."
        )


def _train(training: Examples, plan: Plan, advance: Advance) -> dict[str, NodeClassifier]:
    """Train the network and its control on the same graphs, in the same order."""
    networks = {name: NodeClassifier(SHAPE, HIDDEN, name == GCN, plan.seed) for name in (NO_MESSAGE_PASSING, GCN)}
    for network in networks.values():
        network.fit(training.graphs, training.red, plan.epochs, plan.seed, advance)
    return networks


def _shared_threshold(by_policy: tuple[Verdicts, ...]) -> float:
    """Return the threshold for the detector's file, which is set on the episodes of all its policies together."""
    scores: Array = np.concatenate([verdicts.scores[GCN] for verdicts in by_policy])
    labels = np.concatenate([verdicts.labels for verdicts in by_policy])
    return min(1.0, PrecisionRecall.of(scores, labels).best_threshold)
