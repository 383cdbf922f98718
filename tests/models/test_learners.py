from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from watchfloor.models import checkpoint
from watchfloor.models.action_space import ActionSpace
from watchfloor.models.actor_critic import ActorCritic
from watchfloor.models.behaviour_cloning import BehaviourCloner
from watchfloor.models.dagger import DAgger
from watchfloor.models.dqn import DQN, QNetwork, transitions
from watchfloor.models.guidance import Guidance
from watchfloor.models.guidance.techniques import AuxiliaryLoss, LogitMask, Mask
from watchfloor.models.learning import Experience
from watchfloor.models.losses import cross_entropy, gradient_of
from watchfloor.models.modules import ModuleNetwork, adapt
from watchfloor.models.networks import MLP
from watchfloor.models.optimisers import SOAP, Adam
from watchfloor.models.ppo import PPO, generalised_advantages
from watchfloor.models.settings import DAggerSettings, DQNSettings, Handover, Phase, PPOSettings

ALONE = Guidance((), 0, np.arange(4))


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """Train on one thread, as a run does by default. On networks this small, more threads only wait for each other."""
    torch.set_num_threads(1)


def actor_critic(inputs, actions, hidden, seed=0, **settings):
    return ActorCritic(inputs, ActionSpace(actions), PPOSettings(hidden, **settings), seed)


def q_network(inputs, actions, hidden):
    return QNetwork(inputs, ActionSpace(actions), DQNSettings(hidden))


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
    ours = MLP(sizes, generator)
    theirs = as_module(ours)
    optimiser, adam = Adam(ours, 0.5), torch.optim.Adam(theirs.parameters(), 0.01)
    inputs = torch.randn(7, sizes[0], generator=generator)
    for _ in range(3):
        optimiser.step(2 * (ours.forward(inputs).detach() - 1), 0.01)
        adam.zero_grad()
        (theirs(inputs) - 1).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        adam.step()
    assert torch.allclose(ours(inputs), theirs(inputs), atol=1e-4)


@pytest.mark.parametrize("kind", ["mlp", "module"])
def test_bfloat16_rounds_only_the_training_step_and_padding_adds_no_gradient(kind):
    generator = torch.Generator().manual_seed(0)
    exact = MLP((30, 20, 5), generator)
    if kind == "module":
        exact = ModuleNetwork(as_module(exact), 30, 5)
    rounded = exact.copy()
    rounded.train_in(torch.bfloat16)
    inputs = torch.rand(129, 30, generator=generator)  # the MLP pads these to 136 rows
    for network in (exact, rounded):
        network.weights.mul_(2)
        network.backward(network.forward(inputs).detach() + 1)
    assert 1e-4 < (rounded.gradient - exact.gradient).norm() / exact.gradient.norm() < 0.02
    assert torch.equal(rounded(inputs), exact(inputs))


def test_a_network_that_trains_in_bfloat16_plays_a_large_batch_in_float32_on_its_latest_weights():
    network = MLP((200, 60, 5), torch.Generator().manual_seed(0))
    network.train_in(torch.bfloat16)
    inputs = torch.randn(128, 210, generator=torch.Generator())[:, 10:]
    for _ in range(2):
        assert torch.allclose(network(inputs), as_module(network)(inputs), atol=1e-5)
        network.weights.mul_(2)


def one_row(rewards, **masks):
    """Return one row's episode of action 0, in which each step lights an input of its own."""
    steps = len(rewards)
    return Experience(
        np.eye(steps + 1, dtype=np.float32)[:, None],
        np.zeros((steps, 1), int),
        np.array(rewards, float)[:, None],
        np.ones((steps, 1), bool),
        np.zeros((steps, 1, 4), np.float32),
        np.zeros((steps, 1), int),
        np.full((steps, 1), 0.25, np.float32),
    )._replace(**{name: np.array(mask, bool)[:, None] for name, mask in masks.items()})


