"""`game.red = module:attribute`: what the attacker is shown, what is played, and what a stored run may do with it."""

import copy
import json
import pickle
import re
import sys
from dataclasses import astuple
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import toy_game  # noqa: F401 - it registers the game
from support import SMALL, cli, finished_run, query, resumed, stopping_after, story

import watchfloor
from watchfloor.engine.agents.history import view_at, views_along
from watchfloor.engine.analysis.messages import WhatIf
from watchfloor.engine.analysis.planning import RunPlanner
from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage2 import Cage2, load_scenario
from watchfloor.engine.games.cage2.simulator import Simulator
from watchfloor.engine.store.catalogue import find_run
from watchfloor.engine.store.records import Position

ATTACKERS = """
import numpy as np

def Legal(view):
    return view.action_mask

class Seeded:
    def reset(self, seed):
        self.rng = np.random.default_rng(seed)

    def act(self, view):
        return (self.rng.random(view.action_mask.shape) * view.action_mask).argmax(axis=1)

def fickle(view, rng=np.random.default_rng(0)):
    return view.action_mask * rng.random(view.action_mask.shape) ** 9

def vandal(view):
    weights = view.action_mask.copy()
    for array in (view.hosts, view.action_mask, view.step, view.last_action, view.succeeded, view.random):
        array[:] = 1
    return weights

def cheat(view):
    view.action_mask[:] = True
    return np.full(len(view), 43)

def idle(view):
    return view.or_sleep(np.full(len(view), 43))

def beyond(view):
    return np.full(len(view), 44)

def one(view):
    return 0

def nan(view):
    return view.action_mask * np.nan

def barred(view):
    return ~view.action_mask

def typo(view):
    return view["sesion"]

number = 3
"""
MANUAL = (Path(__file__).parents[3] / "docs" / "your-attacker.md").read_text()
RED_MOVES = "SELECT red_move, red_target, red_success FROM events WHERE episode = ? ORDER BY step"


@pytest.fixture(autouse=True)
def attackers(own_module):
    own_module(ATTACKERS)


class Puppet:
    """An attacker that plays what the test tells it to."""

    def reset(self, seeds):
        pass

    def choose(self, view):
        return self.actions


def duel(rules="official", num_envs=1, steps=100):
    sim = Simulator(Cage2(load_scenario(), rules), num_envs, Puppet(), steps)
    sim.reset(np.arange(num_envs))
    return sim


def step(sim, red, blue="Analyse User0"):
    sim.outside.attacker.actions = np.full(sim.num_envs, sim.game.red_action_names.index(red))
    sim.step(np.full(sim.num_envs, sim.game.action_named(blue)))
    return sim.outside.view(sim.state)


def hosts_with(sim, view, feature):
    return {sim.game.host_names[host] for host in np.flatnonzero(view[feature][0])}


def allowed(sim, view):
    return {sim.game.red_action_names[action] for action in np.flatnonzero(view.action_mask[0])}


@pytest.mark.parametrize("rules", ["official", "thesis"])
def test_b_lines_moves_from_outside_give_b_lines_episode(rules):
    given = duel(rules, 200)
    built_in = Simulator(given.game, 200, "b_line", 100)
    built_in.reset(np.arange(200))
    built_in.force(given.game.scenario.number["User3"])  # so that it spends no draw on its route
    number = {(action.kind.lower(), action.host): place for place, action in enumerate(given.game.red_actions)}
    kinds, rng, same = (
        ["sleep", "sweep", "scan", "exploit", "escalate", "impact"],
        np.random.default_rng(0),
        np.ones(200, bool),
    )
    for _ in range(30):
        blue = np.where(rng.random(200) < 0.5, rng.integers(len(given.game.actions), size=200), given.game.idle_action)
        rewards, _ = built_in.step(blue)
        played = built_in.state.episodes[["move", "target"]].tolist()
        moves = np.array([number[kinds[move], host] for move, host in played])
        view = given.outside.view(given.state)
        same &= view.allows(moves)  # B-line also tries addresses that it was never given
        given.outside.attacker.actions = view.or_sleep(moves)
        assert np.array_equal(given.step(blue)[0][same], rewards[same])
        assert np.array_equal(given.observe()[same], built_in.observe()[same])
        assert np.array_equal(given.evidence()[same], built_in.evidence()[same])
    assert same.mean() > 0.6
    assert given.state.hosts["down"][same].any()


