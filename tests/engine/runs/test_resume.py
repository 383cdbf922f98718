"""Losing nothing: stops, kills, races and a full disk, on real processes."""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from support import (
    QUICK,
    cli,
    detached_run,
    engine_of,
    finished_run,
    query,
    resumed,
    steer,
    stopping_after,
    story,
    wait_for,
)

from watchfloor.engine.errors import InputError
from watchfloor.engine.runs import launch, recorder
from watchfloor.engine.store import writer
from watchfloor.engine.store.commands import HoldWeight, Override, Run, SaveCheckpoint, Stop
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Position

# An engine that checkpoints after every update, so that a kill often lands in one.
EAGER = "import sys; from watchfloor.engine.runs import recorder; recorder.CHECKPOINT_SECONDS = 0\n"
EAGER += "from watchfloor.console.cli import main; main()"


@pytest.mark.parametrize(
    ("preset", "changes", "steps"),
    [
        ("thesis-llm", {"episodes": 72, "advice": "sampled"}, 32 * 5 + 9),  # halfway through the handover
        ("guided", {"episodes": 32, "guidance.1.steps": 5}, 32 * 2 + 1),
        ("champion", {"episodes": 96, "ppo.games": 16, "log.steps_every": 1}, 64 * 3),
        ("double-dqn", {"episodes": 6, "dqn.games": 2, "dqn.hidden": [8], "log.steps_every": 1}, 150),
        ("thesis-llm", {"agent": "random", "episodes": 5}, 70),
    ],
)
def test_a_stopped_run_resumes_into_the_same_episodes(preset, changes, steps, monkeypatch):
    whole = finished_run(preset, changes)
    stopping_after(monkeypatch, steps)
    broken = finished_run(preset, changes)
    assert broken.status().state == "stopped"
    assert story(resumed(broken)) == story(whole)
    assert "nothing to resume" in cli("resume", broken.name, "--headless").stderr


def test_kills_at_random_moments_and_a_sigterm_lose_and_double_nothing(monkeypatch):
    changes, rng = {"episodes": 400, "guidance.0.fade": 0.04, "guidance.1.fade": 0.04}, random.Random(0)
    whole = finished_run(changes=changes)
    stopping_after(monkeypatch, 1)
    run = finished_run(changes=changes)
    for blow in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        before = run.status().episodes_done
        with subprocess.Popen([sys.executable, "-c", EAGER, "resume", run.name, "--headless"]) as engine:
            shown = wait_for(lambda before=before: (status := run.status()).episodes_done > before + 16 and status)
            time.sleep(rng.uniform(0, 0.05))
            engine.send_signal(blow)
            engine.wait(10)
        assert run.status().state == ("lost" if blow == signal.SIGKILL else "stopped")
        assert run.frame(shown.position).decision
        assert query(run, "PRAGMA integrity_check") == [("ok",)]
    assert story(resumed(run)) == story(whole)


def test_what_the_operator_decided_survives_a_kill_and_teaches_the_agent():
    run = detached_run(changes={"episodes": 24, "ppo.hidden": [256, 128, 64]})
    wait_for(lambda: run.status().position)
    odd = run.header.game.action_named("Patch Defender")
    assert run.frame(Position(1, 1)).decision.agent[odd] < 0.05
    for command in (Override(Position(1, 1), odd), HoldWeight(0.5), SaveCheckpoint(), Run()):
        assert steer(run, command) is None
    wait_for(lambda: not run.channel.engine_lives())
    assert run.frame(Position(9, 1)).decision.agent[odd] > 0.75
    assert query(run, "SELECT DISTINCT batch, teacher_weight FROM episodes") == [(1, 1), (9, 0.5), (17, 0.5)]
    assert query(run, "SELECT episodes FROM checkpoints WHERE asked_for") == [(8,)]
    whole = story(run)
    with launch.amending(run) as amended:  # as if it had been killed before any checkpoint
        amended._db.execute("UPDATE status SET state = 'running'")
    assert story(resumed(run)) == whole
    taught = finished_run(changes={"teacher": "operator", "episodes": 8})
    assert taught.header.spec.teacher == f"operator@{run.path}"
    assert query(taught, "SELECT DISTINCT advised FROM steps WHERE step = 1") == [("Patch Defender",)]


