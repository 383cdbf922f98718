"""Files from other people, and from earlier releases."""

import csv
import json
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from support import cli, detached_run, edited, finished_run, query, resumed, wait_for

import watchfloor
from watchfloor.engine.agents.history import view_at
from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage2 import load_scenario
from watchfloor.engine.runs import amend
from watchfloor.engine.store import overview, review, tensor_file
from watchfloor.engine.store.format import FORMAT_VERSION
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Position
from watchfloor.engine.store.tensor_file import SHIPPED

CHAMPION = SHIPPED / "champion.safetensors"
DATA = Path(__file__).parents[2] / "data"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_run_of_each_released_format_opens_whole_unchanged_and_migrates(version, tmp_path):
    original = DATA / "released" / f"format-{version}.db"
    run = RunReader(Path(shutil.copy(original, tmp_path)))
    assert (run.format, run.status().state, overview.learning(run).episodes.last) == (version, "finished", 8)
    assert len(review.episode(run, 8).outcomes[0]) == 8
    assert not run.exchanges(Position(1, 1))
    assert run.header.spec.llm.prompt == ("per-host" if version < 4 else "analyst")
    for command in (["explain", "--step", "2:3"], ["export", "steps", "--out", "-"]):
        assert cli(command[0], run.path, *command[1:]).exit_code == 0
    assert cli("branch", run.path, "--step", "2:3", "--action", "patch user1", "--headless").exit_code == 0
    assert run.path.read_bytes() == original.read_bytes()
    steps = query(run, "SELECT episode, step, action, agent_probs FROM steps")
    assert "connection" in str(view_at(run, Position(2, 8)).log_lines(0))
    amend.bookmark(run, Position(1, 2), "here")
    assert (review.bookmarks(run), run.format) == ({(1, 2): "here"}, FORMAT_VERSION)
    assert query(run, "SELECT episode, step, action, agent_probs FROM steps") == steps


def test_a_released_agent_file_opens_and_is_the_agent_of_its_run():
    file, run = (watchfloor.load_agent(DATA / "released" / name) for name in ("agent-1.safetensors", "format-1.db"))
    observations = np.random.default_rng(0).random((50, 54))
    assert (file.act_batch(observations) == run.act_batch(observations)).all()


def repacked(change):
    card, tensors, _ = tensor_file.unpack(CHAMPION.read_bytes(), CHAMPION, "agent", dict)
    change(card, tensors)
    return tensor_file.pack("agent", card, tensors)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: CHAMPION.read_bytes()[:-9], "cannot be read as a Watchfloor agent"),
        (lambda: CHAMPION.read_bytes()[:-1] + b"\1", "checksum"),
        (lambda: b"\x80\x04cos\nsystem\n(S'touch owned'\ntR.", "cannot be read as a Watchfloor agent"),
        (lambda: safetensors.numpy.save({"x": np.zeros(1)}), "some other model"),
        (lambda: CHAMPION.read_bytes().replace(b'format\\":1', b'format\\":9'), "a newer Watchfloor"),
        (lambda: repacked(lambda _, tensors: tensors["actor.0.bias"].fill(np.nan)), "not finite"),
        (lambda: repacked(lambda _, tensors: tensors.update({"actor.0.bias": np.zeros(3)})), "shape"),
        (lambda: repacked(lambda card, _: card["header"]["spec"]["ppo"].update(hidden=[8192] * 8)), "damaged|limit"),
    ],
)
def test_a_bad_agent_file_is_refused_quickly(tmp_path, content, cause):
    (file := tmp_path / "a.safetensors").write_bytes(content())
    start = time.process_time()
    with pytest.raises(InputError, match=cause):
        watchfloor.load_agent(file)
    assert time.process_time() - start < 2


