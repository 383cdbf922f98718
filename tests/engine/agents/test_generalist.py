"""The graph network, the shipped `generalist`, and training on many networks."""

import gymnasium
import msgspec
import numpy as np
import pytest
from support import SMALL, cli, finished_run, official, query, resumed, rollout_of, stopping_after, story

import watchfloor
from watchfloor.engine.agents.graph import GraphExtractor
from watchfloor.engine.agents.history import batch_views
from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.config.loading import load_spec
from watchfloor.engine.errors import InputError
from watchfloor.engine.experiments.evaluation import mean_return
from watchfloor.engine.games.cage2 import Cage2, Scenario
from watchfloor.engine.games.cage2.host_graph import GAINS, HostGraph
from watchfloor.engine.games.features import InputKeywords
from watchfloor.engine.runs.specs import spec_for_training
from watchfloor.engine.store.saved import find_saved
from watchfloor.engine.training.scenarios import FIRST_SEED, settings_of_batch
from watchfloor.models.settings import LLMSettings

MANY = {"teacher": "none", "ppo.hidden": [8, 8], "ppo.games": 4, "game.steps": 10, "episodes": 28}
MANY |= {"scenarios.own_every": 3, "scenarios.hosts": [5, 9], "log.steps_every": 1}
ALONE = {"scenarios.families": [], "scenarios.own_every": 32}


def agent_on(game, name="generalist"):
    return make_agent(name, game, LLMSettings())


def test_the_odds_are_those_of_reds_preference_among_exploits():
    """Enterprise1 has a user's shell on 443 and 80, root on 3389 and a login on 22. Red ranks them in that order."""
    game = official()
    graph = HostGraph(game)
    host, names = game.host_numbers["Enterprise1"], graph.feature_names(evidence=True)[0]
    env = game.make_env(1, "sleep", 5)
    view = game.make_view(env.reset(np.zeros(1)))

    def odds():
        features = graph.features(view, evidence=True)[0][0, host]
        return [features[names.index(f"chance of {gain}")] for gain in GAINS]

    assert odds() == pytest.approx([0.75 + 0.25 / 4, 0.25 / 4, 0.25 / 4])  # port 139 is open too, and gives nothing
    [decoy] = graph.next_decoys(view)[:, [host]]
    assert game.action_names[decoy[0]] == "DecoyFemitter Enterprise1"
    view = view.after(decoy, env.step(decoy))
    assert odds() == pytest.approx([0.5 / 5, 0.25 / 5, 0.25 / 5])


def test_another_decoy_on_a_host_teaches_its_next_one():
    game = official()
    extractor = GraphExtractor(game, InputKeywords(actions="useful"))
    inputs = extractor.read(game.make_view(game.make_env(2, "sleep", 5).reset(np.zeros(2))))
    actions = np.array([game.action_named(name) for name in ("DecoyApache Enterprise0", "Restore User1")])
    space = extractor.action_space()
    for columns in (space.columns(actions, inputs), space.narrow(game.certain_of(actions), inputs).argmax(axis=1)):
        assert [game.action_names[each] for each in space.actions[columns]] == ["DecoyHarakaSMPT Enterprise0", "Sleep"]


def test_the_order_of_the_hosts_makes_no_difference():
    """The agent is shown only a view, and the other one is made from nothing but blue's observations and evidence."""
    game = official("varied-12-3")
    scenario = game.scenario
    other = Cage2(Scenario(scenario.foothold, scenario.subnets, dict(reversed(scenario.hosts.items()))), "official")
    same = np.array([other.action_named(name) for name in game.action_names])
    rollout = rollout_of(agent_on(game), "mixed", 20, 4)
    observations = rollout.observations.reshape(21, 4, 12, 4)[:, :, ::-1].reshape(21, 4, 48)
    evidence = np.ascontiguousarray(rollout.evidence()[:, :, ::-1])
    agent = agent_on(other)
    for view in batch_views(other, same[rollout.actions[:-1]], observations, evidence):
        assert np.allclose(agent.advise(view)[:, same], rollout.probabilities[view.step], atol=1e-4)


@pytest.mark.parametrize("scenario", ["cage2", "generated-60-1", "varied-20-1", str(SMALL)])
def test_generalist_passes_rules_on_networks_that_it_never_saw(scenario):
    ours, rules = (
        mean_return(agent_on(official(scenario), name), "b_line", 40, 32, 0) for name in ("generalist", "rules")
    )
    assert ours > rules * 0.75


def test_generalist_plays_a_network_on_which_b_line_has_no_route():
    scenario = official().scenario
    hosts = {name: msgspec.structs.replace(host, reveals=()) for name, host in scenario.hosts.items()}
    game = Cage2(Scenario(scenario.foothold, scenario.subnets, hosts), "official")
    assert mean_return(agent_on(game), "meander", 50, 16, 0) > -20


def test_generalist_was_trained_neither_on_the_official_network_nor_against_the_opportunist():
    spec = find_saved("generalist").header.spec
    batches = [settings_of_batch(spec, spec.max_envs * batch, batch) for batch in range(200)]
    assert {each.red for each in batches} <= {"b_line", "meander", "mixed", "switch"}
    assert all(int(each.scenario.split("-")[2]) >= FIRST_SEED for each in batches)
    assert len({each.scenario for each in batches}) > 150


