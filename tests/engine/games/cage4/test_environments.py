"""CAGE 4 through Gymnasium and PettingZoo, and agents that play it in the original's terms."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test, parallel_seed_test
from pettingzoo.test.state_test import test_parallel_env as check_state
from support import cli, finished_run

import watchfloor
from watchfloor.engine.agents.user_agent import UserAgent
from watchfloor.engine.experiments.definition import load_experiment
from watchfloor.engine.games.cage4 import Cage4
from watchfloor.engine.games.cage4.simulator import Simulator
from watchfloor.engine.store.catalogue import find_run
from watchfloor.engine.store.records import Position

ID = "watchfloor/Cage4-v0"
NAMES = [f"blue_agent_{agent}" for agent in range(5)]
SLEEP = [49, 49, 49, 49, 145]
RESTORE_SERVER_0 = [33, 33, 33, 33, 97]
EVERYTHING = {"memory": True, "evidence": True, "actions": "useful", "costs": True, "render_mode": "ansi"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("game", "keywords"),
    [
        ("cage4", {}),
        ("cage4", {"pad_spaces": True}),
        ("cage4", EVERYTHING),
        ("cage2", {}),
        ("cage2-thesis", EVERYTHING),
    ],
)
def test_a_parallel_environment_passes_pettingzoos_tests(game, keywords):
    def make():
        return watchfloor.parallel_env(game, max_steps=30, **keywords)

    parallel_api_test(make(), 40)
    parallel_seed_test(make, 40)
    check_state(make())
    env = make()
    observations, infos = env.reset(seed=0)
    for name in env.agents:
        assert observations[name] in env.observation_space(name)
        assert infos[name]["action_mask"][env.action_space(name).sample(infos[name]["action_mask"])]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("keywords", [{}, EVERYTHING])
def test_the_single_environment_passes_gymnasiums_checker_and_can_be_copied(keywords):
    env = gymnasium.make(ID, **keywords)
    check_env(env.unwrapped)
    env.reset(seed=0)
    env.step(RESTORE_SERVER_0)
    buffers = []
    twin = pickle.loads(pickle.dumps(env, 5, buffer_callback=buffers.append), buffers=map(bytes, buffers))
    np.testing.assert_equal(twin.step(SLEEP), env.step(SLEEP))


def test_the_spaces_are_the_originals():
    env, padded = watchfloor.parallel_env("cage4"), watchfloor.parallel_env("cage4", pad_spaces=True)
    assert env.possible_agents == NAMES
    assert [env.observation_space(name).nvec.tolist() for name in NAMES] == [[3] + [2] * n for n in [91] * 4 + [209]]
    assert [env.action_space(name).n for name in NAMES] == [82, 82, 82, 82, 242]
    assert {(padded.observation_space(name).shape, padded.action_space(name).n) for name in NAMES} == {((210,), 242)}
    assert [env.action_names["blue_agent_1"][index] for index in (6, 49, 58)] == [
        "Analyse OPA-User0",
        "Sleep",
        "Block ADM to OPA",
    ]
    envs = gymnasium.make_vec(ID, 3)
    observations, info = envs.reset(seed=0)
    assert (observations.shape, envs.action_space.shape) == ((3, 5, 210), (3, 5))
    assert observations in envs.observation_space
    assert info["action_mask"].shape == (3, 5, 242)


@pytest.mark.parametrize(("keywords", "length", "phase_1"), [({}, 498, 167), ({"max_episode_steps": 28}, 28, 10)])
def test_every_interface_plays_the_same_episode_of_the_scored_steps(keywords, length, phase_1):
    single, batch = gymnasium.make(ID, **keywords), gymnasium.make_vec(ID, 1, **keywords)
    parallel = watchfloor.parallel_env("cage4", pad_spaces=True, max_steps=keywords.get("max_episode_steps"))
    for env in (single, batch, parallel):
        env.reset(seed=5)
    single.action_space.seed(0)
    for step in range(length):
        actions = single.action_space.sample()
        observations, reward, terminated, truncated, info = single.step(actions)
        assert (terminated, truncated, observations[0, 0] > 0) == (False, step == length - 1, step >= phase_1)
        seen, rewards, _, ended, infos = batch.step(actions[None])
        assert (rewards[0], ended[0]) == (reward, truncated)
        assert np.array_equal(seen[0], observations)
        assert np.array_equal(infos["action_mask"][0], info["action_mask"])
        seen, rewards, _, ended, infos = parallel.step(dict(zip(NAMES, actions, strict=True)))
        assert (rewards, ended) == (dict.fromkeys(NAMES, reward), dict.fromkeys(NAMES, truncated))
        assert np.array_equal(list(seen.values()), observations)
        assert np.array_equal([each["action_mask"] for each in infos.values()], info["action_mask"])
    assert parallel.agents == []


def test_masks_follow_each_new_network_and_nothing_returned_changes_later():
    envs = gymnasium.make_vec(ID, 3, max_steps=4)
    results = [envs.reset(seed=0)]
    copies = [pickle.loads(pickle.dumps(results[0]))]
    for step in range(16):
        some = {"reset_mask": np.array([step == 2, step == 4, False])}
        results.append(envs.reset(options=some) if some["reset_mask"].any() else envs.step(np.array([SLEEP] * 3)))
        copies.append(pickle.loads(pickle.dumps(results[-1])))
        assert np.array_equal(results[-1][-1]["action_mask"], envs.simulator.action_masks())
    np.testing.assert_equal(results, copies)
    assert len({result[-1]["action_mask"].tobytes() for result in results}) > 5


def test_an_episode_that_started_by_itself_repeats_from_its_seed():
    envs = gymnasium.make_vec(ID, 2, max_steps=3)
    envs.reset(seed=0)
    masks = [envs.step(np.array([SLEEP] * 2))[4]["action_mask"] for _ in range(4)][-1]
    again = Simulator(2, "finite_state", 3)
    again.reset(envs.simulator.worlds["seed"])
    assert np.array_equal(again.action_masks(), masks)


def test_episodes_that_start_at_different_times_each_have_their_own_memory():
    native, singles = (gymnasium.make_vec(ID, 2, mode, max_steps=40, **EVERYTHING) for mode in (None, "sync"))
    native.action_space.seed(0)
    for mask in ([1, 1], [0, 1], [1, 0]):
        for envs in (native, singles):
            envs.reset(seed=[1, 2], options={"reset_mask": np.array(mask, bool)})
        for actions in (native.action_space.sample() for _ in range(8)):
            np.testing.assert_equal(native.step(actions), singles.step(actions))
            assert native.render() == singles.render()


def test_a_smaller_set_of_actions_keeps_the_indices_and_narrows_the_mask():
    masks = {
        actions: watchfloor.parallel_env("cage4", actions=actions).reset(seed=0)[1]["blue_agent_0"]["action_mask"]
        for actions in ("all", "no_decoys", "useful")
    }
    monitor, remove, sleep, decoy = 16, 17, 49, 66
    assert masks["all"][[monitor, remove, sleep, decoy]].tolist() == [1, 1, 1, 1]
    assert masks["no_decoys"][[monitor, remove, sleep, decoy]].tolist() == [0, 1, 1, 0]
    assert masks["useful"][[monitor, remove, sleep, decoy]].tolist() == [0, 0, 1, 1]


def test_costs_add_up_and_a_busy_agent_pays_for_a_restore():
    env = watchfloor.parallel_env("cage4", red="sleep", costs=True, render_mode="ansi")
    env.reset(seed=0)
    for _ in range(3):
        _, rewards, _, _, infos = env.step({"blue_agent_1": 33})
        assert rewards["blue_agent_4"] == -1 == -infos["blue_agent_4"]["costs"].sum()
    assert env.costs() == {"OPA-Server0": {"restore": 1}}
    assert env.render().splitlines()[1:3] == ["blue_agent_0: Sleep", "blue_agent_1: Restore OPA-Server0"]


def test_a_message_reaches_the_other_agents_in_the_same_step():
    env, message = watchfloor.parallel_env("cage4"), [1, 0, 1, 1, 0, 0, 0, 1]
    env.reset(seed=0)
    observations = env.step({}, {"blue_agent_2": np.array(message, bool)})[0]
    heard = [observations[name][-32:].tolist() for name in NAMES]
    silence = [0] * 8
    assert heard[0] == heard[1] == silence + message + 2 * silence
    assert heard[2] == 4 * silence
    assert heard[3] == heard[4] == 2 * silence + message + silence
    assert not env.step({})[0]["blue_agent_0"][-32:].any()


def test_the_state_holds_the_truth():
    env = watchfloor.parallel_env("cage4")
    env.reset(seed=0)
    access = env.state()[5 * 210 :].reshape(144, 4)[:, 0]
    assert [env.host_names[host][:3] for host in np.flatnonzero(access)] == ["CON"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([{"blue_agent_0": 82}], "those of blue_agent_0 run from 0 to 81"),
        ([{"blue_agent_0": 1.5}], "whole number"),
        ([{"blue_agent_0": [1, 2]}], "whole number"),
        ([{"blue": 1}], "keys are among"),
        ([SLEEP], "give a dictionary"),
        ([{}, {"blue_agent_0": [1, 0]}], "8 zeros and ones"),
        ([{}, {"blue_agent_0": [2] * 8}], "8 zeros and ones"),
    ],
)
def test_a_bad_step_is_refused_and_changes_nothing(arguments, cause):
    env = watchfloor.parallel_env("cage4")
    env.reset(seed=0)
    with pytest.raises(ValueError, match=cause):
        env.step(*arguments)
    assert env.evidence()["blue_agent_0"].at_start


def test_what_another_game_has_is_refused_by_name():
    with pytest.raises(ValueError, match="scenario: the game 'cage4' has no such setting"):
        gymnasium.make(ID, scenario="cage2")
    with pytest.raises(ValueError, match="rules: the game 'cage4' has no such setting"):
        watchfloor.load_agent("rules", game="cage4", rules="thesis")
    env = watchfloor.parallel_env("cage2")
    env.reset()
    with pytest.raises(ValueError, match="send none"):
        env.step({}, {"blue": [0] * 8})


def played_inside(agent, seed, steps):
    """Return the original's indices of what an agent plays through the `Env` and views that runs use."""
    game, played = agent.game, []
    env = game.make_env(1, "finite_state", steps)
    view = game.make_view(env.reset(np.random.default_rng(seed).integers(1 << 63, size=1)))
    for _ in range(steps):
        actions = np.where(view.time_step.acting, agent.advise(view).argmax(axis=1), 0)
        played.append(game.own_indices[range(5), actions].tolist())
        view = view.after(actions, env.step(actions))
    return played