def test_a_run_that_names_code_resumes_only_when_it_is_named_again(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("open('imported', 'w').close()\nclass T:\n def act(self, o): return 0")
    monkeypatch.chdir(tmp_path)
    change = "UPDATE run SET spec = json_set(spec, '$.teacher', 'planted:T', '$.agent', 'planted:T', '$.episodes', 17)"
    stop = "DELETE FROM resume_point; UPDATE status SET state = 'stopped'"
    path = edited(finished_run(changes={"agent": "rules"}), f"{change}; {stop}")
    for command in (["resume"], ["branch", "--step", "1:1", "--action", "Patch User1"]):
        assert "--trust planted:T" in cli(*command, path, "--headless").stderr
    assert not (tmp_path / "imported").exists()
    assert "does not play as it did" in cli("resume", path, "--headless", "--trust", "planted:T").stderr
    assert (tmp_path / "imported").exists()


def test_a_run_with_a_trigger_is_never_written_to():
    run = finished_run()
    before = edited(
        run, "UPDATE status SET state = 'stopped'; CREATE TRIGGER t AFTER INSERT ON run BEGIN SELECT 1; END"
    ).read_bytes()
    with pytest.raises(InputError, match="triggers"):
        resumed(run)
    assert run.path.read_bytes() == before


def test_an_endless_view_and_a_pipe_are_refused(tmp_path):
    endless = "WITH RECURSIVE n(episode, step) AS (SELECT 1, 1 UNION ALL SELECT 1, 1 FROM n) SELECT * FROM n"
    path = edited(finished_run(), f"DROP VIEW steps; CREATE VIEW steps AS {endless}")
    assert "cannot be read" in cli("export", path, "steps", "--out", tmp_path / "steps.csv").stderr
    assert not list(tmp_path.glob("*.csv*"))
    os.mkfifo(tmp_path / "pipe.yaml")
    assert "not a plain file" in cli("scenario", "check", tmp_path / "pipe.yaml").stderr


def test_exports_thin_nothing_keep_text_as_text_and_never_overwrite(tmp_path):
    run = finished_run()
    edited(run, "UPDATE events SET red_target = '=1+1', trace = ' @x' WHERE step = 1")
    for form in ("csv", "jsonl"):
        assert "512 rows" in cli("export", run.name, "steps", "--out", tmp_path / f"steps.{form}").stdout
    with (tmp_path / "steps.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    lines = list(map(json.loads, (tmp_path / "steps.jsonl").read_text().splitlines()))
    assert (rows[0]["red_target"], rows[0]["trace"], lines[0]["red_target"]) == ("'=1+1", "' @x", "=1+1")
    assert (
        [float(row["reward"]) for row in rows]
        == [line["reward"] for line in lines]
        == [r for (r,) in query(run, "SELECT reward FROM steps")]
    )
    assert (
        json.loads(rows[5]["agent_probs"])
        == lines[5]["agent_probs"]
        == run.frame(Position(1, 6)).decision.agent.tolist()
    )
    assert "left as it is" in cli("export", run.name, "episodes", "--out", tmp_path / "steps.csv").stderr
    assert len((tmp_path / "steps.csv").read_text().splitlines()) == 513


def test_a_live_run_is_exported_whole_as_one_file_and_goes_on(tmp_path):
    run = detached_run(changes={"agent": "random", "episodes": 10**6}, paused=False)
    shown = wait_for(lambda: run.status().episodes_done)
    assert cli("export", run.name, "--out", tmp_path / "out.db").exit_code == 0
    copy = RunReader(tmp_path / "out.db")
    assert [file.name for file in tmp_path.glob("*out*")] == ["out.db"]
    assert query(copy, "SELECT count(*) FROM episodes") == [(copy.status().episodes_done,)]
    assert (copy.status().state, copy.status().episodes_done >= shown) == ("stopped", True)
    wait_for(lambda: run.status().episodes_done > copy.status().episodes_done)


def test_the_official_scenario_imports_as_ours():
    imported = cli("scenario", "import", DATA / "cyborg" / "Scenario2.yaml", "--name", "cage2").stdout
    assert imported == cli("scenario", "show", "--yaml").stdout
    assert "Op_Server0 (critical)" in cli("scenario", "show").stdout
    assert "not as a CybORG 2.1 scenario" in cli("scenario", "import", DATA / "small.yaml").stderr


@pytest.mark.parametrize(
    ("old", "new", "cure"),
    [
        ("weak_password", "weak_pasword", "weak_password"),
        ("reveals: [Op_Server0]", "reveals: [Op_Servr0]", "Op_Server0"),
        ("tier: operational", "tier: operatonal", "operational"),
        ("25/smtp", "25/smpt", "smtp"),
    ],
)
def test_a_typo_gets_its_line_and_a_suggestion(tmp_path, old, new, cure):
    text = cli("scenario", "show", "--yaml").stdout.replace(old, new, 1)
    (file := tmp_path / "net.yaml").write_text(text)
    line = text[: text.index(new)].count("\n") + 1
    with pytest.raises(InputError, match=f"line {line}: .*Did you mean '{cure}'"):
        load_scenario(str(file))
