"""`policy.evidence`: what a learner is shown of the raw evidence, and what that rules out."""

import numpy as np
import pytest
import toy_game
from support import finished_run, official, rollout_of

import watchfloor
from watchfloor.engine.analysis.explanation import Explainer
from watchfloor.engine.config.spec import PolicySettings
from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage2 import Cage2, load_scenario
from watchfloor.engine.games.features import FeatureExtractor
from watchfloor.engine.protocols import TimeStep
from watchfloor.engine.store.records import Position

USEFUL = PolicySettings(evidence=True, actions="useful")


def by_host(game, extractor, inputs, feature):
    return inputs[:, [extractor.names.index(f"{host} {feature}") for host in game.host_names]]


def random_play(game, steps=60, num_envs=128):
    """Yield a learner's inputs and the true state of the hosts, after each step of random play."""
    env, rng = game.make_env(num_envs, "mixed", steps), np.random.default_rng(0)
    view = game.make_view(env.reset(np.arange(num_envs)))
    for _ in range(steps):
        actions = rng.integers(len(game.actions), size=num_envs)
        view = view.after(actions, env.step(actions))
        yield view, env.simulator.state.hosts


def test_in_the_official_game_the_features_tell_reds_sessions_apart_exactly():
    game = official()
    extractor, met = FeatureExtractor(game, USEFUL), np.zeros(3, bool)
    others = np.arange(game.hosts) != game.topology.foothold
    for view, hosts in random_play(game):
        inputs = extractor.read(view)
        removable, hidden, root, lingered = (
            by_host(game, extractor, inputs, feature) == 1
            for feature in ("removable session", "hidden session", "root shell", "time to escalate")
        )
        assert (removable == hosts["removable_session"]).all()
        assert (hidden == hosts["hidden_session"]).all()
        assert hosts["privileged"][root].all()
        assert ((root | lingered) == hosts["privileged"])[:, others].all()
        met |= [removable.any(), hidden.any(), root.any()]
    assert met.all()


@pytest.mark.parametrize("rules", ["official", "thesis"])
def test_the_mask_never_rules_out_evicting_red_even_when_green_scans_a_generated_network(rules):
    game = Cage2(load_scenario("generated-30-1"), rules, green=True)
    extractor, ruled_out = FeatureExtractor(game, USEFUL), []
    places = {game.action_names[action]: place for place, action in enumerate(extractor.actions)}
    others = [host for host in range(game.hosts) if host != game.topology.foothold]
    remove, restore = ([places[f"{verb} {game.host_names[host]}"] for host in others] for verb in ("Remove", "Restore"))
    for view, hosts in random_play(game):
        inputs, state = extractor.read(view), hosts[:, others]
        assert (inputs[:, remove] == ~state["removable_session"]).all()
        assert not inputs[:, restore][state["privileged"] | state["hidden_session"] | state["removable_session"]].any()
        ruled_out.append(inputs[:, restore].mean())
    assert np.mean(ruled_out) > 0.5


def test_cover_is_what_the_decoys_take_off_reds_chance_and_red_keeps_what_it_saw():
    """Enterprise0 listens only for SSH. Red picks a decoy's better port three times in four, and else any other."""
    game = official()
    extractor, env = FeatureExtractor(game, USEFUL), game.make_env(1, "b_line", 30)
    view, covers = game.make_view(env.reset(np.array([0]))), []
    for name in ("DecoyHarakaSMPT Enterprise0", *["Sleep"] * 4, "DecoyTomcat Enterprise0"):
        env.simulator.force(game.scenario.number["User4"], -1, 1)
        actions = np.array([game.action_named(name)])
        view = view.after(actions, env.step(actions))
        inputs = dict(zip(extractor.names, extractor.read(view)[0], strict=True))
        covers.append((inputs["Enterprise0 cover"], inputs["Enterprise0 cover when scanned"]))
    assert covers[3:] == [(0.75, 0), (0.75, 0.75), (0.875, 0.75)]


def test_an_agent_that_reads_evidence_is_cloned_explained_and_refuses_to_play_without_it():
    run = finished_run("guided", {"policy.evidence": True, "episodes": 8})
    explainer = Explainer(run.name)
    assert "User1 root shell" in {each.feature for each in explainer.step(Position(1, 5)).features}
    lit = {each.feature for each in explainer.checkpoints()[-1].features if each.value}
    assert {"Enterprise2 root shell", "Op_Server0 port scan"} <= lit
    agent = watchfloor.load_agent(run.name)
    assert rollout_of(agent, "b_line", 10, 4).over
    with pytest.raises(InputError, match="reads blue's raw evidence, and was given none"):
        agent.act(np.zeros(agent.game.observation_size))


def test_a_game_without_evidence_refuses_the_setting():
    with pytest.raises(InputError, match=r"policy\.evidence: blue is given no raw evidence in the game toy"):
        finished_run(changes={"game": "toy", "policy.evidence": True})


def test_a_game_with_only_counts_has_them_as_features(monkeypatch):
    game = toy_game.Toy()
    monkeypatch.setattr(game, "evidence_fields", ("logins", "files"))
    counts = np.zeros((1, game.hosts, 2), np.uint8)
    counts[0, 1, 1] = 3
    time_step = TimeStep.of(np.zeros((1, game.observation_size)), evidence=counts)
    extractor = FeatureExtractor(game, PolicySettings(evidence=True))
    inputs = dict(zip(extractor.names, extractor.read(game.make_view(time_step))[0], strict=True))
    assert {name: value for name, value in inputs.items() if value} == {
        f"{game.host_names[1]} files": pytest.approx(np.log(4))
    }
