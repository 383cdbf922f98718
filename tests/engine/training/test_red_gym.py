"""`Cage2Red-v0`, in which the learner is red."""

import json
import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support import SMALL, cli

import watchfloor
from watchfloor.engine.errors import InputError

RED = "watchfloor/Cage2Red-v0"
MANUAL = (Path(__file__).parents[3] / "docs" / "your-attacker.md").read_text()
# It tries the last of its allowed actions, then the one before that, and so on, and then starts again.
ROTATING = """
seen = []

def rotating(masks, step):
    return [row.nonzero()[0][-1 - step % row.sum()] for row in masks]

def attack(view):
    seen.append(view.observations[0])
    return rotating(view.action_mask, view.step[0])
"""


def test_it_passes_gymnasiums_checker():
    check_env(gymnasium.make(RED, blue="rules", rules="thesis", scenario=SMALL, max_steps=9).unwrapped)


@pytest.mark.parametrize("blue", ["champion", "forensic", "tree"])
def test_it_is_blues_game_seen_from_the_other_side(blue, own_module):
    own_module(ROTATING)
    blues, reds = gymnasium.make("watchfloor/Cage2-v0", red="mine:attack"), gymnasium.make(RED, blue=blue)
    import mine

    agent = watchfloor.load_agent(blue)
    (observation, _), (seen, _) = blues.reset(seed=3), reds.reset(seed=3)
    total = 0
    for step in range(100):
        observation, loss, *ends, _ = blues.step(agent.act(observation, blues.unwrapped.evidence_counts()))
        assert np.array_equal(seen, mine.seen[-1])
        seen, gain, *red_ends, info = reds.step(mine.rotating([reds.unwrapped.action_masks()], step)[0])
        assert (gain, red_ends, info) == (-loss, ends, {"allowed": True})
        total += gain
    assert total > 1
    assert ends == [False, True]


def test_a_batch_plays_the_single_environments_episodes_and_then_starts_anew(own_module):
    own_module(ROTATING)
    from mine import rotating

    envs, env = gymnasium.make_vec(RED, 3, max_steps=30), gymnasium.make(RED, max_steps=30)
    first, _ = envs.reset(seed=[4, 5, 6])
    env.reset(seed=5)
    for step in range(30):
        actions = np.array(rotating(envs.action_masks(), step))
        observations, rewards, _, truncated, _ = envs.step(actions)
        observation, reward, _, ended, _ = env.step(actions[1])
        assert (observation.tolist(), reward, ended) == (observations[1].tolist(), rewards[1], truncated[1])
    assert ended
    observations, rewards, _, truncated, _ = envs.step(actions)
    assert np.array_equal(observations, first)
    assert not rewards.any()
    assert not truncated.any()


def test_an_action_that_is_not_allowed_loses_the_turn():
    env = gymnasium.make(RED, blue="sleep")
    first, _ = env.reset(seed=0)
    observation, reward, *_, info = env.step(env.unwrapped.action_names.index("Scan Op_Server0"))
    assert (observation.tolist(), reward, info) == (first.tolist(), 0, {"allowed": False})


def test_misuse_is_refused():
    envs = gymnasium.make_vec(RED, 2, blue="sleep")
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step(np.zeros(2, int))
    envs.reset()
    with pytest.raises(InputError, match="There is no action -1"):
        envs.step(np.array([0, -1]))
    with pytest.raises(InputError, match="reset at once"):
        envs.reset(options={"reset_mask": np.array([True, False])})
    with pytest.raises(InputError, match="champio"):
        gymnasium.make(RED, blue="champio")
    with pytest.raises(InputError, match="in which blue plays"):
        watchfloor.record(envs)


def test_the_manuals_learner_is_trained_and_then_plays_as_game_red(own_module):
    training, learned = (code for code in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL) if "red.zip" in code)
    exec(training.replace("100_000", "64").replace("seed=0", "seed=0, n_steps=64, n_epochs=1"), {})
    own_module(learned)
    result = cli("evaluate", "champion", "--red", "mine:attack", "--steps", 10, "--episodes", 3, "--json")
    assert json.loads(result.stdout)["cells"][0]["red"] == "mine:attack"
