"""`game.red = module:attribute` in CAGE 4: what each red agent is shown, what is played, and stored runs."""

import copy
import json
import pickle
import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import cli, finished_run, query, resumed, stopping_after, story

import watchfloor
from watchfloor.engine.agents.history import team_views_along
from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage4 import Cage4
from watchfloor.engine.games.cage4.state import MOST_SESSIONS
from watchfloor.engine.games.cage4.terms import CON, MAX_STEPS, ORDERS, RZA, Outcome, Verb
from watchfloor.engine.store.catalogue import find_run
from watchfloor.engine.store.records import Position

ATTACKERS = """
import numpy as np

def legal(view):
    return view.action_mask

def fickle(view, rng=np.random.default_rng(0)):
    weights = view.action_mask * rng.random(view.action_mask.shape)
    weights[:, 0] = 2
    return weights

def vandal(view):
    weights = view.action_mask.copy()
    for array in (view.hosts, view.action_mask, view.step, view.last_action, view.random, view.env, view.agent):
        array[:] = 1
    return weights

def cheat(view):
    return np.full(len(view), 1017)
"""
MANUAL = (Path(__file__).parents[3] / "docs" / "your-attacker.md").read_text()
GAME = Cage4()
KINDS = np.array([action.kind for action in GAME.red_actions])
SLEEPS = (ORDERS["verb"] == Verb.SLEEP).argmax(axis=1)
FIELDS = "hosts", "action_mask", "step", "last_action", "succeeded", "random"
RED_MOVES = "SELECT red_moves FROM events WHERE episode = ? ORDER BY step"


@pytest.fixture(autouse=True)
def attackers(own_module):
    own_module(ATTACKERS)


class Puppet:
    """Red 0 plays the move that the test names. With none, each agent draws by the odds of each kind of move."""

    def __init__(self, **odds):
        self.move, self.views, self.rng = None, 0, np.random.default_rng(0)
        self.weights = np.array([odds.get(kind, 1) for kind in KINDS], np.float32)

    def reset(self, seeds):
        pass

    def choose(self, view):
        self.views += 1
        if self.move:
            return view.or_sleep(np.where(view.agent == 0, GAME.red_action_names.index(self.move), 0))
        return (self.rng.random(view.action_mask.shape, np.float32) * self.weights * view.action_mask).argmax(axis=1)


def duel(num_envs=1, steps=498, **odds):
    simulator = GAME.make_env_against(Puppet(**odds), num_envs, steps).simulator
    simulator.reset(np.arange(num_envs) + 1)
    return simulator


def view_of(sim):
    return sim.outside.view(sim.worlds)


def play(sim, move):
    """Play red 0's move to its end while blue sleeps. Return how many steps it took, and the last one's reward."""
    assert move in allowed(sim)
    sim.outside.attacker.move = move
    for steps in range(1, 9):
        _, [reward], _ = sim.step([SLEEPS])
        if 0 in view_of(sim).agent:
            return steps, reward
    raise AssertionError(f"{move} never ended")


def allowed(sim):
    return {GAME.red_action_names[action] for action in np.flatnonzero(view_of(sim).action_mask[0])}


def hosts_with(sim, feature, row=0):
    return {GAME.host_names[host] for host in np.flatnonzero(view_of(sim)[feature][row])}


def take(sim, host):
    assert play(sim, f"QuietScan {host}")[0] == 3
    for _ in range(20):
        assert play(sim, f"Exploit {host}")[0] == 4
        if view_of(sim).succeeded[0]:
            return
    pytest.fail(f"{host} was never taken")


