"""The console, driven by keys through Textual's Pilot."""

import re
import sqlite3
from contextlib import closing

import pytest
from pilot import drive, see, typed
from support import detached_run, finished_run, query

from watchfloor.console.app import Console
from watchfloor.console.screens.chooser import search
from watchfloor.engine.games.cage2 import Cage2, load_scenario
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Position


async def test_replay_seeks_by_step_and_episode_plays_and_rewinds():
    app = Console(finished_run(), replay=True)
    async with app.run_test(size=(120, 36)) as pilot:
        await see(app, "ep 1/16  step 1/32")
        for keys, place in [
            ("right right n", "ep 1/16  step 4/32"),
            ("down down", "ep 3/16  step 1/32"),
            ("left", "ep 2/16  end"),
            ("up", "ep 1/16  step 1/32"),
            ("j 9 colon 1 2 enter", "ep 9/16  step 12/32"),
            ("j 9 9 enter", "is the nearest"),
            ("home", "ep 1/16  step 1/32"),
            ("j 1 6 colon 3 0 enter plus plus plus space", "ep 16/16  end"),
            ("j 1 colon 4 enter r", "ep 1/16  step 1/32"),
            ("a", "This run is over"),
            ("question_mark pagedown", "Try a fix"),
        ]:
            await pilot.press(*keys.split())
            await see(app, place)


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_three_panels_stand_side_by_side_and_the_map_hides_the_truth_until_asked(size):
    app = Console(finished_run(changes={"agent": "sleep"}), replay=True)
    async with app.run_test(size=size) as pilot:
        await pilot.press("j", "colon", "3", "2", "enter")
        shown = await see(app, "step 32/32")
        assert all(title in shown.splitlines()[2] for title in ("Network · blue's view", "Agent", "Teacher"))
        assert re.search("◐[ ◆]Op", shown)
        assert "✖" not in shown
        assert re.search(r"imp(act)? Op", shown)
        await pilot.press("v")
        await see(app, "✖◆Op")


@pytest.mark.parametrize("rules", ["official", "thesis"])
async def test_a_large_network_shows_its_alerts_at_any_size(tmp_path, rules):
    desks = [f"Desk{n}" for n in range(300)]
    (file := tmp_path / "wide.yaml").write_text(
        f"foothold: Desk0\nsubnets:\n  Office: {{hosts: [{', '.join(desks)}]}}\n"
        "  Core: {hosts: [Hub, Pump], pivot: Hub}\n"
        "hosts:\n  Hub: {os: linux, tier: enterprise, value: 1, reveals: [Pump], listeners: [22/ssh/root]}\n"
        "  Pump: {os: linux, tier: operational, value: 1, critical: true, outage_cost: 9}\n"
        + "".join(
            f"  {desk}: {{os: linux, tier: user, value: 1, reveals: [Hub], listeners: [22/ssh/root]}}\n"
            for desk in desks
        )
    )
    run = finished_run(changes={"agent": "sleep", "game.scenario": str(file), "game.rules": rules, "episodes": 1})
    breached = run.frame(Position(1, 3)).outcome.red_target
    app = Console(run, replay=True)
    async with app.run_test(size=(80, 24)) as pilot:
        await pilot.press("right", "right", "right")
        assert re.search(r"\+2\d\d quiet", await see(app, f"◐◆{breached}!"))
        for size in ((20, 6), (60, 15), (250, 70)):
            await pilot.resize_terminal(*size)
            await pilot.pause()
        await see(app, f"◐◆{breached}!")


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
@pytest.mark.parametrize("green", [True, False])
async def test_the_title_says_whether_green_plays_and_only_the_truth_shows_its_scans(size, green):
    run = finished_run(changes={"agent": "sleep", "episodes": 1, "game.green": green})
    app = Console(run, replay=True)
    async with app.run_test(size=size) as pilot:
        assert ("green" in (await see(app, "Timeline")).splitlines()[0]) == green
        for step, host in query(run, "SELECT step, green_target FROM steps WHERE green_target NOT NULL LIMIT 1"):
            assert "scanned" not in await drive(app, pilot, (f"j colon {' '.join(str(step + 1))} enter", "Timeline"))
            await drive(app, pilot, ("v", f"green scanned {host}"))


async def test_home_can_be_resized_under_the_form():
    run = finished_run(changes={"agent": "sleep", "episodes": 1})
    app = Console()
    async with app.run_test(size=(80, 24)) as pilot:
        await drive(app, pilot, ("", run.name), ("n", "New run"))
        await pilot.resize_terminal(120, 40)
        await drive(app, pilot, ("escape", f"▸  {run.name}"))


async def test_the_post_mortem_draws_an_episode_of_more_steps_than_a_byte_counts():
    app = Console(finished_run(changes={"agent": "sleep", "episodes": 1, "game.steps": 256}), replay=True)
    async with app.run_test(size=(80, 24)) as pilot:
        assert re.search(r"OpS0 +[·◐●☺]?✖{17}", await drive(app, pilot, ("e", "steps a column")))


