"""Learning as a team on CAGE 4: the per-host network, the team critic, and each agent's own credit."""

import numpy as np
import pytest
import torch

from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.agents.trained import new_model
from watchfloor.engine.config.loading import load_spec, preset_for
from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage4 import Cage4
from watchfloor.engine.games.cage4.memory import FIRST_HOST, Flag
from watchfloor.engine.runs.preflight import game_of
from watchfloor.engine.training.callbacks import Batches
from watchfloor.engine.training.loop import Loop
from watchfloor.models.per_host import pack, unpack

GAME = Cage4()
SMALL = {"episodes": 8, "game.steps": 40, "ppo.games": 4, "ppo.minibatches": 2, "ppo.overlap": False}


def spec_with(changes=()):
    return load_spec("cage4-champion", SMALL | {"ppo.precision": "float32"} | dict(changes))


def train(changes=()):
    """Return a finished loop and its batches."""
    spec, batches = spec_with(changes), []
    teacher = None if spec.teacher == "none" else make_agent(spec.teacher, GAME, spec.llm)
    loop = Loop(spec, game_of(spec), teacher=teacher)
    loop.run(Batches(batches.append))
    return loop, batches


@pytest.fixture(scope="module")
def trained():
    return train()


def test_the_per_host_network_and_its_gradient_are_those_of_one_mlp_on_each_part(trained):
    advice = {"teacher": "rules", "guidance": [{"kind": "features"}], "ppo.shared": True, "ppo.team_critic": False}
    _, model = new_model(spec_with(advice), GAME, 1, "cpu")
    states = trained[1][-1].inputs[30]
    inputs = np.hstack([states, np.random.default_rng(0).random((len(states), len(GAME.actions)))], dtype=np.float32)
    agents, flags = unpack(states, GAME.parts.actions.shape[1])
    weights = model.actor.weights.clone().requires_grad_()

    layer = torch.tensor(flags[..., None] >> np.arange(len(Flag)) & 1).float()
    for number, block in enumerate(model.actor.blocks(weights)):
        layer = (layer.relu() if number else layer) @ block[:-1] + block[-1]
    layer = layer * torch.tensor(flags != 0)[..., None]
    table = model.action_space.table[agents]
    advised = torch.tensor(np.take_along_axis(inputs[:, states.shape[1] :], table, axis=1) * (table >= 0))
    logits = layer[..., :4].flatten(1) + advised * layer[..., 4:8].flatten(1)
    expected = torch.cat([logits, layer[..., 8:].sum(dim=1)], dim=1)

    outputs = model.actor.forward(torch.tensor(inputs))
    assert torch.allclose(outputs, expected, atol=1e-5)
    direction = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(0))
    model.actor.backward(direction)
    assert torch.allclose(model.actor.gradient, torch.autograd.grad(expected, weights, direction)[0], atol=1e-3)


def test_two_hosts_that_exchange_their_flags_exchange_their_probabilities(trained):
    loop, batches = trained
    agents, flags = unpack(batches[-1].inputs[0], GAME.parts.actions.shape[1])
    one, other = FIRST_HOST + 6, FIRST_HOST + 7
    flags[:, one] |= 1 << Flag.SHELL
    before = loop.trainer.model.assess(pack(agents, flags))[0]
    flags[:, [one, other]] = flags[:, [other, one]]
    after = loop.trainer.model.assess(pack(agents, flags))[0]
    of_one, of_other = GAME.parts.actions[agents, one], GAME.parts.actions[agents, other]
    assert not np.allclose(before, after)
    assert np.take_along_axis(after, of_other, 1) == pytest.approx(np.take_along_axis(before, of_one, 1))


@pytest.mark.parametrize("actions", ["all", "no_decoys", "useful"])
def test_an_agent_gives_probability_to_its_own_allowed_actions_and_to_no_others(actions):
    _, [batch] = train({"episodes": 4, "policy.actions": actions})
    allowed = batch.time_steps[0].action_mask & np.isin(np.arange(len(GAME.actions)), GAME.action_set(actions))
    possible = batch.probabilities > 0
    assert not (possible & ~allowed).any()
    assert (possible[0] == allowed).all() == (actions != "useful")
    assert batch.probabilities.sum(axis=2) == pytest.approx(1, abs=1e-5)


def test_a_team_critic_sees_its_own_team_and_the_policy_sees_only_its_own_row(trained):
    loop, batches = trained
    model, inputs = loop.trainer.model, batches[-1].inputs[0].copy()
    values, probabilities = model.values(inputs), model.assess(inputs)[0]
    inputs[1] = batches[-1].inputs[-1, 1]
    assert (abs(model.values(inputs) - values) > 1e-6).tolist() == [True] * 5 + [False] * 15
    assert (abs(model.assess(inputs)[0] - probabilities) > 1e-6).any(axis=1).nonzero()[0].tolist() == [1]
    logged = loop.trainer.values_at(batches[-1].inputs, np.array([0, 0]), np.array([3, 11]))
    assert logged == pytest.approx(values[[3, 11]], abs=1e-5)