def test_red_learns_what_its_moves_tell_it_and_each_opens_the_next():
    sim = duel()
    view = step(sim, "Sleep")
    assert allowed(sim, view) == {"Sleep", "Sweep User", "Scan User0", "Escalate User0"}
    users = {f"User{number}" for number in range(5)}
    view = step(sim, "Sweep User")
    assert hosts_with(sim, view, "known") == hosts_with(sim, view, "swept") == users
    view = step(sim, "Scan User1", "DecoyTomcat User1")
    assert [name for name in view.features if name.startswith("port") and view[name].any()] == [
        "port_21", "port_443", "port_22",
    ]  # fmt: skip
    assert {"Exploit User1"} == {name for name in allowed(sim, view) if "Exploit" in name}
    sim.force(-1, exploit=7)  # SSH
    view = step(sim, "Exploit User1")
    assert (hosts_with(sim, view, "session"), hosts_with(sim, view, "root")) == ({"User0", "User1"}, {"User0"})
    view = step(sim, "Escalate User1")
    assert hosts_with(sim, view, "known") == users | {"Enterprise1"}
    assert (view.step[0], view.succeeded[0], hosts_with(sim, view, "last_target")) == (5, True, {"User1"})
    assert sim.game.red_action_names[view.last_action[0]] == "Escalate User1"
    assert "User1" in hosts_with(sim, step(sim, "Sleep", "Restore User1"), "root")
    view = step(sim, "Escalate User1")
    assert hosts_with(sim, view, "root") == hosts_with(sim, view, "session") == {"User0"}
    assert (hosts_with(sim, view, "failed"), view.succeeded[0]) == ({"User1"}, False)
    assert "Escalate User1" in allowed(sim, view)


@pytest.mark.parametrize("rules", ["official", "thesis"])
def test_red_sees_nothing_of_what_blue_does_until_a_move_of_its_own_meets_it(rules):
    sim, rng = duel(rules, 64), np.random.default_rng(0)
    for _ in range(60):
        view = sim.outside.view(sim.state)
        sim.outside.attacker.actions = (rng.random(view.action_mask.shape) * view.action_mask).argmax(axis=1)
        sim.step(np.full(64, sim.game.idle_action))
    other = copy.deepcopy(sim)
    for name in sim.game.action_names:
        step(sim, "Sleep"), step(other, "Sleep", name)
        for each in (sim, other):
            each.state.episodes["step"] = 61
    assert sim.state.hosts["privileged"].sum() > other.state.hosts["privileged"].sum() == 64
    # This move makes it take stock of every host, and blue cannot affect it by now.
    other.state.sight["patch"] = 0
    for ours, theirs in zip(*(astuple(step(each, "Escalate User0")) for each in (sim, other)), strict=True):
        assert np.array_equal(ours, theirs)


@pytest.mark.parametrize(("name", "scenario"), [("Cage2-v0", "cage2"), ("Cage2Thesis-v0", SMALL)])
def test_in_gymnasium_a_seed_gives_one_episode_in_any_batch_and_after_any_other(name, scenario):
    keywords = {"scenario": scenario, "max_steps": 40}
    envs = gymnasium.make_vec(f"watchfloor/{name}", 3, red="mine:Legal", **keywords)
    envs.reset(seed=0)
    for _ in range(25):
        envs.step(np.zeros(3, int))
    envs.reset(seed=[5, 6, 7], options={"reset_mask": np.array([False, True, False])})
    envs = pickle.loads(pickle.dumps(envs))
    env = gymnasium.make(f"watchfloor/{name}", red="mine:vandal", **keywords)
    env.reset(seed=6)
    rewards = [env.step(0)[1] for _ in range(40)]
    assert rewards == [envs.step(np.zeros(3, int))[1][1] for _ in range(40)]
    assert min(rewards) < 0


@pytest.mark.parametrize(
    ("red", "complaint"),
    [
        ("cheat", "chose Impact Op_Server0 at step 1, in row 0, and red cannot try that now"),
        ("beyond", "There is no action 44: red's actions run from 0 to 43"),
        ("one", "Red takes 2 whole-number action(s), not int64 of shape (). It may also give weights of shape (2, 44)"),
        ("nan", "negative or not finite"),
        ("barred", "no weight to any allowed action at step 1"),
        ("typo", "mine.py, line 43: InputError: Red's view has no feature 'sesion' in this game. Did you mean"),
        ("number", "has no method act(view)"),
        ("missing", "mine:missing cannot be imported"),
    ],
)
def test_a_bad_attacker_is_refused_with_the_cause(red, complaint):
    result = cli("evaluate", "sleep", "--red", f"mine:{red}", "--episodes", 2, "--steps", 3)
    assert result.exit_code
    assert complaint in " ".join(result.stderr.split())


