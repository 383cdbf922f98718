"""Event files, as TensorBoard's own reader sees them."""

import sys

import gymnasium
import numpy as np
import pytest
from support import cli, finished_run, query, resumed, stopping_after, wait_for
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import watchfloor
from watchfloor.engine.runs.amend import delete
from watchfloor.engine.store import tensorboard


def curves(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {tag: [(point.step, point.value) for point in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_a_resumed_run_and_an_export_have_each_batch_once(tmp_path, monkeypatch):
    stopping_after(monkeypatch, 40)
    run = finished_run(changes={"log.tensorboard": True, "ppo.games": 4, "episodes": 24})
    folder = run.path.with_suffix(".tensorboard")
    assert 0 < len(curves(folder)["episodes/raw_return"]) < len(query(resumed(run), "SELECT id FROM updates"))
    live = curves(folder)
    returns = query(run, "SELECT 32 * max(episode), avg(raw_return) FROM episodes GROUP BY batch")
    assert np.allclose(live["episodes/raw_return"], returns)
    assert np.allclose(live["updates/critic_loss"], query(run, "SELECT 32 * episodes, critic_loss FROM updates"))
    assert "teacher/weight" in live
    assert cli("export", run.path, "tensorboard", "--out", tmp_path / "events").exit_code == 0
    assert curves(tmp_path / "events") == live
    with pytest.raises(ValueError, match="left as it is"):
        watchfloor.export_tensorboard(run.path, tmp_path / "events")
    delete(run.path)
    assert not folder.exists()


def test_a_recording_writes_its_events_while_it_is_live(tmp_path, monkeypatch):
    monkeypatch.setattr(tensorboard, "FOLLOW_SECONDS", 0.02)
    envs = gymnasium.make_vec("watchfloor/Cage2-v0", 2, max_steps=10)
    with watchfloor.record(envs, tmp_path / "a.db", tensorboard=True) as envs:
        envs.reset(seed=0)
        total = sum(envs.step(np.zeros(2, int))[1] for _ in range(10))
        points = wait_for(lambda: (tmp_path / "a.tensorboard").exists() and curves(tmp_path / "a.tensorboard"))
        assert np.allclose(points["episodes/raw_return"], [(20, total.mean())])


def test_no_run_starts_if_its_events_cannot_be_written(tmp_path, monkeypatch):
    start = "play", "--teacher", "rules", "--episodes", 1, "--headless", "--tensorboard", "--out", tmp_path / "a.db"
    assert "blind run withholds" in cli(*start, "--blind").output
    (tmp_path / "a.tensorboard" / "other").mkdir(parents=True)
    assert "left as it is" in cli(*start).output
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    assert "pip install tensorboard" in cli(*start).output
    with pytest.raises(ValueError, match="pip install tensorboard"):
        watchfloor.record(gymnasium.make("watchfloor/Cage2-v0"), tmp_path / "a.db", tensorboard=True)
    assert not (tmp_path / "a.db").exists()
