"""Blind play: nothing gives away what blue cannot know until the run ends, and the operator's times are logged."""

import csv
import io
import json
import os
import re
import signal
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from pilot import drive, see
from support import cli, engine_of, query, resumed, steer, wait_for

from watchfloor.console.app import Console
from watchfloor.engine.analysis.messages import Inspect, WhatIf
from watchfloor.engine.analysis.worker import Analyst
from watchfloor.engine.errors import InputError
from watchfloor.engine.runs import amend, controller, launch
from watchfloor.engine.runs.process import Engine
from watchfloor.engine.runs.specs import spec_for_play
from watchfloor.engine.store import blind, commands
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Labels, Position, Status

SEED = 987_654
CHANGES = {"teacher": "rules", "agent": "sleep", "seed": SEED, "episodes": 2, "game.red": "meander", "game.steps": 12}
# What blue may read of a step or an episode. A new column must be added here, or else be hidden.
KNOWN_TO_BLUE = """episode step agent activity belief isolated patch decoys blocks absent evidence acting agent_probs
    masked_probs teacher_probs allowed value teacher_weight proposed advised question tree_path action chosen_by steered
    familiarity decoy_placed files_found steps followed_teacher agreed steered_steps batch seconds"""
TRUTH = re.compile(r"meander|987654|green scanned|sweep|escalate|true (raw )?return|return so far|-\d+\.\d")


def created(paused=True):
    return launch.create_run(spec_for_play(None, CHANGES, False), "meander-study", Status(paused=paused), blind=True)


@pytest.fixture
def run():
    """A blind run that waits in its second episode."""
    launch.detach(new := created())
    reader = RunReader(new.path)
    wait_for(lambda: reader.status().position)
    for _ in range(21):
        reader.channel.send(commands.Step())
    wait_for(lambda: reader.status().position == (2, 10))
    return reader


def stop(run):
    run.channel.send(commands.Stop())
    wait_for(lambda: not run.channel.engine_lives())


async def test_no_reader_command_or_screen_gives_the_truth_away_until_the_run_ends(run, tmp_path):
    with run.open() as db:
        for table in ("states", "decisions", "events", "episodes", "frames"):
            rows = db.execute(f"SELECT * FROM {table}").fetchall()
            readable = {column for row in rows for column, value in dict(row).items() if value is not None}
            assert readable <= set(KNOWN_TO_BLUE.split()), table
        assert db.execute("SELECT count(*) FROM steps WHERE reward < 0 OR red_move NOT NULL").fetchone()[0] == 0
    assert query(run, "SELECT count(*) FROM steps WHERE reward < 0")[0][0] > 5
    assert not TRUTH.search(repr(run.header.spec.game) + repr(run.header.spec.seed) + run.header.preset)

    analyst, position = Analyst(run), Position(2, 10)
    assert "truth" not in repr(analyst.answer(Inspect(position, 8)))
    assert "meander" not in repr(analyst.answer(WhatIf(position)))

    [listed] = json.loads(cli("runs", "--json").stdout)
    assert (listed["blind"], listed["episodes_done"], listed["raw_return"]) == (True, 1, None)
    assert "withheld" in cli("runs").stdout
    for command in (
        ("export", run.name, "steps", "--out", "-"),
        ("export", run.name, "--out", tmp_path / "copy.db"),
        ("branch", run.name, "--step", "1:3", "--action", "Analyse User1", "--headless"),
        ("compare", run.name, "--json"),
        ("teach", run.name, "--step", "1:3", "--action", "Analyse User1", "--agent", "champion"),
        ("train", "--teacher", f"operator@{run.name}", "--headless"),
    ):
        result = cli(*command)
        assert (result.exit_code, "played blind" in result.output) == (2, True), command

    app = Console(RunReader(run.path))
    async with app.run_test(size=(160, 48)) as pilot:
        shown = await see(app, "step 10/12")
        assert "blind" in shown.splitlines()[0]
        for key in "vtebdT":
            app.screen.say("")
            shown += await drive(app, pilot, (key, "played blind"))
        shown += await drive(app, pilot, ("up up end up", "ep 1/2  step 1/"), ("down left", "ep 1/2  end"))
        assert not TRUTH.search(shown)
        async with (home := Console()).run_test(size=(160, 48)) as other:
            assert not TRUTH.search(await drive(home, other, ("o o", "withheld until it ends")))
            await drive(home, other, ("slash m e a n d e r", "Nothing matches"))
        shown = await drive(app, pilot, ("left s y", "meander"), ("v", "the truth"))
        assert re.search(r"-\d+\.\d", shown)
    assert "The truth" in repr(analyst.answer(Inspect(position, 8)))
    assert run.status().state == "stopped"
    assert run.header.spec.seed == SEED


