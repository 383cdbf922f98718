"""The kernel against episodes and statistics that were recorded from the original simulator."""

import gzip
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from cage4_replay import compare_evidence, force, set_up

from watchfloor.engine.games.cage4 import Cage4
from watchfloor.engine.games.cage4.evidence import FIELDS
from watchfloor.engine.games.cage4.simulator import Simulator, itemise
from watchfloor.engine.games.cage4.terms import (
    RED_OWNER,
    SCORED_STEPS,
    Cause,
    Exploit,
    Move,
    Outcome,
    Verb,
)

DATA = Path(__file__).parents[3] / "data" / "cage4"


@pytest.fixture(scope="module")
def traces():
    with gzip.open(DATA / "traces.jsonl.gz") as file:
        return [json.loads(line) for line in file]


@pytest.mark.parametrize("number", range(8))
def test_every_step_of_a_recorded_episode_replays_with_its_draws_forced(traces, number):
    trace = traces[number]
    simulator, users = set_up(trace["setup"])
    [world], rewards = simulator.worlds, []
    for place, step in enumerate(trace["steps"]):
        force(world["script"], users, step["draws"])
        [observations], [reward], _ = simulator.step([step["actions"]], step["messages"] and [step["messages"]])
        assert not world["impossible"], place
        assert world["script"]["used"] == world["script"]["length"], place
        assert reward == step["reward"], place
        assert observations[:, 0].tolist() == [step["phase"]] * 5, place
        assert [(np.flatnonzero(row[1:]) + 1).tolist() for row in observations] == step["ones"], place
        sessions = [red["sessions"][["id", "host", "root"]][: red["session_count"]].tolist() for red in world["reds"]]
        assert [sorted(map(list, held)) for held in sessions] == list(map(sorted, step["sessions"])), place
        rewards.append(reward)
    assert len(rewards) == SCORED_STEPS + 1
    assert sum(rewards[:SCORED_STEPS]) == trace["total"]


def test_a_forced_outcome_that_the_rules_do_not_allow_is_noticed(traces):
    simulator, users = set_up(traces[0]["setup"])
    step = traces[0]["steps"][0]
    draws = [[tag, 0 if tag == "red_host" else outcome] for tag, outcome in step["draws"]]
    force(simulator.worlds[0]["script"], users, draws)
    simulator.step([step["actions"]])
    assert simulator.worlds[0]["impossible"]


def test_each_event_in_the_originals_dictionaries_is_one_that_the_kernel_gives():
    with gzip.open(DATA / "dictionaries.jsonl.gz") as file:
        seen = compare_evidence(json.loads(file.readline()))
    assert min(seen[kind] for kind in (*FIELDS, "decoy", "cmd.sh", "escalate.sh", "failed", "in_progress")) > 0
    assert seen["traffic noticed by the original"] > 0.85 * seen["traffic that could be noticed"]


