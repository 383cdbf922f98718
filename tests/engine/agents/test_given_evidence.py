"""Evidence in a user's own program: handing it to an agent, being handed it, and asking about it in a tree."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import cli, finished_run, official, query, rollout_of, true_state

import watchfloor
from watchfloor.engine.agents.history import batch_views
from watchfloor.engine.agents.trees.blackboard import Hosts
from watchfloor.engine.errors import InputError
from watchfloor.engine.experiments.evolution.breeding import Breeder
from watchfloor.engine.experiments.published import LEADERBOARD
from watchfloor.engine.games.cage2.terms import Move, Trace

GAME = official()
RAW = json.loads((Path(__file__).parents[2] / "data" / "raw_observations.json").read_text())
QUIET, NO_COUNTS = np.zeros(52), np.zeros((13, 14), np.uint8)
OWN = """
import numpy as np

class One:
    def act(self, observation, evidence):
        return 132 + int(evidence[:, 10].argmax()) if evidence[:, 10].any() else 0

class Batch:
    def act_batch(self, observations, *, evidence=None):
        shells = evidence[:, :, 10]
        return np.where(shells.any(axis=1), 132 + shells.argmax(axis=1), 0)

class Adviser:
    def advise(self, view):
        return Batch().act_batch(view.observations, evidence=view.evidence)