def test_advantages_follow_the_formula():
    values = np.array([[1], [0], [2], [4]], np.float32)

    def advantages(bootstrap=True, **masks):
        settings = PPOSettings(gamma=0.5, gae_lambda=0.5, bootstrap=bootstrap)
        return generalised_advantages(one_row([1, 2, 3], **masks), values, settings)[:, 0].tolist()

    # The errors are 0, 3 and 3; without a value at the cut-off the last is 1.
    assert advantages() == [0.9375, 3.75, 3]
    assert advantages(bootstrap=False) == [0.8125, 3.25, 1]
    assert advantages(sampled=(True, False, True)) == [0, 0, 3]
    assert advantages(acting=(True, False, False)) == [0.9375, 3.75, 3]
    assert advantages(terminated=(False, False, True)) == [0.8125, 3.25, 1]
    # An episode of two steps: its second error is 3 with a value at the end, and 2 without.
    two_steps = True, True, False
    assert advantages(live=two_steps) == [0.75, 3, 0]
    assert advantages(live=two_steps, bootstrap=False) == [0.5, 2, 0]
    assert advantages(live=two_steps, terminated=(False, True, False)) == [0.5, 2, 0]


def identity_game(model, rng):
    """The reward is for naming the lit input."""
    lit = rng.integers(4, size=(9, 8))
    observations = np.eye(4, dtype=np.float32)[lit]
    probabilities, values = model.assess(observations[:-1].reshape(-1, 4))
    probabilities = probabilities.reshape(8, 8, 4)
    actions = (probabilities.cumsum(axis=2)[..., :-1] < rng.random((8, 8, 1))).sum(axis=-1)
    return Experience(
        observations,
        actions,
        rewards=(actions == lit[:-1]).astype(float),
        sampled=np.ones((8, 8), bool),
        advice=observations[:-1],
        advised=lit[:-1],
        probabilities=np.take_along_axis(probabilities, actions[..., None], axis=2)[..., 0],
        values=None if values is None else values.reshape(8, 8),
    )


@pytest.mark.parametrize(
    "changes", [{}, {"minibatches": 3}, {"shared": True}, {"shared": True, "optimiser": "soap", "minibatches": 2}]
)
def test_it_learns_a_toy_game(changes):
    model, rng = actor_critic(4, 4, (16,), **changes), np.random.default_rng(0)
    ppo = PPO(model, PPOSettings(epochs=8, actor_lr=0.01, critic_lr=0.02, gamma=0, **changes), Handover(), 0)
    for _ in range(30):
        ppo.update(identity_game(model, rng), ALONE)
    assert model.assess(np.eye(4))[0].diagonal().min() > 0.9
    assert model.values(np.eye(4)) == pytest.approx(1, abs=0.15)


def test_an_operators_move_has_no_effect_on_the_update():
    def weights_after(action, reward, steered):
        model = actor_critic(4, 4, (16,))
        experience = identity_game(model, np.random.default_rng(0))
        experience.actions[3, 0], experience.rewards[3, 0], experience.sampled[3, 0] = action, reward, not steered
        report = PPO(model, PPOSettings(epochs=3), Handover(), 0).update(experience, ALONE)
        assert report.samples == 64 - steered
        return torch.cat([model.actor.weights, model.critic.weights])

    assert torch.equal(weights_after(0, 50, steered=True), weights_after(1, -50, steered=True))
    assert not torch.equal(weights_after(0, 50, steered=False), weights_after(1, -50, steered=False))


def test_a_checkpoint_restores_the_weights_and_refuses_damage():
    saved, loaded = actor_critic(4, 3, (5,), seed=1), actor_critic(4, 3, (5,), seed=2)
    weights, checksum = checkpoint.save(saved.networks)
    checkpoint.load(loaded.networks, weights, checksum)
    assert torch.equal(saved.actor.weights, loaded.actor.weights)
    with pytest.raises(ValueError, match="checksum"):
        checkpoint.load(loaded.networks, weights[:-1] + b"x", checksum)
    with pytest.raises(ValueError, match="shape"):
        checkpoint.load(actor_critic(5, 3, (5,)).networks, weights, checksum)
    saved.critic.weights[0] = torch.nan
    with pytest.raises(ValueError, match="finite"):
        checkpoint.load(loaded.networks, *checkpoint.save(saved.networks))