async def test_a_branch_that_starts_under_a_dialog_waits_for_it_to_close():
    app = Console(finished_run(changes={"agent": "sleep", "episodes": 1}), replay=True)
    async with app.run_test(size=(120, 30)) as pilot:
        await see(app, "Timeline")
        page = app.screen
        await drive(app, pilot, ("question_mark", "esc closes"))
        page._subpages.branch(Position(1, 1), 0)
        await see(app, "has started", page)
        assert app.screen.is_modal
        await drive(app, pilot, ("escape", "against its parent"))
        await pilot.resize_terminal(80, 24)
        shown = await see(app, "\n╭ Branch")  # In so few columns it goes under its parent, and no word is cut.
        assert ("…" in shown, "chosen by" in shown, "✓ worked" in shown) == (False, True, True)


async def test_a_run_that_is_damaged_or_deleted_gives_a_notice():
    damaged, deleted = (finished_run(changes={"agent": "sleep", "episodes": 1}) for _ in range(2))
    with closing(sqlite3.connect(damaged.path)) as db, db:
        db.execute("UPDATE states SET belief = '?'")
    app = Console(deleted, replay=True)
    async with app.run_test(size=(200, 30)) as pilot:
        await see(app, "Timeline")
        deleted.path.unlink()
        await drive(app, pilot, ("right", "was deleted or moved"), ("escape", damaged.name))
        await drive(app, pilot, ("enter", "cannot be read as a Watchfloor run"))
    assert app.problem is None


async def test_bad_input_that_a_worker_meets_gives_a_notice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = Console(finished_run(changes={"agent": "sleep", "episodes": 1}), replay=True)
    async with app.run_test(size=(250, 30)) as pilot:
        await drive(
            app, pilot, (f"d {typed('the agent')} enter", "`watchfloor train` has got further"), ("right", "step 2/32")
        )
    assert app.problem is None
    assert not list(tmp_path.glob("*.safetensors"))


async def test_outside_text_is_shown_as_text():
    path = finished_run().path
    with sqlite3.connect(path) as db:
        sql = "INSERT INTO rationales (episode, step, agent, text, done) VALUES (1, 1, 0, ?, 1)"
        db.execute(sql, ["[/etc] [b]x[/b] \x1b]0;owned\x07\x9b2J"])
        db.execute("UPDATE run SET name = '[red]\x1b[2J', preset = '[/]\x1b'")
    db.close()
    app = Console(RunReader(path), replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        shown = await see(app, "[/etc] [b]x[/b]")
        await pilot.press("escape")
        shown += await see(app, "[/]")
        assert not set(shown) & set("\x1b\x07\x9b")


async def test_the_operator_accepts_takes_overrides_scrubs_and_stops():
    run = detached_run(changes={"agent": "random"})
    app = Console(run)
    async with app.run_test(size=(160, 48)) as pilot:
        await see(app, "Nothing shows")
        for keys, place in [
            ("a", "step 2/32"),
            ("g", "step 3/32"),
            ("o p a t space e n t 2 enter", "step 4/32"),
            ("o", "78 of 78"),
            ("escape n", "step 5/32"),
            ("left a", "This step has been played"),
            ("l plus minus minus space", "RUNNING 16/s"),
            ("space", "PAUSED"),
            ("s y", "STOPPED"),
        ]:
            await pilot.press(*keys.split())
            await see(app, place)
    steps = query(run, "SELECT chosen_by, steered, action FROM steps WHERE episode = 1 AND step <= 4")
    assert [step[:2] for step in steps] == [("teacher", 1), ("agent", 1), ("operator", 1), ("agent", 0)]
    assert steps[2][2] == "Patch Enterprise2"


async def test_a_missing_model_is_explained_and_the_rules_teacher_offered():
    app = Console(detached_run(changes={"teacher": "llm", "llm.model": "/nowhere/gone.gguf", "agent": "random"}))
    async with app.run_test(size=(160, 48)) as pilot:
        assert "gone.gguf" in await see(app, "use the rules teacher")
        await drive(app, pilot, ("escape", "no_model"), ("enter", "use the rules teacher"))
        await pilot.press("r")
        await see(app, "Teacher · rules")


async def test_the_list_opens_a_run_and_explains_one_that_it_cannot(home):
    run = finished_run()
    (home / "junk.db").write_text("not a database")
    app = Console()
    async with app.run_test(size=(80, 24)) as pilot:
        assert run.name in await see(app, "unreadable")
        await pilot.press("enter")
        await see(app, "cannot be opened")
        await pilot.press("escape", "down", "enter")
        await see(app, "REPLAY")


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("res ent1", "Restore Enterprise1"),
        ("ISO us3", "Isolate User3"),
        ("ops0 an", "Analyse Op_Server0"),
        ("[(", None),
    ],
)
def test_search_puts_what_was_meant_first(text, first):
    names = Cage2(load_scenario(), "thesis").action_names
    assert next((names[action] for action in search(names, list(range(77, -1, -1)), text)), None) == first


def test_a_typed_number_comes_before_the_longer_ones_that_hold_it():
    names = ["Retake drone_14", "Retake drone_4", "Retake drone_1"]
    assert [search(names, [0, 1, 2], text)[0] for text in ("ret 4", "ret 1", "ret d4")] == [1, 2, 1]
