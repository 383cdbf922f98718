import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from watchfloor.models import checkpoint
from watchfloor.models.guidance import Guidance
from watchfloor.models.networks import Network, Optimiser
from watchfloor.models.ppo import PPO, ActorCritic, Experience, generalised_advantages
from watchfloor.models.settings import PPOSettings

ALONE = Guidance((), 0)


def as_module(network):
    layers = []
    for weight, bias in network.layers:
        linear = torch.nn.Linear(*weight.shape)
        linear.load_state_dict({"weight": weight.T, "bias": bias})
        layers += [linear, torch.nn.ReLU()]
    return torch.nn.Sequential(*layers[:-1])


@given(st.lists(st.integers(1, 9), min_size=2, max_size=4), st.integers(0, 99))
def test_the_network_trains_as_autograd_and_torchs_adam_would(sizes, seed):
    generator = torch.Generator().manual_seed(seed)
    ours = Network(sizes, generator)
    theirs = as_module(ours)
    optimiser, adam = Optimiser(ours, 0.01, 0.5), torch.optim.Adam(theirs.parameters(), 0.01)
    inputs = torch.randn(7, sizes[0], generator=generator)
    for _ in range(3):
        optimiser.step(2 * (ours(inputs) - 1))
        adam.zero_grad()
        (theirs(inputs) - 1).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        adam.step()
    assert torch.allclose(ours(inputs), theirs(inputs), atol=1e-4)


def test_advantages_follow_the_formula():
    rewards, values = np.array([[1.0], [2.0], [3.0]]), np.array([[1], [0], [2], [4]], np.float32)

    def advantages(sampled=(True,) * 3, **changes):
        settings = PPOSettings(gamma=0.5, gae_lambda=0.5, **changes)
        return generalised_advantages(rewards, values, np.array(sampled)[:, None], settings)[:, 0].tolist()

    # The errors are 0, 3 and 3; without a value at the cut-off the last is 1.
    assert advantages() == [0.9375, 3.75, 3]
    assert advantages(bootstrap=False) == [0.8125, 3.25, 1]
    assert advantages(sampled=(True, False, True)) == [0, 0, 3]


def identity_game(model, rng):
    """The reward is for naming the lit input."""
    lit = rng.integers(4, size=(9, 8))
    observations = np.eye(4, dtype=np.float32)[lit]
    totals = model.probabilities(observations[:-1].reshape(-1, 4)).cumsum(axis=1).reshape(8, 8, 4)
    actions = (totals[..., :-1] < rng.random((8, 8, 1))).sum(axis=-1)
    return Experience(observations, actions, (actions == lit[:-1]) * 1.0, np.ones((8, 8), bool), None)


@pytest.mark.parametrize("minibatches", [1, 3])
def test_it_learns_a_toy_game(minibatches):
    model, rng = ActorCritic(4, 4, (16,)), np.random.default_rng(0)
    ppo = PPO(model, PPOSettings(epochs=8, minibatches=minibatches, actor_lr=0.01, critic_lr=0.02, gamma=0), 0)
    for _ in range(30):
        ppo.update(identity_game(model, rng), ALONE)
    assert model.probabilities(np.eye(4)).diagonal().min() > 0.9
    assert model.values(np.eye(4)) == pytest.approx(1, abs=0.15)


def test_an_operators_move_has_no_effect_on_the_update():
    def weights_after(action, reward, steered):
        model = ActorCritic(4, 4, (16,))
        experience = identity_game(model, np.random.default_rng(0))
        experience.actions[3, 0], experience.rewards[3, 0], experience.sampled[3, 0] = action, reward, not steered
        report = PPO(model, PPOSettings(epochs=3), 0).update(experience, ALONE)
        assert report.samples == 64 - steered
        return torch.cat([model.actor.weights, model.critic.weights])

    assert torch.equal(weights_after(0, 50, steered=True), weights_after(1, -50, steered=True))
    assert not torch.equal(weights_after(0, 50, steered=False), weights_after(1, -50, steered=False))


def test_a_checkpoint_restores_the_weights_and_refuses_damage():
    saved, loaded = ActorCritic(4, 3, (5,), seed=1), ActorCritic(4, 3, (5,), seed=2)
    weights, checksum = checkpoint.save(saved)
    checkpoint.load(loaded, weights, checksum)
    assert torch.equal(saved.actor.weights, loaded.actor.weights)
    with pytest.raises(ValueError, match="checksum"):
        checkpoint.load(loaded, weights[:-1] + b"x", checksum)
    with pytest.raises(ValueError, match="shape"):
        checkpoint.load(ActorCritic(5, 3, (5,)), weights, checksum)
    saved.critic.weights[0] = torch.nan
    with pytest.raises(ValueError, match="finite"):
        checkpoint.load(loaded, *checkpoint.save(saved))
