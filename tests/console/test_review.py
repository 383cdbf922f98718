"""A researcher's work in the console: home, the form, training, post-mortem, what-if, branching and comparing."""

import json
import os
import re
from pathlib import Path

import pytest
from msgspec import structs
from pilot import drive, screen_text, see, typed
from support import cli, detached_run, finished_run, query, wait_for

import watchfloor
from watchfloor.console.app import Console
from watchfloor.engine.agents.history import view_at
from watchfloor.engine.config.loading import load_spec
from watchfloor.engine.config.spec import Opening
from watchfloor.engine.runs import launch
from watchfloor.engine.runs.preflight import check
from watchfloor.engine.runs.process import Engine
from watchfloor.engine.store import losses, review, search
from watchfloor.engine.store.catalogue import find_run, run_files
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Position, Status

SNAPSHOTS = Path(__file__).parent / "snapshots"
RELEASED = Path(__file__).parents[1] / "data" / "released" / "format-2.db"


@pytest.mark.parametrize(
    ("name", "keys", "text"),
    [
        ("run", "right right right", "step 4/8"),
        ("post-mortem", "e", "Cost by host"),
        ("training", "t", "Critic loss ·"),
    ],
)
@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_a_stored_run_looks_as_in_the_snapshots(name, keys, text, size):
    """After a deliberate change, write new snapshots with `UPDATE_SNAPSHOTS=1 make test`, and look at them."""
    app, file = Console(RunReader(RELEASED), replay=True), SNAPSHOTS / "{}-{}x{}.txt".format(name, *size)
    async with app.run_test(size=size) as pilot:
        await drive(app, pilot, (keys, text))
        await pilot.pause()
        shown = "".join(f"{line.rstrip()}\n" for line in screen_text(app).splitlines())
    if os.environ.get("UPDATE_SNAPSHOTS"):
        file.write_text(shown, encoding="utf-8")
    assert shown == file.read_text(encoding="utf-8")


async def test_from_the_worst_episode_to_a_branch_that_leaves_the_original_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = finished_run(changes={"agent": "random"})
    [(worst,)] = query(run, "SELECT episode FROM episodes ORDER BY raw_return LIMIT 1")
    [impact] = query(run, "SELECT episode, step FROM steps WHERE red_move = 'impact' AND red_success LIMIT 1")
    before, app = run.path.read_bytes(), Console(run, replay=True)
    async with app.run_test(size=(120, 36)) as pilot:
        await drive(
            app, pilot,
            (f"slash {typed('impact')} enter", "ep {}/16  step {}/32".format(*impact)),
            ("e", f"Episode {worst} "),
            ("home right enter right", f"ep {worst}/16  step 3/32"),
            ("c", "% chance of red"),
            (f"h {typed('user1')} enter", "21  ftp  root"),
            ("escape p", "This run has no LLM"),
            ("escape x", "`watchfloor"),
            ("escape y", "mean regret"),
            ("escape w", "best"),
            (typed("isol ent1"), "Isolate Enterprise1"),
            ("enter", "against its parent"),
            ("escape escape", f"ep {worst}/16  step 3/32"),
            (f"d {typed('episodes csv')} enter", "Wrote ./"),
            (f"colon {typed('svg')} enter", "Wrote ./watchfloor.svg"),
        )  # fmt: skip
        assert run.path.read_bytes() == before
        await drive(app, pilot, (f"m {typed('why')} enter home M", f"{worst}:3"), ("enter", "step 3/32"))
    branch = RunReader(next(file for file in run_files() if file != run.path))
    assert (branch.header.parent.name, branch.header.parent.episode) == (run.name, worst)
    ours, theirs = review.episode(branch, 1).outcomes[0], review.episode(run, worst).outcomes[0]
    assert ours[:2] == theirs[:2]
    assert (run.header.game.action_names[ours[2].action], ours[2].chosen_by, len(ours)) == (
        "Isolate Enterprise1",
        "operator",
        32,
    )
    assert len((tmp_path / f"{run.name}.episodes.csv").read_text().splitlines()) == 17
    assert "Timeline" in (tmp_path / "watchfloor.svg").read_text()


def scripted(moves, red="b_line"):
    """Play one episode of the thesis's game in which blue makes these moves, by step, and otherwise idles."""
    checked = check(load_spec("thesis-baseline", {"agent": "sleep", "episodes": 1, "game.red": red}))
    game = checked.game
    actions = [game.action_named(moves[step]) if step in moves else game.idle_action for step in range(1, 33)]
    opening = Opening(1, tuple((action, "agent", False) for action in actions))
    run = launch.create_run(check(structs.replace(checked.spec, opening=opening)), "scripted", Status())
    Engine(run.path, attended=False).run()
    os.close(run.lock)
    return RunReader(run.path)


def breaches(run, host):
    sql = "SELECT step FROM steps WHERE red_move = 'exploit' AND red_success AND red_target = ? ORDER BY step"
    return [step for (step,) in query(run, sql, host)]


def loss_of(run):
    return next(iter(losses.losses(run.header.game, review.episode(run, 1))), None)


