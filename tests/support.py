"""Ways to make runs and look into them, shared by the tests."""

import os
import socket
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from click.testing import CliRunner

from watchfloor.console.cli import main
from watchfloor.engine.config.loading import load_spec
from watchfloor.engine.experiments.evaluation import play
from watchfloor.engine.games.cage2 import Cage2, load_scenario
from watchfloor.engine.runs import launch
from watchfloor.engine.runs.controller import Stopped
from watchfloor.engine.runs.preflight import check
from watchfloor.engine.runs.process import Engine
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Status
from watchfloor.engine.training.callbacks import Batches
from watchfloor.engine.training.rollout import Rollout

SMALL = Path(__file__).parent / "data" / "small.yaml"
SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALLER = "HuggingFaceTB/SmolLM2-360M-Instruct"
# The default model is too slow for tests. This teacher plays well, and answers in a tenth of a second.
PER_HOST = {"llm.model": SMALLER, "llm.prompt": "per-host"}
QUICK = {"ppo.epochs": 2, "ppo.hidden": [16], "episodes": 16}

needs_namespaces = pytest.mark.usefixtures("namespaces")


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def _create(preset, changes, **status):
    return launch.create_run(check(load_spec(preset, changes)), preset, Status(**status))


def finished_run(preset="thesis-llm", changes=None):
    """Run to the end in this process."""
    run = _create(preset, {"teacher": "rules"} | QUICK | (changes or {}))
    Engine(run.path, attended=False).run()
    os.close(run.lock)
    return RunReader(run.path)


def detached_run(preset="thesis-llm", changes=None, paused=True, speed=None):
    run = _create(preset, {"teacher": "rules"} | QUICK | (changes or {}), paused=paused, speed=speed)
    launch.detach(run)
    return RunReader(run.path)


def query(run, sql, *parameters):
    with closing(sqlite3.connect(f"file:{getattr(run, 'path', run)}?mode=ro", uri=True)) as db:
        return db.execute(sql, parameters).fetchall()


def official(scenario="cage2"):
    return Cage2(load_scenario(scenario), "official")


def rollout_of(agent, red, steps, episodes, seed=0):
    kept = []
    play(agent, red, steps, episodes, seed, Batches(kept.append))
    [rollout] = kept
    return rollout


def true_state(rollout):
    """Return CAGE 2's own records of a rollout, each as `[states, environments, ...]`."""
    episodes, hosts, sight = rollout.snapshot(slice(None))
    return SimpleNamespace(episodes=episodes, hosts=hosts, sight=sight)


def resumed(run, **pace):
    """Resume to the end in this process."""
    again = launch.reopen(run, **pace)
    Engine(again.path, attended=False).run()
    os.close(again.lock)
    return RunReader(again.path)


def steer(run, command):
    """Send a command and wait for the engine's verdict: None, or why it refused."""
    before = run.last_command()
    run.channel.send(command)
    return wait_for(lambda: run.verdicts(os.getpid(), before))[-1][1]


def children_with(text):
    """Return this process's children whose command holds the text. One that has ended has no command."""
    children = psutil.Process().children()
    return [child for child in children if text in " ".join(child.as_dict(["cmdline"])["cmdline"] or ())]


def engine_of(run):
    return wait_for(lambda: children_with(str(run.path)))[0]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def story(run):
    """All that was played and learned, without the times."""
    return (
        query(run, "SELECT episode, seed, raw_return, shaped_return, teacher_weight FROM episodes"),
        query(run, "SELECT episode, step, action, chosen_by, agent_probs FROM steps"),
        query(run, "SELECT id, episodes, actor_loss, critic_loss FROM updates"),
        run.checkpoint(run.header.spec.episodes),
    )


def stopping_after(monkeypatch, steps):
    """Make the next run in this process stop once it has played so many steps of its batches."""
    play, left = Rollout.play, iter(range(steps))

    def play_or_stop(rollout, while_busy):
        if next(left, None) is None:
            monkeypatch.setattr(Rollout, "play", play)
            raise Stopped
        play(rollout, while_busy)

    monkeypatch.setattr(Rollout, "play", play_or_stop)


def edited(run, script):
    with closing(sqlite3.connect(run.path)) as db:
        db.executescript(script)
    return run.path