def one_step(advised, reward=1.0):
    """Return a single step, at which action 0 was played."""
    return one_row([reward])._replace(
        observations=np.ones((2, 1, 4), np.float32),
        advice=np.eye(4, dtype=np.float32)[[[advised]]],
        advised=np.full((1, 1), advised),
    )


def blank_model():
    """Return a model whose policy is uniform and whose values are zero."""
    model = actor_critic(4, 4, ())
    for network in model.networks.values():
        network.weights.zero_()
    return model


# At weight 0.75 the mask turns (1/4, 1/4, 1/4, 1/4) into (1/7, 4/7, 1/7, 1/7).
@pytest.mark.parametrize(
    ("mode", "ratio", "slope"), [("sampling", 1, 3 / 4), ("new", 4 / 7, 4 / 7 * 6 / 7), ("both", 1, 6 / 7)]
)
def test_a_masks_mode_says_which_policies_of_the_ratio_it_changes(mode, ratio, slope):
    model, guidance = blank_model(), Guidance((Mask(hold=0, mode=mode),), 0, np.arange(4))
    settings = PPOSettings(epochs=1, entropy=0, actor_max_norm=99)
    assert PPO(model, settings, Handover(), 0).update(one_step(1), guidance).actor_loss == pytest.approx(-ratio)
    assert model.actor.gradient[0].item() == pytest.approx(-slope)


@pytest.mark.parametrize(("advised", "weight"), [(0, 1.1), (1, 1)])
def test_the_critic_can_weigh_the_teachers_steps_more(advised, weight):
    model, guidance = blank_model(), Guidance((AuxiliaryLoss(),), 0, np.arange(4))
    settings = PPOSettings(epochs=1, critic_teacher_weight=0.1, critic_max_norm=99)
    PPO(model, settings, Handover(), 0).update(one_step(advised, reward=3), guidance)
    assert model.critic.gradient[-1].item() == pytest.approx(0.5 * weight * 2 * -3)


@pytest.mark.parametrize(("played", "actor_moves", "critic_moves"), [(0, 1e-3, 3e-3), (32, 5e-4, 2e-3), (99, 1e-3, 0)])
def test_each_phase_of_the_handover_has_its_own_rates_and_epochs(played, actor_moves, critic_moves):
    """With a steady gradient, Adam moves a weight by the learning rate at each step."""
    handover = Handover(Phase(critic_lr=3e-3), Phase(actor_lr=5e-4, critic_epochs=2), Phase(critic_epochs=0))
    model, settings = blank_model(), PPOSettings(epochs=1, actor_lr=1e-3, critic_lr=1e-3)
    PPO(model, settings, handover, 0).update(one_step(0), Guidance((AuxiliaryLoss(),), played, np.arange(4)))
    assert [model.actor.weights[0].item(), model.critic.weights[0].item()] == pytest.approx(
        [actor_moves, critic_moves], 1e-3
    )


def test_dqn_aims_at_the_reward_plus_the_target_networks_discounted_best():
    model = q_network(4, 4, ())
    model.q.weights.zero_()
    dqn = DQN(model, DQNSettings(steps_per_batch=1, gamma=0.5, target_every=2), 0)
    dqn.target.layers[0][1][:] = torch.tensor([1.0, 6.0, 2.0, 0.0])
    assert dqn.update(one_step(0), ALONE).critic_loss == pytest.approx((1 + 0.5 * 6) ** 2)
    assert not torch.equal(dqn.target.weights, model.q.weights)
    dqn.update(one_step(0), ALONE)
    assert torch.equal(dqn.target.weights, model.q.weights)


