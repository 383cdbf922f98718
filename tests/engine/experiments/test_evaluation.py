"""`evaluate`, the shipped champion, agent files, and users' own agents."""

import json
import sys

import gymnasium
import numpy as np
import pytest
import torch
from support import cli, finished_run, official, query, rollout_of, true_state

import watchfloor
from watchfloor.engine.experiments.evaluation import play_cell
from watchfloor.engine.experiments.published import LEADERBOARD
from watchfloor.engine.store.tensor_file import SHIPPED

OWN = """
class Counter:
    def reset(self, seed):
        self.steps = 0
    def act(self, observation):
        self.steps += 1
        return 132 if self.steps == 2 else 0

class Thesis:
    def act(self, observation):
        return int(observation[53])
"""


def test_the_champion_beats_the_leaderboard_on_the_nine_cells():
    report = json.loads(cli("evaluate", "champion", "--json").stdout)
    assert [(cell["red"], cell["steps"], cell["n"]) for cell in report["cells"]] == [
        (red, steps, 1000) for red in ("b_line", "meander", "sleep") for steps in (30, 50, 100)
    ]
    assert report["total"] == pytest.approx(sum(cell["mean"] for cell in report["cells"]))
    assert report["total"] - report["margin"] > LEADERBOARD[0].total + 2
    assert all(sum(cell["costs"].values()) == pytest.approx(-cell["mean"]) for cell in report["cells"])
    assert (SHIPPED / "champion.safetensors").stat().st_size < 2e6


def test_the_champion_needs_only_the_52_bits_one_game_at_a_time():
    agent, env = watchfloor.load_agent("champion"), gymnasium.make("watchfloor/Cage2-v0", red="meander")
    rollout = rollout_of(agent, "meander", 40, 3)
    for game in range(3):
        agent.reset()
        assert [agent.act(bits.tolist()) for bits in rollout.observations[:-1, game]] == rollout.actions[
            :, game
        ].tolist()
    assert env.action_space.contains(agent.act(env.reset(seed=0)[0]))


def test_a_trained_agent_is_scored_on_the_game_that_was_asked_for_and_not_on_its_own():
    options = "--red", "b_line", "--steps", 30, "--episodes", 50, "--json"
    scored = [cli("evaluate", "champion", "--set", f"game.green={green}", *options) for green in ("true", "false")]
    with_green, without = (json.loads(result.stdout)["total"] for result in scored)
    assert with_green != without


def test_sleep_scores_as_on_the_leaderboard_and_recovers_nothing():
    cell = play_cell(watchfloor.load_agent("sleep"), "b_line", 30, 4000, 0)
    assert cell.mean == pytest.approx(-218.65, abs=2)
    assert (cell.precision, cell.recall) == (None, 0)


def test_precision_and_recall_follow_the_slides_definitions():
    """By step 4 B-line has broken into one workstation, and the rules have restored it if they saw that."""
    agent = watchfloor.load_agent("rules")
    cell, rollout = play_cell(agent, "b_line", 4, 500, 0), rollout_of(agent, "b_line", 4, 500)
    truth = true_state(rollout)
    held = truth.hosts[3, np.arange(500), truth.episodes["target"][3]]
    restored = rollout.actions[3] >= 132
    breached = held["privileged"] | held["removable_session"] | held["hidden_session"]
    assert cell.precision == (restored & held["privileged"]).sum() / restored.sum()
    assert cell.recovery.recovered == (restored & breached).sum()
    assert 0.85 < cell.recall < 0.99


def test_the_champion_preset_learns_on_another_network_and_its_file_is_the_same_agent(tmp_path):
    changes = {"teacher": "none", "game.scenario": "generated-5", "game.steps": 24, "episodes": 5120}
    run = finished_run("champion", changes | {"ppo.hidden": [32], "ppo.epochs": 1})
    file = tmp_path / "a.safetensors"
    assert cli("export", run.name, "--out", file).exit_code == 0
    ours, exported, rules = (
        play_cell(watchfloor.load_agent(name, scenario="generated-5"), "mixed", 24, 300, 0).mean
        for name in (run.name, file, "rules")
    )
    assert ours == exported > rules
    assert "was trained for the official game on 'generated-5" in cli("evaluate", file, "--game", "cage2").stderr
    assert "cannot help" in cli("explain", f"{run.name}@5120", "--step", "1:9", "--top", "300").stdout


