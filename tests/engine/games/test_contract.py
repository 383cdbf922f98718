"""What every game owes the rest of Watchfloor. A game is tested here as soon as it is registered."""

import pickle
from contextlib import closing

import numpy as np
import pytest
import toy_game  # noqa: F401 - it registers itself

from watchfloor.engine.games import GAMES, GameSettings
from watchfloor.engine.games.events import EVENT_COLUMNS
from watchfloor.engine.games.status import HOST_COLUMNS, SIGHT_COLUMNS
from watchfloor.engine.protocols import NOTHING, TimeStep

STEPS, SEEDS = 24, np.arange(100, 140)


def make(name):
    settings = GameSettings(**GAMES[name].settings)
    return settings.on(settings.load_scenario())


@pytest.fixture(scope="module", params=[(name, red) for name in GAMES for red in make(name).attackers], ids="-".join)
def played(request):
    """A game, an attacker, and a batch of random play against it."""
    game, red = make(request.param[0]), request.param[1]
    return game, red, *play(game, red, SEEDS)


def play(game, red, seeds, moves=None, meddle=False):
    """Return the time steps, what the log would be told of each state, and the moves, which are random unless given."""
    rng, time_steps, states, chosen = np.random.default_rng(0), [], [], []
    with closing(game.make_env(len(seeds), red, STEPS)) as env:
        for step in range(STEPS + 1):
            time_step = env.step(chosen[-1]) if step else env.reset(seeds)
            snapshot = tuple(part.copy() for part in env.snapshot())
            time_steps.append(time_step)
            states.append((env.hosts(snapshot), env.costs(snapshot), env.events(snapshot)))
            allowed = 1 if time_step.action_mask is None else time_step.action_mask
            drawn = (rng.random((len(time_step.acting), len(game.actions))) * allowed).argmax(axis=1)
            actions = drawn if moves is None else moves[step]
            chosen.append(np.where(time_step.acting, actions, game.idle_action) if meddle else actions)
    return time_steps, states, np.array(chosen)


def assert_same(ours, theirs, rows=slice(None)):
    for one, other in zip(ours, theirs, strict=True):
        for name, part, whole in zip(TimeStep._fields, one, other, strict=True):
            assert part is whole is None or np.array_equal(part, whole[rows]), name


@pytest.mark.parametrize("name", GAMES)
def test_a_game_describes_itself_and_can_be_sent_to_another_process(name):
    game = make(name)
    assert len(set(map(str.casefold, game.action_names))) == len(game.actions)
    assert all(NOTHING <= action.host < game.hosts and action.duration >= 1 for action in game.actions)
    assert sorted(host for hosts in game.topology.subnets.values() for host in hosts) == list(range(game.hosts))
    assert {red for red, _ in game.evaluation_cells} | {GameSettings(**GAMES[name].settings).red} <= {*game.attackers}
    assert pickle.loads(pickle.dumps(game)).plays_like(game)
    assert [other for other in GAMES if make(other).id == game.id] == [name]


def test_each_row_gets_an_observation_a_reward_and_its_flags(played):
    game, _, time_steps, _, _ = played
    rows = len(SEEDS) * len(game.agents)
    for time_step in time_steps:
        observation, mask = time_step.observation, time_step.action_mask
        assert (observation.shape, observation.dtype) == ((rows, game.observation_size), game.observation_type)
        assert 0 <= observation.min() <= observation.max() <= game.observation_limit
        assert [(part.shape, part.dtype) for part in time_step[1:5]] == [((rows,), float), *[((rows,), bool)] * 3]
        assert (mask is not None) == game.masks_actions
        assert mask is None or (mask.shape == (rows, len(game.actions)) and mask[:, game.idle_action].all())


def test_an_episode_ends_by_its_length_and_then_stays_over(played):
    _, _, time_steps, _, _ = played
    rewards, terminated, truncated, acting = (np.stack([step[part] for step in time_steps]) for part in range(1, 5))
    over = terminated | truncated
    assert not over[0].any()
    assert over[-1].all()
    assert not truncated[:-1].any()
    assert (terminated[1:] >= terminated[:-1]).all()
    assert not acting[terminated].any()
    assert not rewards[1:][over[:-1]].any()


def test_an_agent_is_busy_for_as_long_as_its_action_takes(played):
    game, _, time_steps, _, moves = played
    durations, busy_for = np.array([action.duration for action in game.actions]), np.zeros(moves.shape[1], int)
    for time_step, actions in zip(time_steps[:-1], moves, strict=False):
        # An agent that can lose its host is told nothing but a result until it has the host back.
        is_in_play = ~time_step.terminated & time_step.observation[:, 1:].any(axis=1)
        assert (time_step.acting == (busy_for == 0))[is_in_play].all()
        assert not time_step.acting[busy_for > 0].any()
        busy_for = np.where(time_step.acting, durations[actions], busy_for).clip(min=1) - 1


def test_a_seed_and_the_actions_that_count_fix_an_episode_in_any_batch(played):
    game, red, time_steps, _, moves = played
    assert_same(play(game, red, SEEDS, moves, meddle=True)[0], time_steps)
    rows = slice(7 * len(game.agents), 8 * len(game.agents))
    assert_same(play(game, red, SEEDS[7:8], moves[:, rows])[0], time_steps, rows)


def test_the_costs_add_up_to_the_reward_and_the_log_can_hold_each_state(played):
    game, _, time_steps, states, _ = played
    for before, after, (hosts, costs, events) in zip(time_steps, time_steps[1:], states[1:], strict=False):
        live = ~before.terminated.reshape(len(SEEDS), -1)
        team = (after.reward.reshape(live.shape) * live).sum(axis=1) / np.maximum(live.sum(axis=1), 1)
        assert costs.shape == (len(SEEDS), game.hosts, len(game.causes))
        assert costs.sum(axis=(1, 2)) / game.cost_unit == pytest.approx(-team)
        assert hosts.keys() <= set(HOST_COLUMNS)
        assert all(values.shape == (len(SEEDS), game.hosts) and values.min() >= 0 for values in hosts.values())
        assert events.keys() <= EVENT_COLUMNS.keys()
        assert all(value is None or isinstance(value, EVENT_COLUMNS[name]) for name in events for value in events[name])


def test_a_view_follows_the_time_steps_and_its_rules_teacher_advises_what_is_allowed(played):
    game, _, time_steps, states, moves = played
    view, teacher = game.make_view(time_steps[0]), game.teachers["rules"]()
    for actions, time_step, (hosts, _, _) in zip(moves, time_steps[1:], states[1:], strict=False):
        view = view.after(actions, time_step)
        for memory in {False, game.has_memory}:
            assert view.features(memory).shape == (len(view), len(game.feature_names(memory)))
        assert view.graph().nodes.shape[:2] == (len(view), game.hosts)
        assert view.log_lines(0).keys() <= set(game.host_names)
        advice = teacher.advise(view)
        assert advice.sum(axis=1) == pytest.approx(1)
        assert time_step.action_mask is None or not advice[~time_step.action_mask].any()
        assert np.array_equal(teacher.advise(view.only(slice(3, 4))), advice[3:4])
        sight = np.stack([hosts.get(name, 0 * hosts["access"]) for name in SIGHT_COLUMNS], axis=2).astype(np.uint8)
        assert (logged := game.observations_from(sight)) is None or np.array_equal(logged, time_step.observation)
