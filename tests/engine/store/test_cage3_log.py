"""Runs of CAGE 3: what their log holds, and the commands that read it or play on from it."""

import csv
import io
import json
import sqlite3
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import cli, finished_run, query

import watchfloor
from watchfloor.engine.agents.history import view_at
from watchfloor.engine.agents.user_agent import UserAgent
from watchfloor.engine.experiments.evaluation import play_cell
from watchfloor.engine.games.cage3 import Cage3
from watchfloor.engine.games.status import Access, Belief
from watchfloor.engine.store import blind
from watchfloor.engine.store.catalogue import find_run
from watchfloor.engine.store.records import Position
from watchfloor.engine.store.swarm import read_swarm

WORMS = """
import numpy as np

def spread(view):
    '''Seizes where it has a shell. Otherwise it exploits a neighbour, or floods the farthest drone.'''
    never = np.zeros_like(view["own"])
    seize = view["shell"] * 1e6
    return np.hstack([never[:, :1], view["linked"], seize, view["farthest"] * 3.0, never, never])
"""


def played(**changes):
    return finished_run(
        "thesis-baseline", {"game": "cage3", "agent": "random", "episodes": 1, "teacher": "none"} | changes
    )


def drones(flags):
    return frozenset(np.flatnonzero(flags).tolist())


def test_a_frame_has_the_swarm_that_was_played_and_what_each_drone_was_told():
    run = played(**{"game.steps": 90, "seed": 1})
    history, env = run.history(Position(1, 91)), Cage3().make_env(1, "worm", 90)
    time_step, trojans, lost = env.reset(np.array([history.seed])), 0, 0
    for step, actions in enumerate(history.moves, 2):
        acted, time_step = time_step.acting, env.step(actions)
        frame, [[scene]], seen = run.frame(Position(1, step)), env.snapshot(), time_step.observation
        (sight, truth), held = frame.swarm, time_step.acting
        assert np.allclose(truth.positions, np.stack([scene["x"], scene["y"]], axis=1), rtol=0, atol=0.0501)
        assert [sum(1 << other for other in links) for links in truth.links] == scene["links"].tolist()
        assert [each.access == Access.PRIVILEGED for each in frame.truths] == (~held).tolist()
        assert [each.belief == Belief.PRIVILEGED for each in frame.sightings] == (~held).tolist()
        assert sum(send.fate != "arrived" for send in truth.sends) == -time_step.reward[0]
        assert list(truth.loads) == scene["loads"].tolist()
        assert truth.worms.keys() == drones(scene["moves"])
        assert sight.blocked == tuple(map(drones, seen[:, 1:19]))
        assert sight.flagged == tuple(map(drones, seen[:, 20:38]))
        assert [len(heard) for heard in sight.heard] == (time_step.evidence[..., 0].sum(axis=1) * held).tolist()
        assert all(sight.positions[drone] == tuple(seen[drone, 38:40]) for drone in drones(held))
        for drone in range(18):
            assert sight.results[drone] == ((True, None, False)[seen[drone, 0]] if acted[drone] else None)
            assert sight.messages[drone] == (256 * drone + actions[drone] if acted[drone] else None)
            assert acted[drone] or actions[drone] == 55
        assert not any(turn.job for turn in frame.team)
        assert [turn.decision is not None for turn in frame.team] == (held & (step <= 90)).tolist()
        trojans, lost = trojans + (truth.trojan is not None), lost + (~held).sum()
    assert min(trojans, lost) > 0
    assert np.array_equal(view_at(run, Position(1, 91), 4).evidence[0], time_step.evidence[4])


def test_a_blind_reader_has_blues_part_of_the_swarm_and_no_other():
    run = played(**{"game.steps": 60})
    with closing(sqlite3.connect(run.path)) as db:
        db.row_factory = sqlite3.Row
        blind.withhold(db)
        before, now = (db.execute("SELECT * FROM frames WHERE step = ?", [step]).fetchall() for step in (49, 50))
    assert read_swarm(run.header.game, now[0], before) == (run.frame(Position(1, 50)).swarm.sight, None)
    truth = "positions", "links", "shells", "blocked", "loads", "sends", "red_moves", "access", "costs"
    assert [now[0][column] for column in truth] == [None] * len(truth)


def test_the_return_of_a_wiped_out_episode_counts_its_last_step_everywhere():
    run = played(agent="sleep", episodes=3, games=3)
    episodes = query(run, "SELECT episode, seed, steps, raw_return FROM episodes")
    assert len({steps for _, _, steps, _ in episodes}) == 3
    for episode, seed, steps, logged in episodes:
        env = Cage3().make_env(1, "worm", 500)
        env.reset(np.array([seed]))
        rewards = [env.step(np.full(18, 55)).reward[0] for _ in range(steps)]
        assert steps == 500 or rewards[-1] == -18 * (501 - steps)
        sql = (
            "SELECT -sum(cause.value) FROM events, json_each(costs) host, json_each(host.value) cause WHERE episode = ?"
        )
        assert logged == sum(rewards) == query(run, sql, episode)[0][0]
    [cell] = json.loads(cli("evaluate", "sleep", "--game", "cage3", "--episodes", 30, "--json").stdout)["cells"]
    assert cell["mean"] == pytest.approx(-sum(cell["costs"].values()))
    assert cell["mean"] == pytest.approx(-8287, abs=4 * 459 / 30**0.5)