# The reference policies. Each agent's hosts are numbered from 0, and agents 0 to 3 have only the first 16.
OWN_SLOTS = np.array([16, 16, 16, 16, 48])
PROCESS_BITS = np.array([28 + 59 * (slot // 16) + slot % 16 for slot in range(48)])
OWNED = np.arange(48) < OWN_SLOTS[:, None]


def reference_policy(name, num_envs):
    """Return a function from observations to actions. `restore_on_alert` restores the lowest slot that has had a
    process alert, and sleeps while that runs."""
    noted, wait = np.zeros((num_envs, 5, 48), bool), np.zeros((num_envs, 5), int)

    def act(observations):
        noted[:] |= (observations[..., PROCESS_BITS] == 1) & OWNED & (name == "restore_on_alert")
        slot, starts = noted.argmax(axis=2), (wait == 0) & noted.any(axis=2)
        noted[starts, slot[starts]] = False
        wait[:] = np.where(starts, 4, np.maximum(wait - 1, 0))
        return np.where(starts, 2 * OWN_SLOTS + 1 + slot, 3 * OWN_SLOTS + 1)

    return act


def statistics(policy, num_envs):
    """Return each of the recorded statistics, for each episode."""
    simulator, act = Simulator(num_envs, "finite_state", SCORED_STEPS), reference_policy(policy, num_envs)
    observations, scenes = simulator.reset(np.arange(num_envs)), simulator.scenes
    hosts, jobs, blue_jobs = scenes["hosts"], scenes["red_jobs"], scenes["blue_jobs"]
    counts, envs = defaultdict(int), np.arange(num_envs)[:, None]
    counts["hosts"] = (hosts["services"] > 0).sum(axis=1)
    for step in range(1, SCORED_STEPS + 1):
        held = hosts["sessions"].copy()
        observations, rewards, _ = simulator.step(act(observations))
        phase, active = scenes["phase"][0], simulator.worlds["reds"]["session_count"] > 0
        counts["total"] += rewards
        counts[f"reward_by_phase.{phase}"] += rewards
        costs, charges = itemise(scenes).sum(axis=1), scenes["charges"]["cause"]
        charged = np.arange(charges.shape[1]) < scenes["charge_count"][:, None]
        for cause in Cause:
            counts[f"reward_by_cause.{cause.name.lower()}"] -= costs[:, cause]
            counts[f"reward_by_phase_and_cause.{phase}.{cause.name.lower()}"] -= costs[:, cause]
            counts[f"green_failures.{cause.name.lower()}"] += (charged & (charges == cause)).sum(axis=1)
        if step % 25 == 0 or step == SCORED_STEPS:
            parts = {"sessions": hosts["sessions"], "hosts": hosts["sessions"] > 0, "root_hosts": hosts["roots"] > 0}
            for name, part in (parts | {"agents": active}).items():
                counts[f"red_after_steps.{step}.{name}"] = part.sum(axis=1)
        for agent in range(6):
            counts[f"red_steps_active.{agent}"] += active[:, agent]
        succeeded = jobs["outcome"] == Outcome.SUCCEEDED
        ends = {"due": jobs["outcome"] > 0, "dropped": jobs["outcome"] == Outcome.DROPPED, "succeeded": succeeded}
        for move in Move:
            for name, end in ends.items():
                counts[f"red_actions.{move.name.lower()}.{name}"] += (end & (jobs["move"] == move)).sum(axis=1)
        for exploit in Exploit:
            counts[f"exploits_drawn.{exploit.name.lower()}"] += (jobs["exploit"] == exploit).sum(axis=1)
        abroad = (jobs["move"] == Move.EXPLOIT) & (RED_OWNER[jobs["target"] // 16] != np.arange(6))
        counts["sessions.exploited_abroad"] += (succeeded & abroad).sum(axis=1)
        counts["sessions.phished"] += np.bitwise_count(scenes["phished"]).sum(axis=1)
        for verb in Verb:
            done = (blue_jobs["verb"] == verb) & (blue_jobs["steps_left"] == 0)
            counts[f"blue_actions.{verb.name.lower()}"] += done.sum(axis=1)
            counts[f"sessions.ended_by_{verb.name.lower()}"] += (held[envs, blue_jobs["target"]] * done).sum(axis=1)
        for kind, offset in (("process", 0), ("connection", 16)):
            alerts = (observations[..., PROCESS_BITS + offset] * OWNED).sum(axis=2)
            counts[f"alerts.{kind}.all"] += alerts.sum(axis=1)
            for agent in range(5):
                counts[f"alerts.{kind}.{agent}"] += alerts[:, agent]
    return dict(counts)


@pytest.mark.parametrize("policy", ["sleep", "restore_on_alert"])
def test_the_reference_policies_statistics_agree_within_four_standard_errors(policy):
    recorded, episodes = json.loads((DATA / "scores.json").read_text())[policy], 360
    ours, gaps = statistics(policy, episodes), {}
    for name, theirs in recorded["stats"].items():
        error = np.sqrt(theirs["sd"] ** 2 / recorded["n"] + ours[name].var(ddof=1) / episodes)
        gaps[name] = abs(ours[name].mean() - theirs["mean"]) / max(error, 1e-9)
    for move, theirs in recorded["red_success"].items():
        rate = ours[f"red_actions.{move}.succeeded"].sum() / ours[f"red_actions.{move}.due"].sum()
        gaps[move] = abs(rate - theirs["rate"]) / max(theirs["se"] * np.sqrt(1 + recorded["n"] / episodes), 1e-9)
    assert len(gaps) > 100
    assert {name: gap for name, gap in gaps.items() if gap > 4} == {}


def test_the_originals_dictionaries_count_alike_however_often_they_repeat_their_events():
    """The original lists each connection once more whenever it is asked. Ten of a kind look like an ssh exploit."""
    with gzip.open(DATA / "dictionaries.jsonl.gz") as file:
        trace = json.loads(file.readline())
    game, notes = Cage4(), {}
    for step in (trace, *trace["steps"]):
        given = step["dictionaries"][4]
        counts = game.count_evidence(given, notes)
        for host in given.values():
            if isinstance(host, dict) and "Processes" in host:
                host["Processes"] += 4 * [process for process in host["Processes"] if "Connections" in process]
        assert np.array_equal(game.count_evidence(given, notes), counts)
