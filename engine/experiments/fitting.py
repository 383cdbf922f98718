"""Fits an OOD detector, or a classifier of attackers, on an agent's play."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ...models.novelty import Patterns, count_rows
from ..agents.agent import Agent
from ..agents.history import batch_views
from ..agents.ood import OODDetector, transitions
from ..games.cage2 import as_cage2
from ..training.callbacks import Batches
from ..training.rollout import Rollout
from .evaluation import Advance, play

if TYPE_CHECKING:
    from ..agents.trees.classifier import Classifier

# This is added to a seed, so that nothing is evaluated on the episodes that it was fitted on.
FITTING_STREAM = 1 << 62
# The threshold is set so that this share of held-out episodes, against the same attackers, is marked as unfamiliar.
FALSE_ALARMS = 0.01
# How many episodes are held out, as a share of those that the detector is fitted on.
HELD_OUT = 0.2
# The classifier's examples are sampled so that they hold no more numbers than this.
MOST_FEATURES = 1 << 28


def flat_transitions(rollout: Rollout) -> tuple[NDArray[np.generic], ...]:
    """Return a batch's transitions as three flat arrays: the observations before, the actions, and those after."""
    size = rollout.observations.shape[-1]
    before, after = (part.reshape(-1, size) for part in (rollout.observations[:-1], rollout.observations[1:]))
    return before, rollout.actions.ravel(), after


def familiarities(detector: OODDetector, rollout: Rollout) -> NDArray[np.float64]:
    """Return the detector's probability of each transition of a batch, as `[steps, episodes]`."""
    return detector.familiarity(*flat_transitions(rollout)).reshape(rollout.actions.shape)


def patterns_of(rollout: Rollout) -> Patterns:
    """Return the distinct transitions of a batch, and how often each occurred."""
    rows = transitions(as_cage2(rollout.game, "The OOD detector"), *flat_transitions(rollout))
    distinct, counts, _ = count_rows(rows, np.ones(len(rows)))
    return Patterns(distinct, counts)


def fit_ood_detector(
    agent: Agent,
    reds: Sequence[str],
    steps: int,
    episodes: int,
    seed: int,
    threshold: float | None = None,
    advance: Advance = lambda _: None,
) -> OODDetector:
    """Fit a detector on `episodes` against each attacker. If no threshold is given, play more episodes to set one."""
    game = as_cage2(agent.game, "The OOD detector")
    seen: list[Patterns] = []
    for red in reds:
        batches = Batches(lambda rollout: seen.append(patterns_of(rollout)), advance)
        play(agent, red, steps, episodes, FITTING_STREAM + seed, batches)
    patterns = Patterns(np.concatenate([part.rows for part in seen]), np.concatenate([part.counts for part in seen]))
    detector = OODDetector(game, patterns, threshold or 0.0)
    if threshold is None:
        held_out = held_out_episodes(episodes)
        detector.threshold = min(_threshold(detector, agent, red, steps, held_out, seed, advance) for red in reds)
    return detector


def _threshold(
    detector: OODDetector, agent: Agent, red: str, steps: int, episodes: int, seed: int, advance: Advance
) -> float:
    """Return the threshold at which `FALSE_ALARMS` of new episodes against this attacker would seem unfamiliar."""
    least: list[float] = []  # the probability of each episode's least likely transition
    batches = Batches(lambda rollout: least.extend(familiarities(detector, rollout).min(axis=0)), advance)
    play(agent, red, steps, episodes, 2 * FITTING_STREAM + seed, batches)
    # The threshold is put just under the quantile, since many episodes can share their least likely transition.
    return float(0.99 * np.quantile(least, FALSE_ALARMS, method="lower"))


def held_out_episodes(episodes: int) -> int:
    return max(1, round(HELD_OUT * episodes))


def fit_classifier(agents: Sequence[Agent], steps: int, episodes: int, seed: int, advance: Advance) -> "Classifier":
    """Fit a classifier on each agent's play against B-line, Meander and `switch`.

    Its features are what blue knows. Only its labels come from the true state.
    """
    from ..agents.trees.classifier import CLASSES, Classifier

    classifier = Classifier(as_cage2(agents[0].game, "The classifier"), seed)
    rng = np.random.default_rng(seed)
    features, labels = [], []
    reds = ("b_line", "meander", "switch")
    share = min(1, MOST_FEATURES / (len(agents) * len(reds) * episodes * steps * len(classifier.extractor.names)))

    def take(rollout: Rollout) -> None:
        views = batch_views(classifier.game, rollout.actions, rollout.observations)
        for step, view in enumerate(views):
            attackers = np.asarray(rollout.env.attackers(rollout.snapshot(step)))
            # Until it switches, `switch` is Meander.
            classes = np.select([attackers == name for name in CLASSES], range(len(CLASSES)), CLASSES.index("meander"))
            kept = rng.random(len(view)) < share
            features.append(classifier.extractor.read(view)[kept])
            labels.append(classes[kept])

    for number, agent in enumerate(agents):
        for red in reds:
            play(agent, red, steps, episodes, FITTING_STREAM + seed + number, Batches(take, advance))
    classifier.fit(np.concatenate(features), np.concatenate(labels), rng)
    return classifier
