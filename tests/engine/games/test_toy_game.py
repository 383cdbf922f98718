"""The toy game, with its two agents, masks, busy steps and early ends, through learning, the log and the commands."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import toy_game
from support import cli, finished_run, query, resumed, steer, stopping_after, story, wait_for

from watchfloor.engine.agents.history import view_at
from watchfloor.engine.config.loading import load_spec
from watchfloor.engine.runs import launch
from watchfloor.engine.runs.preflight import check
from watchfloor.engine.runs.process import Engine
from watchfloor.engine.store import review
from watchfloor.engine.store.catalogue import find_run
from watchfloor.engine.store.commands import Accept, Override, Stop
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Position, Status

TOY = {"game": "toy"}
DQN = {"teacher": "none", "policy.actions": "all", "dqn.hidden": [32], "dqn.learning_rate": 0.003}
DQN |= {"dqn.epsilon_step": 0.004, "dqn.gamma": 0.9}


def score(agent):
    return json.loads(cli("evaluate", agent, "--game", "toy", "--episodes", 200, "--json").stdout)["total"]


@pytest.fixture
def random_run():
    return finished_run(changes=TOY | {"agent": "random", "episodes": 30, "games": 8})


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("guided", {"teacher": "none", "episodes": 640, "ppo.actor_lr": 0.01, "ppo.epochs": 4}),
        ("double-dqn", DQN | {"episodes": 400}),
    ],
    ids=["ppo", "dqn"],
)
def test_a_learner_with_no_teacher_comes_to_play_far_better_than_chance(preset, changes):
    run = finished_run(preset, changes | TOY)
    assert score("random") < -15
    assert score(run.name) > -3


def test_a_teacher_guides_each_agent_and_no_masked_action_is_ever_weighed():
    run = finished_run(changes=TOY)
    assert query(run, "SELECT DISTINCT raw_return FROM episodes") == [(0,)]
    for agent, blob in query(run, "SELECT agent, agent_probs FROM steps"):
        weighed = {run.header.game.actions[action].host for action in np.flatnonzero(np.frombuffer(blob, "<f4"))}
        assert weighed == ({-1, 0, 1} if agent == "north" else {-1, 2, 3})


def test_the_log_names_the_agent_and_holds_busy_steps_and_early_ends(random_run):
    lengths = dict(query(random_run, "SELECT episode, max(step) FROM steps GROUP BY 1"))
    assert min(lengths.values()) < max(lengths.values()) == toy_game.SETTINGS["steps"]
    busy = """SELECT DISTINCT before.action = now.action, before.action LIKE 'Restore%', now.proposed
              FROM steps AS now JOIN steps AS before USING (episode, agent)
              WHERE before.step = now.step - 1 AND NOT now.acting"""
    assert query(random_run, busy) == [(1, 1, None)]
    by_steps = "SELECT sum(reward) FROM (SELECT episode, avg(reward) AS reward FROM steps GROUP BY episode, step)"
    returns = query(random_run, "SELECT raw_return FROM episodes")
    assert query(random_run, f"{by_steps} GROUP BY episode") == returns
    for episode, length in lengths.items():
        assert random_run.frame(Position(episode, length + 1), 1).over
        assert random_run.frame(Position(episode, length + 2)) is None


def test_a_logged_step_gives_back_only_what_its_own_agent_saw(random_run):
    sql = "SELECT episode, step, access FROM steps WHERE substr(access, 1, 2) != '00' AND substr(access, 3) != '00'"
    episode, step, access = query(random_run, sql)[0]
    north, south = (view_at(random_run, Position(episode, step), agent) for agent in (0, 1))
    assert (north.graph().nodes[0] @ [1, 2]).tolist() == [*map(int, access[:2]), 0, 0]
    assert (south.graph().nodes[0] @ [1, 2]).tolist() == [0, 0, *map(int, access[2:])]


@pytest.mark.parametrize(("preset", "changes"), [("thesis-baseline", {"teacher": "none"}), ("double-dqn", DQN)])
def test_a_stopped_run_resumes_exactly(preset, changes, monkeypatch):
    changes = changes | TOY | {"episodes": 48, "log.steps_every": 1}
    whole = finished_run(preset, changes)
    stopping_after(monkeypatch, 40)
    stopped = finished_run(preset, changes)
    assert stopped.status().state == "stopped"
    assert story(resumed(stopped, paused=False)) == story(whole)


def test_the_operator_decides_for_each_agent_and_cannot_play_a_masked_action():
    new = launch.create_run(check(load_spec("guided", TOY | {"teacher": "rules"})), "toy", Status(paused=True))
    run, first = RunReader(new.path), Position(1, 1)
    gate, vault = (run.header.game.action_named(f"Restore {host}") for host in ("Gate", "Vault"))
    with ThreadPoolExecutor(1) as pool:  # an engine in another process would not know the toy game
        ended = pool.submit(lambda: Engine(new.path, attended=True).run())
        try:
            wait_for(lambda: ended.done() or run.status().position == first)
            assert "not allowed" in steer(run, Override(first, gate, agent=1))
            assert steer(run, Override(first, vault, agent=1)) is None
            assert wait_for(lambda: run.status().answered) == (1,)
            assert steer(run, Accept(first, agent=0)) is None
            wait_for(lambda: run.status().position == (1, 2))
            assert run.frame(Position(1, 2), 1).busy
            assert "south" in steer(run, Accept(Position(1, 2), agent=1))
        finally:
            run.channel.send(Stop())
        assert ended.result().state == "stopped"
    os.close(new.lock)
    played = "SELECT agent, action, chosen_by FROM steps WHERE (episode, step) = (1, 1)"
    assert query(run, played) == [("north", "Sleep", "teacher"), ("south", "Restore Vault", "operator")]


def test_a_branch_changes_one_agents_move_and_keeps_the_others(random_run):
    [(step,), *_] = query(
        random_run, "SELECT step FROM steps WHERE episode = 3 AND step > 2 AND agent = 'south' AND acting"
    )
    branch = "branch", random_run.name, "--step", f"3:{step}", "--headless", "--json", "--for", "SOUTH", "--action"
    assert "not allowed" in cli(*branch, "Remove Gate").stderr
    run = find_run(json.loads(cli(*branch, "Restore Desk").stdout)["path"])
    sql = "SELECT step, agent, action, access FROM steps WHERE episode = ? AND step <= ? ORDER BY 1, 2"
    ours, theirs = query(run, sql, 1, step), query(random_run, sql, 3, step)
    assert ours[:-1] == theirs[:-1]
    assert ours[-1] == (step, "south", "Restore Desk", theirs[-1][3])


def test_an_episode_is_read_whole_though_an_agent_leaves_early(random_run):
    episodes = [review.episode(random_run, number) for number in range(1, 31)]
    assert any(len(north) != len(south) for north, south in (episode.outcomes for episode in episodes))
    assert [(sum(episode.rewards),) for episode in episodes] == query(random_run, "SELECT raw_return FROM episodes")
    assert all(episode.costs.total() == pytest.approx(-sum(episode.rewards)) for episode in episodes)
    assert "absent.Vault" in cli("export", random_run.name, "steps", "--out", "-").stdout


def test_evaluate_plays_just_the_cells_that_the_game_lists(monkeypatch):
    monkeypatch.setattr(toy_game.Toy, "evaluation_cells", listed := (("burglar", 5), ("sleep", 3)))
    report = json.loads(cli("evaluate", "rules", "--game", "toy", "--episodes", 2, "--json").stdout)
    assert tuple((cell["red"], cell["steps"]) for cell in report["cells"]) == listed


def test_a_step_is_explained_for_either_agent():
    run = finished_run(changes=TOY)
    for agent in ("north", "south"):
        [why] = json.loads(cli("explain", run.name, "--step", "9:3", "--for", agent, "--json").stdout)
        assert [(why["action"],)] == query(
            run, "SELECT proposed FROM steps WHERE (episode, step, agent) = (9, 3, ?)", agent
        )


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("evaluate planner", "no planner for the game toy-v0"),
        ("evaluate tree", "toy-v0"),
        ("evaluate llm", "language model cannot play the game toy-v0"),
        ("evaluate champion", "toy-v0"),
        ("evolve", "only for CAGE 2"),
        ("fit monitor rules --out m.safetensors", "only for CAGE 2"),
        ("teacher bench", "language model cannot play the game toy-v0"),
        ("play --headless --teacher none --monitor monitor", "toy-v0"),
        ("train --headless --teacher rules --scenario generated-5", "toy has no such setting"),
        ("train --headless --teacher rules --set game.red=b_line", "'b_line' is not a choice"),
        ("train --headless --teacher rules --set game.name=cage2", "given twice"),
    ],
)
def test_what_is_cage_2s_own_is_refused_by_name(command, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cause in cli(*command.split(), "--game", "toy").stderr
