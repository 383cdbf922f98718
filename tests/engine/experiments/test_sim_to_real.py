"""The `sim-to-real` experiment, on the real range."""

import json
import re

import numpy as np
import pytest
from support import cli, needs_namespaces

import watchfloor
from watchfloor.engine.experiments.sim_to_real import worlds_of
from watchfloor.engine.experiments.transitions import Episodes
from watchfloor.engine.games.emulation import Gap


def test_each_setting_that_is_on_gets_a_world_to_itself():
    gap = Gap(late_records=0.5, longest_delay=7, restore_steps=2)
    alone = [Gap(late_records=0.5, longest_delay=7), Gap(restore_steps=2)]
    assert list(worlds_of(gap).values()) == [None, Gap(), *alone, gap]


def test_episodes_agree_only_up_to_their_first_difference():
    ours = Episodes(np.zeros((4, 3, 2)), np.zeros((3, 3), int), np.zeros((3, 3)), [])
    theirs = Episodes(*(array.copy() for array in ours[:3]), [])
    theirs.observations[2, 0, 1] = theirs.rewards[0, 1] = 1
    assert ours.agrees_with(theirs).T.tolist() == [[True, False, False], [False] * 3, [True] * 3]


@needs_namespaces
def test_the_control_repeats_the_simulator_and_background_traffic_is_flagged_and_named(tmp_path):
    off = [word for name in ("late_records", "lost_records", "restore_steps") for word in ("--set", f"gap.{name}=0")]
    options = "--agent", "rules", "--episodes", 4, "--set", "game.steps=20", "--set", "gap.background_traffic=0.2", *off
    report = json.loads(cli("experiment", "sim-to-real", *options, "--jobs", 1, "--out", tmp_path, "--json").stdout)
    returns, flags, examples = ({row[1]: row[2:] for row in table["rows"]} for table in report["tables"])
    assert list(returns) == list(flags) == ["simulator", "emulator, no gap", "background traffic"]

    expected = watchfloor.evaluate("rules", episodes=4, red="mixed", steps=20, progress=False)
    assert returns["simulator"][:2] == pytest.approx([expected.total, expected.margin])
    assert returns["emulator, no gap"] == [*returns["simulator"][:2], 0, 0, 100]
    assert returns["background traffic"][-1] == 0
    assert flags["simulator"][0] < 20
    assert flags["background traffic"][0] == 100

    [(world, [words])] = examples.items()
    [host] = re.findall(r"background traffic reached (\w+)", words)
    assert world == "background traffic"
    assert re.search(rf"It then saw [^.]*{host}", words)
    assert words in (tmp_path / "report.md").read_text()


@needs_namespaces
def test_the_control_repeats_the_simulator_for_an_agent_that_draws_its_actions(tmp_path):
    faults = "late_records", "lost_records", "background_traffic", "restore_steps"
    off = [word for name in faults for word in ("--set", f"gap.{name}=0")]
    options = "--agent", "random", "--episodes", 2, "--set", "game.steps=4", *off, "--jobs", 1, "--out", tmp_path
    [_, control] = json.loads(cli("experiment", "sim-to-real", *options, "--json").stdout)["tables"][0]["rows"]
    assert control[-1] == 100
    report = (tmp_path / "report.md").read_text()
    cli("experiment", "sim-to-real", *options, "--seed", 1)
    assert (tmp_path / "earlier-1" / "report.md").read_text() == report != (tmp_path / "report.md").read_text()
