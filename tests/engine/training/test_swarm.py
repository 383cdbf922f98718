"""Learning in CAGE 3, where drones drop out and come back, and where red can end an episode."""

import numpy as np
import pytest

from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.config.loading import load_spec
from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage3.terms import DRONES, REMOVE, RETAKE, SLEEP, Cause
from watchfloor.engine.runs.preflight import check, game_of
from watchfloor.engine.training.callbacks import Batches
from watchfloor.engine.training.loop import Loop
from watchfloor.engine.training.trainer import _experience
from watchfloor.models.action_space import ActionSpace
from watchfloor.models.ppo import generalised_advantages

SMALL = {"episodes": 4, "game.steps": 40, "ppo.games": 2, "ppo.minibatches": 2, "ppo.precision": "float32"}


def train(changes=(), preset="cage3-champion", teacher=None):
    """Return a finished loop and its batches."""
    spec, batches = load_spec(preset, SMALL | dict(changes)), []
    game = game_of(spec)
    if teacher or spec.teacher != "none":
        teacher = make_agent(teacher or spec.teacher, game, spec.llm)
    loop = Loop(spec, game, teacher=teacher)
    loop.run(Batches(batches.append))
    return loop, batches


def test_a_lost_drone_gives_no_sample_and_its_last_action_answers_for_what_follows_up_to_a_wipe_out():
    """The teacher's mask makes the swarm sleep, so that red overruns it."""
    asleep = {"teacher": "rules", "guidance": [{"kind": "mask"}], "game.steps": 500, "episodes": 3, "ppo.games": 3}
    loop, [batch] = train(asleep | {"ppo.epochs": 0, "ppo.gamma": 0.9, "ppo.gae_lambda": 1}, teacher="sleep")
    experience = _experience(batch, loop.spec, loop.spec.guidance_after(0, loop.game))
    held = batch.observations[:-1, :, 40:].any(axis=2)
    assert (experience.decisions == held & batch.live()[:-1]).all()
    env = int(batch.lengths().argmin())
    length, rows = batch.lengths()[env], batch.rows_of(env)
    assert length < batch.steps
    assert batch.shaped_rewards[length - 1, rows] == pytest.approx(loop.spec.reward.floor * loop.spec.reward.scale)
    # Nothing is expected after a wipe-out, however much the critic makes of that state.
    values = np.full((batch.steps + 1, batch.rows), 5, np.float32)
    returns = generalised_advantages(experience, values, loop.spec.ppo) + 5
    for row in range(rows.start, rows.stop):
        last = np.flatnonzero(held[:length, row])[-1]
        later = batch.shaped_rewards[last:length, row]
        assert returns[last, row] == pytest.approx(later @ 0.9 ** np.arange(len(later)))


def test_a_drone_that_comes_back_is_learned_from_again_and_no_route_is_not_charged():
    loop, [batch] = train({"episodes": 2, "game.steps": 150})
    decisions = _experience(batch, loop.spec, loop.spec.guidance_after(0, loop.game)).decisions
    assert (~decisions[:-1] & decisions[1:]).any()
    assert (batch.actions[~decisions] == SLEEP).all()
    costs = np.stack([batch.env.costs(batch.snapshot(step)).sum(axis=1) for step in range(1, batch.steps + 1)])
    assert costs[..., Cause.NO_ROUTE].any()
    charged = (costs.sum(axis=2) - costs[..., Cause.NO_ROUTE]).repeat(DRONES, axis=1)
    assert batch.shaped_rewards == pytest.approx(-loop.spec.reward.scale * charged)
    assert batch.returns().tolist() == (-costs.sum(axis=(0, 2))).tolist()


def test_the_swarm_learns_from_its_rewards_alone():
    """One outbreak can double a batch's cost, so the end is judged by its median."""
    learning = {"episodes": 360, "ppo.games": 12, "ppo.minibatches": 4, "ppo.anneal": False}
    _, batches = train(learning | {"game.steps": 60, "game.retake_bug": False})
    costs = [-batch.shaped_rewards.sum() for batch in batches]
    assert np.median(costs[-10:]) < 0.7 * np.mean(costs[:3])


@pytest.mark.parametrize("network", ["per-host", "mlp"])
@pytest.mark.parametrize("kind", ["mask", "logit_mask", "reward_shaping", "features", "auxiliary_loss", "rehearsal"])
def test_every_guidance_technique_changes_what_is_learned(kind, network):
    guided = {"teacher": "rules", "episodes": 2, "game.steps": 12, "policy.network": network}
    technique = {"kind": kind} | ({"steps": 3} if kind == "rehearsal" else {})
    [(_, [batch]), (_, [alone])] = runs = [train(guided | {"guidance": each}) for each in ([technique], [])]
    learned, unguided = (each.trainer.model.actor.weights for each, _ in runs)
    assert learned.isfinite().all()
    if kind == "features":
        shown = batch.inputs[..., -56:]
        assert (shown.sum(axis=2) == 1).all()
        assert (shown.argmax(axis=2) == batch.advised)[:-1].all()
    else:
        assert not learned.equal(unguided)
    if kind == "mask":
        assert (batch.actions == batch.advised[:-1])[batch.acting()[:-1]].all()
        assert (alone.actions == SLEEP).any()


def test_the_guided_preset_takes_over_the_teachers_play():
    changes = {"teacher": "rules", "episodes": 18, "game.steps": 80, "guidance.1.steps": 60, "guidance.1.batch": 512}
    _, batches = train(changes, "cage3-guided")
    assert batches[-1].teacher_weight == 0
    actions, observations = batches[-1].actions, batches[-1].observations[:-1]
    assert np.mean(actions == REMOVE) > 0.85
    steps, rows = np.nonzero((actions < DRONES) & batches[-1].acting()[:-1])
    targets = rows - rows % DRONES + actions[steps, rows]
    assert np.count_nonzero(~observations[steps, targets, 40:].any(axis=1)) >= 5  # these Retakes were of lost drones


def test_an_action_that_is_ruled_out_counts_as_sleep_and_not_as_the_first_retake():
    space = ActionSpace(56, mask_size=56, idle=SLEEP)
    ruled_out = (np.arange(56) < DRONES)[None].astype(np.float32)
    assert space.columns(np.array([RETAKE + 3]), ruled_out).tolist() == [SLEEP]
    assert space.narrow(np.eye(56, dtype=np.float32)[[RETAKE + 3]], ruled_out).argmax() == SLEEP


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward.without": ["noroute"]}, "no cost 'noroute'.*no_route"),
        ({"reward.function": "mine:reward", "reward.without": ["no_route"]}, "cannot both be set"),
        ({"policy.actions": "no_decoys"}, "no set 'no_decoys'"),
    ],
)
def test_settings_that_cannot_apply_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        check(load_spec("cage3-champion", changes))
