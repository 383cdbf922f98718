"""`fit`, the neurosymbolic study, and evolution with the language model."""

import csv
import json

from support import SMALLEST, cli, official, query, rollout_of

import watchfloor
from watchfloor.engine.agents.history import batch_views
from watchfloor.engine.agents.ood import load_ood_detector
from watchfloor.engine.agents.trees.classifier import CLASSES, Classifier
from watchfloor.engine.experiments.fitting import familiarities


def test_a_fitted_monitor_flags_an_attacker_that_it_was_not_fitted_on(tmp_path):
    file = tmp_path / "m.safetensors"
    fit = "fit", "monitor", "rules", "--red", "b_line", "--episodes", 2000, "--set", "game.steps=20", "--out", file
    assert "A transition is unfamiliar" in cli(*fit).stdout
    monitor, agent = load_ood_detector(str(file), official()), watchfloor.load_agent("rules")
    familiar, strange = (
        (familiarities(monitor, rollout_of(agent, red, 20, 200)) <= monitor.threshold).any(axis=0).mean()
        for red in ("b_line", "meander")
    )
    assert familiar < 0.05 < 0.9 < strange
    assert "left as it is" in cli(*fit).stderr


def test_a_fitted_classifier_tells_the_attackers_apart(tmp_path):
    file = tmp_path / "c.safetensors"
    cli("fit", "classifier", "rules", "--episodes", 40, "--set", "game.steps=12", "--out", file)
    classifier = Classifier.load(str(file), official(), {})
    for red in ("b_line", "meander"):
        rollout = rollout_of(watchfloor.load_agent("rules"), red, 8, 100, seed=1)
        *_, view = batch_views(classifier.game, rollout.actions, rollout.observations)
        assert (classifier.probabilities(view).argmax(axis=1) == CLASSES.index(red)).mean() > 0.9


def test_the_neurosymbolic_study_sets_the_tree_beside_its_controls(tmp_path):
    report = json.loads(cli("experiment", "neurosymbolic", "--episodes", 20, "--out", tmp_path, "--json").stdout)
    flagged, _, recovery = (table["rows"] for table in report["tables"])
    returns = {agent: returned for agent, red, returned, *_ in recovery if red == "switch"}
    assert min(returns["tree"], returns["switched"]) > -20 > max(returns["tree-no-switch"], returns["rules"])
    assert [row[-1] for row in flagged if row[1] == "opportunist"] == [100, 100]
    with (tmp_path / "table3.csv").open(newline="") as file:
        assert len(list(csv.reader(file))) == 1 + len(recovery)


def test_the_language_model_proposes_a_quarter_of_the_first_trees(tmp_path):
    def first_trees(name, *options):
        sizes = "--population", 4, "--generations", 1, "--episodes", 2, "--set", "game.steps=4", "--jobs", 1
        assert cli("evolve", *sizes, "--out", tmp_path / name, *options).exit_code == 0
        return {tree for (tree,) in query(tmp_path / name / "evolution.db", "SELECT tree FROM trees")}

    def is_proposed(tree):
        return [len(line) - len(line.lstrip()) for line in tree.splitlines()] == [0, *[2, 4, 4] * 3]

    proposed = first_trees("llm", "--llm", "first", "--model", SMALLEST) - first_trees("alone")
    assert any(map(is_proposed, proposed))
