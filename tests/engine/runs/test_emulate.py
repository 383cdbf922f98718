"""`--emulate`, from the command line to the log and the console. Every run here is played on the real range."""

import io
import json
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pilot import drive, see, typed
from support import SMALL, cli, edited, engine_of, needs_namespaces, official, query, wait_for

import watchfloor
from watchfloor.console.app import Console
from watchfloor.engine.agents.history import batch_views, view_at
from watchfloor.engine.analysis.messages import Attribute, Inspect, Outlook, Refusal, Score, Scores, WhatIf
from watchfloor.engine.analysis.worker import Analyst
from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage2.host_logs import ENTRIES, standing_entries
from watchfloor.engine.games.cage2.terms import NO_REMOTE_PORT, OUT_TO_4444, Trace
from watchfloor.engine.games.emulation import EMULATOR_COLUMNS, Gap, why_unavailable
from watchfloor.engine.runs import launch
from watchfloor.engine.runs.specs import spec_for_play
from watchfloor.engine.store import commands, export, measurements, recall, review
from watchfloor.engine.store.losses import Loss, losses
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Position, Status

GAME = official()
PLAY = "play", "--teacher", "none", "--red", "b_line", "--set", "game.steps=20", "--episodes", 2, "--headless"
GAP = "gap.late_records=0.4", "gap.lost_records=0.2", "gap.background_traffic=0.3", "gap.restore_steps=2"
STORY = "SELECT episode, step, action, reward, costs, activity, belief, access, evidence, red_move FROM steps"


