"""Blue's raw evidence: what its memory makes of it, its words, and its way through the log."""

import json

import numpy as np
import pytest
from support import finished_run, query

from watchfloor.engine.agents.history import view_after
from watchfloor.engine.games.cage2 import Cage2, load_scenario
from watchfloor.engine.games.cage2.terms import Trace
from watchfloor.engine.store.records import Position


def random_play(game, red, steps=60, num_envs=128):
    """Yield blue's view and the true state of the episodes, after each step of random play."""
    env, rng = game.make_env(num_envs, red, steps), np.random.default_rng(0)
    view = game.make_view(env.reset(np.arange(num_envs)))
    for _ in range(steps):
        actions = rng.integers(len(game.actions), size=num_envs)
        view = view.after(actions, env.step(actions))
        yield view, env.simulator.state


@pytest.mark.parametrize("rules", ["official", "thesis"])
@pytest.mark.parametrize("scenario", ["cage2", "generated-30-1"])
def test_memory_tells_reds_exploits_apart_from_scans_even_when_green_scans_too(rules, scenario):
    game, met = Cage2(load_scenario(scenario), rules, green=True), set()
    listeners = np.array([len(host.services) for host in game.scenario.hosts.values()])
    for view, state in random_play(game, "mixed"):
        episodes, envs = state.episodes, np.arange(len(view))
        known = view.memory[envs, episodes["target"]]
        fresh = known["last_alert"] == view.step
        # With one listener, a scan is a single connection too.
        one_listener = listeners[episodes["target"]] + known["decoy_count"] == 1
        ambiguous = one_listener & np.isin(episodes["trace"], (Trace.CONNECTION, Trace.FAILED_LOGINS))
        alerted = (episodes["trace"] > Trace.SCAN) & ~ambiguous
        assert fresh[alerted].all()
        assert (known["alert"] == episodes["trace"])[alerted].all()
        assert (known["alert_rank"] == episodes["exploit"])[alerted].all()
        assert ((view.memory["last_alert"] == view.step).sum(axis=1) == alerted)[~ambiguous].all()
        scanned = (episodes["trace"] == Trace.SCAN) | (episodes["green"] == episodes["target"])
        assert ((known["last_scanned"] == view.step) == scanned)[~ambiguous].all()
        assert (view.memory["decoy_count"] == state.hosts["decoy_count"]).all()
        met |= set(episodes["trace"][alerted].tolist())
    assert met >= {Trace.CONNECTION, Trace.SHELL, Trace.LOGIN}


def test_log_lines_give_each_hosts_recent_records_with_their_steps():
    game = Cage2(load_scenario(), "official")
    env = game.make_env(1, "b_line", 30)
    view = game.make_view(env.reset(np.array([0])))
    env.simulator.force(game.scenario.number["User1"], 0, 1)
    for name in ("Sleep", "Sleep", "Sleep", "Analyse User1"):
        actions = np.array([game.action_named(name)])
        view = view.after(actions, env.step(actions))
    assert view.log_lines(0) == {
        "User1": [
            "step 2: 2 connections in, to ports 21, 22",
            "step 3: 1 connection in, to port 21",
            "step 3: a new process connected out to port 4444",
            "step 4: unsigned, packed file found: cmd",
        ]
    }
    assert view.log_lines(0, steps=1) == {"User1": ["step 4: unsigned, packed file found: cmd"]}


def test_the_log_keeps_the_evidence_that_playing_the_episode_again_gives():
    run = finished_run(changes={"episodes": 8})
    game, history = run.header.game, run.history(Position(3, 20))
    logged, replayed = (view_after(game, each) for each in (history, history._replace(evidence=None)))
    assert np.array_equal(logged.past.evidence, replayed.past.evidence)
    assert logged.memory.tolist() == replayed.memory.tolist()
    assert logged.memory["last_alert"].any()
    [(scan,)] = query(run, "SELECT evidence FROM steps WHERE episode = 3 AND step = 3")
    assert json.loads(scan).keys() == run.frame(Position(3, 3)).evidence.keys() != set()
    assert view_after(game, history._replace(evidence=None, seed=history.seed + 1)).evidence is None
