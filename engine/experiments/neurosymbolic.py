"""The `neurosymbolic` experiment, which repeats the studies in Koutsoukos's slides in our simulator.

It measures which transitions the OOD detector finds unfamiliar, and how well a behaviour tree recovers hosts.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ...models.settings import LLMSettings
from ..agents.loading import load_trained, make_agent
from ..agents.ood import OODDetector
from ..agents.parts import locate_part
from ..agents.trees.agent import TreeAgent
from ..agents.trees.text import read_tree
from ..games.cage2 import Cage2, load_scenario
from ..training.callbacks import Batches
from ..training.rollout import Rollout
from .evaluation import Advance, play, play_cell
from .executors import Executor
from .fitting import familiarities, fit_ood_detector
from .studies import Rows, Table, run_studies

FAMILIAR = ("b_line", "meander")
UNFAMILIAR = ("switch", "opportunist")
# `switched` is the tree's control: one of its own policies, which was trained against `switch`, with no tree around it.
AGENTS = ("tree", "tree-no-switch", "switched", "champion", "rules")
# The attackers on which each detector is fitted, in the order of the tables.
FITTED_ON = (("b_line",), ("meander",), FAMILIAR)
STUDIES = len(FITTED_ON) + len(AGENTS)
STEPS = 100
# The steps by which the first table counts the episodes that had an unfamiliar transition.
LENGTHS = (30, 50, 100)
# A detector is fitted on this many times the episodes that it is tested on, which is 10,000 by default.
FITTING_FACTOR = 10


def _tree(name: str, detector: OODDetector | None = None) -> TreeAgent:
    game = Cage2(load_scenario(), "official")
    return TreeAgent(game, read_tree(name, game), load_trained, detector)


def _unfamiliar(
    agent: TreeAgent, detector: OODDetector, red: str, episodes: int, seed: int
) -> tuple[NDArray[np.bool_], float]:
    """Play, and return which transitions are unfamiliar, as `[steps, episodes]`, with the mean return."""
    unfamiliar = []
    returns: list[float] = []

    def take(rollout: Rollout) -> None:
        unfamiliar.append(familiarities(detector, rollout) <= detector.threshold)
        returns.extend(rollout.returns())

    play(agent, red, STEPS, episodes, seed, Batches(take))
    return np.hstack(unfamiliar), float(np.mean(returns))


def study_detector(fitted_on: Sequence[str], episodes: int, seed: int) -> tuple[Rows, Rows]:
    """Fit a detector on these attackers, and return its rows of the first table and of the second."""
    tree = _tree("tree")
    label = " + ".join(fitted_on)
    detector = fit_ood_detector(tree, fitted_on, STEPS, FITTING_FACTOR * episodes, seed)
    reds = [*fitted_on, *UNFAMILIAR] if "meander" in fitted_on else fitted_on
    detections: Rows = []
    safe_action: Rows = []
    for red in reds:
        unfamiliar, plain_return = _unfamiliar(tree, detector, red, episodes, seed)
        percents = [100 * float(unfamiliar[:steps].any(axis=0).mean()) for steps in LENGTHS]
        detections.append((label, red, *percents))
        if red in UNFAMILIAR:
            guarded, guarded_return = _unfamiliar(_tree("tree-guarded", detector), detector, red, episodes, seed)
            plain_count, guarded_count = int(unfamiliar.sum()) / episodes, int(guarded.sum()) / episodes
            safe_action.append((label, red, plain_count, guarded_count, plain_return, guarded_return))
    return detections, safe_action


def study_recovery(name: str, episodes: int, seed: int) -> Rows:
    """Play one agent against each attacker, and return its rows of the third table."""
    player = str(locate_part(name)) if name == "switched" else name
    agent = make_agent(player, Cage2(load_scenario(), "official"), LLMSettings())
    rows: Rows = []
    for red in (*FAMILIAR, *UNFAMILIAR):
        cell = play_cell(agent, red, STEPS, episodes, seed)
        rows.append((name, red, cell.mean, cell.margin, _percent(cell.precision), _percent(cell.recall)))
    return rows


def _percent(share: float | None) -> float | None:
    return None if share is None else 100 * share


def run_neurosymbolic(episodes: int, seed: int, executor: Executor, advance: Advance) -> list[Table]:
    """Run every study on the executor, and return the three tables."""
    # The longest study, which fits on both attackers, starts first.
    studies = {" ".join(reds): partial(study_detector, reds, episodes, seed) for reds in reversed(FITTED_ON)}
    recovering = {name: partial(study_recovery, name, episodes, seed) for name in AGENTS}
    results = run_studies({**studies, **recovering}, executor, advance)
    detectors = [results[" ".join(reds)] for reds in FITTED_ON]
    recoveries = [results[name] for name in AGENTS]
    return [
        Table(
            "Episodes with an unfamiliar transition, in percent",
            ("fitted on", "red", *(f"{steps} steps" for steps in LENGTHS)),
            [row for detections, _ in detectors for row in detections],
        ),
        Table(
            f"Unfamiliar transitions, and the return, in an episode of {STEPS} steps",
            ("fitted on", "red", "unfamiliar", "with the safe action", "return", "return with it"),
            [row for _, safe_action in detectors for row in safe_action],
        ),
        Table(
            f"Return over {STEPS} steps, and the precision and recall of recovery in percent",
            ("agent", "red", "return", "95% margin", "precision", "recall"),
            [row for rows in recoveries for row in rows],
        ),
    ]