def test_each_move_opens_the_next_and_has_the_games_duration_cost_and_handover():
    sim = duel()
    sim.worlds["next_mishap"] = 10**9  # nobody is phished
    assert sim.outside.attacker.views == 0
    [start] = hosts_with(sim, "session")
    assert start != "CON-Server0"
    assert allowed(sim) == {"Sleep", "Sweep CON"} | {
        f"{kind} {start}" for kind in ("LoudScan", "QuietScan", "Probe", "Escalate")
    }
    assert (play(sim, "Sleep"), view_of(sim).succeeded[0], hosts_with(sim, "known")) == ((1, 0), False, {start})
    assert play(sim, "Sweep CON") == (1, 0)
    [services] = sim.scenes["hosts"]["services"]
    contractors = {GAME.host_names[host] for host in np.flatnonzero(services) if host // 16 == CON}
    assert hosts_with(sim, "known") == hosts_with(sim, "swept") == hosts_with(sim, "last_target") == contractors
    take(sim, "CON-Server0")
    assert (hosts_with(sim, "session"), hosts_with(sim, "scanned")) == ({start, "CON-Server0"}, {"CON-Server0"})
    assert not {"Exploit CON-Server0", "Impact CON-Server0"} & allowed(sim)
    assert play(sim, "Escalate CON-Server0") == (2, 0)
    assert hosts_with(sim, "root") == hosts_with(sim, "label_r") == hosts_with(sim, "last_target") == {"CON-Server0"}
    assert hosts_with(sim, "known") - hosts_with(sim, "own") == {"RZA-Server0", "RZB-Server0", "PUB-Server0"}
    # The contractor runs no operational service, so the impact fails. It costs 5 all the same.
    assert (play(sim, "Impact CON-Server0"), view_of(sim).succeeded[0]) == ((2, -5), False)
    assert GAME.red_action_names[view_of(sim).last_action[0]] == "Impact CON-Server0"
    take(sim, "RZA-Server0")
    assert hosts_with(sim, "label_f") == {"RZA-Server0"}
    assert "Exploit RZA-Server0" not in allowed(sim)
    assert "RZA-Server0" in hosts_with(sim, "session", list(view_of(sim).agent).index(1)) - hosts_with(sim, "session")


def test_a_scan_shows_the_ports_of_real_services_and_of_decoys_and_a_block_stops_it():
    sim = duel()
    play(sim, "Sweep CON"), take(sim, "CON-Server0"), play(sim, "Escalate CON-Server0")
    for services, ports in ((0b1, set()), (0b11001, {25}), (0b1101, {80, 3390}), (0b11000001, {443, 25})):
        sim.scenes["hosts"]["services"][0, 16 * RZA] = services
        play(sim, "LoudScan RZA-Server0")
        assert {port for port in (25, 80, 443, 3390) if "RZA-Server0" in hosts_with(sim, f"port_{port}")} == ports
    sim.scenes["blocked"][0, RZA] = 1 << CON
    play(sim, "LoudScan RZA-Server0")
    assert not view_of(sim).succeeded[0]


def test_a_row_is_the_same_whatever_blue_the_network_and_the_other_red_agents_are_like():
    sim, other = duel(16), duel(16)
    other.reset(np.arange(16) + 50)
    for _ in range(150):
        sim.step(np.tile(SLEEPS, (16, 1)))
        other.step(np.random.default_rng(1).integers(82, size=(16, 5)))
    ours = view_of(sim)
    assert set(ours.agent) == set(range(6))
    for agent in range(6):
        mixed = copy.deepcopy(sim)
        mixed.worlds = other.worlds.copy()
        mixed.worlds["seed"] = sim.worlds["seed"]
        mixed.worlds["reds"][:, agent] = sim.worlds["reds"][:, agent]
        mixed.scenes["red_jobs"][:, agent] = sim.scenes["red_jobs"][:, agent]
        theirs = view_of(mixed)
        assert not np.array_equal(ours.hosts, theirs.hosts)
        for field in FIELDS:
            assert np.array_equal(
                getattr(ours, field)[ours.agent == agent], getattr(theirs, field)[theirs.agent == agent]
            )


@pytest.mark.parametrize("blue", ["sleeps", "random"])
def test_a_greedy_attacker_stays_within_the_states_room_and_only_free_agents_are_asked(blue):
    sim, rng, outcomes = duel(4, MAX_STEPS, Exploit=50, Sweep=1.05, Probe=0), np.random.default_rng(0), set()
    reds, jobs = sim.worlds["reds"], sim.scenes["red_jobs"]
    for _ in range(MAX_STEPS):
        view = view_of(sim)
        free = (reds["session_count"] > 0) & (jobs["steps_left"] == 0)
        assert np.array_equal(np.nonzero(free), (view.env, view.agent))
        sim.step(np.tile(SLEEPS, (4, 1)) if blue == "sleeps" else rng.integers(82, size=(4, 5)))
        outcomes.update(jobs["outcome"].flat)
        assert sim.scenes["hosts"]["sessions"].max() <= 5  # the start, a shell, and one from each of three neighbours
    assert not len(view_of(sim))
    assert 16 < reds["session_count"].max() < MOST_SESSIONS
    # A source is always a living session, so only blue can have a job dropped.
    assert (Outcome.DROPPED in outcomes) == (blue == "random")


def test_a_seed_gives_one_episode_in_any_batch_after_any_other_and_in_pettingzoo():
    envs = gymnasium.make_vec("watchfloor/Cage4-v0", 3, red="mine:legal", max_steps=120)
    sleeps = np.tile(SLEEPS, (3, 1))
    envs.reset(seed=0)
    for _ in range(60):
        envs.step(sleeps)
    envs.reset(seed=[5, 6, 7], options={"reset_mask": np.array([False, True, False])})
    envs = pickle.loads(pickle.dumps(envs))
    rewards = [envs.step(sleeps)[1][1] for _ in range(120)]
    assert min(rewards) < 0
    env = gymnasium.make("watchfloor/Cage4-v0", red="mine:vandal", max_steps=120)
    env.reset(seed=6)
    assert [env.step(SLEEPS)[1] for _ in range(120)] == rewards
    team = watchfloor.parallel_env("cage4", red="mine:legal", max_steps=120)
    team.reset(seed=6)
    assert [team.step(dict(zip(GAME.agents, SLEEPS, strict=True)))[1]["blue_agent_0"] for _ in range(120)] == rewards


def test_a_move_that_the_mask_rules_out_is_refused_by_name():
    result = cli("evaluate", "sleep", "--game", "cage4", "--red", "mine:cheat", "--episodes", 2, "--steps", 3)
    assert "chose Degrade RZB-User9 at step 1, in row 0" in " ".join(result.stderr.split())


def test_a_stored_run_is_played_again_without_its_attacker_and_branches_only_with_it(own_module):
    changes = {"game": "cage4", "game.steps": 120, "game.red": "mine:fickle", "agent": "rules", "episodes": 1}
    run = finished_run("thesis-baseline", changes)
    own_module("raise SystemExit")
    history = run.history(Position(1, 120))
    assert len({place % 6 for place, move in enumerate(history.red_moves) if move}) > 2
    evidence = [view.evidence.sum(axis=0) for view in team_views_along(GAME, history)]
    assert np.array_equal(evidence, history.evidence)
    with pytest.raises(InputError, match="cannot be played again"):
        list(team_views_along(GAME, history._replace(red_moves=history.red_moves[:60])))
    [(step,)] = query(run, "SELECT min(step) FROM steps WHERE step > 80 AND agent = 'blue_agent_0' AND acting")
    branch = "branch", run.name, "--step", f"1:{step}", "--action", "Restore RZA-User0", "--name", "other", "--headless"
    assert "--trust mine:fickle" in cli(*branch).stderr
    own_module(ATTACKERS.replace("default_rng(0)", "default_rng(1)"))
    assert cli(*branch, "--trust", "mine:fickle").exit_code == 0
    parents, branchs = query(run, RED_MOVES, 1), query(find_run("other"), RED_MOVES, 1)
    assert branchs[:step] == parents[:step]
    assert branchs[step:] != parents[step:]


def test_a_recorded_loop_logs_the_moves_that_were_played_though_the_attacker_would_not_repeat_them():
    envs = gymnasium.make_vec("watchfloor/Cage4-v0", 2, red="mine:fickle", max_steps=150)
    with watchfloor.record(envs, name="own") as envs:
        envs.reset(seed=0)
        totals = sum(envs.step(np.tile(SLEEPS, (2, 1)))[1] for _ in range(150))
    assert query(find_run("own"), "SELECT red, raw_return FROM episodes") == [("mine:fickle", each) for each in totals]
    assert totals.max() < 0


def test_a_run_resumes_exactly(monkeypatch):
    changes = {"game": "cage4", "game.steps": 30, "game.red": "mine:legal", "episodes": 4, "ppo.games": 2}
    whole = finished_run("thesis-baseline", changes)
    stopping_after(monkeypatch, 40)
    assert story(resumed(finished_run("thesis-baseline", changes), named=["mine:legal"])) == story(whole)


def test_the_manuals_attacker_does_more_harm_than_a_random_one_or_the_built_in_one(own_module):
    [saboteur] = re.findall(r"```python\n(# saboteur.py.*?)```", MANUAL, re.DOTALL)
    own_module(ATTACKERS + saboteur)
    reds = "--red", "mine:Saboteur", "--red", "mine:legal", "--red", "finite_state"
    result = cli("evaluate", "rules", "--game", "cage4", *reds, "--steps", 200, "--episodes", 8, "--json")
    saboteurs, *others = (cell["mean"] for cell in json.loads(result.stdout)["cells"])
    assert saboteurs < 2 * min(others) < 0
