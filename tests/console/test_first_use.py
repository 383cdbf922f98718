"""The first minutes: the card, the pace of the first run, and what is shown while the engine is busy."""

import os
from itertools import groupby
from types import SimpleNamespace

import numba
import pytest
from pilot import drive, screen_text, see, typed
from support import QUICK, edited

from watchfloor.console.app import Console
from watchfloor.console.screens import welcome
from watchfloor.engine.games import compiling
from watchfloor.engine.runs import controller, launch, recorder, tour
from watchfloor.engine.runs.process import Engine
from watchfloor.engine.runs.specs import spec_for_training
from watchfloor.engine.store import commands
from watchfloor.engine.store.catalogue import run_files
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Status


@pytest.fixture
def unstarted(monkeypatch):
    """Let runs be made but never started. Their locks are held, so they seem to be starting."""
    locks = []
    monkeypatch.setattr(launch, "detach", lambda run: locks.append(run.lock))
    yield
    for lock in locks:
        os.close(lock)


@pytest.mark.parametrize(
    ("keys", "teacher", "model"),
    [
        ("", "llm", None),
        ("s", "llm", welcome.SMALL_MODEL),
        ("r", "rules", None),
        (f"u {typed('http')} colon slash slash {typed('127.0.0.1')} enter", "llm", "http://127.0.0.1"),
    ],
)
async def test_the_card_names_the_download_and_starts_only_what_is_chosen(unstarted, monkeypatch, keys, teacher, model):
    monkeypatch.setattr(welcome, "is_at_hand", lambda *_: False)
    monkeypatch.setattr(welcome, "DOWNLOAD_SECONDS", 600 if keys else 2)
    app = Console(welcome.WelcomeScreen)
    async with app.run_test(size=(80, 24)) as pilot:
        shown = await see(app, "The download starts")
        assert all(words in shown for words in ("You are blue", "green,", "B to download", "only fixed rules"))
        assert not keys or not run_files()
        await drive(app, pilot, (keys, "Timeline"))
    [run] = map(RunReader, run_files())
    spec, default = run.header.spec, spec_for_training("guided", {}).spec
    assert (spec.teacher, spec.llm.model, run.status().touring) == (teacher, model or default.llm.model, True)
    assert spec.llm.prompt == ("per-host" if keys == "s" else default.llm.prompt)


async def test_the_card_waits_refuses_what_is_no_server_and_can_be_dismissed(unstarted):
    app = Console(welcome.WelcomeScreen)
    async with app.run_test(size=(80, 24)) as pilot:
        await drive(app, pilot, ("space", "Nothing starts"), ("u x enter", "Write a server as"), ("escape", "The game"))
        await pilot.press("escape")
        assert "The game" not in screen_text(app)
    assert not run_files()


async def test_the_line_of_narration_moves_while_the_engine_is_busy(unstarted):
    path = launch.start_tour(spec_for_training("guided", {"teacher": "rules"}), "guided")
    run = RunReader(path)
    app = Console(run)
    async with app.run_test(size=(80, 24)):
        await see(app, "Starting…")
        edited(run, "UPDATE status SET message = 'Downloading a model', progress = 0.4")
        assert "████······ 40%" in await see(app, "Downloading a model…")
        for turn in "/-":
            await see(app, f" {turn} Downloading")


def toured(monkeypatch, interrupt_at=None):
    """Run a tour on a clock that moves only while the engine waits. Return each status with its time."""
    changes = QUICK | {"teacher": "rules", "episodes": 48, "guidance": [{"kind": "mask", "hold": 16, "fade": 1}]}
    checked = spec_for_training("thesis-llm", changes | {"ppo.games": 8})
    run = launch.create_run(checked, "tour", Status(speed=1.0, touring=True))
    clock, statuses = SimpleNamespace(now=0.0), []

    def sleep(_):
        clock.now += 0.25
        if clock.now == interrupt_at:
            RunReader(run.path).channel.send(commands.SetSpeed(None))

    for module in (controller, tour):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    monkeypatch.setattr(recorder, "QUICK_UPDATE_SECONDS", -1)
    Engine(run.path, attended=False, on_status=lambda status: statuses.append((clock.now, status))).run()
    os.close(run.lock)
    return statuses


def test_the_tour_steps_through_the_first_episode_the_handover_and_the_end_and_dwells_on_what_is_new(monkeypatch):
    statuses = toured(monkeypatch)
    seconds = {}
    for position, group in groupby(statuses, lambda timed: timed[1].position):
        seconds[position] = next(group)[0]
    stepped = [position.episode for position in seconds if position and position.step == 2]
    assert stepped == [1, 17, 41]
    holds = [seconds[1, step + 1] - seconds[1, step] for step in range(1, 32)]
    assert (holds[0], set(holds)) == (4.0, {4.0, 0.5})
    assert 90 < statuses[-1][0] < 180
    assert any(status.message.endswith("rewards, after episode 8") for _, status in statuses)


def test_setting_a_pace_ends_the_tour(monkeypatch):
    end, status = toured(monkeypatch, interrupt_at=5.0)[-1]
    assert (end, status.state, status.touring) == (5.0, "finished", False)


@numba.njit
def _inner():
    return 1


@numba.njit
def _outer():
    return _inner() + 1


@numba.njit
def _other():
    return 3


def test_compiled_functions_are_counted_once_and_across_kernels_with_no_share_of_an_unknown_total():
    reports = []
    with compiling.reporting(lambda message, share: reports.append((message[-3:], share))):
        assert _outer() + _outer() + _other() == 7
    assert reports == [(text, None) for text in (" 0)", " 1)", "", " 2)", "")]