"""


def named(counts):
    return {
        (GAME.host_names[host], GAME.evidence_fields[field]): counts[host, field] for host, field in np.argwhere(counts)
    }


@pytest.mark.parametrize(
    ("case", "host", "expected"),
    [
        ("reset", "", {}),
        ("login", "User0", {"port_22": 11}),
        ("shell", "User2", {"port_139": 1, "out_to_4444": 1}),
        ("missed shell", "User4", {"port_25": 1}),
        ("decoy hit", "Defender", {"port_443": 2, "no_remote_port": 1}),
        ("files", "Enterprise2", {"cmd_file": 1, "escalate_file": 1}),
        (
            "scan and new decoy",
            "Enterprise1",
            {f"port_{port}": 1 for port in (21, 22, 80, 139, 443, 3389)} | {"other_ports": 2, "new_process": 1},
        ),
    ],
)
def test_the_originals_raw_observations_are_counted(case, host, expected):
    assert named(GAME.count_evidence(RAW[case])) == {(host, field): count for field, count in expected.items()}


def test_gymnasiums_records_and_its_counts_agree_in_one_environment_and_in_a_batch():
    envs, single = (
        gymnasium.make_vec("watchfloor/Cage2-v0", 8, green=True),
        gymnasium.make("watchfloor/Cage2-v0", green=True),
    )
    for env in (envs, single):
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.unwrapped.evidence_counts()
    envs.reset(seed=list(range(8)))
    single.reset(seed=0)
    rng, met = np.random.default_rng(0), np.zeros(14, bool)
    for _ in range(99):
        actions = rng.integers(145, size=8)
        envs.step(actions)
        single.step(actions[0])
        counts = envs.evidence_counts()
        assert (counts == [GAME.count_evidence(envs.evidence(index)) for index in range(8)]).all()
        assert (counts[0] == single.unwrapped.evidence_counts()).all()
        met |= counts.any(axis=(0, 1))
    assert met.all()


def test_forensic_plays_the_same_from_records_and_from_counts_as_it_does_in_the_loop():
    agent, env = watchfloor.load_agent("forensic"), gymnasium.make("watchfloor/Cage2-v0", red="meander").unwrapped
    rollout = rollout_of(agent, "meander", 40, 3)
    env.reset()
    env.simulator.reset(rollout.seeds[:1])
    agent.reset()
    observation, evidence = QUIET, RAW["reset"]
    for expected in rollout.actions[:, 0]:
        assert agent.act(observation, evidence) == expected
        observation, evidence = env.step(expected)[0], env.evidence()
    agent.reset()
    played = [agent.act_batch(*step) for step in zip(rollout.observations[:-1], rollout.evidence(), strict=False)]
    assert (played == rollout.actions).all()


def test_forensic_is_far_ahead_of_the_leaderboard_and_evaluate_says_what_each_agent_sees():
    report = json.loads(cli("evaluate", "forensic", "--episodes", 300, "--json").stdout)
    assert report["reads_evidence"]
    assert report["total"] - report["margin"] > LEADERBOARD[0].total + 10
    for agent, seen in (("forensic", "the observation and blue's raw evidence"), ("champion", "only the observation")):
        assert f"sees {seen}." in cli("evaluate", agent, "--episodes", 2, "--red", "sleep", "--steps", 2).stdout


def test_forensic_teaches_and_a_run_holds_no_copy_of_it():
    run = finished_run(
        "guided", {"teacher": "Forensic", "game.rules": "official", "policy.evidence": True, "episodes": 8}
    )
    assert not run.attachments()
    assert run.curve().raw_return.mean() > -6


@pytest.mark.parametrize(
    ("evidence", "cause"),
    [
        (None, "reads blue's raw evidence, and was given none"),
        (QUIET, r"has the shape \(52,\) for each environment.*\(13, 14\)"),
        ("shell", "something other than numbers"),
        ([[0], [0, 0]], "differ in shape"),
        (NO_COUNTS - 1.0, "a whole number from 0 to 255"),
        (NO_COUNTS + 0.5, "a whole number from 0 to 255"),
        (NO_COUNTS + np.nan, "a whole number from 0 to 255"),
        ({}, "this dictionary is empty"),
        ({"user1": {}}, "has no host 'user1'.*User1"),
        ({"User1": 3}, "the entry for User1 is neither"),
        ({"User1": {"port_22": 1}}, "the entry for User1 is neither"),
        ({"User1": {"Processes": [{"Connections": [{}]}]}}, "the entry for User1 is neither.*local_port"),
    ],
)
def test_bad_evidence_is_refused_with_its_cause_and_the_step_can_be_tried_again(evidence, cause):
    agent = watchfloor.load_agent("forensic")
    agent.act(QUIET, NO_COUNTS)
    with pytest.raises(InputError, match=cause):
        agent.act(QUIET, evidence)
    agent.act(QUIET, {"success": True})
    assert agent.episode_state()["_so_far"][0].step == 1


def test_evidence_in_the_wrong_place_or_for_another_batch_is_refused():
    agent = watchfloor.load_agent("champion")
    with pytest.raises(InputError, match="goes second"):
        agent.act(RAW["shell"])
    with pytest.raises(InputError, match="a list with a dictionary for each environment"):
        agent.act_batch([QUIET], RAW["shell"])
    with pytest.raises(InputError, match=r"for 1 environment.*are for 2"):
        agent.act_batch([QUIET, QUIET], [RAW["shell"]])


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    (tmp_path / "reads_records.py").write_text(OWN)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.usefixtures("own_code")
@pytest.mark.parametrize("name", ["One", "Batch", "Adviser"])
def test_a_users_code_is_given_the_counts_if_it_asks(name):
    rollout = rollout_of(watchfloor.load_agent(f"reads_records:{name}"), "b_line", 20, 8)
    episodes = true_state(rollout).episodes[:-1]
    shells = episodes["trace"] == Trace.SHELL
    assert shells.any()
    assert (rollout.actions == np.where(shells, 132 + episodes["target"], 0)).all()


@pytest.mark.usefixtures("own_code")
def test_a_users_teacher_is_not_asked_about_imagined_states_which_have_no_evidence():
    changes = {"game.rules": "official", "episodes": 8, "policy.evidence": False}
    assert finished_run("guided", changes | {"teacher": "reads_records:Adviser"}).checkpoints(), "these have evidence"
    changes["policy.evidence"] = False
    assert finished_run("guided", changes | {"teacher": "reads_records:One"}).checkpoints()
    assert (
        "set remembers = True"
        in finished_run("guided", changes | {"teacher": "reads_records:Adviser"}).status().message
    )
    with pytest.raises(InputError, match="reads_records:One reads blue's raw evidence, and was given none"):
        watchfloor.load_agent("reads_records:One").act(QUIET)


def test_a_trees_conditions_on_the_evidence_agree_with_the_truth():
    rollout, hosts = rollout_of(watchfloor.load_agent("random"), "mixed", 60, 64), Hosts(GAME)
    truth, others = true_state(rollout), np.arange(GAME.hosts) != GAME.topology.foothold
    met = set()
    for view in batch_views(GAME, rollout.actions, rollout.observations, rollout.evidence()):
        state, episodes = truth.hosts[view.step], truth.episodes[view.step]
        target = episodes["target"][:, None] == np.arange(GAME.hosts)
        failed = (episodes["move"] == Move.EXPLOIT) & ~episodes["success"] & (episodes["trace"] != Trace.NONE)
        for condition, expected in {
            "Breached?": state["privileged"] | state["hidden_session"] | state["removable_session"],
            "Removable?": state["removable_session"] & ~state["privileged"] & ~state["hidden_session"],
            "Rooted?": state["privileged"],
            "Repelled?": target & failed[:, None],
            "Probed?": target & (episodes["trace"] == Trace.SCAN)[:, None],
        }.items():
            assert (hosts.meeting(condition, view) == expected)[:, others].all(), condition
            met |= {condition} if expected[:, others].any() else set()
    assert len(met) == 5


@pytest.mark.parametrize("text", ["sequence\n  Rooted?\n  Restore!", "Play! forensic"])
def test_a_tree_that_reads_evidence_refuses_to_play_without_it(text, tmp_path):
    (tmp_path / "reads.tree").write_text(text)
    with pytest.raises(InputError, match="This tree reads blue's raw evidence"):
        watchfloor.load_agent(tmp_path / "reads.tree").act(QUIET)


def test_evolution_builds_with_the_evidence_only_if_asked_and_otherwise_keeps_its_plan(tmp_path):
    assert "Rooted?" not in Breeder(GAME, np.random.default_rng(0)).conditions
    for folder, options in (("plain", ()), ("evidence", ("--evidence",))):
        small = "--population", 16, "--episodes", 2, "--generations", 1, "--set", "game.steps=4", "--jobs", 1
        cli("evolve", *small, "--out", tmp_path / folder, *options)
        [(plan,)] = query(tmp_path / folder / "evolution.db", "SELECT plan FROM plan")
        trees = str(query(tmp_path / folder / "evolution.db", "SELECT tree FROM trees"))
        assert ("evidence" in json.loads(plan)) == ("Rooted?" in trees) == bool(options)
