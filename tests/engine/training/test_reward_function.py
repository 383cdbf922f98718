"""`reward.function`: what it is shown, how it combines with the other settings, and what is refused."""

import sys

import numpy as np
import pytest
import toy_game  # noqa: F401 - it registers the game
from support import cli, finished_run, query, resumed, stopping_after, story

REWARDS = """
import numpy as np

def same(step):
    return step.reward

def from_costs(step):
    return -sum(step.costs.values()).sum(axis=1)

def restores_are_free(step):
    return step.reward + step.costs["restore"].sum(axis=1)

def countdown(step):
    return np.full(step.num_envs, -step.number)

def by_agent(step):
    return np.tile([1, 10], (step.num_envs, 1)) * np.where(step.live, 1, np.nan)

def sessions_lost(step):
    return (step.hosts_before["access"] - step.hosts["access"]).sum(axis=1)

def vandal(step):
    reward = step.reward.copy()
    for array in (step.reward, step.actions, step.acting, step.live, *step.costs.values(), *step.hosts.values()):
        array[:] = 0
    return reward

def scalar(step):
    return 1.0

def by_host(step):
    return step.costs["restore"]

def nothing(step):
    step.reward

def late_nan(step):
    return np.where(np.arange(step.num_envs) * step.number == 7, np.nan, 0)

def huge(step):
    return np.full(step.num_envs, 1e300)

def broken(step):
    return step.costs["restores"]

class Class:
    pass
"""
RAW = {"reward.base": "raw", "teacher": "none"}


@pytest.fixture(autouse=True)
def rewards(own_module):
    own_module(REWARDS)


def with_function(name, changes=None):
    return finished_run(changes={"reward.function": f"mine:{name}"} | (changes or {}))


@pytest.mark.parametrize(("name", "game"), [("same", "cage2-thesis"), ("vandal", "cage2-thesis"), ("same", "toy")])
def test_a_function_that_returns_the_raw_reward_changes_nothing(name, game):
    changes = {"game": game, "teacher": "none"}
    assert story(with_function(name, changes)) == story(finished_run(changes=changes))


@pytest.mark.parametrize("game", ["cage2", "toy"])
def test_the_itemised_costs_add_up_to_the_raw_reward(game):
    run = with_function("from_costs", RAW | {"game": game})
    raw, shaped = zip(*query(run, "SELECT raw_return, shaped_return FROM episodes"), strict=True)
    assert min(raw) < 0
    assert shaped == pytest.approx(raw)


def test_the_learner_gets_the_functions_reward_and_the_log_keeps_the_raw_one():
    own, usual = with_function("restores_are_free", RAW), finished_run(changes=RAW)
    first_batch = "SELECT raw_return FROM episodes WHERE episode <= 8"
    assert query(own, first_batch) == query(usual, first_batch)
    assert own.checkpoint(16) != usual.checkpoint(16)
    gains = query(own, "SELECT DISTINCT action LIKE 'Restore%', round(shaped_reward - reward, 6) FROM steps")
    assert sorted(gains) == [(0, 0), (1, 1)]


def test_the_floor_the_base_the_scale_and_a_teachers_bonus_apply_to_its_result_in_that_order():
    shaping = {"guidance": [{"kind": "reward_shaping", "hold": 100}], "episodes": 8}
    run = with_function("countdown", shaping | {"reward.floor": -3, "reward.scale": 2})
    plain = finished_run(changes=shaping | {"reward.base": "raw"})
    bonus = np.ravel(query(plain, "SELECT shaped_reward - reward FROM steps"))
    steps, shaped = np.array(query(run, "SELECT step, shaped_reward FROM steps")).T
    assert bonus.any()
    assert shaped == pytest.approx(2 * run.header.game.normalise(np.maximum(-steps, -3)) + bonus)


def test_each_agent_can_have_a_reward_of_its_own_and_one_that_is_out_is_not_asked():
    run = with_function("by_agent", RAW | {"game": "toy"})
    assert sorted(query(run, "SELECT DISTINCT agent, shaped_reward FROM steps")) == [("north", 1), ("south", 10)]
    assert query(run, "SELECT count(*) FROM steps")[0][0] < 16 * 2 * 12


def test_a_difference_of_host_states_can_be_negative():
    run = with_function("sessions_lost", RAW)
    lowest, highest = query(run, "SELECT min(shaped_reward), max(shaped_reward) FROM steps")[0]
    assert -4 <= lowest < 0 < highest <= 4


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        ("mine:scalar", "in the shape [8], or for each agent in each, in the shape [8, 1]. It returned the shape []."),
        ("mine:by_host", "It returned the shape [8, 13]."),
        ("mine:nothing", "must return an array of numbers, not NoneType"),
        ("mine:late_nan", "returned nan at step 1, for environment 7"),
        ("mine:huge", "A reward must be finite"),
        ("mine:broken", "mine.py, line 44: KeyError: \"There is no 'restores'. Did you mean 'restore'?"),
        ("mine:Class", "must be a function that takes the step"),
        ("mine:missing", "mine:missing cannot be imported"),
        ("mine.py", "as module:attribute"),
    ],
)
def test_a_bad_function_is_refused_with_the_cause(function, complaint):
    result = cli("train", "thesis-baseline", "--headless", "--episodes", 8, "--set", f"reward.function={function}")
    assert result.exit_code
    assert complaint in " ".join(result.stderr.split())
    assert "watchfloor resume" not in result.output  # it would refuse the mended code


def test_a_stored_run_calls_its_function_only_when_it_is_named_and_unchanged(own_module, monkeypatch):
    whole = with_function("restores_are_free")
    stopping_after(monkeypatch, 40)
    run = with_function("restores_are_free")
    own_module(REWARDS + "# edited")
    assert "--trust mine:restores_are_free" in cli("resume", run.name, "--headless").stderr
    branch = "branch", run.name, "--step", "1:2", "--action", "Remove User1", "--headless"
    assert "--trust mine:restores_are_free" in cli(*branch).stderr
    assert cli("evaluate", run.name, "--episodes", 1, "--steps", 3).exit_code == 0
    assert "mine" not in sys.modules
    assert "has changed" in cli("resume", run.name, "--headless", "--trust", "mine:restores_are_free").stderr
    assert "mine:restores_are_free has changed" in cli(*branch, "--trust", "mine:restores_are_free").stderr
    own_module(REWARDS)
    assert story(resumed(run, named=["mine:restores_are_free"])) == story(whole)
    result = cli(*branch, "--trust", "mine:restores_are_free")
    assert (result.exit_code, "has changed" in result.stderr) == (0, False)


def test_a_branch_warns_of_an_attacker_that_was_edited(own_module):
    own_module(source := "def attack(view):\n    return view.action_mask\n")
    run = finished_run(changes={"game.red": "mine:attack", "agent": "rules", "episodes": 1})
    own_module(source + "# edited")
    result = cli(
        "branch", run.name, "--step", "1:2", "--action", "Remove User1", "--headless", "--trust", "mine:attack"
    )
    assert (result.exit_code, "mine:attack has changed" in result.stderr) == (0, True)
