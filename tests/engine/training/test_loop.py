import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import finished_run, true_state

from watchfloor.engine.agents.agent import Assessment
from watchfloor.engine.agents.scripted import BuiltInAgent
from watchfloor.engine.config.loading import load_spec
from watchfloor.engine.runs.preflight import check
from watchfloor.engine.training.callbacks import Callback
from watchfloor.engine.training.loop import Loop
from watchfloor.engine.training.rollout import AGENT, TEACHER
from watchfloor.models import ppo


class Keeper(Callback):
    def __init__(self, attends=False):
        self.rollouts, self.attends = [], attends

    def attending(self):
        return self.attends

    def played(self, rollout):
        self.rollouts.append(rollout)

    def returns(self):
        return np.concatenate([rollout.game.normalise(rollout.returns(), 32) for rollout in self.rollouts])


def run(preset, changes, keeper=None, teacher=BuiltInAgent):
    spec, game, *_ = check(load_spec(preset, {"teacher": "rules"} | changes))
    keeper = keeper or Keeper()
    Loop(spec, game, teacher=teacher(game, "rules")).run(keeper)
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

    class Spy(BuiltInAgent):
        def assess(self, view):
            views.append(np.hstack([view.observations, view.activity, view.belief, view.isolated, view.patch]))
            return super().assess(view)

    [rollout] = run("thesis-llm", {"episodes": 200, "ppo.games": 200, "ppo.epochs": 1}, teacher=Spy).rollouts
    _, first, same = np.unique(
        rollout.observations[:-1].reshape(-1, 54), axis=0, return_index=True, return_inverse=True
    )
    truth = true_state(rollout).hosts["privileged"][:-1].reshape(len(same), -1)
    assert (truth != truth[first][same]).any()
    for handed in (np.array(views), rollout.advice[:-1], rollout.probabilities):
        flat = handed.reshape(len(same), -1)
        assert np.allclose(flat, flat[first][same], atol=1e-6)


def test_guided_does_not_drop_when_its_teacher_leaves_and_then_passes_it():
    keeper = run("guided", {"episodes": 1000})
    returns = keeper.returns()
    teacher = returns[:64].mean()
    assert [rollout.first_episode for rollout in keeper.rollouts if (rollout.advised >= 0).any()] == list(
        range(1, 64, 8)
    )
    assert returns[64:164].mean() > teacher - 1.5
    assert returns[-200:].mean() > teacher + 0.5


def test_a_mask_that_never_fades_is_never_reported_as_a_handover():
    keeper = run("thesis-llm", {"guidance.0.fade": 0, "episodes": 80, "ppo.epochs": 1})
    assert {rollout.teacher_weight for rollout in keeper.rollouts} == {1}


def test_shaping_changes_what_the_learner_gets_and_not_the_raw_reward():
    guidance = [{"kind": "mask"}, {"kind": "reward_shaping"}]
    [rollout] = run("thesis-llm", {"guidance": guidance, "episodes": 8, "ppo.epochs": 1}).rollouts
    assert rollout.shaped_rewards == pytest.approx(rollout.game.normalise(rollout.rewards) + 2.5)


def test_features_show_the_agent_the_advice_for_the_state_that_it_is_in():
    [rollout] = run("thesis-llm", {"guidance": [{"kind": "features"}], "episodes": 8, "ppo.epochs": 1}).rollouts
    assert (rollout.inputs[..., :54] == rollout.observations).all()
    assert (rollout.inputs[..., 54:] == rollout.advice).all()
    assert rollout.inputs[-1, :, 54:].sum() == 8


def test_sampled_advice_follows_the_teachers_distribution():
    class Torn(BuiltInAgent):
        def assess(self, view):
            return Assessment(np.tile(np.float32([0.7, 0.3] + [0] * 76), (len(view), 1)))

    changes = {"episodes": 32, "ppo.games": 32, "ppo.epochs": 1}
    assert not run("thesis-llm", changes, teacher=Torn).rollouts[0].actions.any()
    sampled = run("thesis-llm", changes | {"advice": "sampled"}, teacher=Torn).rollouts[0].actions
    assert sampled.mean() == pytest.approx(0.3, abs=0.06)


TECHNIQUES = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["mask", "logit_mask", "reward_shaping", "features", "auxiliary_loss", "rehearsal"]),
        "hold": st.integers(0, 6),
        "every": st.just(2),
        "fade": st.sampled_from([0, 0.5, 1]),
        "decay": st.sampled_from(["linear", "factor"]),
    }
)


@given(
    st.lists(TECHNIQUES, max_size=4),
    st.sampled_from(["official", "thesis"]),
    st.sampled_from(["sampling", "new", "both"]),
)
def test_any_techniques_train_together(techniques, rules, mode):
    extras = {"mask": {"mode": mode, "by": "host"}, "rehearsal": {"steps": 2, "imagined": 4}}
    changes = {"guidance": [technique | extras.get(technique["kind"], {}) for technique in techniques]}
    changes |= {
        "episodes": 8,
        "game": {"rules": rules, "steps": 5},
        "ppo": {"games": 2, "epochs": 2, "hidden": [8], "minibatches": 2},
    }
    rollouts = run("thesis-llm", changes).rollouts
    assert rollouts[-1].probabilities.sum(axis=2) == pytest.approx(1)
    assert len(rollouts) == 4


def test_a_run_starts_from_another_agents_weights():
    source = finished_run(changes={"seed": 5})
    started, fresh = (finished_run(changes={"policy.start_from": name}) for name in (source.name, None))
    assert started.checkpoint(1)[1] == source.checkpoint(16)[1] != fresh.checkpoint(1)[1]
    misfit = finished_run(changes={"policy.start_from": source.name, "ppo.hidden": [4]})
    assert "it has ppo.hidden=[16], and this run has ppo.hidden=[4]" in misfit.status().message


def test_gamma_reaches_final_gamma_halfway_by_equal_factors_of_the_horizon(monkeypatch):
    gammas, advantages = [], ppo.generalised_advantages

    def noting(experience, values, settings):
        gammas.append(settings.gamma)
        return advantages(experience, values, settings)

    monkeypatch.setattr(ppo, "generalised_advantages", noting)
    finished_run(changes={"episodes": 32, "ppo.gamma": 0.9, "ppo.final_gamma": 0.999})
    assert gammas == pytest.approx([0.9, 0.99, 0.999, 0.999])
