"""`fit detector`: what its graphs may hold, and what it reports."""

import json

import numpy as np
import pytest
from support import cli

import watchfloor
from watchfloor.engine.agents.scripted import BuiltInAgent
from watchfloor.engine.experiments.detection.examples import Collector
from watchfloor.engine.experiments.detection.scoring import GCN, HEARTBEAT, NO_MESSAGE_PASSING, score, verdicts_on
from watchfloor.engine.games.cage3 import Cage3
from watchfloor.engine.games.cage3.graphs import graphs_of
from watchfloor.engine.games.cage3.traces import Traces
from watchfloor.models.node_classifier import NodeClassifier
from watchfloor.models.ranking import PrecisionRecall


def collected(episodes, steps, policy="react", **settings):
    agent = BuiltInAgent(Cage3(**settings), policy)
    return Collector(episodes, steps, 0, lambda _: None).collect(agent, episodes, 0, "test")


@pytest.fixture(scope="module")
def examples():
    return collected(60, 200)


def test_no_graph_changes_when_the_messages_are_switched_off():
    heard, unheard = collected(4, 80), collected(4, 80, messages=False)
    assert heard.silent.any()
    assert not unheard.silent.any()
    for ours, theirs in zip((*heard.graphs, heard.red), (*unheard.graphs, unheard.red), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_no_graph_changes_when_the_other_drones_stop_reporting():
    env, rng = Cage3().make_env(1, "worm", 120), np.random.default_rng(0)
    observations, actions = env.reset(np.array([3])).observation, np.full(18, 55)
    team, alone, only = Traces(18), Traces(18), np.arange(18) == 17
    compared = 0
    for _ in range(120):
        team.add(actions, observations)
        alone.add(actions * only, observations * only[:, None])
        if team.latest.held[17] and not team.latest.held.all():
            compared += 1
            for ours, theirs in zip(graphs_of(team, np.arange(18)), graphs_of(alone, np.array([17])), strict=True):
                np.testing.assert_allclose(ours[17], theirs[0], rtol=1e-5)
        actions = rng.integers(18, size=18)
        observations = env.step(actions).observation
    assert compared > 20


def test_no_feature_gives_the_label_away_as_silence_does(examples):
    some = examples.only(slice(None, None, 7))
    others = np.arange(18) != some.observer[:, None]

    def precision(scores):
        return PrecisionRecall.of(scores[others].astype(np.float32), some.red[others]).average_precision

    assert not some.red[~others].any()
    features = [*some.nodes.transpose(2, 0, 1), *some.links.sum(axis=3).transpose(1, 0, 2)]
    assert max(precision(sign * feature) for feature in features for sign in (1, -1)) < 0.25
    assert precision(some.silent) > 0.75


def test_the_baselines_match_those_of_the_original_and_the_shipped_detector_passes_them(examples):
    """The original's episodes give a base rate of 0.075, and 0.20 and 0.02 as the precision and recall of a flag."""
    network = watchfloor.load_detector().network
    untrained = NodeClassifier(network.shape, (8, 8), message_passing=False)
    nodes, _ = verdicts_on(examples, {GCN: network, NO_MESSAGE_PASSING: untrained}, heartbeat=True)
    task = score(nodes.only(nodes.episode < 20), nodes.only(nodes.episode >= 20), 200)
    base_rate, flagged = task.detectors["base rate"], task.detectors["flagged in this step"]
    assert base_rate.average_precision.value == pytest.approx(0.075, abs=0.02)
    assert (flagged.precision.value, flagged.recall.value) == pytest.approx((0.2, 0.02), rel=0.4)
    assert task.detectors["step number alone"].ranking.value == 0.5
    assert task.ratio_to_step.value > 1.5
    assert task.gain_from_messages.value > 0.03
    assert task.detectors[GCN].ranking.value > 0.57
    assert task.detectors[HEARTBEAT].recall.value > 0.85


def test_fit_reports_each_policy_apart_and_exports_the_graphs(tmp_path):
    out, graphs = tmp_path / "d.safetensors", tmp_path / "g.npz"
    sizes = "--episodes", 12, "--test-episodes", 10, "--set", "game.steps=60"
    fit = "fit", "detector", "sleep", "--test-on", "rules", *sizes, "--out", out
    report = json.loads(cli(*fit, "--graphs", graphs, "--json").stdout)
    summary = [(each["policy"], each["trained_on"], each["reads_messages"]) for each in report["sections"]]
    assert summary == [("sleep", True, False), ("rules", False, True)]
    asleep, defended = (each["nodes"]["detectors"]["base rate"]["precision"]["value"] for each in report["sections"])
    assert asleep > 5 * defended
    assert watchfloor.load_detector(out).threshold == report["detector"]["threshold"]
    with np.load(graphs) as data:
        assert data["nodes"].shape == (report["graphs"], 18, len(data["node_features"]))
        assert (data["part"] == 0).sum() == report["training_graphs"] == 12 * 60
        # Each episode belongs to one part, and no two start from the same places.
        assert len(set(zip(data["episode"], data["part"], strict=True))) == 12 + 2 * (5 + 10)
        assert len(np.unique(data["links"][data["step"] == 1], axis=0)) >= 40
        tested = (data["part"] == 2) & (data["policy"] == 0)
        assert data["red"][tested].sum() / tested.sum() / 17 == pytest.approx(asleep)
    assert "left as it is" in cli(*fit).stderr


def test_fit_copes_with_episodes_in_which_red_holds_nothing(tmp_path):
    sizes = "--episodes", 1, "--test-episodes", 1, "--set", "game.steps=1"
    printed = cli("fit", "detector", "react", *sizes, "--out", tmp_path / "d.safetensors").stdout
    assert "nothing to compare" in printed


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--game", "cage4"), "only for CAGE 3"),
        (("--set", "ppo.epochs=2"), "does not use ppo.epochs"),
        (("--test-on", "react"), "named twice"),
        (("--graphs", "graphs.csv"), "must end in .npz"),
        (("--episodes", 10**6), "GB of memory"),
    ],
)
def test_fit_refuses_what_it_cannot_do_and_leaves_no_file(options, cause, tmp_path):
    assert cause in cli("fit", "detector", "react", *options, "--out", tmp_path / "d.safetensors").stderr
    assert not list(tmp_path.glob("*.safetensors*"))