def test_an_agent_plays_alike_from_every_form_of_input():
    agent, steps = watchfloor.load_agent("rules", game="cage4"), 120
    expected = played_inside(agent, 3, steps)
    assert any(33 <= row[0] < 49 or 97 <= row[4] < 145 for row in expected), "it should have had to restore"
    # The agent is never reset, since the evidence shows where an episode starts.
    for padded, form in ((False, "evidence"), (True, "evidence_counts")):
        env = watchfloor.parallel_env("cage4", pad_spaces=padded, max_steps=steps)
        observations, _ = env.reset(seed=3)
        for row in expected:
            actions = agent.act(observations, getattr(env, form)())
            assert actions == dict(zip(NAMES, row, strict=True))
            observations = env.step(actions)[0]
    envs = gymnasium.make_vec(ID, 2, max_steps=steps)
    observations, info = envs.reset(seed=[4, 3])
    for step, row in enumerate(expected):
        evidence = envs.evidence_counts() if step % 2 else [envs.evidence(0), envs.evidence(1)]
        actions = agent.act_batch(observations, evidence, info["action_mask"])
        assert actions[1].tolist() == row
        observations, *_, info = envs.step(actions)
    env = gymnasium.make(ID, max_steps=steps)
    observations, _ = env.reset(seed=3)
    for row in expected[:10]:
        actions = agent.act(observations, env.unwrapped.evidence())
        assert actions.tolist() == row
        observations = env.step(actions)[0]