def test_dqn_learns_a_toy_game_and_explores_as_in_the_thesis():
    model, rng = q_network(4, 4, (16,)), np.random.default_rng(0)
    dqn = DQN(model, DQNSettings(gamma=0, learning_rate=0.01), 0)
    for _ in range(50):  # 3,200 steps, as in 100 episodes
        dqn.update(identity_game(model, rng), ALONE)
    assert model.epsilon == pytest.approx(0.1279, abs=1e-4)
    assert model.assess(np.eye(4))[0].diagonal() == pytest.approx(1 - 0.1279 * 3 / 4, abs=1e-4)


def test_double_dqn_values_the_trained_networks_pick_and_moves_its_target_softly():
    model = q_network(4, 4, ())
    model.q.weights.zero_()
    model.q.layers[0][1][2] = 0.25
    dqn = DQN(model, DQNSettings(steps_per_batch=1, gamma=0.5, target_every=1, double=True, tau=0.1), 0)
    dqn.target.layers[0][1][:] = torch.tensor([1.0, 6.0, 2.0, 0.0])
    assert dqn.update(one_step(0), ALONE).critic_loss == pytest.approx((1 + 0.5 * 2) ** 2)
    assert dqn.target.layers[0][1][1].item() == pytest.approx(0.9 * 6)


def test_dqn_ends_on_the_running_average_of_its_weights():
    def weights_after_each_update(average):
        dqn = DQN(model := q_network(4, 4, ()), DQNSettings(steps_per_batch=1, learning_rate=0.1, average=average), 0)
        yield model.q.weights.clone()
        for last in (False, False, True):
            dqn.update(one_step(0)._replace(last=last), ALONE)
            yield model.q.weights.clone()

    (_, first, second, third), averaged = weights_after_each_update(1), list(weights_after_each_update(0.5))
    assert torch.equal(averaged[1], first)
    assert torch.allclose(averaged[3], (first + second) / 4 + third / 2)
    assert not torch.allclose(averaged[3], third)


def test_a_dueling_head_centres_the_advantages_on_the_states_value():
    model = QNetwork(1, ActionSpace(3), DQNSettings((), dueling=True))
    assert model.head(torch.tensor([[10.0, 1.0, 2.0, 6.0]]), torch.ones(1, 1)).tolist() == [[8, 9, 13]]


# Every value is 0 and the reward is 3, so the error is -3.
@pytest.mark.parametrize(
    ("changes", "gradient"),
    [
        ({}, [-6, 0, 0, 0]),
        ({"huber": True}, [-1, 0, 0, 0]),
        ({"huber": True, "dueling": True}, [-1, -0.75, 0.25, 0.25, 0.25]),
    ],
)
def test_dqns_gradient_is_that_of_the_mean_loss(changes, gradient):
    settings = DQNSettings((), steps_per_batch=1, batch=5, **changes)
    model = QNetwork(4, ActionSpace(4), settings)
    model.q.weights.zero_()
    DQN(model, settings, 0).update(one_step(0, reward=3), ALONE)
    assert model.q.gradient[-len(gradient) :].tolist() == pytest.approx(gradient)


def test_the_barrier_pulls_an_unlikely_action_up_where_entropy_hardly_does():
    def pull(**settings):
        model = blank_model()
        model.actor.layers[0][1][3] = -20
        PPO(model, PPOSettings(epochs=1, actor_max_norm=99, **settings), Handover(), 0).update(one_step(0, 0), ALONE)
        return -model.actor.gradient[-1].item()

    assert pull(entropy=0, barrier=0.1) == pytest.approx(0.1 / 4)
    assert 0 < pull(entropy=0.1) < 1e-7


