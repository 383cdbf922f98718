"""What a newcomer to CAGE 4 is told: by LIME, by a branch's outcome, by a thinned log and by refusals."""

import asyncio
import itertools
import re

import numpy as np
import pytest
from pilot import drive, see
from support import cli, edited, finished_run, query

import watchfloor
from watchfloor.console.app import Console
from watchfloor.console.screens.run.inspector import _finding_lines
from watchfloor.console.widgets.agent import is_flat
from watchfloor.engine.analysis.messages import Attribute
from watchfloor.engine.analysis.worker import Analyst
from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage4 import Cage4
from watchfloor.engine.games.cage4.memory import Flag
from watchfloor.engine.games.cage4.simulator import Simulator
from watchfloor.engine.runs.branch import create_branch
from watchfloor.engine.runs.process import Engine
from watchfloor.engine.runs.specs import spec_for_training
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Decision, Position

GAME = Cage4()


def played(agent):
    return finished_run("thesis-baseline", {"game": "cage4", "game.steps": 12, "episodes": 1, "agent": agent})


def test_a_count_or_an_age_is_described_by_its_highest_flag():
    names = "HOST SERVER SOURCE SOURCE_FOR_16_STEPS HOSTS_SCANNED_1 HOSTS_SCANNED_2 DECOYS_1 DECOYS_2"
    described = GAME.parts.describe(sum(1 << Flag[name] for name in names.split()))
    assert described == "red has acted from it for 16+ steps, has scanned 2+ hosts, 2 decoys"
    assert GAME.parts.describe(1 << Flag.HOST) == "nothing of note"


def test_limes_weights_keep_to_their_column_in_a_narrow_dialog():
    finding = Analyst(played("cage4-champion")).answer(Attribute(Position(1, 1), 0))
    _, heading, *rows, _ = ["".join(text for text, _ in line) for line in _finding_lines(finding, 52)]
    assert heading.startswith("  weight  feature")
    assert all(len(row) <= 52 and re.match(r"  ([+-]0\.\d{3}| {6})  ", row) for row in rows)
    assert any(row.startswith(" " * 12) for row in rows)


async def test_a_branch_opens_on_the_agent_that_it_changed_and_compares_the_shared_steps():
    parent = played("sleep")
    edited(parent, "UPDATE decisions SET chosen_by = 'operator' WHERE step = 3")
    new = create_branch(parent, Position(1, 3), GAME.action_named("Block CON to OPA"), agent_index=1)
    Engine(new.path, attended=False).run()
    cuts = (f"DELETE FROM {table} WHERE step > 5" for table in ("decisions", "events", "states"))
    edited(parent, f"UPDATE status SET episodes_done = 0; {'; '.join(cuts)}")
    app = Console(RunReader(new.path), replay=True)
    async with app.run_test(size=(80, 24)) as pilot:
        await see(app, "blue_agent_1  ep 1/1")
        shown = await drive(app, pilot, ("tab u", "Branch at 1:3, for blue_agent_1"), ("", "Block CON"))
        assert "in the 4 shared steps" in shown
        assert "by step 4, then" in shown
        assert "Block CON" not in await drive(app, pilot, ("tab", "blue_agent_2"))


async def test_a_thinned_log_says_what_it_has_and_a_late_timer_still_fires(monkeypatch):
    run = finished_run("thesis-baseline", {"episodes": 8, "game.steps": 4, "log.steps_every": 256})
    refused = cli("branch", run.name, "--step", "5:1", "--action", "Analyse User0", "--headless").stderr
    assert "only episode 1. It keeps one episode in 256; a lower log.steps_every" in refused
    app = Console(run, replay=True)
    async with app.run_test(size=(80, 24)):
        assert "knows nothing yet" not in await see(app, "Lower log.steps_every to keep more.")
        # By this clock, the process is held up for a second as the timer starts.
        clock, fired = itertools.chain([0.0], itertools.repeat(1.0)), asyncio.Event()
        with monkeypatch.context() as patch:
            patch.setattr("textual.timer._time", type("Clock", (), {"get_time": lambda: next(clock)}))
            app.screen.set_timer(0.005, fired.set)
            await asyncio.wait_for(fired.wait(), 20)


def test_a_refused_branch_says_why():
    run = played("rules")
    [(absent,)] = query(run, "SELECT absent FROM states LIMIT 1")
    empty = next(GAME.host_names[host] for host in GAME.topology.subnets["RZA"] if absent[host] == "1")
    sql = "SELECT step, max(CASE WHEN acting THEN agent END) FROM steps GROUP BY step HAVING sum(acting) > 0"
    free = dict(query(run, sql))
    busy = "SELECT step, agent FROM steps WHERE NOT acting"
    step, agent = next((step, agent) for step, agent in query(run, busy) if step in free)
    for place, action, name, reason in [
        ("1:1", f"Restore {empty}", "blue_agent_0", "is empty in this episode"),
        ("1:1", "Restore OPA-Server0", "blue_agent_0", "Use --for blue_agent_1"),
        (f"1:{step}", "Sleep", agent, f"is busy with .* --for .*{free[step]}"),
        ("1:40", "Sleep", agent, "last choice logged in that episode is at step"),
    ]:
        options = "--step", place, "--action", action, "--for", name, "--headless"
        assert re.search(reason, cli("branch", run.name, *options).stderr)


@pytest.mark.parametrize(
    ("preset", "changes", "cause"),
    [
        ("cage4-champion", {"reward.base": "normalised"}, "CAGE 4 has no normalised reward"),
        ("cage4-guided", {"teacher": "rules", "guidance.1.imagined": 500}, "no states are imagined"),
        ("cage4-guided", {"teacher": "rules", "guidance": [{"kind": "rehearsal", "imagined": 5}]}, "are imagined"),
        ("cage4-champion", {"game": "cage2"}, "this preset is for the game cage4, not cage2"),
    ],
)
def test_a_setting_that_does_not_go_with_cage4_is_refused(preset, changes, cause):
    with pytest.raises(InputError, match=cause):
        spec_for_training(preset, changes)


def test_a_program_is_told_what_cage4_takes():
    with pytest.raises(InputError, match="from 1 to 1,000"):
        watchfloor.parallel_env("cage4", max_steps=0)
    with pytest.raises(InputError, match="These observations are CAGE 4's"):
        watchfloor.load_agent("rules").act({name: np.zeros(92) for name in GAME.agents})
    with pytest.raises(InputError, match="Leave out game='cage4'"):
        watchfloor.load_agent("champion", game="cage4")
    simulator = Simulator(2, "finite_state", 10)
    simulator.reset(np.arange(2))
    with pytest.raises(InputError, match=re.escape("[envs, 5, 8], which here is [2, 5, 8], not [5, 8]")):
        simulator.step(np.zeros((2, 5), int), np.zeros((5, 8)))


def test_a_policy_with_clear_favourites_is_not_called_flat():
    uneven = np.array([0.12, 0.12, *[0.76 / 28] * 28])
    assert not is_flat(Decision(uneven, None, None, None, 0.0, 0, None))
    assert is_flat(Decision(np.full(30, 1 / 30), None, None, None, 0.0, 0, None))