@pytest.mark.parametrize("keywords", [{}, {"scenario": "varied-70-2"}])
def test_generalist_plays_through_gymnasium_and_by_default_on_the_official_network(keywords):
    env, agent = gymnasium.make("watchfloor/Cage2-v0", **keywords), watchfloor.load_agent("generalist", **keywords)
    observation, total = env.reset(seed=0)[0], 0.0
    for _ in range(30):
        observation, reward, *_ = env.step(agent.act(observation, env.unwrapped.evidence_counts()))
        total += reward
    assert -20 < total < 0


def test_a_run_on_many_networks_logs_each_and_resumes_into_the_same_episodes(monkeypatch):
    whole = finished_run("generalist", MANY)
    names = [name for (name,) in query(whole, "SELECT scenario FROM episodes WHERE episode = batch")]
    assert [name is None for name in names] == [True, False, False, True, False, False, True]
    assert len(set(names)) == 5
    assert query(whole, "SELECT count(DISTINCT episode) FROM steps") == [(12,)]
    stopping_after(monkeypatch, 45)
    assert story(resumed(finished_run("generalist", MANY))) == story(whole)
    assert cli("explain", whole.name, "--step", "13:4").exit_code == 0


def test_a_run_starts_from_generalist_on_the_users_network():
    changes = {"policy.start_from": "generalist", "game.scenario": str(SMALL), "game.red": "b_line", "game.steps": 30}
    shape = {"teacher": "none", "ppo.hidden": load_spec("generalist").ppo.hidden, "ppo.epochs": 1}
    started = finished_run("generalist", ALONE | changes | shape)
    fresh = finished_run("generalist", ALONE | changes | shape | {"policy.start_from": None})
    assert started.curve().raw_return.mean() > fresh.curve().raw_return.mean()


def test_generalist_guides_a_learner_on_another_network():
    game = {"game.rules": "official", "game.scenario": "generated-20", "guidance.1.steps": 1, "episodes": 8}
    assert finished_run("guided", game | {"teacher": "generalist"}).curve().raw_return.mean() > -8


@pytest.mark.parametrize("rules", ["thesis", "official"])
def test_guided_teaches_the_graph_network_which_then_plays_a_larger_network(rules):
    cloning = {"guidance.1.steps": 60, "guidance.1.imagined": 64, "guidance.1.batch": 64, "episodes": 16}
    game = {"game.rules": rules, "game.scenario": "generated-8", "game.steps": 20}
    run = finished_run("guided", {"policy.network": "graph", "ppo.hidden": [32, 32]} | cloning | game)
    taught, asleep = (watchfloor.load_agent(name, rules=rules, scenario="generated-50") for name in (run.name, "sleep"))
    assert mean_return(taught, "b_line", 30, 16, 0) > mean_return(asleep, "b_line", 30, 16, 0) / 3


def test_dqn_trains_the_graph_network():
    changes = {"policy.network": "graph", "dqn.hidden": [8, 8], "dqn.dueling": True, "episodes": 4, "dqn.games": 2}
    run = finished_run("double-dqn", changes | {"teacher": "none", "game.steps": 10, "dqn.batch": 8})
    assert query(run, "SELECT count(critic_loss) FROM updates") > [(0,)]


@pytest.mark.parametrize(
    ("preset", "changes", "words"),
    [
        ("generalist", {"policy.network": "mlp"}, "needs policy.network=graph"),
        ("generalist", {"ppo.overlap": True}, "needs ppo.overlap=false"),
        ("generalist", {"scenarios.hosts": [9, 5]}, "the fewest hosts first"),
        ("generalist", {"scenarios.reds": ["meandr"]}, "meander"),
        ("generalist", {"ppo.hidden": []}, "at least one layer"),
        ("generalist", {"scenarios.hosts": [6, 4096], "ppo.games": 4096}, "Lower scenarios.hosts"),
        ("forensic", {"scenarios.own_every": 2}, "no other networks are drawn"),
        ("forensic", {"policy.message_passing": False}, "only the graph network"),
        ("guided", {"policy.network": "graph", "game.block": True}, "without Block, not for the thesis"),
        ("cage4-champion", {"policy.network": "graph"}, "is for CAGE 2"),
    ],
)
def test_settings_that_cannot_apply_are_refused_by_name(preset, changes, words):
    with pytest.raises(InputError, match=words):
        spec_for_training(preset, changes)


def test_teaching_a_decoy_out_of_its_order_is_refused_with_the_next_one():
    played = {"agent": "generalist", "teacher": "none", "game.scenario": "cage2", "episodes": 1, "game.steps": 2}
    refusal = cli(
        "teach", finished_run("generalist", played).name, "--step", "1:1", "--action", "DecoyApache Enterprise0"
    )
    assert "the next one, DecoyHarakaSMPT Enterprise0" in refusal.stderr


def test_generalist_is_refused_under_the_thesiss_rules():
    with pytest.raises(InputError, match="was trained for any network of the game cage2, not the thesis"):
        watchfloor.load_agent("generalist", rules="thesis")
