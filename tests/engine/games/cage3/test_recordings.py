"""The kernel against CybORG: its episodes step by step with the draws forced, and its statistics with our own."""

import json
from pathlib import Path

import numpy as np
import pytest

from watchfloor.engine.games.cage3.simulator import Simulator
from watchfloor.engine.games.cage3.state import MOST_DRAWS

DATA = Path(__file__).parents[3] / "data" / "cage3"
EACH = np.arange(18)


def members(sets):
    return np.asarray(sets)[..., None] >> EACH & 1


def force(world, draws):
    """Hand the kernel the draws that are still to come, which are rows of kind, low, high and value."""
    script, ahead = world["script"], draws[:MOST_DRAWS]
    world["forced"], script["length"], script["used"] = True, len(ahead), 0
    script["kinds"][: len(ahead)] = ahead[:, 0]
    script["ranges"][: len(ahead)] = ahead[:, 1:3]
    script["outcomes"][: len(ahead)] = ahead[:, 3]


def replay(policy, retake_bug=True):
    with np.load(DATA / "recordings.npz") as file:
        recorded = {key.partition("/")[2]: file[key] for key in file if key.startswith(f"{policy}/")}
    simulator, draws = Simulator(1, retake_bug=retake_bug), recorded["draws"]
    [world] = simulator.worlds
    scene = world["scene"]
    force(world, draws)
    assert np.array_equal(simulator.reset([0])[0], recorded["first_observations"])
    for step, actions in enumerate(recorded["actions"]):
        draws = draws[world["script"]["used"] :]
        force(world, draws)
        [observations], [reward], [ended] = simulator.step(np.where(simulator.held(), actions, 0))
        assert not world["impossible"], step
        played = {
            "observations": observations,
            "present": 1 - members(scene["red"] & scene["awake"]),
            "rewards": reward,
            "red": members(scene["red"]),
            "shells": world["shells"],
            "blocks": members(scene["blocks"]),
            "worms": np.stack([world["mode"], world["target"]], axis=1),
            "loads": scene["loads"],
        }
        for name, ours in played.items():
            assert np.array_equal(ours, recorded[name][step]), (name, step)
        assert ended == (step == len(recorded["actions"]) - 1)
    assert world["script"]["used"] == len(draws)
    assert np.stack([scene["x"], scene["y"]], axis=1).tobytes() == recorded["last_positions"].tobytes()


@pytest.mark.parametrize("policy", ["random", "react", "sleep"])
def test_a_recorded_episode_replays_exactly(policy):
    replay(policy)


def test_without_the_retake_bug_the_recording_goes_another_way():
    with pytest.raises(AssertionError):
        replay("react", retake_bug=False)


def react(seen, rng):
    """Remove on a process alert. Otherwise retake any flagged drone, or else lift the first block, or else sleep."""
    flagged, blocked = (seen[..., 20:38] > 0) & (EACH[:, None] != EACH), seen[..., 1:19] > 0
    suspects = flagged.any(axis=2)
    actions = np.where(blocked.any(axis=2), 37 + blocked.argmax(axis=2), 55)
    actions[suspects] = (flagged[suspects] * (1 + rng.random((suspects.sum(), 18)))).argmax(axis=1)
    return np.where(seen[..., 19] > 0, 18, actions)


def statistics(policy, episodes):
    """Return each statistic of scores.json for each episode. All come from blue's observations and rewards."""
    simulator, rng = Simulator(episodes), np.random.default_rng(0)
    seen, over = simulator.reset(np.arange(episodes)), np.zeros(episodes, bool)
    rewards, playing, held, sums = [], [], [np.ones((episodes, 18), bool)], 0
    while not over.all():
        playing.append(~over)
        actions = react(seen, rng) if policy == "react" else np.full((episodes, 18), 55)
        seen, reward, over = simulator.step(actions, restarts=False)
        rewards.append(reward)
        held.append(seen[..., 104] > 0)
        parts = {
            "result_true": seen[..., 0] == 0,
            "result_false": seen[..., 0] == 2,
            "blocked_bits": np.einsum("edk->ed", seen[..., 1:19]),
            "process_bit": seen[..., 19],
            "flagged_bits": np.einsum("edk->ed", seen[..., 20:38]),
            "others_visible": np.einsum("edk->ed", np.sign(seen[..., 41::4] | seen[..., 42::4])),
            "distance_from_centre": np.hypot(seen[..., 38] - 50.0, seen[..., 39] - 50.0),
        }
        sums += (np.stack(list(parts.values())) * held[-1]).sum(axis=2)
    rewards, held, lengths, each = np.array(rewards), np.array(held), np.sum(playing, axis=0), np.arange(episodes)
    failures, lost = -rewards, held[:-1] & ~held[1:]
    failures[lengths - 1, each] -= 18 * (500 - lengths)
    in_pairs = np.arange(500)[:, None] < lengths // 2 * 2
    return dict(zip(parts, sums / held[1:].sum(axis=(0, 2)), strict=True)) | {
        "total": rewards.sum(axis=0),
        "total_without_last": rewards.sum(axis=0) - rewards[lengths - 1, each],
        "length": lengths,
        "wiped_out": ~held[-1].any(axis=1),
        "failures_first_10": failures[:10].sum(axis=0),
        "failures_odd_minus_even": (-1) ** np.arange(500) @ (failures * in_pairs) / (lengths // 2),
        "first_loss_step": lost.any(axis=2).argmax(axis=0) + 1,
        "losses": lost.sum(axis=(0, 2)),
        "regains": (held[1:] & ~held[:-1]).sum(axis=(0, 2)),
        "drones_held": held[1:].sum(axis=(0, 2)) / lengths,
    }


@pytest.mark.parametrize("policy", ["sleep", "react"])
def test_a_reference_policy_has_the_originals_statistics(policy):
    episodes = 300
    ours = statistics(policy, episodes)
    for source, theirs in json.loads((DATA / "scores.json").read_text())[policy].items():
        count = theirs.pop("n")
        assert theirs.keys() == ours.keys()
        for name, expected in theirs.items():
            error = np.sqrt(expected["sd"] ** 2 / count + ours[name].var(ddof=1) / episodes)
            assert abs(ours[name].mean() - expected["mean"]) <= 4 * error + 1e-9, (source, name)
