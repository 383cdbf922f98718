"""Commands that could mislead, by mixing games, players or files that have changed, say so or do the right thing."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from support import SMALL, cli, finished_run, query

from watchfloor.engine.experiments.teaching import lesson
from watchfloor.engine.store.reader import RunReader
from watchfloor.models.settings import DAggerSettings

QUICK = "--episodes", 2, "--jobs", 1, "--set", "game.steps=4", "--set", "ppo.epochs=1"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("chatty", None)


def write_teacher(action=0):
    code = f"class Teacher:\n    def act(self, observation):\n        print('thinking')\n        return {action}\n"
    Path("chatty.py").write_text(code)


def test_an_experiments_run_compares_with_an_ordinary_one_and_reused_code_is_named():
    write_teacher()
    Path("mine.toml").write_text('preset = "thesis-llm"\n[variants.taught]\nteacher = "chatty:Teacher"\n')
    experiment = "experiment", "mine.toml", "--seeds", 1, "--out", "out", *QUICK
    assert "were kept" not in cli(*experiment).stderr
    assert "The runs of chatty:Teacher were kept" in cli(*experiment).stderr
    run = finished_run(changes={"game.steps": 4})
    assert cli("compare", "out", run.name, "--json").exit_code == 0


def test_an_agent_says_that_its_teachers_code_has_changed_and_prints_do_not_spoil_json(caplog):
    write_teacher()
    run = finished_run(changes={"teacher": "chatty:Teacher", "guidance": [{"kind": "features"}], "game.steps": 4})
    evaluate = "evaluate", run.name, "--trust", "chatty:Teacher", "--episodes", 1, "--steps", 3, "--json"
    assert len(json.loads(cli(*evaluate).stdout)["cells"]) == 3
    assert "has changed" not in caplog.text
    write_teacher(action=11)
    cli(*evaluate)
    assert "chatty:Teacher has changed since this agent was trained" in caplog.text


def test_teach_warns_that_the_attacker_has_been_edited_since_the_run(monkeypatch):
    monkeypatch.setattr(lesson, "SETTINGS", DAggerSettings(steps=2))
    code = Path("chatty.py")
    code.write_text("class Raider:\n    def act(self, view):\n        return view.action_mask * 1.0\n")
    run = finished_run(changes={"game.red": "chatty:Raider", "game.steps": 3, "episodes": 2})
    teach = "teach", run.name, "--step", "1:1", "--action", "Restore User3", "--episodes", 2, "--trust", "chatty:Raider"
    assert json.loads(cli(*teach, "--json").stdout)["warnings"] == []
    code.write_text(code.read_text() + "# edited\n")
    assert f"chatty:Raider has changed since {run.name} was played" in " ".join(cli(*teach).stdout.split())


def test_explain_names_an_edited_reward_whether_or_not_the_run_still_repeats():
    code = Path("chatty.py")
    code.write_text("def reward(step):\n    return step.reward\n")
    changes = {"reward.function": "chatty:reward", "game.steps": 6, "ppo.games": 4, "log.checkpoints": []}
    run = finished_run("thesis-baseline", changes | {"teacher": "none"})
    explain = "explain", run.name, "--step", "9:2", "--trust", "chatty:reward", "--json"
    [before] = json.loads(cli(*explain).stdout)
    assert "repeated" in before["policy"]
    assert "has changed" not in before["note"]
    code.write_text(code.read_text() + "# edited\n")
    warning = f"chatty:reward has changed since {run.name} was played."
    assert warning in json.loads(cli(*explain).stdout)[0]["note"]
    code.write_text("def reward(step):\n    return -step.reward - 50\n")
    del sys.modules["chatty"]
    refused = cli(*explain)
    assert (refused.exit_code, warning in refused.stderr) == (2, True)


def test_an_agent_is_evaluated_on_the_network_that_it_holds():
    run = finished_run(changes={"game.scenario": str(shutil.copy(SMALL, "net.yaml"))})
    Path("net.yaml").unlink()
    result = cli("evaluate", run.name, "--episodes", 2)
    assert result.exit_code == 0
    assert "the game that it was trained on: the thesis's game on" in result.stderr
    assert "Add --game cage2-thesis." in cli("evaluate", run.name, "--game", "cage2").stderr


def test_a_search_over_games_names_no_winner():
    search = "tune", "thesis-baseline", "--grid", "--vary", "game.red=b_line,sleep", "--seeds", 1, *QUICK, "--json"
    report = json.loads(cli(*search).stdout)
    assert report["best"] is None
    assert "different games" in report["caveat"]


def test_an_evolution_does_not_carry_on_with_another_agent_in_its_leaf():
    evolve = "evolve", "thesis-baseline", "--population", 4, "--episodes", 2, "--jobs", 1, "--out", "evolved"
    results = []
    for seed in (1, 2):
        Path("leaf.safetensors").unlink(missing_ok=True)
        cli("export", finished_run(changes={"seed": seed}).name, "--out", "leaf.safetensors")
        results.append(cli(*evolve, "--leaf", "Play! leaf.safetensors", "--generations", seed))
    assert results[0].exit_code == 0
    assert "whose files have changed" in results[1].stderr


def test_a_branch_that_repeats_a_guided_move_repeats_the_episode():
    run = finished_run()
    [(action,)] = query(run, "SELECT action FROM steps WHERE (episode, step) = (2, 4)")
    cli("branch", run.name, "--step", "2:4", "--action", action, "--headless", "--out", "branch.db")
    played = "SELECT action, reward FROM steps WHERE episode = ?"
    assert query(RunReader(Path("branch.db")), played, 1) == query(run, played, 2)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train thesis-baseline --set policy.actions=no_decoys", "has no decoys"),
        ("train thesis-baseline --set log.checkpoints=[900]", "ends after 500 episodes"),
        ("train --teacher rules --set guidance.0.hold=0 --set guidance.1.hold=0", "never have any weight"),
        ("train --teacher rules --set guidance.0.fade=0 --set guidance.0.every=3", "never fades"),
        ("play --teacher none --set advice=sampled", "always sure"),
    ],
)
def test_a_setting_that_could_change_nothing_is_refused(command, cause):
    assert cause in cli(*command.split(), "--headless").stderr
