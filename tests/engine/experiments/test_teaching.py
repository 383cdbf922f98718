"""Teaching one fix: what is fitted, what is measured, what is kept, and what is refused."""

import json

import numpy as np
import pytest
import toy_game  # noqa: F401 - importing it registers the game
from msgspec import structs
from support import cli, finished_run, rollout_of

import watchfloor
from watchfloor.engine.agents.history import view_at
from watchfloor.engine.errors import InputError
from watchfloor.engine.experiments.teaching import lesson
from watchfloor.engine.experiments.teaching.messages import Fix
from watchfloor.engine.store.catalogue import agent_files, find_run
from watchfloor.engine.store.records import Position
from watchfloor.models import dagger

SHORT = {"game.steps": 12}


@pytest.fixture(autouse=True)
def few_anchors(monkeypatch):
    monkeypatch.setattr(lesson, "ANCHORS", 256)


def played_by_champion():
    changes = {"agent": "champion", "game.rules": "official", "game.red": "meander", "episodes": 1}
    return finished_run(changes=changes | SHORT)


def test_a_kept_agent_plays_the_fix_and_the_report_is_what_playing_both_agents_gives():
    run, position = played_by_champion(), Position(1, 1)
    action, untouched = run.header.game.idle_action, run.path.read_bytes()
    options = "--step", "1:1", "--action", run.header.game.action_names[action], "--episodes", 50, "--seed", 3
    report = json.loads(cli("teach", run.name, *options, "--keep", "mended", "--json").stdout)
    old, new = watchfloor.load_agent("champion"), watchfloor.load_agent("mended")
    before, after = (agent.advise(view_at(run, position))[0] for agent in (old, new))
    assert (before.argmax() != action, after.argmax(), report["learned"]) == (True, action, True)
    assert [report["policy"][0][when] for when in ("before", "after")] == pytest.approx([before[action], after[action]])
    gains = np.subtract(*(rollout_of(agent, "meander", 12, 50, seed=3).returns() for agent in (new, old))).round(6)
    assert gains.any()
    # 2.0096 is the 97.5% point of Student's t with 49 degrees of freedom.
    paired = {"mean": gains.mean(), "margin": 2.0096 * gains.std(ddof=1) / 50**0.5}
    assert report["score"]["difference"] == pytest.approx(paired, rel=1e-3)
    assert (report["score"]["better"], report["score"]["worse"]) == ((gains > 0).sum(), (gains < 0).sum())
    sizes = np.histogram(-gains[gains < 0], (0, 1, 10, 100, np.inf))[0]
    assert report["score"]["lost"] == sizes.tolist()
    scored = cli("evaluate", "mended", "--red", "meander", "--steps", 12, *options[4:], "--json")
    assert json.loads(scored.stdout)["total"] == pytest.approx(report["score"]["after"]["mean"])
    assert cli("play", "--agent", "mended", "--teacher", "none", "--episodes", 1, "--headless").exit_code == 0
    assert run.path.read_bytes() == untouched
    assert "already an agent named mended" in cli("teach", run.name, *options, "--keep", "mended").stderr


def test_the_fit_leaves_other_states_alone_where_the_fit_of_a_training_run_would_not(monkeypatch):
    run = played_by_champion()
    fix = Fix(Position(1, 6), run.header.game.idle_action, episodes=64)
    thorough = lesson.teach(run, fix).report
    monkeypatch.setattr(lesson, "DAgger", lambda model, settings, thorough: dagger.DAgger(model, settings))
    hasty = lesson.teach(run, fix).report
    assert thorough.learned
    assert thorough.changed_elsewhere < hasty.changed_elsewhere / 2


def test_a_branchs_fix_goes_to_its_parents_newest_agent_which_may_be_dqn_and_is_dropped_unless_kept():
    parent = finished_run(
        "double-dqn", {"teacher": "none", "episodes": 10, "dqn.hidden": [16], "log.checkpoints": [1]} | SHORT
    )
    cli("branch", parent.name, "--step", "1:4", "--action", "Restore User1", "--headless", "--name", "fix")
    assert find_run("fix").header.spec.agent.endswith("@1")
    report = json.loads(cli("teach", "fix", "--episodes", 5, "--json").stdout)
    assert (report["learner"], report["action"], report["measure"]) == (f"{parent.path}@10", "Restore User1", "value")
    assert report["policy"][0]["after"] == max(action["after"] for action in report["policy"])
    assert agent_files() == []


def test_one_of_several_agents_is_taught_in_its_own_state():
    run, position = finished_run("thesis-baseline", {"game": "toy", "teacher": "none", "episodes": 8}), Position(1, 1)
    agent = watchfloor.load_agent(str(run.path))
    allowed = np.flatnonzero(run.frame(position, 1).decision.allowed)
    action = int(allowed[agent.advise(view_at(run, position, 1))[0, allowed].argmin()])
    assert lesson.teach(run, Fix(position, action, agent_index=1, episodes=4)).report.learned


def test_what_cannot_be_taught_is_refused_with_its_cause():
    run = played_by_champion()
    game, first = run.header.game, Position(1, 1)
    fix = Fix(first, run.frame(first).decision.proposed)
    for changes, words in (
        ({}, "already plays"),
        ({"action": game.action_named("Restore User3")}, "its mask rules it out"),
        ({"position": Position(2, 1)}, "was not logged"),
        ({"learner": "tree"}, "not a trained network"),
    ):
        with pytest.raises(InputError, match=words):
            lesson.teach(run, structs.replace(fix, **changes))
    for options, words in (((), "is not a branch"), (("--step", "1:2"), "no override"), (("--for", "x"), "--step")):
        assert words in cli("teach", run.name, *options).stderr
    scripted = finished_run(changes={"agent": "rules", "episodes": 1})
    assert "rules, is not a trained network" in cli("teach", scripted.name, "--step", "1:1").stderr


def test_a_per_host_agent_is_taught_an_action_of_one_agent_of_its_team():
    run = finished_run("cage4-champion", {"teacher": "none", "game.steps": 6, "episodes": 4, "ppo.minibatches": 1})
    options = "--step", "1:1", "--for", "blue_agent_2", "--action", "Decoy RZB-Server0", "--episodes", 4
    report = json.loads(cli("teach", run.name, *options, "--json").stdout)
    taught, *others = report["policy"]
    assert (report["learned"], taught["action"]) == (True, "Decoy RZB-Server0")
    assert taught["before"] < 0.5 < taught["after"]
    assert all("RZB" in other["action"] or other["action"] == "Sleep" for other in others)


def test_a_drone_can_be_taught_to_sleep_but_not_a_retake_that_its_mask_rules_out():
    changes = {"agent": "cage3-champion", "teacher": "none", "game": "cage3", "game.steps": 4, "episodes": 1}
    run = finished_run(changes=changes)
    names = run.header.game.action_names
    report = lesson.teach(run, Fix(Position(1, 2), names.index("Sleep"), agent_index=3, episodes=2)).report
    assert (report.action, report.learned) == ("Sleep", True)
    with pytest.raises(InputError, match="never plays Retake drone_0"):
        lesson.teach(run, Fix(Position(1, 2), 0, agent_index=3, episodes=2))
