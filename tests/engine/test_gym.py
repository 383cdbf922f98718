import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from support import SMALL

import watchfloor

IDS = ["watchfloor/Cage2-v0", "watchfloor/Cage2Thesis-v0"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "size", "actions"), [(IDS[0], 52, 145), (IDS[1], 54, 78)])
def test_gymnasiums_checker_passes(name, size, actions):
    env = gymnasium.make(name, red="mixed")
    check_env(env.unwrapped)
    assert (env.observation_space.shape, env.action_space.n) == ((size,), actions)


@pytest.mark.parametrize("name", IDS)
def test_a_batch_truncates_and_then_starts_afresh(name):
    envs = RecordEpisodeStatistics(gymnasium.make_vec(name, 3, max_steps=20, red="meander"))
    assert type(envs.unwrapped).__name__ == "CageVectorEnv"
    assert envs.metadata["autoreset_mode"] == gymnasium.vector.AutoresetMode.NEXT_STEP
    envs.reset(seed=1)
    envs.action_space.seed(1)
    steps = [envs.step(envs.action_space.sample()) for _ in range(41)]
    assert all(step[0] in envs.observation_space and not step[2].any() for step in steps)
    assert [place for place, step in enumerate(steps) if step[3].all()] == [19, 40]
    assert not steps[20][0].any()
    assert not steps[20][1].any()
    assert steps[19][0].any(), "an observation must not be overwritten by a later step"
    assert steps[19][4]["episode"]["r"] == pytest.approx(sum(step[1] for step in steps[:20]))


@pytest.mark.parametrize("name", IDS)
def test_a_single_game_is_a_batch_of_one(name):
    single, batch = gymnasium.make(name), gymnasium.make_vec(name, 1)
    single.reset(seed=7)
    batch.reset(seed=7)
    for action in np.random.default_rng(0).integers(78, size=32):
        one, many = single.step(action), batch.step(np.array([action]))
        assert (one[0] == many[0][0]).all()
        assert one[1] == many[1][0]
        costs = single.unwrapped.costs()
        assert sum(cost for host in costs.values() for cost in host.values()) == pytest.approx(-one[1])
        assert single.unwrapped.evidence() == batch.evidence(0)


def test_part_of_a_batch_can_be_reset():
    envs = gymnasium.make_vec(IDS[0], 2)
    envs.reset(seed=0)
    for _ in range(20):
        envs.step(np.zeros(2, int))
    observations, _ = envs.reset(options={"reset_mask": np.array([True, False])})
    assert observations.any(axis=1).tolist() == [False, True]


@pytest.mark.parametrize("actions", [[0, 145], [-1, 0], [0.5, 1], [0], [[0, 0]]])
def test_a_bad_action_is_refused_and_no_game_moves(actions):
    envs = gymnasium.make_vec(IDS[0], 2)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="action"):
        envs.step(np.array(actions))
    assert not envs.simulator.state.episodes["step"].any()


def test_stepping_past_the_end_is_refused():
    env = gymnasium.make(IDS[0], max_steps=1, scenario=SMALL)
    assert env.reset()[0].shape == (20,)
    assert env.step(0)[3] is True
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize(("settings", "cure"), [({"red": "bline"}, "b_line"), ({"max_steps": 0}, "from 1")])
def test_bad_settings_name_their_cure(settings, cure):
    with pytest.raises(ValueError, match=cure):
        gymnasium.make(IDS[0], **settings)


@pytest.mark.filterwarnings("ignore:.*render_mode")
@pytest.mark.parametrize("name", IDS)
def test_stable_baselines3_learns_to_beat_random_play(name):
    envs = make_vec_env(name, 16, seed=0, env_kwargs={"max_steps": 20})
    model = PPO("MlpPolicy", envs, 3e-3, n_steps=60, batch_size=240, n_epochs=6, gamma=0.9, seed=0, device="cpu")
    before, _ = evaluate_policy(model, envs, 160, deterministic=False)
    after, _ = evaluate_policy(model.learn(30_000), envs, 160, deterministic=False)
    assert after > before + 10


def test_loaded_agents_play_the_official_game():
    env, returns = gymnasium.make(IDS[0], max_steps=30), {}
    for name in ("sleep", "random", "rules"):
        agent, (observation, _) = watchfloor.load_agent(name), env.reset(seed=0)
        agent.reset(0)
        steps = [(observation := (step := env.step(agent.act(observation)))[0], step[1]) for _ in range(30)]
        returns[name] = sum(reward for _, reward in steps)
    assert returns["sleep"] < -150
    assert returns["rules"] > -25
    with pytest.raises(ValueError, match="52 numbers"):
        agent.act([0] * 54)


@pytest.mark.parametrize("imports", ["watchfloor, gymnasium", "gymnasium, watchfloor"])
def test_the_ids_are_registered_whichever_is_imported_first(imports):
    code = f"import {imports}; print(gymnasium.spec('watchfloor/Cage2-v0').kwargs['rules'])"
    assert subprocess.check_output([sys.executable, "-W", "error", "-c", code], text=True) == "official\n"
