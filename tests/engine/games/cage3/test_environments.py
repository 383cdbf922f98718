"""CAGE 3 through Gymnasium and PettingZoo."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test, parallel_seed_test
from pettingzoo.test.state_test import test_parallel_env as check_state

import watchfloor
from watchfloor.engine.errors import InputError

ID = "watchfloor/Cage3-v0"
NAMES = [f"blue_agent_{agent}" for agent in range(18)]
SLEEP = np.full(18, 55)
EVERYTHING = {"memory": True, "evidence": True, "actions": "useful", "costs": True, "render_mode": "ansi"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("keywords", [{}, EVERYTHING])
def test_the_environments_pass_their_libraries_checks_and_can_be_copied(keywords):
    def make():
        return watchfloor.parallel_env("cage3", max_steps=60, **keywords)

    parallel_api_test(make(), 70)
    parallel_seed_test(make, 70)
    check_state(make())
    env = gymnasium.make(ID, **keywords)
    check_env(env.unwrapped)
    env.reset(seed=0)
    buffers = []
    twin = pickle.loads(pickle.dumps(env, 5, buffer_callback=buffers.append), buffers=map(bytes, buffers))
    np.testing.assert_equal(twin.step(SLEEP), env.step(SLEEP))


def test_the_spaces_are_the_originals():
    env, envs = watchfloor.parallel_env("cage3"), gymnasium.make_vec(ID, 3)
    assert env.possible_agents == NAMES
    declared = [3] + [2] * 19 + [3] * 18 + [101, 101] + [18, 101, 101, 2] * 17
    assert (env.observation_space(NAMES[4]).nvec.tolist(), env.action_space(NAMES[4]).n) == (declared, 56)
    names = [env.action_names[index] for index in (3, 18, 19, 54, 55)]
    assert names == ["Retake drone_3", "Remove", "Block drone_0", "Allow drone_17", "Sleep"]
    observations, info = envs.reset(seed=0)
    assert (observations.shape, envs.action_space.shape) == ((3, 18, 108), (3, 18))
    assert observations in envs.observation_space
    assert np.array_equal(info["action_mask"], np.ones((3, 18, 56)))


@pytest.mark.parametrize(("length", "wiped_out"), [(500, True), (40, False)])
def test_every_interface_plays_the_same_episode_and_only_a_wipe_out_terminates(length, wiped_out):
    keywords = {} if length == 500 else {"max_steps": length}
    single, batch = gymnasium.make(ID, **keywords), gymnasium.make_vec(ID, 1, **keywords)
    parallel = watchfloor.parallel_env("cage3", **keywords)
    for env in (single, batch, parallel):
        env.reset(seed=1)
    steps = 0
    while parallel.agents:
        assert parallel.agents == NAMES
        observations, reward, terminated, truncated, info = single.step(SLEEP)
        np.testing.assert_equal(
            [part[0] for part in batch.step(SLEEP[None])[:4]], [observations, reward, terminated, truncated]
        )
        seen, *shared, infos = parallel.step({})
        assert shared == [dict.fromkeys(NAMES, value) for value in (reward, terminated, truncated)]
        assert np.array_equal(list(seen.values()), observations)
        assert [each["acting"] for each in infos.values()] == info["acting"].tolist()
        assert np.array_equal(info["acting"], observations[:, 1:].any(axis=1))
        steps += 1
    assert (terminated, truncated, steps < length) == (wiped_out, not wiped_out, wiped_out)
    assert reward == -18 * (1 + length - steps) or not wiped_out
    observations, rewards, terminated, truncated, info = batch.step(SLEEP[None])
    assert (observations[0, :, 19].all(), info["acting"].all()) == (True, True)
    assert not np.any([rewards, terminated, truncated])


def test_an_agent_sends_its_own_bits_and_one_that_is_left_out_is_silent():
    env, first, second = watchfloor.parallel_env("cage3"), [1] + [0] * 15, [0, 1] * 8
    env.reset(seed=0)
    env.step({})
    other = int(env.evidence_counts()[NAMES[17]][0, 1])  # the heartbeats tell which drones are in reach
    env.reset(seed=0)
    env.step({}, {NAMES[17]: first, NAMES[other]: second})
    heard = env.evidence()
    np.testing.assert_equal(heard[NAMES[17]]["message"], [second, first])
    assert env.evidence_counts()[NAMES[17]][:3].tolist() == [[1, 0x55, 0x55], [1, 0x80, 0], [0, 0, 0]]
    assert all(np.array_equal(env.game.count_evidence(heard[name]), env.evidence_counts()[name]) for name in NAMES)
    env.step({}, {})
    assert not any(each["message"] for each in env.evidence().values())
    envs = gymnasium.make_vec(ID, 2)
    envs.reset(seed=0)
    envs.step([SLEEP] * 2, np.where(np.arange(18) == 17, [[7], [258]], -1))
    assert envs.evidence_counts()[:, 17, 0].tolist() == [[1, 0, 7], [1, 1, 2]]


def test_escaping_the_retake_bug_lets_the_same_actions_win_back_more():
    actions, totals = np.random.default_rng(0).integers(18, size=(500, 40, 18)), []
    for keywords in ({}, {"retake_bug": True}, {"retake_bug": False}):
        envs = gymnasium.make_vec(ID, 40, **keywords)
        envs.reset(seed=0)
        totals.append(sum(envs.step(row)[4]["acting"].mean() for row in actions))
    assert totals[0] == totals[1] < 0.8 * totals[2]


def test_an_episode_that_starts_in_mid_batch_has_the_features_of_a_fresh_one():
    envs, rng = gymnasium.make_vec(ID, 2, max_steps=60, **EVERYTHING), np.random.default_rng(0)
    envs.reset(seed=0)
    for step in range(61):
        if step == 20:
            envs.reset(options={"reset_mask": np.array([False, True])})
        features = envs.step(rng.integers(56, size=(2, 18)))[0]
    env = envs.game.make_env(1, "worm", 60)
    view = envs.game.make_view(env.reset(envs.simulator.worlds["seed"][:1]))
    assert envs.render()[0].startswith("The episode has just started.")
    for actions in rng.integers(56, size=(30, 2, 18)):
        assert np.array_equal(features[0], np.hstack([view.features(memory=True), view.evidence_features()]))
        features, view = envs.step(actions)[0], view.after(actions[0], env.step(actions[0]))


def test_the_picture_shows_the_worms_and_where_each_drone_is():
    env = gymnasium.make(ID, render_mode="ansi")
    env.reset(seed=1)
    for _ in range(100):
        reward = env.step(SLEEP)[1]
    picture, scene = env.render(), env.unwrapped.simulator.scenes[0]
    assert picture.startswith(f"Step 100 cost {-reward:g}.")
    assert picture.count("\nred_agent_") == np.count_nonzero(scene["moves"]) > 0
    assert f"{scene['x'][17]:.1f}, {scene['y'][17]:.1f}" in picture.splitlines()[-1]


def stepped(sent, **keywords):
    env = watchfloor.parallel_env("cage3", **keywords)
    env.reset()
    env.step({}, sent)


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: gymnasium.make("watchfloor/Cage4-v0", retake_bug=False), "retake_bug: the game 'cage4' has no such"),
        (lambda: watchfloor.parallel_env("cage2", messages=False), "messages: the game 'cage2' has no such"),
        (lambda: gymnasium.make(ID, green=False), "green: the game 'cage3' has no such"),
        (lambda: gymnasium.make(ID, retake_bug="no"), "retake_bug: give True or False"),
        (lambda: gymnasium.make(ID, red="b_line"), "CAGE 3 has no attacker 'b_line'"),
        (lambda: gymnasium.make_vec(ID, 2, max_steps=501), "500"),
        (lambda: stepped({NAMES[0]: 1}, messages=False), "made with messages=False"),
        (lambda: stepped({NAMES[0]: 1}, evidence=True), "cannot go with your own"),
        (lambda: stepped({NAMES[0]: [1] * 8}), "16 zeros and ones"),
        (lambda: watchfloor.parallel_env("cage3").game.count_evidence({"message": [[1], [0, 1]]}), "up to 18 messages"),
    ],
)
def test_what_does_not_apply_is_refused_by_name(attempt, words):
    with pytest.raises(InputError, match=words):
        attempt()