def test_evaluate_says_its_terms_and_shows_the_best_entries_only_on_theirs():
    arguments = "evaluate", "random", "--game", "cage3", "--episodes", 2
    kept, escaped = (
        " ".join(cli(*arguments, *more).stdout.split()) for more in ((), ("--set", "game.retake_bug=false"))
    )
    assert ("Retake bug was kept" in kept, "--set game.retake_bug=false" in kept, "-1487.9" in kept) == (
        True,
        True,
        False,
    )
    assert ("Retake bug was escaped" in escaped, "-1487.9" in escaped) == (True, True)
    assert (
        "the game cage4 has no such setting"
        in cli("evaluate", "rules", "--game", "cage4", "--set", "game.messages=false").output
    )


def test_a_trained_team_is_evaluated_on_its_own_terms_until_they_are_changed():
    run = played(**{"agent": "ppo", "game.steps": 5, "game.retake_bug": False})

    def terms(*more):
        return json.loads(cli("evaluate", run.path, "--episodes", 1, "--steps", 3, "--json", *more).stdout)["terms"]

    assert terms() == {"messages": True, "retake_bug": False}
    assert terms("--set", "game.messages=false") == {"messages": False, "retake_bug": False}
    assert terms("--game", "cage3") == {"messages": True, "retake_bug": True}


def test_an_export_has_a_column_for_each_drone_and_other_games_have_none():
    run = played(**{"game.steps": 3})
    rows = list(csv.DictReader(io.StringIO(cli("export", run.path, "steps", "--out", "-").stdout)))
    now, after = run.frame(Position(1, 3)).swarm, run.frame(Position(1, 4)).swarm
    assert (float(rows[-1]["x.drone_5"]), float(rows[-1]["y.drone_5"])) == now.truth.positions[5]
    assert (int(rows[-1]["send_target.drone_5"]), rows[-1]["send_fate.drone_5"]) == after.truth.sends[5][:2]
    other = played(**{"game": "cage4", "game.steps": 1})
    assert "links" not in cli("export", other.path, "steps", "--out", "-").stdout


def test_a_users_worm_plays_and_its_run_branches_from_the_log(tmp_path, monkeypatch, in_process):
    (tmp_path / "worms.py").write_text(WORMS)
    monkeypatch.syspath_prepend(tmp_path)
    run = played(**{"game.steps": 120, "game.red": "worms:spread"})
    worms = [run.frame(Position(1, step)).swarm.truth for step in range(1, 122)]
    moves = [(worm, move, before) for before, now in pairwise(worms) for worm, move in now.worms.items()]
    assert {move.move for _, move, _ in moves} == {"exploit", "seize", "flood"}
    assert all(worm in before.shells[int(move.target[6:])] for worm, move, before in moves if move.move == "seize")
    [(name,)] = query(run, "SELECT agent FROM steps WHERE step = 60 AND acting AND action != 'Sleep' LIMIT 1")
    arguments = "--step", "1:60", "--action", "Sleep", "--for", name, "--name", "other", "--trust", "worms:spread"
    assert cli("branch", run.path, *arguments, "--headless").exit_code == 0
    assert find_run("other").frame(Position(1, 60)).swarm == run.frame(Position(1, 60)).swarm


def test_the_manuals_worm_wipes_out_a_sleeping_swarm_sooner_than_the_originals(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "your-attacker.md").read_text()
    (tmp_path / "creeper.py").write_text(page.partition("# creeper.py")[2].partition("```")[0])
    monkeypatch.syspath_prepend(tmp_path)
    team = watchfloor.load_agent("sleep", game="cage3")
    ours, theirs = (play_cell(team, red, 200, 16, 0).costs["wipe_out"] for red in ("creeper:creep", "worm"))
    assert ours > 3 * theirs


def test_runs_on_other_terms_are_not_compared():
    runs = [played(**{"game.steps": 2, "game.retake_bug": bug}).path for bug in (True, False)]
    assert "retake_bug=false. Returns from different games" in cli("compare", *runs).output


def test_a_users_agent_is_asked_by_name_and_only_while_it_holds_its_drone():
    class Remover:
        asked = 0

        def act(self, observation, agent):
            assert agent == f"blue_agent_{153 - observation[40::4].sum()}"
            self.asked += 1
            return 18

    remover = Remover()
    cell = play_cell(UserAgent(Cage3(), "Remover", remover), "worm", 100, 2, 0)
    assert 18 * 100 < remover.asked == cell.recovery.actions < 2 * 18 * 100


def test_a_recording_logs_the_returns_that_the_user_was_given(tmp_path):
    envs = watchfloor.record(gymnasium.make_vec("watchfloor/Cage3-v0", 3, retake_bug=False), out=tmp_path / "own.db")
    envs.reset(seed=0)
    totals, returns = np.zeros(3), []
    for _ in range(500):
        _, rewards, terminated, truncated, _ = envs.step(np.full((3, 18), 55))
        totals += rewards
        returns += totals[terminated | truncated].tolist()
        totals[terminated | truncated] = 0
    envs.close()
    run = find_run(str(tmp_path / "own.db"))
    assert run.header.spec.game.retake_bug is False
    assert run.curve().raw_return.tolist()[: len(returns)] == returns
    assert query(run, "SELECT min(steps) < 500 FROM episodes") == [(1,)]