def test_soap_solves_a_badly_conditioned_fit_on_which_adam_is_slow():
    generator = torch.Generator().manual_seed(0)
    mixing = torch.linalg.qr(torch.randn(12, 12, generator=generator))[0] * torch.logspace(0, -2, 12)
    inputs = torch.randn(256, 12, generator=generator) @ mixing.T
    targets = inputs @ torch.randn(12, 3, generator=generator)

    def error(kind):
        network = MLP((12, 3), torch.Generator().manual_seed(0))
        optimiser = kind(network, 99)
        for step in range(200):
            optimiser.step((network.forward(inputs).detach() - targets) / 256, 0.05 * (1 - step / 200))
        return (network(inputs) - targets).square().mean()

    assert error(SOAP) < error(Adam) / 10


def test_an_action_that_is_masked_or_has_no_output_counts_as_doing_nothing():
    action_space, inputs = ActionSpace(5, np.array([1, 2, 4]), mask_size=3), np.array([[0, 1, 0, 7]] * 3, np.float32)
    assert action_space.columns(np.array([2, 3, 4]), inputs).tolist() == [0, 0, 2]
    assert action_space.narrow(np.full((3, 5), 0.2, np.float32), inputs)[0] == pytest.approx([0.8, 0, 0.2])
    probabilities, _ = ActorCritic(4, action_space, PPOSettings()).assess(inputs)
    assert (probabilities[0] > 0).tolist() == [False, True, False, False, True]


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("techniques", [(), (AuxiliaryLoss(hold=0, fade=0.5),)])
def test_a_busy_step_trains_only_the_critic_and_a_dead_one_trains_nothing(shared, techniques):
    model = actor_critic(4, 4, (), shared=shared)
    for network in model.networks.values():
        network.weights.zero_()
    experience = one_row([0, -4, 99], acting=(1, 0, 0), live=(1, 1, 0), terminated=(0, 1, 0))
    experience = experience._replace(values=np.zeros((3, 1), np.float32) if shared else None)
    experience.probabilities[1:], experience.advised[1:] = 0, -1
    settings = PPOSettings(epochs=1, gamma=0.5, gae_lambda=1, barrier=0.1, actor_max_norm=99, critic_max_norm=99)
    report = PPO(model, settings, Handover(), 0).update(experience, Guidance(techniques, 0, np.arange(4)))
    # The returns are -2 and -4. The slope of the log-probability is 3/4, and the teacher's loss has half the weight.
    slope = (2 * 0.75 - 0.75) / 2 if techniques else 2 * 0.75
    of_actor = model.actor.blocks(model.actor.gradient)[0]
    critic = model.critic or model.actor
    assert of_actor[0, :4].tolist() == pytest.approx([slope, -slope / 3, -slope / 3, -slope / 3])
    assert not of_actor[1:4, :4].any()
    assert critic.blocks(critic.gradient)[0][:4, -1].tolist() == [1, 2, 0, 0]
    assert (report.samples, report.critic_loss) == (1, 10)


def test_advantages_are_normalised_over_the_decisions_alone():
    settings = PPOSettings(epochs=1, gamma=0, entropy=0, normalise_advantages=True, actor_max_norm=99)
    model = blank_model()
    PPO(model, settings, Handover(), 0).update(one_row([1, 50, 3], acting=(1, 0, 1)), ALONE)
    assert model.actor.blocks(model.actor.gradient)[0][:3, 0].tolist() == pytest.approx([0.375, 0, -0.375])


def test_a_dqn_transition_runs_from_one_decision_to_the_next():
    def found(**masks):
        made = transitions(one_row([1, 2, 4, 8, 16], **masks), 0.5)
        return list(zip(made.rewards, made.discounts, made.next_states.argmax(axis=1), strict=True))

    acting = 1, 0, 0, 1, 0
    assert found(acting=acting) == [(3, 0.125, 3), (16, 0.25, 5)]
    assert found(acting=acting, sampled=(1, 1, 1, 0, 1)) == [(3, 0.125, 3)]
    assert found(acting=acting, terminated=(0, 0, 0, 0, 1)) == [(3, 0.125, 3), (16, 0, 5)]
    assert found(acting=acting, live=(1, 1, 0, 0, 0)) == [(2, 0.25, 2)]
    assert found(live=(1, 1, 0, 0, 0), terminated=(0, 1, 0, 0, 0)) == [(1, 0.5, 1), (2, 0, 2)]


