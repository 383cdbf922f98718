import numpy as np
import pytest

from watchfloor.engine.preflight import check
from watchfloor.engine.rollout import AGENT, TEACHER
from watchfloor.engine.session import Observer, Session
from watchfloor.engine.sim.game import normalise
from watchfloor.engine.spec import load_spec
from watchfloor.engine.teachers.rules import RulesTeacher


class Keeper(Observer):
    def __init__(self, attends=False):
        self.rollouts, self.attends = [], attends

    def attending(self):
        return self.attends

    def played(self, rollout):
        self.rollouts.append(rollout)

    def returns(self):
        return normalise(np.concatenate([rollout.rewards.sum(axis=0) for rollout in self.rollouts]), 32)


def run(preset, changes, keeper=None, teacher=RulesTeacher):
    spec, game = check(load_spec(preset, {"teacher": "rules"} | changes))
    keeper = keeper or Keeper()
    Session(spec, game, {"rules": teacher(game)}).run(keeper)
    return keeper


def test_the_baseline_learns_the_thesis_game_from_random_play():
    returns = run("thesis-baseline", {"episodes": 160}).returns()
    assert returns[:16].mean() < 35
    assert returns[-40:].mean() > 40


def test_guidance_leaves_the_agent_near_its_teacher_and_the_teacher_is_then_left_alone():
    keeper = run("thesis-llm", {"episodes": 96})
    assert keeper.returns()[:32].mean() > 73
    assert keeper.returns()[56:].mean() > 60
    assert [(rollout.advised[:-1] >= 0).mean() for rollout in keeper.rollouts] == [1] * 7 + [0] * 5


def test_a_seed_repeats_a_run_whether_or_not_someone_watches():
    changes = {"episodes": 76, "ppo.epochs": 2}
    first, watched = run("thesis-llm", changes).returns(), run("thesis-llm", changes, Keeper(attends=True)).returns()
    assert len(first) == 76
    assert (first == watched).all()
    assert (first != run("thesis-llm", changes | {"seed": 1}).returns()).any()


def test_actions_follow_the_masked_distribution_and_are_credited_to_whoever_chose():
    soft = [{"kind": "mask", "hold": 0, "fade": 0.02}]
    [rollout] = run("thesis-llm", {"guidance": soft, "episodes": 500, "ppo.games": 500, "ppo.epochs": 1}).rollouts
    expected = np.take_along_axis(rollout.masked, rollout.advised[:-1, :, None], axis=2).mean()
    assert 0.2 < expected < 0.6
    assert (rollout.actions == rollout.advised[:-1]).mean() == pytest.approx(expected, abs=0.015)
    assert (rollout.actions == rollout.proposed)[rollout.chosen_by == AGENT].all()
    assert ((rollout.actions == rollout.advised[:-1]) & (rollout.actions != rollout.proposed))[
        rollout.chosen_by == TEACHER
    ].all()


def test_teacher_and_agent_see_only_what_blue_can_know():
    """Wherever two games look the same to blue, they get the same view, advice and policy, whatever the truth."""
    views = []

    class Spy(RulesTeacher):
        def advise(self, view):
            views.append(np.hstack(view))
            return super().advise(view)

    [rollout] = run("thesis-llm", {"episodes": 200, "ppo.games": 200, "ppo.epochs": 1}, teacher=Spy).rollouts
    _, first, same = np.unique(
        rollout.observations[:-1].reshape(-1, 54), axis=0, return_index=True, return_inverse=True
    )
    truth = rollout.hosts["priv"][:-1].reshape(len(same), -1)
    assert (truth != truth[first][same]).any()
    for given in (np.array(views), rollout.advice[:-1], rollout.probabilities):
        flat = given.reshape(len(same), -1)
        assert np.allclose(flat, flat[first][same], atol=1e-6)