def played(path, *options):
    result = cli(*PLAY, *options, "--out", path)
    assert result.exit_code == 0, result.output
    return RunReader(path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WATCHFLOOR_HOME", str(folder := tmp_path_factory.mktemp("emulated")))
        yield folder


@pytest.fixture(scope="module")
def plain(folder):
    return played(folder / "plain.db", "--agent", "champion", "--emulate")


@pytest.fixture(scope="module")
def faulty(folder):
    changes = [word for change in GAP for word in ("--set", change)]
    return played(folder / "faulty.db", "--agent", "forensic", "--emulate", "--episodes", 1, *changes)


def first_shell(run):
    """Return the first step at which blue has a record of a shell, with the host and that record."""
    for episode, step, records in query(run, "SELECT episode, step, records FROM states"):
        for host, seen in json.loads(records).items():
            for connection in seen["connections"]:
                if connection[2] == 4444:
                    return Position(episode, step), host, connection
    raise AssertionError("red opened no shell")


def tables_of(findings):
    return {section.title: " | ".join(map(" ".join, section.rows)) for section in findings.sections}


@needs_namespaces
def test_with_no_gap_the_log_tells_the_simulators_story_and_adds_what_was_measured(plain, tmp_path):
    simulated = played(tmp_path / "simulated.db", "--agent", "champion")
    assert query(plain, STORY) == query(simulated, STORY)
    assert query(plain, "SELECT count(*) FROM states WHERE records != written OR machines IS NULL") == [(0,)]

    position, host, (_, peer, _, pid) = first_shell(plain)
    measured = measurements.measured_at(plain, position)
    assert peer == measured.addresses["User0"]
    assert (pid, "shell") in [(task.pid, task.name) for task in measured.machines[host].processes]
    lines = recall.seen_up_to(plain, position)[position.step].evidence[host]
    assert f"process {pid} connected out to {peer}:4444" in lines

    def first_row(run):
        export.write_table(run, "steps", "jsonl", file := io.BytesIO())
        return json.loads(file.getvalue().splitlines()[0])

    assert first_row(plain).keys() - first_row(simulated).keys() == set(EMULATOR_COLUMNS)
    assert json.loads(first_row(plain)["addresses"]) == measured.addresses


@needs_namespaces
def test_what_needs_an_episode_again_is_refused_by_name_and_leaves_the_run_alone(plain):
    before = plain.path.read_bytes()
    for command, refusal in (
        (["resume", plain.path, "--episodes", 4], "cannot be resumed or extended: an emulated"),
        (["branch", plain.path, "--step", "1:3", "--action", "Sleep"], "cannot be branched: an emulated"),
    ):
        result = cli(*command, "--headless")
        assert (result.exit_code, refusal in result.output) == (2, True)
    with pytest.raises(InputError, match="emulated"):
        watchfloor.open_run(plain.path).resume(4)
    assert plain.path.read_bytes() == before


@pytest.mark.parametrize(
    ("command", "refusal"),
    [
        ("train champion --emulate --headless", "--emulate is for `play` and `evaluate`"),
        ("train --set agent=rules --set emulate=true --headless", "--emulate is for `play` and `evaluate`"),
        ("tune champion --set emulate=true --vary ppo.epochs=1..2", "--emulate is for `play` and `evaluate`"),
        ("play --game cage4 --teacher none --emulate --headless", "--emulate is only for CAGE 2"),
        ("evaluate rules --game cage4 --emulate", "--emulate is only for CAGE 2"),
        ("play --set gap.lost_records=0.1 --headless", "gap.lost_records would have no effect"),
        ("evaluate rules --set gap.restore_steps=2", "add --emulate"),
        ("evaluate rules --emulate --set gap.longest_delay=2", "no record is late"),
        ("evaluate rules --emulate --set gap.lost_records=2", "gap.lost_records"),
        ("play --teacher none --emulate --set games=4 --headless", "one episode at a time"),
        ("experiment sim-to-real --game cage4", "only for CAGE 2"),
        ("experiment sim-to-real --agent rules --set llm.threads=1", "no language model"),
        ("experiment sim-to-real --set ppo.epochs=1", "does not use ppo.epochs"),
        ("experiment handover --agent rules", "--agent is for sim-to-real"),
    ],
)
def test_what_the_emulator_cannot_do_is_refused_before_a_run_is_made(command, refusal, home):
    result = cli(*command.split())
    assert (result.exit_code, refusal in result.output) == (2, True), result.output
    assert not list(home.rglob("*.db"))


def test_a_file_with_gap_settings_is_refused_without_the_emulator(tmp_path):
    (file := tmp_path / "lossy.toml").write_text('agent = "rules"\n[gap]\nlost_records = 0.5\n')
    for command in (["play", file, "--headless"], ["evaluate", "rules", "--preset", file]):
        assert "add --emulate" in cli(*command).output


def test_where_namespaces_are_forbidden_the_doctor_and_the_commands_say_how_to_allow_them(home):
    program = """
import json
from click.testing import CliRunner
from watchfloor.console.cli import main
from watchfloor.engine.experiments.doctor import run_checks, LLMSettings
commands = "play --teacher none --emulate --headless", "evaluate rules --emulate", "experiment sim-to-real"
results = [CliRunner().invoke(main, command) for command in commands]
check = next(check for check in run_checks(LLMSettings()) if check.name == "emulator")
print(json.dumps([[result.exit_code, result.output] for result in results] + [[check.state, check.detail]]))
"""
    command, cure = [sys.executable, "-P", "-c", program], "namespaces"
    if not why_unavailable():  # Each user namespace has a limit of its own, so this changes nothing outside it.
        forbidding = f"echo 0 > /proc/sys/user/max_user_namespaces && exec {shlex.join(command)}"
        command, cure = ["unshare", "--user", "--map-root-user", "sh", "-c", forbidding], "user.max_user_namespaces="
    answers = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert [(ending, cure in words) for ending, words in answers] == [(2, True)] * 3 + [("warning", True)]
    assert not list(home.rglob("*.db*"))


@needs_namespaces
def test_an_evaluation_says_that_it_was_emulated_and_only_the_gap_changes_its_score():
    cell = {"episodes": 3, "red": "b_line", "steps": 30, "progress": False}
    simulated, emulated = (watchfloor.evaluate("rules", **cell, emulate=emulate) for emulate in (False, True))
    assert (simulated.emulated, simulated.gap, emulated.emulated, emulated.gap) == (False, None, True, Gap())
    assert emulated.cells == simulated.cells

    options = "rules", "--red", "b_line", "--steps", 30, "--episodes", 3, "--emulate", "--set", "gap.lost_records=1"
    report = json.loads(cli("evaluate", *options, "--json").stdout)
    assert (report["emulated"], report["gap"]["lost_records"]) == (True, 1)
    assert report["total"] < 2 * simulated.total < 0

    printed = cli("evaluate", "rules", "--episodes", 1, "--steps", 1, "--red", "sleep", "--emulate").stdout
    assert "It was emulated on real processes, sockets and files. The gap's settings were: all off." in printed


@needs_namespaces
def test_python_plays_another_network_and_rule_set_on_the_emulator(in_process):
    settings = {"game.red": "meander", "game.steps": 3, "game.block": True}
    run = watchfloor.play("random", settings, teacher="none", game="cage2-thesis", scenario=SMALL, emulate=True)
    assert (run.summary.emulated, run.summary.episodes_done) == (True, 20)
    assert json.loads(run.table("steps").machines[0]).keys() == set(RunReader(run.path).header.game.host_names)
    assert "emulated cage2-thesis" in cli("runs").stdout


@needs_namespaces
def test_every_question_about_a_step_is_answered_from_the_log_of_a_faulty_network(faulty, tmp_path):
    analyst, late = Analyst(faulty), Position(1, 18)
    outlook = analyst.answer(WhatIf(late, (0, 1), search=True))
    assert isinstance(outlook, Outlook)
    assert outlook.mended > 0
    assert np.isfinite([forecast.cost for forecast in outlook.forecasts]).all()
    assert isinstance(analyst.answer(Score()), Scores)
    assert not isinstance(analyst.answer(Attribute(late)), Refusal)
    # The view that is rebuilt from the log is the one that the agent had.
    agent = watchfloor.load_agent("forensic")
    assert agent.advise(view_at(faulty, late))[0] == pytest.approx(faulty.frame(late).decision.agent, abs=1e-5)

    titles = set()
    for step in range(1, 21):
        measured = measurements.measured_at(faulty, position := Position(1, step))
        for host in measured.written.keys() | measured.records.keys():
            if measured.missing(host) or measured.late(host):
                tables = tables_of(analyst.answer(Inspect(position, GAME.host_numbers[host])))
                assert measured.addresses[host] in tables[host]
                titles |= tables.keys()
    assert {
        "Written in that step, but lost or still on its way",
        "Written in an earlier step, and late to arrive",
    } < titles
    assert cli("export", faulty.path, "--chat", "--out", tmp_path / "chat.jsonl").exit_code == 0


@needs_namespaces
def test_a_hosts_details_list_the_decoys_that_really_run_on_it(plain):
    analyst, position = Analyst(plain), Position(1, 15)
    machines, listed = measurements.measured_at(plain, position).machines, 0
    for host, name in enumerate(GAME.host_names):
        [rows] = [each.rows for each in analyst.answer(Inspect(position, host)).sections if each.title == "Decoys"]
        running = [task.name for task in machines[name].processes if task.name not in ("inetd", "shell", "OTService")]
        assert sorted(row[1] for row in rows if row != ("none",)) == sorted(running)
        listed += len(running)
    assert listed > 2


@needs_namespaces
async def test_a_slow_restore_is_shown_and_is_charged_with_its_outage(tmp_path, monkeypatch):
    restore = GAME.action_named("Restore Op_Server0")
    source = f"class Agent:\n    moves = iter([0, {restore}, 0, 0, 0])\n    act = lambda self, _: next(self.moves)\n"
    (tmp_path / "hasty.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    options = "--set", "game.steps=5", "--episodes", 1, "--set", "gap.restore_steps=2"
    run = played(tmp_path / "run.db", "--agent", "hasty:Agent", "--emulate", *options)
    assert losses(GAME, review.episode(run, 1))[0] == Loss(2, "Op_Server0", breach=False, cost=1 + 2 * 10)
    server, positions = GAME.host_numbers["Op_Server0"], [Position(1, step) for step in range(1, 7)]
    off = [not measurements.measured_at(run, position).machines["Op_Server0"].running for position in positions]
    assert [run.frame(position).sightings[server].off for position in positions] == off
    assert off.count(True) == 2
    app = Console(run, replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        await see(app, "emulated")
        shown = await drive(app, pilot, ("right right", "◌ off"), ("e", "· a Restore kept Op_Server0 off"))
        assert "a restored host off for 2 steps" in " ".join(shown.split())


@needs_namespaces
def test_blind_play_shows_what_reached_blue_and_withholds_the_rest_until_a_killed_range_fails_the_run():
    changes = {"teacher": "none", "agent": "sleep", "game.steps": 12, "seed": 1, "emulate": True}
    launch.detach(
        new := launch.create_run(spec_for_play(None, changes, False), "play", Status(paused=True), blind=True)
    )
    run = RunReader(new.path)
    wait_for(lambda: run.status().position)
    for _ in range(8):
        run.channel.send(commands.Step())
    wait_for(lambda: run.status().position == (1, 9))
    position, host, (*_, pid) = first_shell(run)
    analyst, request = Analyst(run), Inspect(position, GAME.host_numbers[host])
    measured, shown = measurements.measured_at(run, position), repr(analyst.answer(request))
    assert (host in measured.records, measured.written, measured.machines) == (True, {}, {})
    assert (f"by process {pid}" in shown, "shell" in shown, "truth" in shown) == (True, False, False)
    [keeper] = engine_of(run).children()
    keeper.kill()
    run.channel.send(commands.Run())
    wait_for(lambda: not run.channel.engine_lives())
    status = run.status()
    assert (status.state, status.message.startswith("The emulator's range has stopped")) == ("failed", True)
    assert f"shell, id {pid}" in repr(analyst.answer(request))


@needs_namespaces
async def test_the_console_shows_the_range_as_text_and_says_what_is_simulated(plain, tmp_path):
    position, host, (_, peer, _, pid) = first_shell(plain)
    export.export_run(plain, copy := tmp_path / "copy.db")
    with closing(sqlite3.connect(copy)) as db, db:
        db.execute("UPDATE states SET records = replace(records, ?, ?)", [f'"{peer}"', '"[/b]\\u001b[2J"'])
    app = Console(RunReader(copy), replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        await see(app, "emulated, against b_line")
        steps = " ".join(["right"] * (position.step - 1))
        shown = await drive(app, pilot, (steps, f"process {pid} connected out to [/b]"))
        assert "from [/b] [2J to port" in shown
        assert " branch " not in shown
        await drive(app, pilot, ("b", "cannot be branched"), ("w", "What if, on the simulator"), ("escape", host))
        await drive(app, pilot, (f"h {typed(host)} enter", f"shell, id {pid}"))


@needs_namespaces
@pytest.mark.parametrize("text", ['{"Nowhere": {"address": "a"}}', '{"User1": 3}', "[", '{"User1": {}}'])
def test_damaged_records_are_refused(plain, tmp_path, text):
    export.export_run(plain, copy := tmp_path / "copy.db")
    edited(run := RunReader(copy), f"UPDATE states SET records = '{text}'")
    with pytest.raises(InputError, match="cannot be read as a Watchfloor run"):
        recall.seen_up_to(run, Position(1, 3))


def test_a_shell_whose_first_connection_was_lost_is_an_alert_and_no_scan():
    evidence = np.zeros((2, 1, GAME.hosts, len(GAME.evidence_fields)), np.uint8)
    evidence[1, 0, host := GAME.host_numbers["Enterprise1"], OUT_TO_4444] = 1
    *_, view = batch_views(GAME, np.zeros((1, 1), np.int64), np.zeros((2, 1, GAME.observation_size), np.int8), evidence)
    assert view.memory["last_scanned"][0, host] == 0
    assert standing_entries(view.memory, view.step)[0, host] == Trace.SHELL


@pytest.fixture(scope="module")
def agents():
    return [watchfloor.load_agent(name) for name in ("forensic", "tree-guarded", "rules", "lookup", "planner")]


@settings(max_examples=5)
@given(seed=st.integers(0, 1 << 32), density=st.sampled_from([0.02, 0.2, 1.0]))
def test_every_kind_of_agent_advises_on_records_that_the_simulator_could_never_give(agents, seed, density):
    rng, steps = np.random.default_rng(seed), 3
    shape = steps + 1, 1, GAME.hosts
    sight = np.zeros((*shape, 4), np.uint8)
    sight[1:, ..., :2] = rng.integers((3, 4), size=(*shape, 2))[1:]
    evidence = rng.choice([1, 2, 11, 255], (*shape, len(GAME.evidence_fields))).astype(np.uint8)
    evidence *= rng.random(evidence.shape) < density
    evidence[..., NO_REMOTE_PORT:] = evidence[..., NO_REMOTE_PORT:] > 0
    observations = GAME.observations_from(sight[:, 0])[:, None]
    for view in batch_views(GAME, rng.integers(len(GAME.actions), size=(steps, 1)), observations, evidence):
        assert set(standing_entries(view.memory, view.step).ravel()) <= ENTRIES.keys()
        assert abs(np.hstack([view.features(memory=True), view.evidence_features()])).max() <= 1
        for agent in agents:
            advice = agent.advise(view)
            assert (advice.min() >= 0, advice.sum()) == (True, pytest.approx(1, abs=1e-4))