@pytest.mark.parametrize(("terminated", "target"), [((0, 0, 0), 3 + 0.125 * 8), ((0, 0, 1), 3)])
def test_dqn_discounts_a_long_action_by_its_length_and_stops_at_a_termination(terminated, target):
    model = q_network(4, 4, ())
    model.q.weights.zero_()
    dqn = DQN(model, DQNSettings(steps_per_batch=1, gamma=0.5), 0)
    dqn.target.layers[0][1][1] = 8
    assert dqn.update(one_row([1, 2, 4], acting=(1, 0, 0), terminated=terminated), ALONE).critic_loss == target**2


@pytest.mark.parametrize("acting", [(1, 1, 1), (1, 0, 1)])
def test_dqn_resumes_exactly_and_saves_discounts_only_if_they_vary(acting):
    first, second = (DQN(q_network(4, 4, ()), DQNSettings(steps_per_batch=1), 0) for _ in range(2))
    first.update(one_row([1, 2, 4], acting=acting), ALONE)
    saved = first.state()
    assert set(saved) - set(second.state()) == (set() if all(acting) else {"buffer.4"})
    second.model.q.weights.copy_(first.model.q.weights)
    for name, tensor in second.state().items():
        if not name.startswith("buffer."):
            tensor.copy_(saved[name])
    second.restored(saved)
    for dqn in (first, second):
        dqn.update(one_row([3, 2, 1]), ALONE)
    assert torch.equal(first.model.q.weights, second.model.q.weights)


@pytest.mark.parametrize(("episodes", "epsilon"), [(None, 0.92), (4, 0.96)])
def test_epsilon_falls_for_each_episode_and_not_for_each_agent(episodes, epsilon):
    model = q_network(4, 4, ())
    dqn = DQN(model, DQNSettings(epsilon=1, epsilon_decay=1, epsilon_step=0.01), 0)
    dqn.update(identity_game(model, np.random.default_rng(0))._replace(episodes=episodes), ALONE)
    assert model.epsilon == pytest.approx(epsilon)


@pytest.mark.parametrize(("strict", "expected"), [(True, [0.2, 0, 0.6, 0.2]), (False, [0.15, 0.15, 0.55, 0.15])])
def test_epsilon_never_picks_an_action_that_the_game_forbids(strict, expected):
    model = QNetwork(5, ActionSpace(4, mask_size=4, strict=strict), DQNSettings(()))
    model.q.layers[0][1][:] = torch.tensor([0.0, 9.0, 5.0, 1.0])
    model.epsilon = 0.6
    assert model.assess(np.array([[0, 1, 0, 0, 0]]))[0][0] == pytest.approx(expected)


def test_advice_to_do_what_is_forbidden_leaves_ppos_ratio_alone():
    model = ActorCritic(5, ActionSpace(4, mask_size=4, strict=True), PPOSettings(()))
    experience = one_step(1)._replace(observations=np.array([[[0, 1, 0, 0, 1]]] * 2, np.float32))
    guidance = Guidance((LogitMask(strength=1e6, mode="new"),), 0, np.arange(4))
    report = PPO(model, PPOSettings(epochs=1), Handover(), 0).update(experience, guidance)
    assert report.approx_kl == pytest.approx(0, abs=1e-6)
    assert model.actor.weights.isfinite().all()


