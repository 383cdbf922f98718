"""The keywords that give an outside learner the features, masks, costs and pictures of any game."""

import pickle

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_util import make_vec_env
from toy_game import Toy

import watchfloor
from watchfloor.engine.games import GameSettings
from watchfloor.engine.games.adapter import Adapter
from watchfloor.engine.protocols import TimeStep

ID = "watchfloor/Cage2-v0"
KEYWORDS = {"champion": {"memory": True, "actions": "useful"}, "forensic": {"evidence": True, "actions": "useful"}}
EVERYTHING = {"memory": True, "evidence": True, "actions": "useful", "costs": True, "render_mode": "ansi"}


@pytest.mark.parametrize("name", KEYWORDS)
def test_the_keywords_give_just_the_inputs_of_a_shipped_agent(name):
    agent = watchfloor.load_agent(name)
    plain, fitted = (gymnasium.make_vec(ID, 8, red="mixed", **keywords) for keywords in ({}, KEYWORDS[name]))
    observations, features = plain.reset(seed=0)[0], fitted.reset(seed=0)[0]
    view = agent.game.make_view(TimeStep.of(observations, evidence=plain.evidence_counts()))
    for _ in range(40):
        inputs = np.hstack([~fitted.action_masks(), features])
        np.testing.assert_equal(inputs, agent.inputs(view))
        actions = agent.advise(view).argmax(axis=1)
        observations, rewards, *_ = plain.step(actions)
        features, same, *_ = fitted.step(np.array([fitted.action_names.index(plain.action_names[a]) for a in actions]))
        assert (rewards == same).all()
        assert features in fitted.observation_space
        view = view.after(actions, TimeStep.of(observations, evidence=plain.evidence_counts()))
    assert 0 < fitted.action_masks().mean() < 1


@pytest.mark.parametrize("name", [ID, "watchfloor/Cage2Thesis-v0"])
def test_episodes_that_start_at_different_times_each_have_their_own_memory(name):
    """The control is a batch of single environments, each of which has one view and one episode."""
    native, singles = (gymnasium.make_vec(name, 3, mode, max_steps=12, **EVERYTHING) for mode in (None, "sync"))
    native.action_space.seed(0)
    for mask in ([1, 1, 1], [0, 1, 0], [1, 0, 0], [0, 1, 1], [1, 0, 0]):
        resets = [
            envs.reset(seed=[1, 2, 3], options={"reset_mask": np.array(mask, bool)}) for envs in (native, singles)
        ]
        np.testing.assert_equal(resets[0][0], resets[1][0])
        for actions in (native.action_space.sample() for _ in range(4)):
            np.testing.assert_equal(native.step(actions), singles.step(actions))
            np.testing.assert_equal(native.action_masks(), np.array(singles.call("action_masks")))
            assert native.render() == singles.render()


def test_a_batch_forgets_an_episode_when_the_next_starts():
    envs = gymnasium.make_vec(ID, 2, max_steps=10, **EVERYTHING)
    first, allowed = envs.reset(seed=0)[0], envs.action_masks()
    steps = [envs.step(np.array([5, 40])) for _ in range(11)]
    assert (steps[9][0] != first).any()
    np.testing.assert_equal((steps[10][0], envs.action_masks()), (first, allowed))
    assert not steps[10][4]["costs"].any()


@pytest.mark.filterwarnings("error")
def test_an_environment_with_every_keyword_passes_the_checker_and_can_be_copied():
    env = gymnasium.make(ID, **EVERYTHING)
    check_env(env.unwrapped)
    env.reset(seed=0)
    for action in range(20):
        env.step(action)
    buffers = []
    twin = pickle.loads(pickle.dumps(env, 5, buffer_callback=buffers.append), buffers=map(bytes, buffers))
    np.testing.assert_equal(twin.step(3), env.step(3))


def test_costs_add_up_and_the_picture_shows_the_step():
    env = gymnasium.make(ID, costs=True, render_mode="ansi")
    env.reset(seed=0)
    assert "just started" in env.render()
    for _ in range(20):
        env.step(0)
    _, reward, _, _, info = env.step(env.unwrapped.action_names.index("Restore User1"))
    assert info["costs"].sum() == pytest.approx(-reward)
    assert info["costs"][env.unwrapped.host_names.index("User1"), env.unwrapped.cost_causes.index("restore")] == 1
    lines = env.render().splitlines()
    assert lines[:3] == [f"Step 21 cost {-reward:g}.", "blue: Restore User1", "red: impact Op_Server0"]
    assert "privileged" in next(line for line in lines if line.startswith("Op_Server0"))


@pytest.mark.filterwarnings("error")
def test_maskable_ppo_finds_the_mask_by_itself():
    torch.set_num_threads(1)
    model = MaskablePPO("MlpPolicy", make_vec_env(ID, 2, env_kwargs=KEYWORDS["champion"]), n_steps=64, n_epochs=1)
    buffer = model.learn(128).rollout_buffer
    assert buffer.action_masks.mean() < 0.9
    assert np.take_along_axis(buffer.action_masks, buffer.actions.astype(int), axis=1).all()


@pytest.mark.parametrize(
    ("keywords", "cure"),
    [({"actions": "usefull"}, "'useful'"), ({"memory": "yes"}, "memory: give"), ({"costs": 2}, "costs: give")],
)
def test_a_bad_keyword_names_its_cure(keywords, cure):
    with pytest.raises(ValueError, match=cure):
        gymnasium.make(ID, **keywords)


@pytest.mark.parametrize("action", [-1, 100, 0.5])
def test_an_action_outside_a_smaller_set_is_refused(action):
    env = gymnasium.make(ID, actions="useful").unwrapped
    env.reset()
    with pytest.raises(ValueError, match=f"from 0 to {env.action_space.n - 1}"):
        env.step(action)


def test_the_adapter_serves_a_game_of_several_agents_with_its_own_mask():
    game, settings = Toy(), GameSettings("toy", "burglar", 12)
    env = game.make_env(2, "burglar", 12)
    with pytest.raises(ValueError, match="memory: there are no features"):
        Adapter(env, game, settings, None, 2, memory=True)
    adapter = Adapter(env, game, settings, None, 2, render_mode="ansi")
    adapter._started(env.reset(np.array([1, 2])))
    actions = np.array([5, 0, 0, 7])
    adapter._stepped(actions, time_step := env.step(actions))
    np.testing.assert_equal(adapter._masks(), time_step.action_mask)
    assert "north: Sleep\nsouth: Restore Desk" in adapter._pictures()[1]
