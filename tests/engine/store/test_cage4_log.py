"""What the log keeps of CAGE 4, checked against the rules and against the episode played again."""

import json
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from support import cli, finished_run, query, resumed, stopping_after

from watchfloor.engine.games.cage4 import Cage4
from watchfloor.engine.store import by_action
from watchfloor.engine.store.records import Position

GAME = Cage4()
RED_STEPS = {
    "sweep": 1, "loud_scan": 1, "quiet_scan": 3, "probe": 2, "exploit": 4, "escalate": 2, "impact": 2, "degrade": 2,
}  # fmt: skip


def played(agent, steps=498):
    return finished_run("thesis-baseline", {"game": "cage4", "game.steps": steps, "agent": agent, "episodes": 1})


def test_the_phase_the_firewall_and_the_jobs_follow_from_blues_own_moves():
    run = played("random")
    phases = query(run, "SELECT phase, min(step), max(step) FROM steps GROUP BY 1")
    assert phases == [(0, 1, 167), (1, 168, 334), (2, 335, 498)]
    blocked, left, before = set(), {}, {}
    sql = "SELECT step, agent, action, acting, steps_left, job_status, firewall FROM steps ORDER BY step"
    for step, agent, action, acting, steps_left, status, firewall in query(run, sql):
        logged = {(zone, source) for zone, sources in json.loads(firewall).items() for source in sources}
        assert logged == before.setdefault(step, set(blocked))
        assert acting == (not left.get(agent))
        left[agent] = (GAME.actions[GAME.action_named(action)].duration if acting else left[agent]) - 1
        kind, *words = action.split()
        expected = "in_progress" if left[agent] else None if kind == "Sleep" else "succeeded"
        if kind in ("Block", "Allow"):
            link = words[2], words[0]
            expected = "failed" if (link in blocked) == (kind == "Block") else "succeeded"
            (blocked.add if kind == "Block" else blocked.discard)(link)
        assert (steps_left, status) == (left[agent], expected)
    assert len(blocked) > 10


def test_reds_moves_and_the_phishes_account_for_every_breach_and_every_impact():
    run = played("sleep")
    sql = "SELECT red_moves, phished, costs, access FROM events JOIN states USING (episode, step) ORDER BY step"
    rows, under_way, ways_in = query(run, sql), Counter(), Counter()
    for (moves, phished, costs, access), (*_, after) in pairwise(rows):
        moves, entered = json.loads(moves), dict.fromkeys(json.loads(phished or "[]"), "phish")
        for agent, move in moves.items():
            under_way[agent] += 1
            assert under_way[agent] + move.get("steps_left", 0) == RED_STEPS[move["move"]]
            if move["outcome"] != "in_progress":
                del under_way[agent]
            if (move["move"], move["outcome"]) == ("exploit", "succeeded"):
                entered[move["target"]] = move["exploit"]
        breached = [name for name, was, now in zip(GAME.host_names, access, after, strict=True) if was == "0" != now]
        ways_in.update(entered[name] for name in breached)
        impacts = {move["target"] for move in moves.values() if move["move"] == "impact" and "steps_left" not in move}
        assert {host for host, causes in json.loads(costs).items() if "impact" in causes} <= impacts
    assert ways_in.keys() >= {"phish", "ssh"}
    assert query(run, "SELECT count(DISTINCT key) FROM events, json_each(red_moves)") == [(6,)]


def test_a_message_is_logged_as_its_bits():
    env = GAME.make_env(1, "sleep", 5)
    messages = np.zeros((1, 5, 8), np.uint8)
    messages[0, 3, [1, 7]] = 1
    env.simulator.step(np.zeros((1, 5), np.int64), messages)
    assert env.jobs(env.snapshot())["message"].tolist() == [[None, None, None, "01000001", None]]


def test_probabilities_and_masks_lose_nothing_by_being_packed():
    rng = np.random.default_rng(0)
    probabilities = rng.random((4, len(GAME.actions)), np.float32) * (rng.random((4, len(GAME.actions))) < 0.1)
    probabilities[1] = 0
    probabilities[2, [0, -1]] = 1e-30
    for row, blob in zip(probabilities, by_action.pack_probabilities(GAME, probabilities), strict=True):
        assert (by_action.unpack_probabilities(GAME, blob) == row).all()
        assert len(blob) == 6 * np.count_nonzero(row)
    for row, blob in zip(probabilities > 0, by_action.pack_masks(GAME, probabilities > 0), strict=True):
        assert (by_action.unpack_mask(GAME, blob) == row).all()


def test_an_episode_is_small_and_an_export_has_every_action():
    assert played("rules").size() < 1_300_000
    run = played("random", steps=6)
    first = json.loads(cli("export", run.path, "steps", "--format", "jsonl", "--out", "-").stdout.splitlines()[0])
    decision = run.frame(Position(1, 1), GAME.agent_named(first["agent"])).decision
    assert first["agent_probs"] == pytest.approx(decision.allowed / decision.allowed.sum())
    assert (first["phase"], first["firewall"], list(json.loads(first["red_moves"]))) == (0, "{}", ["red_agent_0"])


def test_a_run_that_was_stopped_in_an_episode_resumes_to_the_same_log(monkeypatch):
    sql = "SELECT * FROM frames ORDER BY step, agent"
    whole = query(played("random", steps=30), sql)
    stopping_after(monkeypatch, 17)
    stopped = played("random", steps=30)
    assert stopped.status().state == "stopped"
    assert query(resumed(stopped), sql) == whole