def delayed_cost_game(model, rng, rows=16):
    """Action 0 ends the episode for nothing. Action 1 pays 1, keeps the row busy for two steps, and then costs 3.

    The busy steps look alike, and the state after the end looks like the start.
    """
    observations = np.eye(2, dtype=np.float32)[[0, 1, 1, 0]][:, None].repeat(rows, axis=1)
    probabilities, values = model.assess(observations[:-1].reshape(-1, 2))
    tempted = rng.random(rows) < probabilities[0, 1]
    actions = np.tile(tempted.astype(int), (3, 1))
    acting = np.tile([[True], [False], [False]], rows)
    return Experience(
        observations,
        actions,
        rewards=np.outer([1.0, 0.0, -3.0], tempted),
        sampled=np.ones((3, rows), bool),
        advice=np.zeros((3, rows, 2), np.float32),
        advised=np.full((3, rows), -1),
        probabilities=probabilities[0, actions] * acting,
        values=None if values is None else values.reshape(3, rows),
        acting=acting,
        live=acting | tempted,
        terminated=np.array([~tempted, np.zeros(rows, bool), tempted]),
    )


@pytest.mark.parametrize("changes", [{}, {"minibatches": 40}, {"shared": True, "minibatches": 3}])
def test_ppo_learns_to_refuse_a_reward_that_costs_more_later(changes):
    model, rng = actor_critic(2, 2, (8,), **changes), np.random.default_rng(0)
    ppo = PPO(model, PPOSettings(epochs=2, actor_lr=0.02, critic_lr=0.02, **changes), Handover(), 0)
    for _ in range(15):
        ppo.update(delayed_cost_game(model, rng), ALONE)
    assert model.assess(np.eye(2))[0][0, 0] > 0.95


def test_dqn_learns_the_value_of_a_reward_that_costs_more_later():
    model, rng = q_network(2, 2, (8,)), np.random.default_rng(0)
    dqn = DQN(model, DQNSettings(steps_per_batch=2, learning_rate=0.02, gamma=0.9, epsilon_decay=1), 0)
    for _ in range(30):
        dqn.update(delayed_cost_game(model, rng), ALONE)
    assert model.action_values(torch.eye(2))[0].tolist() == pytest.approx([0, 1 - 3 * 0.9**2], abs=0.02)


def test_the_cross_entropy_and_its_gradient_are_torchs():
    logits, targets, weights = torch.randn(3, 6, 6, generator=torch.Generator().manual_seed(0)).unbind()
    logits.requires_grad_()
    ours = cross_entropy(logits, targets.softmax(dim=1))
    theirs = torch.nn.functional.cross_entropy(logits, targets.softmax(dim=1), reduction="none")
    assert torch.allclose(ours, theirs)
    assert torch.allclose(gradient_of(ours @ weights[0], logits), gradient_of(theirs @ weights[0], logits), atol=1e-6)


@pytest.mark.parametrize("shared", [False, True])
def test_behaviour_cloning_fits_the_teachers_distribution(shared):
    model = actor_critic(2, 3, (8,), shared=shared)
    targets = np.array([[0.7, 0.2, 0.1], [0.1, 0.1, 0.8]], np.float32)
    cloner = BehaviourCloner(model, 0)
    cloner.remember(np.eye(2, dtype=np.float32), targets)
    cloner.fit(200, 16, 0.05)
    assert model.assess(np.eye(2))[0] == pytest.approx(targets, abs=0.01)


@pytest.mark.parametrize("played", [1, 4])
@pytest.mark.parametrize(
    ("make_model", "gradient"), [(actor_critic, [0.25, 0.25, -0.75, 0.25]), (q_network, [1, 0, -1, 0])]
)
def test_dagger_lowers_the_cross_entropy_for_ppo_and_the_margin_loss_for_dqn(make_model, gradient, played):
    model = make_model(4, 4, ())
    network = next(iter(model.networks.values()))
    network.weights.zero_()
    states = np.eye(4, dtype=np.float32)
    dagger = DAgger(model, DAggerSettings(steps=1))
    dagger.add(states[:1], np.array([2]))
    dagger.fit(states[:played])
    # The gradient reaches one row of weights and the biases, and is then clipped to a norm of 1.
    expected = np.array(gradient) / np.linalg.norm(gradient * 2)
    assert network.gradient.view(5, 4).numpy() == pytest.approx(np.outer([1, 0, 0, 0, 1], expected))