async def test_w_lands_on_the_decision_before_the_costliest_breach_and_not_where_the_cost_peaks():
    run = scripted({26: "Isolate User1"})
    [breach] = breaches(run, "Op_Server0")
    [(peak,)] = query(run, "SELECT step FROM steps ORDER BY reward, step LIMIT 1")
    assert peak == 26 > breach + 10
    # Red is root from the next step on, for 1 a step, and stops the service from the one after, for 10 a step.
    assert loss_of(run) == (breach, "Op_Server0", True, (32 - breach) + 10 * (31 - breach))
    app = Console(run, replay=True)
    async with app.run_test(size=(80, 24)) as pilot:
        shown = await drive(app, pilot, ("e", "Cost by host"), ("w", f"step {breach}/32"))
    assert "Red breaks into Op_Server0 here" in shown
    server = run.header.scenario.number["Op_Server0"]
    assert [run.frame(Position(1, step)).truths[server].access > 0 for step in (breach, breach + 1)] == [False, True]


async def test_the_post_mortem_says_where_it_was_lost_and_its_cursor_stands_on_the_host_that_blue_acted_on():
    run = scripted({4: "Patch Enterprise0", 28: "Restore Op_Server0"})
    breach = breaches(run, "Op_Server0")[0]
    app = Console(run, replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        shown = await drive(app, pilot, ("e", f"lost at step {breach}, when red broke into Op_Server0"))
        assert "Blue restored it at step 28." in shown
        assert re.search(rf"Step {breach} blue.*\n +truth red: exploit Op_Server0", shown)
        lines = shown.splitlines()
        [*_, y] = (y for y, line in enumerate(lines) if "│ step " in line)
        view = {found[1]: line for line in lines[y:] if (found := re.search(r"│ (\w+) +[·?!◐●]", line[38:]))}
        assert view["Enterprise0"][lines[y].index(" 4 ") + 2] == "p"
        assert view["Op_Server0"][lines[y].index(" 28 ") + 2] == "R"
        await pilot.click(offset=(lines[y].index(" 28 ") + 1, y + 2))
        await see(app, "Step 28 blue  Restore Op_Server0")
        await drive(app, pilot, ("left", "Step 27 "), ("enter", "step 27/32"))


def test_a_breach_that_blue_undid_is_not_charged_with_what_a_later_one_cost():
    [first] = breaches(scripted({}), "Op_Server0")
    run = scripted({first + 1: "Restore Op_Server0", 20: "Restore Enterprise1", 21: "Restore Enterprise2"})
    _, later = breaches(run, "Op_Server0")
    assert loss_of(run) == (later, "Op_Server0", True, 32 - later)  # after a Restore, an Impact does nothing


def test_with_no_attacker_an_episode_is_lost_by_blues_own_move_or_not_at_all():
    moves = {2: "Restore User1", 5: "Isolate User2", 7: "Unisolate User2", 20: "Isolate User2"}
    assert loss_of(scripted(moves, red="sleep")) == (20, "User2", False, pytest.approx(13 * 0.2))
    assert loss_of(scripted({}, red="sleep")) is None


@pytest.mark.parametrize(("rules", "measure", "label"), [("thesis", "normalised", "norm."), ("official", "raw", "raw")])
async def test_a_runs_final_return_is_the_same_named_figure_everywhere(rules, measure, label):
    run = finished_run(changes={"agent": "random", "episodes": 45, "game.rules": rules})
    [(final,)] = query(run, f"SELECT avg({measure}_return) FROM episodes WHERE episode > 15")
    [(worst,)] = query(run, f"SELECT min({measure}_return) FROM episodes")
    assert f"{final:.1f} {measure}" in cli("runs").stdout
    app = Console()
    async with app.run_test(size=(80, 24)) as pilot:
        await see(app, f"{final:.1f} {label}")
        await pilot.resize_terminal(160, 48)
        await see(app, f"{final:.1f} {measure}")
        curve = f"{measure.title()} return per episode · final {final:.1f}"
        await drive(app, pilot, ("enter", curve), ("t", "Critic loss"), ("", curve))
        heading, first = (await drive(app, pilot, ("escape e", "Cost by host"))).splitlines()[3:5]
    assert measure in heading[:40]
    assert f"{worst:.1f}" in first[:40]


def test_a_branchs_action_is_taught_to_a_later_agent_that_never_plays_into_that_state():
    parent, position = finished_run(changes={"agent": "random", "episodes": 1}), Position(1, 30)
    branched = cli("branch", parent.path, "--step", "1:30", "--action", "Patch Defender", "--headless", "--json")
    branch, odd = find_run(json.loads(branched.stdout)["name"]), parent.header.game.action_named("Patch Defender")
    assert review.overrides(branch) == {position: odd}
    chances = []
    for teacher in ("rules", "operator"):
        run = finished_run(changes={"teacher": teacher, "episodes": 8})
        chances.append(watchfloor.load_agent(str(run.path)).assess(view_at(parent, position))[0][0, odd])
    assert chances[0] < 0.05
    assert chances[1] > 0.75


def test_a_missed_breach_is_one_that_blues_next_observation_does_not_show():
    run = finished_run(changes={"agent": "sleep", "episodes": 60})
    frame = run.frame(found := search.next_notable(run, "breach that blue missed", Position(0, 0), forward=True))
    after, host = (
        run.frame(Position(found.episode, found.step + 1)),
        run.header.scenario.number[frame.outcome.red_target],
    )
    assert after.truths[host].access > 0
    assert after.sightings[host].activity < 2
    assert search.next_notable(run, "override", found, forward=False) is None


async def test_a_run_waits_at_a_breakpoint_under_two_consoles_and_the_training_view_changes_it():
    run = detached_run(changes={"episodes": 10**6})
    app, other = Console(run), Console(RunReader(run.path))
    async with app.run_test(size=(80, 24)) as pilot:
        await drive(
            app, pilot,
            ("", "step 1/32"),
            (f"k {typed('enterprise')} down enter", "will wait when Enterprise1 is flagged"),
            ("", "1 breakpoint"),
            ("space", "because Enterprise1 is flagged"),
        )  # fmt: skip
        app.screen.say("")
        assert re.search("Enterprise1 is flagged +BREAKPOINT", await see(app, "BREAKPOINT"))
        waiting = run.frame(run.status().position)
        assert (waiting.outcome, waiting.sightings[2].belief >= 2) == (None, True)
        async with other.run_test(size=(80, 24)):
            await see(other, "ep {}/1000000  step {}/32".format(*waiting.position))
        await drive(
            app, pilot,
            (f"k {typed('enterprise1')} enter", "no longer"),
            ("t w 7 enter", "Give a weight from 0 to 1"),
            (f"{typed('0%')} enter", "weight 70%"),
            ("c space", "left"),
        )  # fmt: skip
    wait_for(
        lambda: (
            query(run, "SELECT 1 FROM checkpoints WHERE asked_for")
            and query(run, "SELECT 1 FROM episodes WHERE teacher_weight = 0.7")
        )
    )
    assert {"hold_weight", "save_checkpoint", "set_breakpoints"} <= {
        kind for (kind,) in query(run, "SELECT kind FROM commands")
    }


async def test_home_searches_renames_compares_and_deletes_after_asking():
    first, second = finished_run(), finished_run("thesis-baseline", {"teacher": "none", "ppo.clip": 0.3})
    app = Console()
    async with app.run_test(size=(120, 30)) as pilot:
        await drive(
            app, pilot,
            (f"slash {typed('baseline')} enter", "1 of 2"),
            (f"m {typed('a/b')} enter", "A name is up to"),
            (f"ctrl+u {typed('clipped')} enter escape", "clipped"),
        )  # fmt: skip
        assert len(run_files()) == 2
        assert find_run("clipped").path.resolve() == second.path
        shown = await drive(app, pilot, ("pageup space space c", "How they differ"), ("", "ppo.clip"))
        assert re.search(r"ppo\.clip +0\.3 +0\.2", shown)
        await drive(app, pilot, ("escape pageup x", "Delete clipped?"), ("n x y", "clipped is deleted"))
    assert (run_files(), second.path.exists()) == ([first.path], False)


async def test_the_form_checks_as_it_is_typed_shows_the_command_and_starts_a_run_that_home_can_stop_and_resume():
    app = Console()
    async with app.run_test(size=(120, 30)) as pilot:
        await drive(
            app, pilot,
            ("", "No runs yet. Press n"),
            (f"n tab tab {typed('rule')}", "Did you mean 'rules'"),
            (f"s tab tab tab tab {typed('agent=random seed=-1')}", "seed: Expected"),
            ("backspace backspace 7", "train guided --teacher rules --speed 1 --set agent=random --set seed=7"),
            ("enter", "RUNNING 1/s"),
            ("escape", "running"),
            ("s", "stopped"),
            ("u", "RUNNING 1/s"),
        )  # fmt: skip
    assert RunReader(run_files()[0]).header.spec.seed == 7


async def test_a_tree_is_drawn_with_its_path_and_unfamiliar_steps_are_marked_and_the_mouse_works():
    changes = {"agent": "tree-guarded", "game.rules": "official", "game.red": "opportunist", "game.steps": 60}
    app = Console(finished_run(changes=changes | {"episodes": 1}), replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        assert "✗ Attacker? meander" in await see(app, "✓ Play! b-line")
        await drive(app, pilot, (f"slash {typed('unfam')} enter", "Unfamiliar step"), ("right", "≠ unfamiliar"))
        lines = (await see(app, "✗ ID?")).splitlines()
        y = next(y for y, line in enumerate(lines) if "Op_Host2" in line[:66])
        await pilot.click(offset=(lines[y].index("Op_Host2"), y))
        await see(app, "linux, in the operational tier")
        lines = (await drive(app, pilot, ("escape", "? help"))).splitlines()
        await pilot.click(offset=(lines[-1].index("help"), 47))
        await see(app, "esc closes")