def test_each_agent_is_charged_for_its_own_hosts_and_the_raw_reward_stays_the_teams(trained):
    batch = trained[1][0]
    costs = np.stack([batch.env.costs(batch.snapshot(step)).sum(axis=2) for step in range(1, batch.steps + 1)])
    by_subnet = costs.reshape(batch.steps, batch.num_envs, 9, 16).sum(axis=3)
    own = np.stack([by_subnet[..., zones].sum(axis=2) for zones in ([7], [4], [8], [5], [0, 3, 6])], axis=2)
    assert own.any()
    assert by_subnet[..., 1].any()
    assert batch.by_env(batch.shaped_rewards) == pytest.approx(-own * spec_with().reward.scale)
    assert batch.returns().tolist() == (-costs.sum(axis=(0, 2))).tolist()


def test_the_team_learns_from_its_rewards_alone():
    _, batches = train({"episodes": 160, "ppo.games": 16, "ppo.minibatches": 8, "game.steps": 60, "ppo.anneal": False})
    assert batches[-1].shaped_rewards.sum() > batches[0].shaped_rewards.sum() / 2


def agreement(technique):
    """Return the mean probability of the teacher's action, after a short training with this technique."""
    brisk = {"episodes": 24, "ppo.minibatches": 8, "ppo.actor_lr": 0.02, "ppo.anneal": False, "ppo.gamma": 0.5}
    batch = train({"teacher": "rules", "guidance": [technique], "game.steps": 30} | brisk)[1][-1]
    drawn_from = batch.probabilities if batch.masked is None else batch.masked
    return np.take_along_axis(drawn_from, batch.advised[:-1, :, None], 2)[batch.acting()[:-1]].mean()


@pytest.fixture(scope="module")
def agreement_unguided():
    return agreement({"kind": "reward_shaping", "action_bonus": 0, "host_bonus": 0})


@pytest.mark.parametrize(
    "technique",
    [
        {"kind": "mask", "mode": "both", "hold": 0, "fade": 0.1, "every": 8},
        {"kind": "logit_mask", "strength": 5},
        {"kind": "auxiliary_loss"},
        {"kind": "auxiliary_loss", "target": "distribution"},
        {"kind": "rehearsal", "steps": 30},
        {"kind": "reward_shaping", "action_bonus": 20, "host_bonus": 0},
    ],
    ids=lambda technique: "-".join(map(str, technique.values())),
)
def test_each_technique_brings_the_team_closer_to_its_teacher(technique, agreement_unguided):
    assert agreement(technique) > 1.5 * agreement_unguided


@pytest.mark.parametrize("dueling", [False, True])
def test_dqn_trains_the_per_host_network_too(dueling):
    changes = {"agent": "dqn", "episodes": 2, "dqn.hidden": [16], "dqn.dueling": dueling, "dqn.steps_per_batch": 4}
    loop, batches = train(changes)
    untrained = Loop(loop.spec, GAME).trainer.model.q.weights
    assert not torch.equal(loop.trainer.model.q.weights, untrained)
    assert not batches[-1].probabilities[:, ~batches[-1].time_steps[0].action_mask].any()


@pytest.mark.parametrize(
    ("preset", "changes", "cause"),
    [
        ("champion", {"policy.network": "per-host"}, "per-host is for CAGE 3 and CAGE 4"),
        ("champion", {"reward.credit": "own"}, "not shared out"),
        ("guided", {"ppo.team_critic": True}, "only one agent"),
        ("cage4-champion", {"ppo.shared": True, "ppo.team_critic": True}, "a critic of its own"),
        ("cage4-champion", {"reward.function": "mine:reward", "reward.credit": "own"}, "cannot both be set"),
        ("cage4-champion", {"game.steps": 1001}, "at most 1,000 steps"),
        ("cage4-guided", {"guidance": [{"kind": "features", "encoding": "float"}]}, "Use one_hot"),
    ],
)
def test_settings_that_cannot_apply_are_refused(preset, changes, cause):
    with pytest.raises(InputError, match=cause):
        game_of(load_spec(preset, changes))


def test_a_reward_function_takes_the_place_of_a_presets_credit():
    assert load_spec("cage4-champion", {"reward.scale": 1}).reward.credit == "own"
    assert load_spec("cage4-champion", {"reward": {"function": "mine:reward"}}).reward.credit == "team"


def test_a_preset_stands_for_its_own_version_on_cage_4():
    assert preset_for("Guided", {"game": "CAGE4"}) == "cage4-guided"
    assert preset_for("champion", {"game.name": "cage4"}) == "cage4-champion"
    assert preset_for("champion", {"game": "cage2"}) == "champion"
    assert preset_for("double-dqn", {"game": "cage4"}) == "double-dqn"