class Gated(torch.nn.Module):
    """A network that an MLP cannot express, with dropout, a scalar parameter, a frozen one and an unused one."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.hidden = torch.nn.Sequential(torch.nn.Linear(inputs, 16), torch.nn.GLU(), torch.nn.Dropout())
        self.last = torch.nn.Linear(8, outputs)
        self.scale = torch.nn.Parameter(torch.tensor(1.0))
        self.frozen = torch.nn.Parameter(torch.rand(outputs), requires_grad=False)
        self.unused = torch.nn.Parameter(torch.zeros(2, 3, 2))

    def forward(self, inputs):
        return self.scale * self.last(self.hidden(inputs)) + self.frozen


def with_modules(seed, **settings):
    return ActorCritic(4, ActionSpace(4), PPOSettings(**settings), seed, make_network=partial(adapt, Gated))


@pytest.mark.parametrize("changes", [{}, {"shared": True, "optimiser": "soap", "minibatches": 2}])
def test_ppo_trains_any_module_and_a_checkpoint_restores_it(changes):
    model, rng = with_modules(0, **changes), np.random.default_rng(0)
    ppo = PPO(model, PPOSettings(epochs=8, actor_lr=0.01, critic_lr=0.02, gamma=0, **changes), Handover(), 0)
    for _ in range(20):
        ppo.update(identity_game(model, rng), ALONE)
    probabilities, _ = model.assess(np.eye(4))
    assert probabilities.diagonal().min() > 0.9
    assert model.values(np.eye(4)) == pytest.approx(1, abs=0.15)
    loaded = with_modules(1, **changes)
    checkpoint.load(loaded.networks, *checkpoint.save(model.networks))
    assert torch.equal(loaded.actor.weights, model.actor.weights)
    assert np.array_equal(loaded.assess(np.eye(4))[0], probabilities)


def test_a_module_takes_the_same_steps_as_the_mlp_that_it_copies():
    generator = torch.Generator().manual_seed(0)
    mlp = MLP((3, 5, 2), generator)
    adapted = ModuleNetwork(as_module(mlp), 3, 2)
    inputs = torch.randn(7, 3, generator=generator)
    before = mlp(inputs)
    for network in (mlp, adapted):
        optimiser = Adam(network, 0.5)
        for _ in range(3):
            outputs = network.forward(inputs)
            network(-inputs)  # play between the two passes must not disturb the step
            optimiser.step(gradient_of(outputs.square().sum(), outputs), 0.01)
    assert torch.allclose(mlp(inputs), adapted(inputs), atol=1e-5)
    assert mlp(inputs).square().sum() < before.square().sum()


def test_the_seed_alone_fixes_a_modules_first_weights():
    global_state = torch.get_rng_state()
    assert torch.equal(with_modules(3).actor.weights, with_modules(3).actor.weights)
    assert not torch.equal(with_modules(3).actor.weights, with_modules(4).actor.weights)
    assert torch.equal(torch.get_rng_state(), global_state)


@pytest.mark.parametrize(
    ("module", "complaint"), [(torch.nn.ReLU(), "no parameters"), (torch.nn.Linear(4, 3), r"gave \[2, 3\]")]
)
def test_a_module_that_cannot_serve_is_refused(module, complaint):
    with pytest.raises(ValueError, match=complaint):
        ModuleNetwork(module, 4, 2)


def test_soap_takes_no_leap_for_a_modules_input_that_shows_once_and_is_then_absent():
    network = adapt(torch.nn.Linear, 600, 2, torch.Generator())
    optimiser, before = SOAP(network, 1.0), network.weights.clone()
    for feature in range(3):
        outputs = network.forward(torch.eye(600)[feature : feature + 1])
        optimiser.step(gradient_of(outputs.sum(), outputs), 0.01)
    assert 0 < (network.weights - before).abs().max() < 0.2
