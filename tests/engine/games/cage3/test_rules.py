"""The rules that neither the recordings nor the totals show: two quirks, the messages, and the Retake setting."""

import numpy as np
import pytest

from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage3 import Cage3
from watchfloor.engine.games.cage3.simulator import Simulator
from watchfloor.engine.games.cage3.terms import ALLOW, BLOCK, GREEN, RETAKE, SLEEP, Cause

EACH = np.arange(18)


def members(sets):
    return np.asarray(sets)[..., None] >> EACH & 1 == 1


def asleep(num_envs):
    return np.full((num_envs, 18), SLEEP)


def linked(scenes):
    gaps = np.hypot(*(scenes[axis][..., None] - scenes[axis][..., None, :] for axis in "xy"))
    return (gaps < 30) & (EACH[:, None] != EACH)


def test_the_trojan_fires_once_in_twenty_steps_on_any_drone_but_the_last():
    simulator, fired = Simulator(400), []
    simulator.reset(np.arange(400))
    for _ in range(100):
        simulator.step(asleep(400))
        fired.append(simulator.scenes["trojan"].copy())
    _, *counts = np.bincount(np.ravel(fired) + 1, minlength=19)
    assert counts[17] == 0
    assert counts[:17] == pytest.approx([2000 / 17] * 17, rel=0.4)
    assert sum(counts) == pytest.approx(2000, rel=0.09)


def search_from_both_ends(neighbours, source, target):
    """The original's search, one drone at a time. It takes each drone's `neighbours` in their order."""
    reached, layers = ({source: None}, {target: None}), [[source], [target]]

    def back(side, drone):
        return [] if drone is None else [drone, *back(side, reached[side][drone])]

    while all(layers):
        side = int(len(layers[1]) < len(layers[0]))
        layer, layers[side] = layers[side], []
        for drone in layer:
            for other in neighbours[drone]:
                if other not in reached[side]:
                    reached[side][other] = drone
                    layers[side].append(other)
                if other in reached[1 - side]:
                    return back(0, other)[::-1] + back(1, other)[1:]
    return []


def test_of_the_shortest_routes_traffic_takes_that_over_the_oldest_links():
    simulator, born, ties = Simulator(6), np.zeros((6, 18, 18), int), 0
    simulator.reset(np.arange(6))
    for step in range(1, 201):
        links = linked(simulator.scenes)
        simulator.scenes["red"] = 0  # so that no episode ends
        simulator.step(asleep(6))
        for world, near, ages in zip(simulator.worlds, links, born, strict=True) if step % 10 == 0 else ():
            by_number = [np.flatnonzero(row).tolist() for row in near]
            by_age = [sorted(others, key=ages[drone].__getitem__) for drone, others in enumerate(by_number)]
            for source, sent in enumerate(world["scene"]["traffic"][GREEN:]):
                route = world["routes"][: sent["length"], GREEN + source].tolist()
                assert route == search_from_both_ends(by_age, source, sent["target"])
                ties += route != search_from_both_ends(by_number, source, sent["target"])
        born[linked(simulator.scenes) & ~links] = step
    assert ties > 200


def test_a_message_reaches_the_blue_drones_that_are_connected_after_the_move_in_sending_order():
    simulator, rng, cases = Simulator(24), np.random.default_rng(0), np.zeros(4, int)
    simulator.reset(np.arange(24))
    assert not simulator.evidence().any()
    for _ in range(150):
        before, sent = simulator.held(), np.where(rng.random((24, 18)) < 0.9, rng.integers(1 << 16, size=(24, 18)), -1)
        simulator.step(rng.integers(SLEEP, size=(24, 18)), sent)
        after, itself = simulator.held(), np.eye(18, dtype=bool)
        connected = np.linalg.matrix_power(linked(simulator.scenes) + np.eye(18), 17) > 0
        hears = (connected & after[:, None] & after[..., None] | itself) & (before & (sent >= 0))[:, None]
        slots = np.argsort(~hears, axis=2, kind="stable")
        words = np.take_along_axis(np.where(hears, sent[:, None], -1), slots, axis=2)
        expected = np.stack([words >= 0, words >> 8, words & 255], axis=3) * (words >= 0)[..., None]
        assert np.array_equal(simulator.evidence(), expected)
        rewired = connected != members(simulator.scenes["sight"])
        cases += [(before & ~after).sum(), (after & ~before).sum(), rewired.sum(), (~connected).sum()]
    assert cases.min() > 10