def test_of_engines_that_race_for_a_run_with_a_stale_lock_exactly_one_writes():
    run = detached_run(changes={"agent": "random"})
    wait_for(lambda: run.status().position)
    engine_of(run).kill()
    wait_for(lambda: run.status().state == "lost")
    command = [sys.executable, "-m", "watchfloor", "resume", run.name, "--headless", "--paused"]
    rivals = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    [loser] = wait_for(lambda: [rival for rival in rivals if rival.poll() is not None])
    assert (loser.returncode, "is running" in loser.stderr.read()) == (2, True)
    wait_for(lambda: run.status().state == "paused")
    run.channel.send(Stop())
    assert sorted(rival.wait() for rival in rivals) == [2, 130]

    def try_for_it(_):
        try:
            return launch.reopen(RunReader(run.path)).lock
        except InputError:
            return None

    [lock] = filter(None, ThreadPoolExecutor(6).map(try_for_it, range(6)))
    os.close(lock)


def test_a_full_disk_is_a_clear_stop_and_then_the_run_resumes(tmp_path):
    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))

    settings = [f"--set={key}={value}" for key, value in (QUICK | {"episodes": 80}).items()]
    command = ["-m", "watchfloor", "train", "thesis-llm", "--teacher=rules", "--headless", f"--out={tmp_path}/r.db"]
    ended = subprocess.run(
        [sys.executable, *command, *settings], preexec_fn=fill_up, capture_output=True, text=True, check=False
    )
    assert (ended.returncode, "The disk is full" in ended.stderr, "Traceback" in ended.stderr) == (1, True, False)
    run = RunReader(tmp_path / "r.db")
    assert (run.status().state, "Make room" in run.status().message) == ("failed", True)
    assert 0 < run.status().episodes_done < 80
    assert story(resumed(run)) == story(finished_run(changes={"episodes": 80}))


def test_a_network_file_system_gets_the_rollback_journal_unasked(monkeypatch, home):
    mounts = [SimpleNamespace(mountpoint="/", fstype="ext4"), SimpleNamespace(mountpoint=str(home), fstype="nfs4")]
    monkeypatch.setattr(writer.psutil, "disk_partitions", lambda all: mounts)
    files, played = set(), recorder.Recorder.played

    def look(self, rollout):
        played(self, rollout)
        self._writer.wait()
        files.update(file.name.partition(".")[2] for file in home.iterdir())

    monkeypatch.setattr(recorder.Recorder, "played", look)
    assert finished_run().status().state == "finished"
    assert files == {"db", "db.control"}
    assert writer.journal_mode(home.parent) == "WAL"


def test_a_run_in_a_read_only_folder_opens_and_a_write_there_is_refused(tmp_path):
    def watchfloor(*arguments):
        # Root ignores a file's mode until it gives up its capabilities.
        powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.geteuid() == 0)
        command = [*powerless, sys.executable, "-m", "watchfloor", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    (folder := tmp_path / "archive").mkdir()
    copy = shutil.copy(finished_run().path, folder / "run.db")
    copy.chmod(0o444)
    folder.chmod(0o555)
    assert len(watchfloor("export", copy, "episodes", "--out", "-").stdout.splitlines()) == 1 + QUICK["episodes"]
    refused = watchfloor("train", "--teacher", "rules", "--headless", "--out", folder / "new.db")
    assert (refused.returncode, list(folder.iterdir())) == (2, [copy])
    assert "Permission denied" in refused.stderr


def test_no_one_else_can_enter_the_control_folder_or_plant_one(monkeypatch):
    stopping_after(monkeypatch, 1)
    run = finished_run()
    lock = launch.reopen(run).lock
    assert run.channel.folder.stat().st_mode & 0o777 == 0o700
    os.close(lock)
    run.channel.folder.chmod(0o777)
    assert "only you can enter" in cli("resume", run.name, "--headless").stderr
    (theirs := run.channel.folder.rename(run.path.with_name("theirs"))).chmod(0o700)
    run.channel.folder.symlink_to(theirs)
    launch.discard(run.path)
    assert (theirs / "lock").exists()


def test_one_cpu_and_a_damaged_or_unwritable_kernel_cache_only_cost_time(tmp_path):
    code = "import os, numpy as np; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    code += "from watchfloor.engine.games.sampling import draw_rows\n"
    code += "draw_rows(np.eye(3, dtype='f4'), np.zeros(3), drawn := np.zeros(3, int)); print(drawn)"

    def draws(cache):
        return subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"WATCHFLOOR_CACHE": str(cache)})

    assert draws(tmp_path) == b"[0 1 2]\n"
    for pattern in ("*.nbc", "*.nbi"):
        [file] = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:-40] + bytes(30))
        assert draws(tmp_path) == b"[0 1 2]\n"
    assert draws(file / "under a file") == b"[0 1 2]\n"