def test_a_game_with_no_red_actions_refuses_code_before_it_is_imported():
    result = cli("play", "--game", "toy", "--red", "mine:Legal", "--teacher", "none", "--headless")
    assert "the game toy-v0 cannot play your code, mine:Legal. Its attackers are" in result.stderr
    assert "mine" not in sys.modules


@pytest.mark.parametrize("red", ["mine:Legal", "mine:Seeded"])
def test_a_run_resumes_exactly_if_its_attacker_is_named_and_unchanged(red, own_module, monkeypatch):
    whole = finished_run(changes={"game.red": red})
    assert query(whole, "SELECT DISTINCT red FROM episodes") == [(red,)]
    stopping_after(monkeypatch, 40)
    run = finished_run(changes={"game.red": red})
    own_module(ATTACKERS + "# edited")
    assert "has changed" in cli("resume", run.name, "--headless", "--trust", red).stderr
    own_module(ATTACKERS)
    assert story(resumed(run, named=[red])) == story(whole)


def test_a_stored_run_opens_whole_and_never_runs_its_attacker_by_itself(own_module):
    run = finished_run(changes={"game.red": "mine:fickle"})
    own_module("raise SystemExit")
    fix = run.name, "--step", "2:20", "--action", "Remove User1"
    for command in (("resume", run.name, "--headless"), ("branch", *fix, "--headless"), ("teach", *fix)):
        assert "--trust mine:fickle" in cli(*command).stderr
    play = "play", "--agent", run.name, "--teacher", "none", "--episodes", 1, "--headless"
    assert "--red mine:fickle" in cli(*play).stderr
    assert cli(*play, "--red", "meander").exit_code == 0
    assert cli("evaluate", run.name, "--episodes", 1, "--steps", 3).exit_code == 0
    at, game = Position(2, 30), run.header.game
    planner = RunPlanner(run, game)
    assert planner.outlook(WhatIf(at)).mended
    details = [planner.inspect(at, host).sections[-1].rows[0][0] for host in range(13)]
    truth = "".join("0" if text == "red has no access" else "1" for text in details)
    assert query(run, "SELECT access FROM states WHERE episode = 2 AND step = 30")[0][0].replace("2", "1") == truth
    *_, rebuilt = views_along(game, run.history(at)._replace(evidence=None))
    assert np.array_equal(rebuilt.past.evidence, view_at(run, at).past.evidence)
    with pytest.raises(InputError, match="cannot be played again"):
        list(views_along(game, run.history(at)._replace(evidence=None, red_moves=())))


def test_a_branch_repeats_reds_moves_up_to_its_step_though_the_attacker_would_not():
    run = finished_run(changes={"game.red": "mine:fickle"})
    options = "--step", "3:15", "--action", "Remove User1", "--name", "other", "--headless"
    assert cli("branch", run.name, *options, "--trust", "mine:fickle").exit_code == 0
    parents, branchs = query(run, RED_MOVES, 3), query(find_run("other"), RED_MOVES, 1)
    assert branchs[:14] == parents[:14]
    assert branchs[14][:2] == parents[14][:2]
    assert branchs[15:] != parents[15:]


def test_a_detector_is_fitted_against_it():
    result = cli("fit", "monitor", "rules", "--red", "mine:Legal", "--episodes", 5, "--out", "m.safetensors")
    assert result.exit_code == 0


def test_a_recorded_loop_logs_the_attackers_moves():
    with watchfloor.record(gymnasium.make("watchfloor/Cage2-v0", red="mine:Legal", max_steps=20), name="own") as env:
        env.reset(seed=0)
        total = sum(env.step(0)[1] for _ in range(20))
    assert query(find_run("own"), "SELECT red, raw_return FROM episodes") == [("mine:Legal", pytest.approx(total))]
    assert len(query(find_run("own"), RED_MOVES, 1)) == 20


def test_the_manuals_attacker_does_more_harm_than_a_random_one_which_does_more_than_none(own_module):
    [raider] = re.findall(r"```python\n(# raider.py.*?)```", MANUAL, re.DOTALL)
    own_module(ATTACKERS + raider)
    reds = [word for name in ("Raider", "Legal", "idle") for word in ("--red", f"mine:{name}")]
    cells = json.loads(cli("evaluate", "sleep", *reds, "--steps", 60, "--episodes", 50, "--json").stdout)["cells"]
    raiders, randoms, idles = (cell["mean"] for cell in cells)
    assert raiders < 3 * randoms < idles == 0