def test_messages_change_nothing_else_and_are_heartbeats_unless_given_or_turned_off():
    simulators, rng = [Simulator(3), Simulator(3), Simulator(3, heartbeats=False)], np.random.default_rng(0)
    for simulator in simulators:
        simulator.reset([1, 2, 3])
    for _ in range(40):
        actions, bits, held = rng.integers(56, size=(3, 18)), rng.integers(2, size=(3, 18, 16)), simulators[0].held()
        results = [each.step(actions, sent) for each, sent in zip(simulators, (None, bits, None), strict=True)]
        np.testing.assert_equal(results[1:], results[:2])
        spelled = [[int("".join(map(str, message)), 2) for message in team] for team in bits]
        for simulator, sent in zip(simulators, (256 * EACH + actions, spelled, -1), strict=True):
            assert np.array_equal(simulator.scenes["sent"], np.where(held, sent, -1))


@pytest.mark.parametrize(
    "messages",
    [
        np.zeros((1, 18, 8)),
        np.full((1, 18), 1 << 16),
        np.full((1, 18), 0.5),
        np.full((1, 18, 16), 2),
        -np.eye(18, 16)[None],
    ],
)
def test_a_message_that_is_not_sixteen_bits_is_refused_and_no_step_is_played(messages):
    simulator = Simulator(1)
    simulator.reset([0])
    with pytest.raises(InputError, match="16 zeros and ones"):
        simulator.step(asleep(1), messages)
    assert simulator.scenes["step"] == 0


@pytest.mark.parametrize("retake_bug", [True, False])
def test_only_with_the_bug_does_a_retake_remember_a_block_that_was_lifted(retake_bug):
    """Drone 17 blocks itself, tries to retake drone 0, and allows itself. Then red takes drone 0."""
    simulator, actions = Simulator(400, retake_bug=retake_bug), asleep(400)
    simulator.reset(np.arange(400))
    for actions[:, 17] in (BLOCK + 17, RETAKE, ALLOW + 17):
        simulator.step(actions)
    simulator.scenes["red"] |= 1
    actions[:, 17] = RETAKE
    retaken = simulator.step(actions)[0][:, 17, 0] == 0
    assert not retaken.any() if retake_bug else 0.4 < retaken.mean() < 0.75


def test_a_wipe_out_terminates_every_row_and_costs_the_messages_that_were_left():
    env, rows = Cage3().make_env(30, "worm", 300), np.full(30 * 18, SLEEP)
    time_step, lengths, costs, total = env.reset(np.arange(30)), np.zeros(30), 0, 0
    for _ in range(300):
        lengths += ~time_step.terminated[::18]
        time_step = env.step(rows)
        assert np.array_equal(time_step.terminated, (~time_step.acting.reshape(30, 18).any(axis=1)).repeat(18))
        costs, total = costs + env.costs(env.snapshot()).sum(axis=1), total + time_step.reward
    assert 5 < time_step.terminated.sum() / 18 < 25
    assert np.array_equal(time_step.truncated, ~time_step.terminated)
    assert np.array_equal(costs[:, Cause.WIPE_OUT], 18 * (300 - lengths))
    assert np.array_equal(-total, costs.sum(axis=1).repeat(18))


def test_a_failed_message_is_charged_to_the_drone_that_stopped_it():
    env, rng, seen = Cage3().make_env(20, "worm", 500), np.random.default_rng(0), np.zeros(4, int)
    env.reset(np.arange(20))
    for _ in range(100):
        before = env.snapshot()[0].copy()
        env.step(rng.integers(56, size=20 * 18))
        [after], (dropped, blocked, intercepted, no_route, _) = env.snapshot(), env.costs(env.snapshot()).T > 0
        assert (after["loads"].T[dropped] > 100).all()
        assert before["blocks"].T[blocked].all()
        assert members(after["red"]).T[intercepted].all()
        assert not members(after["sight"]).all(axis=2).T[no_route].any()
        seen += [cause.sum() for cause in (dropped, blocked, intercepted, no_route)]
    assert seen.min() > 50