def test_a_killed_run_stays_blind_and_one_that_was_stopped_is_not_blind_again(run):
    engine = engine_of(run)
    engine.send_signal(signal.SIGKILL)
    wait_for(lambda: run.status().state == "lost")
    amend.relabel(run, Labels("study"))
    with pytest.raises(InputError, match="played blind"):
        run.episode_seed(1)
    launch.detach(launch.reopen(run, paused=True))
    wait_for(lambda: run.status().state == "paused")
    wait_for(lambda: steer(run, commands.Accept(Position(2, 10))) is None)
    wait_for(lambda: run.status().position == (2, 11))
    stop(run)
    header = resumed(run, paused=False).header
    assert (header.name, header.preset, header.spec.game.red) == ("study", "meander-study", "meander")
    assert query(run, "SELECT blind, count(*) FROM steps GROUP BY 1") == [(0, 2), (1, 22)]


def test_the_time_over_each_decision_is_logged_and_exported(monkeypatch):
    """The clock moves only while the engine waits, by a second a poll. Each answer comes after so many polls."""
    new, clock = created(), SimpleNamespace(now=0.0)
    reader = RunReader(new.path)
    script = {
        3: commands.Accept(Position(1, 1)),
        5: commands.Override(Position(1, 9), 3),  # refused, so the step's time runs on
        10: commands.Override(Position(1, 2), 3),
        12: commands.Step(),
        20: commands.Run(),
    }
    polls = count(1)

    def sleep(_):
        clock.now += 1
        if command := script.get(next(polls)):
            reader.channel.send(command)

    monkeypatch.setattr(controller, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    Engine(new.path, attended=False).run()
    os.close(new.lock)
    steps = list(csv.DictReader(io.StringIO(cli("export", new.path, "steps", "--out", "-").stdout)))
    assert [step["decision_seconds"] for step in steps[:5]] == ["3.0", "7.0", "2.0", "", ""]
    assert {step["blind"] for step in steps} == {"1"}


def test_a_blind_run_draws_a_secret_seed_unless_it_is_given_one(tmp_path):
    def seed(*options):
        played = cli("play", *options, "--teacher", "rules", "--episodes", 1, "--headless", "--json")
        return RunReader(Path(json.loads(played.stdout)["path"])).header.spec.seed

    (study := tmp_path / "study.toml").write_text("seed = 7")
    assert len({seed(), seed("--blind"), seed("--blind")}) == 3
    assert (seed("--blind", "--seed", 0), seed(study, "--blind")) == (0, 7)


async def test_no_key_ends_a_blind_run_without_saying_that_it_reveals_the_truth(run):
    async with (home := Console()).run_test(size=(80, 24)) as pilot:
        await drive(home, pilot, ("", "withheld"), ("s", "reveals the truth"), ("n", "withheld"))
    async with (app := Console(RunReader(run.path))).run_test(size=(80, 24)) as pilot:
        await see(app, "step 10/12")
        for key in ("f", "s", "plus"):
            await drive(app, pilot, (key, "reveals the truth"), ("n", "PAUSED"))
        assert (run.status().state, run.status().position) == ("paused", (2, 10))
        await drive(app, pilot, ("f y", "FINISHED"))


def test_only_a_run_that_was_asked_to_be_blind_is(tmp_path):
    for name, options in (("open", ()), ("blind", ("--blind",))):
        cli("play", "--teacher", "rules", "--episodes", 1, "--headless", "--out", tmp_path / f"{name}.db", *options)
        assert query(tmp_path / f"{name}.db", "SELECT DISTINCT blind FROM steps") == [(len(options),)]
    tables = {table for (table,) in query(tmp_path / "open.db", "SELECT name FROM sqlite_master")}
    assert blind.HIDDEN_COLUMNS.keys() <= tables