def test_an_agent_sleeps_while_it_is_busy_and_keeps_to_the_mask():
    agent, env = watchfloor.load_agent("random", game="cage4"), watchfloor.parallel_env("cage4")
    observations, infos = env.reset(seed=0)
    masks, busy = {name: infos[name]["action_mask"] for name in NAMES}, 0
    for _ in range(60):
        actions, evidence = agent.act(observations, action_mask=masks), env.evidence()
        for name, sleep in zip(NAMES, SLEEP, strict=True):
            assert masks[name][actions[name]]
            if evidence[name].status == "in_progress":
                busy += 1
                assert actions[name] == sleep
        observations = env.step(actions)[0]
    assert 100 < busy < 250


def test_an_agent_refuses_what_it_cannot_read():
    agent, env = watchfloor.load_agent("rules", game="cage4"), watchfloor.parallel_env("cage4")
    observations, evidence = env.reset(seed=0)[0], env.evidence()
    for arguments, cause in [
        ([observations], "reads blue's raw evidence"),
        ([observations["blue_agent_4"], evidence], "dictionary by agent"),
        ([{"blue": observations["blue_agent_0"]}], "no agent 'blue'"),
        ([{"blue_agent_0": np.zeros(50)}], "92 numbers, or 210"),
        ([{"blue_agent_0": observations["blue_agent_1"]}, evidence], "where blue_agent_1"),
        ([observations, evidence["blue_agent_0"]], "an entry for each"),
        ([observations, {name: {"success": "TRUE"} for name in NAMES}], "dictionary at reset"),
        ([observations, {name: {"User1": {}} for name in NAMES}], "no host 'User1'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            agent.act(*arguments)
    assert list(agent.act({"blue_agent_3": observations["blue_agent_3"]}, evidence)) == ["blue_agent_3"]


class RestoresItsLastServer:
    """A user's agent, written for the original."""

    def act(self, observation, action_mask, agent):
        first, sizes = (97, (210, 242)) if agent == "blue_agent_4" else (33, (92, 82))
        assert (len(observation), len(action_mask)) == sizes
        return first + int(action_mask[first : first + 6].sum()) - 1


class GivesWeights(RestoresItsLastServer):
    def act(self, observation, action_mask, agent):
        return {"probabilities": np.arange(len(action_mask)) == super().act(observation, action_mask, agent)}


class TakesBatches:
    def act_batch(self, observations, action_mask):
        first = np.where(observations[:, 1] == 1, 97, 33)
        return [at + mask[at : at + 6].sum() - 1 for at, mask in zip(first, action_mask, strict=True)]


@pytest.mark.parametrize("source", [RestoresItsLastServer, GivesWeights, TakesBatches])
def test_a_users_agent_sees_and_answers_in_the_originals_terms(source):
    game = Cage4()
    view = game.make_view(game.make_env(2, "sleep", 5).reset(np.array([1, 2])))
    advised = UserAgent(game, "mine", source()).advise(view).argmax(axis=1)
    for row, zone in enumerate(2 * ["RZA", "OPA", "RZB", "OPB", "ADM"]):
        allowed = np.array(game.action_names)[view.time_step.action_mask[row]]
        assert game.action_names[advised[row]] == max(name for name in allowed if f"Restore {zone}-Server" in name)


def test_an_experiment_whose_variants_differ_by_a_setting_of_cage2_is_refused():
    with pytest.raises(ValueError, match=r"4 hosts/PPO: game\.scenario would have no effect"):
        load_experiment("ppo-vs-dqn", 2, {"game": "cage4"})


def test_a_branch_goes_to_the_agent_whose_action_it_names():
    run = finished_run(changes={"game": "cage4", "game.steps": 3, "episodes": 1, "agent": "sleep", "teacher": "none"})
    cli("branch", run.path, "--step", "1:2", "--action", "Restore OPB-Server0", "--name", "other", "--headless")
    assert find_run("other").frame(Position(1, 2), 3).outcome.chosen_by == "operator"
