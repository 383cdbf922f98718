"""A figure means what it says: intervals, comparisons, searches and explanations."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import cli, finished_run, query

from watchfloor.engine.experiments import statistics
from watchfloor.engine.experiments.tuning import Trial, rank
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.summary import summarise
from watchfloor.models.intervals import critical_value, margin_of_mean, margin_of_sum

EXPERIMENT = """
seeds = 2
[set]
episodes = 40
teacher = "none"
[variants.one]
agent = "{}"
[variants."elsewhere/two"]
agent = "sleep"
game.red = "meander"
"""


@pytest.mark.parametrize(("degrees", "tabled"), [(1, 12.7062), (2, 4.3027), (9, 2.2622), (30, 2.0423), (10**9, 1.96)])
def test_the_critical_value_is_that_of_students_table(degrees, tabled):
    assert critical_value(degrees) == pytest.approx(tabled, abs=1e-4)


@pytest.mark.parametrize("count", [2, 3, 10])
def test_intervals_cover_the_true_mean_95_times_in_100(count):
    samples = np.random.default_rng(0).normal(size=(2000, 3, count))
    means, errors = samples.mean(axis=2), samples.std(axis=2, ddof=1) / count**0.5
    assert np.mean(abs(means[:, 0]) <= list(map(margin_of_mean, samples[:, 0]))) == pytest.approx(0.95, abs=0.015)
    assert np.mean(abs(means[:300].sum(axis=1)) <= [margin_of_sum(each, count) for each in errors[:300]]) > 0.92


def test_a_resampled_interval_is_as_wide_as_students_with_few_seeds():
    returns = np.array([[1.0] * 50, [3.0] * 50])
    resampled, students = statistics.worst_window(returns), statistics.mean_of(returns[:, 0])
    assert (resampled.low, resampled.high) == pytest.approx((students.low, students.high), rel=0.05)


def test_evaluate_uses_students_interval_and_warns_of_few_episodes():
    command = "evaluate", "random", "--episodes", 2, "--red", "b_line", "--steps", 30
    report = json.loads(cli(*command, "--json").stdout)
    [cell] = report["cells"]
    assert report["margin"] == pytest.approx(cell["margin"]) == pytest.approx(12.7062 * cell["sd"] / 2**0.5, rel=1e-4)
    assert "too narrow" in cli(*command).stdout


def test_compare_gives_the_figures_of_an_experiments_latest_report(tmp_path):
    for agent in ("rules", "random", "rules"):
        (tmp_path / "e.toml").write_text(EXPERIMENT.format(agent))
        report = json.loads(cli("experiment", tmp_path / "e.toml", "--json", "--jobs", 1).stdout)
        groups = json.loads(cli("compare", "e", "--json").stdout)["groups"]
        assert [(g["label"], g["runs"], g["final"], g["final"] + g["margin"]) for g in groups] == [
            (row["variant"], 2, pytest.approx(row["final"]["value"]), pytest.approx(row["final"]["high"]))
            for row in report["variants"]
        ]
    assert groups[0]["game"] != groups[1]["game"]
    Path(report["folder"], "variants.json").unlink()
    groups = json.loads(cli("compare", "e", "--json").stdout)["groups"]
    assert sorted((g["label"], g["runs"]) for g in groups) == [("elsewhere/two", 2), ("one", 2), ("one (2)", 2)]


def test_compare_gives_the_final_return_and_refuses_different_games():
    one, two = (finished_run(changes={"agent": "random", "episodes": 40, "seed": seed}) for seed in (0, 1))
    [final, _] = [group["final"] for group in json.loads(cli("compare", one.name, two.name, "--json").stdout)["groups"]]
    [(expected,)] = query(one, "SELECT avg(normalised_return) FROM episodes WHERE episode > 10")
    assert final == pytest.approx(expected) == summarise(one.path).normalised_return
    for change, words in ({"game.rules": "official"}, "the official game"), ({"game.steps": 5}, "for 5 steps"):
        refused = cli("compare", one.name, finished_run(changes={"agent": "random"} | change).name, "--json")
        assert (refused.exit_code, words in refused.stderr) == (2, True)


def test_tune_runs_the_values_that_it_draws_and_says_when_its_best_is_not_clear(home):
    search = "tune", "thesis-baseline", "--episodes", 1, "--vary", "ppo.gamma=0.99996..0.99999", "--trials", 2
    report = json.loads(cli(*search, "--seeds", 2, "--jobs", 1, "--json").stdout)
    drawn = {trial["settings"]["ppo.gamma"] for trial in report["trials"]}
    assert drawn == {RunReader(file).header.spec.ppo.gamma for file in home.rglob("*.db")}
    assert len(drawn) == 2
    assert all(0.99996 <= gamma <= 0.99999 for gamma in drawn)
    assert "cannot tell it from the other," in report["caveat"]


def test_a_trial_is_tied_with_the_best_unless_it_trails_seed_by_seed():
    trials = [Trial(n, {}, None, finals) for n, finals in enumerate([[40, 10, 30], [10, 60, 35], [5, 55, 30.5], []], 1)]
    verdict = rank(trials)
    assert ([trial.number for trial in verdict.ranked], verdict.tied) == ([2, 3, 1], [1])


def test_explain_says_that_a_dqn_step_was_exploration_and_ranks_no_noise():
    run = finished_run("double-dqn", {"episodes": 16, "dqn.hidden": [16], "teacher": "none"})
    [(step, drawn)] = query(run, "SELECT step, proposed FROM steps WHERE episode = 9 AND step = 20")
    [why] = json.loads(cli("explain", run.name, "--step", f"9:{step}", "--json").stdout)
    assert f"it drew {drawn} at random" in why["note"]
    assert why["action"] != drawn
    assert all(feature["weight"] == 0 or abs(feature["weight"]) > 1e-9 for feature in why["features"])
    shown = cli("explain", run.name, "--step", f"9:{step}", "--action", "DecoyTomcat User1").stdout
    assert ("No feature makes DecoyTomcat User1" in shown, "Ranking" in shown) == (True, False)
