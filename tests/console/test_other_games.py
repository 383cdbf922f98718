"""The console on the toy game, which it knows nothing about. It has two agents, masks, busy steps and early ends."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import toy_game
from pilot import drive, screen_text, see, typed
from support import detached_run, finished_run, query

from watchfloor.console.app import Console
from watchfloor.console.screens.run import screen as run_screen
from watchfloor.console.widgets.action_codes import grid_codes, move_letters
from watchfloor.engine.store import losses, review
from watchfloor.engine.store.catalogue import run_files
from watchfloor.engine.store.reader import RunReader

SIZES = [(80, 24), (160, 48)]


@pytest.fixture(autouse=True)
def toy_game_in_every_process(tmp_path, monkeypatch):
    """Register the game in the engines and analysis workers that the console starts."""
    (folder := tmp_path / "site").mkdir()
    (folder / "sitecustomize.py").write_text("import toy_game")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(folder), str(Path(toy_game.__file__).parent)]))


def played(agent="random", **changes):
    return finished_run("thesis-baseline", {"game": "toy", "agent": agent, "episodes": 8} | changes)


def jump(episode, step):
    return f"j {typed(f'{episode}.{step}')} enter"


def moves(run, episode, agent):
    outcomes = review.episode(run, episode).outcomes[agent]
    return [run.header.game.action_names[outcome.action] for outcome in outcomes]


@pytest.mark.parametrize("size", SIZES)
async def test_every_page_draws_it(size):
    run = played("ppo")
    app = Console(run, replay=True)
    async with app.run_test(size=size) as pilot:
        shown = await see(app, "Agent 1/2")
        assert all(word in shown for word in ("north", "North", "○ Gate", "★ V", "Raw return", " tab "))
        assert "foothold" not in shown
        assert ("toy · against burglar" in shown) or size[0] == 80
        await drive(app, pilot, ("colon n e x t space a g", "show the next agent"))
        await drive(app, pilot, ("escape t", "Critic loss"), ("tab", "Actions by host"), ("", "Restore"))
        await drive(app, pilot, ("escape e", "against burglar"), ("", " root "), ("w", "Red breaks into"))
        await drive(app, pilot, ("escape", " raw"), ("space c", "1 run · means of 8"))


async def test_the_post_mortem_goes_to_the_agent_that_could_defend_the_lost_host():
    run = played("sleep", episodes=1)
    loss, *_ = losses.losses(run.header.game, review.episode(run, 1))
    defender = run.header.game.agents[toy_game.OWNER[toy_game.HOSTS.index(loss.host)]]
    app = Console(run, replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        to_the_other = "tab e" if defender == "north" else "e"
        await drive(app, pilot, (to_the_other, "Cost by host"), ("w", f"{defender}  ep 1/1  step {loss.step}/12"))
        await drive(app, pilot, ("t", "This game has only raw returns"))


async def test_tab_moves_the_timeline_the_probabilities_and_the_post_mortem_to_the_other_agent():
    run = played(episodes=1)
    app = Console(run, replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        await pilot.press(*jump(1, 3).split())
        for agent, (keys, name, own, others) in enumerate(
            [("", "north", "Gate", "Desk"), ("tab", "south", "Desk", "Gate")]
        ):
            shown = await drive(app, pilot, (keys, f"{name}  ep 1/1  step 3/12"))
            for step, move in enumerate(moves(run, 1, agent)[:3], 1):
                assert f"{step} {move} " in shown
            shown = await drive(app, pilot, ("home", "step 1/12"))
            assert (f"Remove {own}" in shown, f"Remove {others}" in shown) == (True, False)
            await pilot.press(*jump(1, 3).split())
        for agent, keys, name in [(1, "e", "south"), (0, "tab", "north")]:
            shown = await drive(app, pilot, (keys, f"the moves are those of {name}"))
            sql = "SELECT CASE WHEN NOT acting THEN '-' WHEN action = 0 THEN '·' WHEN action < 5 THEN 'r' ELSE 'R' END"
            letters = query(run, f"{sql} FROM frames WHERE agent = ? AND action NOT NULL ORDER BY step", agent)
            assert re.search(rf"blue +{' +'.join(letter for (letter,) in letters)} ", shown)
        await drive(app, pilot, ("escape", "north  ep 1/1"))


async def test_a_busy_agent_shows_its_job_and_cannot_be_branched():
    run = played()
    [(episode, step, action)] = query(
        run, "SELECT episode, step, action FROM frames WHERE agent = 1 AND NOT acting LIMIT 1"
    )
    job = run.header.game.action_names[action]
    app = Console(run, replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        shown = await drive(app, pilot, (f"tab {jump(episode, step)}", "south is busy with"))
        assert "1 step left" in shown
        assert re.search(rf"▸ *{step} {job} +busy", shown)
        await drive(app, pilot, ("b", "south is busy at this step"))


async def test_an_agent_that_is_out_says_so_and_an_episode_can_end_early():
    run = played("sleep", **{"game.steps": 60, "episodes": 1})
    lasted = [len(moves(run, 1, agent)) for agent in (0, 1)]
    assert min(lasted) < max(lasted) < 60
    first_out = lasted.index(min(lasted))
    app = Console(run, replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        await pilot.press(*["tab"] * first_out)
        name = run.header.game.agents[first_out]
        await drive(app, pilot, (jump(1, max(lasted)), f"{name} is out of the game"))
        assert "ep 1/1  end" in await drive(app, pilot, ("right", "Episode 1 is over"))
        [(raw_return,)] = query(run, "SELECT raw_return FROM episodes")
        await drive(app, pilot, ("e", f"true raw return {raw_return:.1f}"))


async def test_an_absent_host_is_not_drawn():
    run = played("sleep", episodes=1, **{"game.steps": 1})
    with closing(sqlite3.connect(run.path)) as db, db:
        db.execute("UPDATE states SET absent = '0100'")
    app = Console(RunReader(run.path), replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        for keys, text in [("", "○ Gate"), ("h", "3 of 3"), ("escape e", "blue's view   ")]:
            assert not re.search(r"[○│ ]Mail +[·│░]", await drive(app, pilot, (keys, text)))


async def test_the_planner_is_refused_by_name_and_is_not_started_early(monkeypatch):
    monkeypatch.setattr(run_screen, "WARM_UP_SECONDS", 0.01)
    app = Console(played(), replay=True)
    before = psutil.Process().children()
    async with app.run_test(size=(160, 48)) as pilot:
        await drive(app, pilot, ("right right home", "step 1/12"))
        assert psutil.Process().children() == before
        await drive(app, pilot, ("w", "The planner is only for CAGE 2"))
        await drive(app, pilot, ("h enter", "The truth, which blue cannot see"))
        await drive(app, pilot, ("escape c", "The planner is only for CAGE 2"))


async def test_each_agent_of_a_live_run_is_answered_in_turn():
    run = detached_run("thesis-baseline", {"game": "toy", "agent": "random"})
    app = Console(run)
    async with app.run_test(size=(160, 48)) as pilot:
        await see(app, "All is quiet")
        await drive(app, pilot, ("a", "south  ep 1/16  step 1/12"), ("", "All is quiet"))
        await drive(app, pilot, ("tab", "answered; waiting"), ("shift+tab o", "Override episode 1, step 1, for south"))
        offered = re.findall(r"(\w+(?: \w+)?) +agent +\d+%", screen_text(app))
        assert sorted(offered) == ["Remove Desk", "Remove Vault", "Restore Desk", "Restore Vault", "Sleep"]
        await drive(app, pilot, (f"{typed('res vault')} enter", "north  ep 1/16  step 2/12"))
        await drive(app, pilot, ("tab", "south is busy with"), ("a", "south is busy at this step"))
        await drive(app, pilot, ("tab g", "south  ep 1/16  step 3/12"), ("s y", "STOPPED"))
    logged = query(run, "SELECT agent, chosen_by, action FROM steps WHERE episode = 1 AND step = 1 ORDER BY agent")
    assert logged == [("north", "teacher", "Sleep"), ("south", "operator", "Restore Vault")]


async def test_a_branch_changes_the_move_of_the_agent_on_screen():
    run = played("sleep", episodes=1)
    app = Console(run, replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        shown = await drive(app, pilot, (f"tab b {typed('res desk')} enter", "Branch at 1:1, for south"))
    assert re.search("Restore Desk +operator", shown)
    branch = RunReader(next(file for file in run_files() if file != run.path))
    assert [moves(branch, 1, agent)[0] for agent in (0, 1)] == ["Sleep", "Restore Desk"]


async def test_the_form_takes_a_game():
    app = Console()
    async with app.run_test(size=(120, 30)) as pilot:
        await drive(app, pilot, (f"n ctrl+u {typed('thesis-baseline')} tab {typed('to')}", "There is no game 'to'"))
        await drive(app, pilot, ("y", "Ready"), ("", "watchfloor train thesis-baseline --game toy"))
        await drive(app, pilot, (f"{'shift+tab ' * 5}{typed('game.red')}", '"burglar"'))


def test_families_whose_names_start_alike_get_different_codes():
    families = ["Reroute", "Restore", "Retire", "Remove"]
    assert grid_codes(families) == {"Reroute": "Re", "Restore": "Rs", "Retire": "Rt", "Remove": "Rm"}
    assert move_letters(families) == {"Reroute": "e", "Restore": "R", "Retire": "t", "Remove": "r"}
