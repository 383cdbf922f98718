"""Home: its table, its order, its preview and its labels. Teaching a fix from the console starts and ends here."""

import re
from datetime import UTC, datetime, timedelta

from pilot import drive, see, typed
from support import cli, finished_run, query
from textual import events

from watchfloor.console.app import Console
from watchfloor.console.reports.listing import family_order
from watchfloor.console.screens.form import FIELDS, check_form
from watchfloor.console.screens.home.table import sparkline
from watchfloor.engine.store.catalogue import agent_files, find_run
from watchfloor.engine.store.records import Labels, Parent
from watchfloor.engine.store.summary import Summary


def play(name, *options, episodes=2):
    cli("play", "--teacher", "none", "--episodes", episodes, "--headless", "--name", name, *options)


def listed(screen):
    """Return the names in the list, with the lines that lead to them."""
    return [name.strip() for name in re.findall(r"^[▸ ] [◆ ](.*?) +(?:finished|agent) +cage", screen, re.MULTILINE)]


def test_branches_go_under_their_parents_at_any_depth_and_no_file_can_make_a_loop():
    def run(made, parent=None):
        start = datetime(2020, 1, 1, tzinfo=UTC)
        origin = None if parent is None else Parent("old name", "gone", start + timedelta(parent), 1, 1)
        return Summary(str(made), "", "finished", "", start + timedelta(made), parent=origin)

    runs = [run(4, 2), run(5), run(3, 1), run(2, 1), run(1), None, run(7, 8), run(8, 7), run(9, 0)]
    family = [(4, ""), (2, "├ "), (3, "╰ "), (0, "  ╰ ")]
    others = [(5, ""), (6, ""), (7, "╰ "), (8, "")]
    assert family_order(runs, by_first_member=True) == [*family, (1, ""), *others]
    assert family_order(runs, by_first_member=False) == [(1, ""), *family, *others]


def test_a_sparkline_never_fills_its_line_and_one_point_draws_none():
    assert (sparkline([0, 5], 6), sparkline([2, 2], 2), sparkline([1], 6)) == ("▁▂▃▄▅▆", "▃▃", "")


async def test_home_lines_up_sorts_searches_previews_and_relabels():
    play("idle", "--agent", "sleep", "--tag", "base", "--note", "The [floor] for all.", episodes=12)
    play("able", "--agent", "rules", "--tag", "baseline")
    cli("branch", "idle", "--step", "2:5", "--action", "Restore User1", "--headless", "--name", "try")
    [(parents,)] = query(find_run("idle"), "SELECT raw_return FROM episodes WHERE episode = 2")
    app = Console()
    async with app.run_test(size=(160, 48)) as pilot:
        for text in ("#baseline", "╰ try"):  # The runs are read one by one.
            await see(app, text)
        shown = await see(app, f"parent's was {parents:.1f}.")
        assert listed(shown) == ["idle", "╰ try", "able"]
        assert "It took Restore User1 at step 5." in shown
        assert ("seed" in shown, "guidance" in shown) == (True, False)
        assert re.search(r"idle +finished +cage2-thesis +b_line +sleep +none +12 ", shown)
        assert len({line.index(" normalised") for line in shown.splitlines()[3:6]}) == 1
        assert "The [floor] for all." in await drive(app, pilot, ("up", "return per episode"))
        assert listed(await drive(app, pilot, ("o", "name↑"))) == ["able", "idle", "╰ try"]
        assert listed(await drive(app, pilot, ("o O", "↑final"))) == ["idle", "╰ try", "able"]
        assert listed(await drive(app, pilot, (f"slash {typed('#base')} enter", "1 of 3"))) == ["idle"]
        assert listed(await drive(app, pilot, (f"escape slash {typed('floor')} enter", "1 of 3"))) == ["idle"]
        await drive(
            app, pilot,
            (f"m {typed('able')} enter", "already a run named able"),
            (f"ctrl+u {typed('nap')} tab {typed('a b')} enter", "#a #b"),
            ("escape end", "able · finished"),
        )  # fmt: skip
    assert find_run("nap").header.labels == Labels("nap", ("a", "b"), "The [floor] for all.")


def test_the_form_takes_labels_and_gives_them_in_its_command():
    fields = dict.fromkeys(FIELDS, "") | {"teacher": "rules", "name": "mine", "tags": "a, b", "note": "Two words."}
    verdict = check_form(fields)
    assert (verdict.problem, verdict.labels) == ("", Labels("mine", ("a", "b"), "Two words."))
    assert verdict.command.endswith("--name mine --note 'Two words.' --tag a,b")
    play("mine")
    assert "already a run named mine" in check_form(fields).problem


def test_the_form_refuses_a_setting_that_its_fields_contradict_as_the_command_line_does():
    fields = dict.fromkeys(FIELDS, "") | {"teacher": "rules", "seed": "1"}
    assert "seed is given twice, as 1 and as 2" in check_form(fields | {"settings": "seed=2"}).problem
    assert (
        "game.rules is given twice" in check_form(fields | {"game": "cage2", "settings": "game.rules=thesis"}).problem
    )
    assert check_form(fields | {"game": "cage2", "settings": "game.red=meander"}).plan.spec.game.red == "meander"


async def test_what_is_typed_ahead_reaches_the_field_that_it_was_meant_for():
    app = Console()
    async with app.run_test(size=(80, 24)) as pilot:
        await see(app, "No runs yet")
        for key in ("slash", "n", "q"):
            app.post_message(events.Key(key, key if len(key) == 1 else None))
        await drive(app, pilot, ("", " nq "), ("escape n", "New run"))
        for key in ("up", "x", "shift+tab", "y", "tab", "tab", "z"):
            app.post_message(events.Key(key, key if len(key) == 1 else None))
        shown = await see(app, "no preset named 'z'")
    assert re.search(r"tags +y +\n +note +x ", shown)


async def test_a_branchs_fix_is_headed_with_the_step_at_which_the_branch_was_made():
    run = finished_run(changes={"episodes": 8, "game.steps": 4})
    cli("branch", run.name, "--step", "7:3", "--action", "Patch Defender", "--headless", "--name", "try")
    async with (app := Console(find_run("try"), replay=True)).run_test(size=(80, 24)) as pilot:
        await drive(app, pilot, ("right right T", "at step 3 of the branch made at 7:3"))


async def test_a_fix_is_taught_from_a_step_and_kept_and_home_renames_and_deletes_the_agent():
    run = finished_run(changes={"episodes": 8, "game.steps": 4})
    app = Console(run, replay=True)
    async with app.run_test(size=(80, 24)) as pilot:
        await drive(app, pilot, (f"T {typed('patch defender')} enter", "esc give up"), ("enter", "no taught agent"))
        shown = await see(app, "the same 1,000 fresh episodes")
        assert re.search(r"\* Patch Defender +[<\d]+% .* (8\d|9\d|100)%", shown)
        assert re.search(r"difference +[+-]\d+\.\d\d ± \d", shown)
        assert agent_files() == []
        await drive(
            app, pilot,
            (f"enter {typed(run.name)} enter", "already a run named"),
            (f"ctrl+u {typed('mended')} enter", "Kept as mended"),
            ("escape escape", "╰ mended"),
            ("down", "watchfloor evaluate mended"),
            (f"m {typed('better')} enter", "watchfloor evaluate better"),
        )  # fmt: skip
        assert [file.stem for file in agent_files()] == ["better"]
        await drive(app, pilot, ("x y", "better is deleted"))
    assert agent_files() == []