def test_double_dqn_has_the_posters_40_actions():
    run = finished_run("double-dqn", {"teacher": "none", "episodes": 8, "log.steps_every": 1})
    assert query(run, "SELECT count(DISTINCT action), sum(action LIKE 'Decoy%') FROM steps") == [(40, 0)]
    assert query(run, "SELECT round(epsilon, 4) FROM updates") == [(1 - 8 * 0.0002,)]


def test_a_dqn_run_stores_its_averaged_weights():
    def weights(changes):
        run = finished_run("double-dqn", {"teacher": "none", "episodes": 16, "dqn.hidden": [8]} | changes)
        return watchfloor.load_agent(run.name).model.q.weights

    first, second = (weights({"episodes": episodes, "dqn.average": 1}) for episodes in (8, 16))
    assert torch.allclose(weights({}), (first + second) / 2, atol=1e-6)
    assert not torch.allclose(first, second, atol=1e-3)


def test_the_champion_teaches_and_a_teacher_that_remembers_is_rehearsed_on_played_states():
    changes = {"teacher": "champion", "game.rules": "official", "policy.memory": True, "policy.actions": "useful"}
    run = finished_run("guided", changes | {"episodes": 64, "ppo.hidden": [64]})
    assert play_cell(watchfloor.load_agent(run.name), "b_line", 30, 200, 0).mean > -12  # the rules score -14


def test_a_users_agent_with_a_memory_gets_a_copy_and_a_reset_for_each_episode(tmp_path, monkeypatch):
    (tmp_path / "own_agents.py").write_text(OWN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    report = json.loads(cli("evaluate", "own_agents:Counter", "--red", "sleep", "--episodes", 70, "--json").stdout)
    assert [(cell["mean"], cell["sd"]) for cell in report["cells"]] == [(-1, 0)] * 3
    run = finished_run(changes={"agent": "own_agents:Counter", "game.rules": "official", "episodes": 2})
    assert query(run, "SELECT episode, step FROM steps WHERE action != 'Sleep'") == [(1, 2), (2, 2)]
    assert f"own_agents:Thesis fails on {official().describe()}" in cli("evaluate", "own_agents:Thesis").stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("preset", ["guided", "champion", "double-dqn"])
def test_it_trains_on_cuda_and_the_agent_loads_on_the_cpu(preset):
    run = finished_run(preset, {"device": "cuda", "episodes": 256})
    assert run.status().state == "finished"
    assert watchfloor.load_agent(run.name).game.plays_like(run.header.game)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_cuda_is_refused_where_there_is_none():
    assert "finds no CUDA device" in cli("train", "champion", "--headless", "--device", "cuda").stderr


def test_a_cage4_team_stands_among_the_published_scores():
    arguments = "evaluate", "rules", "--game", "cage4", "--episodes", 8
    report = json.loads(cli(*arguments, "--json").stdout)
    [cell] = report["cells"]
    assert (cell["steps"], report["reads_evidence"]) == (498, True)
    assert report["total"] == pytest.approx(-sum(cell["costs"].values()))
    printed = cli(*arguments[:-1], 2).stdout
    assert all(words in printed for words in ("UC, the winner", "second-hand", "raw evidence"))
    assert "winner" not in cli(*arguments, "--steps", 20).stdout


@pytest.mark.parametrize("name", ["rules", "random"])
def test_an_evaluation_that_keeps_no_steps_plays_the_episodes_of_one_that_does(name):
    agent = watchfloor.load_agent(name, game="cage4")
    cell, rollout = play_cell(agent, "finite_state", 80, 6, 0), rollout_of(agent, "finite_state", 80, 6)
    assert cell.mean == pytest.approx(rollout.returns().mean())
