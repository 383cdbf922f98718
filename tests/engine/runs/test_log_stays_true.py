"""A resumed run never changes what was logged, and a run or an agent holds all that it depends on."""

import json
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import (
    PER_HOST,
    cli,
    detached_run,
    edited,
    finished_run,
    query,
    resumed,
    steer,
    stopping_after,
    story,
    wait_for,
)

import watchfloor
from watchfloor.engine.errors import InputError
from watchfloor.engine.runs import amend, launch, recorder
from watchfloor.engine.store import pieces, tensor_file
from watchfloor.engine.store.catalogue import find_run, run_files
from watchfloor.engine.store.commands import Override, Run, Step, Stop
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Labels, Position
from watchfloor.engine.store.saved import find_saved

RELEASED = Path(__file__).parents[2] / "data" / "released"
FEATURES = [{"kind": "features"}]
# As if the engine had been killed before it saved a point to resume from.
KILLED = "DELETE FROM resume_point; UPDATE status SET state = 'running'"
LOG = ("run", "episodes", "frames", "updates", "checkpoints", "resume_point", "llm_log")


def log_of(run):
    return {table: query(run, f"SELECT * FROM {table}") for table in LOG}


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    """A teacher whose action is in a file that it reads, plus an offset from a module that it imports."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("action.txt").write_text("3")
    Path("offsets.py").write_text("OFFSET = 0")
    Path("reading.py").write_text(
        "from pathlib import Path\nclass Teacher:\n    def act_batch(self, seen):\n        from offsets import OFFSET\n"
        "        return [int(Path('action.txt').read_text()) + OFFSET] * len(seen)"
    )
    yield "reading:Teacher"
    for module in ("reading", "offsets"):
        sys.modules.pop(module, None)


@pytest.mark.parametrize(("killed", "steps_every"), [(False, 1), (True, 1), (True, 100)])
def test_a_run_that_would_not_play_as_it_did_is_refused_and_its_log_is_left_alone(
    own_code, monkeypatch, killed, steps_every
):
    changes = {"teacher": own_code, "episodes": 32, "log.steps_every": steps_every}
    whole = finished_run(changes=changes)
    stopping_after(monkeypatch, 2 * 32 + 5)
    run = finished_run(changes=changes)
    if killed:
        edited(run, KILLED)
    before = log_of(run)
    Path("action.txt").write_text("40")
    refused = cli("resume", run.name, "--headless", "--trust", own_code)
    assert (refused.exit_code, "does not play as it did" in refused.stderr) == (2, True)
    assert log_of(run) == before
    Path("action.txt").write_text("3")
    assert story(resumed(run, named=[own_code])) == story(whole)
    assert query(run, "SELECT * FROM episodes LIMIT 16") == before["episodes"]


def test_a_change_to_a_module_that_the_teacher_imports_is_named_though_nothing_is_played_again(own_code, monkeypatch):
    stopping_after(monkeypatch, 32)
    run = finished_run(changes={"teacher": own_code})
    Path("offsets.py").write_text("OFFSET = 1")
    assert (
        "The module offsets, which reading:Teacher imports, has changed"
        in resumed(run, named=[own_code]).status().message
    )


def test_advice_that_was_logged_for_a_watched_step_survives_a_resume_that_nobody_watches():
    run = detached_run(changes={"guidance": [], "episodes": 8, "log.steps_every": 4})
    wait_for(lambda: run.status().position)
    for step in (2, 3):
        steer(run, Step())
        wait_for(lambda step=step: run.status().step == step)
    run.channel.send(Stop())
    wait_for(lambda: not run.channel.engine_lives())
    assert query(resumed(run, paused=False), "SELECT episode, step FROM steps WHERE advised NOT NULL") == [
        (1, 1), (1, 2), (1, 3),
    ]  # fmt: skip


def test_a_paused_resume_waits_at_the_first_step_that_is_not_logged(monkeypatch):
    stopping_after(monkeypatch, 32 + 5)
    run = finished_run(changes={"log.steps_every": 8})
    edited(run, KILLED)
    launch.detach(launch.reopen(run, paused=True))
    wait_for(lambda: run.status().position == (9, 6))
    assert "Too late" in steer(run, Override(Position(9, 5), 0))
    assert steer(run, Override(Position(9, 6), 0)) is None
    steer(run, Run())
    wait_for(lambda: run.status().state == "finished")
    assert query(run, "SELECT episode, step FROM steps WHERE steered") == [(9, 6)]


def overridden_run():
    parent = finished_run()
    made = cli("branch", parent.name, "--step", "2:1", "--action", "Patch Defender", "--headless", "--json")
    amend.delete(parent.path)
    return RunReader(Path(json.loads(made.stdout)["path"]))


@pytest.mark.parametrize("role", ["teacher", "policy.start_from", "ppo.critic_from", "operator", "tree"])
def test_a_run_resumes_branches_and_is_explained_once_it_is_moved_and_its_sources_are_gone(role, tmp_path, monkeypatch):
    (folder := tmp_path / "sources").mkdir()
    source = overridden_run() if role == "operator" else finished_run(changes={"seed": 5})
    changes = {"teacher": f"operator@{source.name}"} if role == "operator" else {role: source.name}
    if role == "tree":
        cli("export", source.name, "--out", folder / "leaf.safetensors")
        (folder / "t.tree").write_text("Play! leaf.safetensors")
        changes = {"teacher": str(folder / "t.tree")}
    changes |= {"episodes": 24, "log.checkpoints": []}
    whole = finished_run(changes=changes)
    stopping_after(monkeypatch, 32 + 5)
    stopped = finished_run(changes=changes)
    edited(stopped, KILLED)
    amend.delete(source.path)
    shutil.rmtree(folder)
    moved = RunReader(stopped.path.rename(tmp_path / "moved.db"))
    assert story(resumed(moved)) == story(whole)
    [why] = json.loads(cli("explain", moved.path, "--step", "20:2", "--json").stdout)
    assert why["policy"] == "the run, repeated up to this step"
    branch = tmp_path / "branch.db"
    cli("branch", moved.path, "--step", "2:3", "--action", "Patch User1", "--headless", "--out", branch)
    assert RunReader(branch).header.spec.teacher == moved.header.spec.teacher
    assert query(branch, "SELECT count(advised) FROM steps") == [(32,)]


def test_a_run_with_no_copy_of_its_teacher_is_given_one_when_the_teacher_is_deleted():
    teacher = finished_run(changes={"seed": 5})
    student = finished_run(changes={"teacher": teacher.name, "guidance": FEATURES})
    edited(student, "DELETE FROM attachments")  # as in a run that was made in format 2
    before = watchfloor.load_agent(student.name).act(np.zeros(54))
    amend.delete(teacher.path)
    assert watchfloor.load_agent(student.name).act(np.zeros(54)) == before


def test_a_run_holds_its_own_prompt(tmp_path, monkeypatch):
    (prompt := tmp_path / "mine.jinja").write_text(cli("teacher", "prompt", "per-host").stdout)
    stopping_after(monkeypatch, 2)
    run = finished_run(changes=PER_HOST | {"teacher": "llm", "llm.prompt": str(prompt), "episodes": 1, "game.steps": 3})
    prompt.unlink()
    assert resumed(run).status().state == "finished"


def test_an_exported_agent_holds_the_chain_of_teachers_whose_advice_it_is_shown(tmp_path):
    first = finished_run(changes={"seed": 5})
    second = finished_run(changes={"teacher": first.name, "guidance": FEATURES})
    third = finished_run(changes={"teacher": second.name, "guidance": FEATURES})
    observations = np.random.default_rng(0).random((200, 54))
    expected = watchfloor.load_agent(third.name).act_batch(observations)
    for run in (first, second):
        amend.delete(run.path)
    cli("export", third.name, "--out", tmp_path / "sent.safetensors")
    amend.delete(third.path)
    assert (watchfloor.load_agent(tmp_path / "sent.safetensors").act_batch(observations) == expected).all()
    assert len(set(expected)) > 1


def test_an_agent_that_is_shown_the_advice_of_code_plays_only_when_that_is_named_again(own_code):
    run = finished_run(changes={"teacher": own_code, "guidance": FEATURES})
    command = "evaluate", run.name, "--preset", "thesis-llm", "--episodes", 2
    assert f"--trust {own_code}" in cli(*command).stderr
    assert cli(*command, "--trust", own_code).exit_code == 0
    assert watchfloor.load_agent(run.name, trust=own_code).act(np.zeros(54)) in range(78)
    assert cli("play", "--agent", run.name, "--teacher", own_code, "--episodes", 1, "--headless").exit_code == 0


def test_an_agent_that_is_its_own_teacher_is_refused(tmp_path):
    saved = find_saved(finished_run(changes={"guidance": FEATURES}).name)
    file = tmp_path / "a.safetensors"
    card, tensors, _ = tensor_file.unpack(saved.as_file(), file, "agent", dict)
    card["header"]["spec"]["teacher"] = str(file)
    file.write_bytes(tensor_file.pack("agent", card, tensors))
    with pytest.raises(InputError, match="its own teacher"):
        watchfloor.load_agent(file)


def test_the_checkpoint_that_a_run_stopped_on_is_kept_when_it_is_resumed(monkeypatch):
    stopping_after(monkeypatch, 3 * 32 + 1)
    run = finished_run(changes={"episodes": 40, "log.checkpoints": []})
    pinned = find_saved(run.name)
    assert resumed(run).checkpoints() == [24, 40]
    assert find_saved(pinned.name).sha256 == pinned.sha256


def test_a_live_run_gives_its_latest_agent(monkeypatch, tmp_path):
    monkeypatch.setattr(recorder, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(recorder, "MOST_SAVING", 1e9)
    said, updated = [], recorder.Recorder.updated

    def export(self, *report):
        updated(self, *report)
        said.append(cli("export", run_files()[0], "--out", tmp_path / f"{len(said)}.safetensors").stdout)

    monkeypatch.setattr(recorder.Recorder, "updated", export)
    finished_run(changes={"episodes": 32})
    assert [line.rpartition(" ")[2] for line in said] == ["8.\n", "16.\n", "24.\n", "32.\n"]


def test_a_resume_point_past_sqlites_limit_for_one_value_is_saved_in_pieces(monkeypatch):
    changes = {"episodes": 8, "dqn.games": 2, "dqn.hidden": [8], "log.steps_every": 1}
    whole = finished_run("double-dqn", changes)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 4096)
    stopping_after(monkeypatch, 250)
    run = finished_run("double-dqn", changes)
    sizes = [size for (size,) in query(run, "SELECT length(state) FROM resume_point")]
    assert max(sizes) < 2 * 4096 < 400 * 52 * 2 < sum(sizes) < 25_000 * 52
    assert story(resumed(run)) == story(whole)


def test_a_dqn_run_that_was_stopped_in_format_2_resumes_and_keeps_its_rows(tmp_path):
    run = RunReader(Path(shutil.copy(RELEASED / "format-2-stopped.db", tmp_path)))
    before = query(run, "SELECT * FROM steps")
    assert (run.format, run.status().state, run.status().episodes_done) == (2, "stopped", 3)
    assert resumed(run).status().state == "finished"
    after = query(run, "SELECT * FROM steps")[: len(before)]
    assert [row[: len(before[0]) + 3] for row in after] == [(*row, "blue", 1, None) for row in before]


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGTERM])
def test_a_signal_just_as_the_run_file_appears_leaves_a_run_that_resumes(tmp_path, blow):
    file = tmp_path / "run.db"
    command = "play", "--agent", "rules", "--teacher", "none", "--episodes", "2", "--headless", "--out", file
    with subprocess.Popen([sys.executable, "-m", "watchfloor", *command], stdout=subprocess.DEVNULL) as process:
        while not file.exists():
            assert process.poll() is None
        process.send_signal(blow)
    assert resumed(RunReader(file)).status().episodes_done == 2


def test_a_signal_during_an_export_leaves_nothing_under_the_files_name(tmp_path):
    code = "import os, sys, pathlib; from watchfloor.engine.new_file import new_file\n"
    code += "with new_file(pathlib.Path(sys.argv[1])): os.kill(os.getpid(), 15)"
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "out.csv"], check=False).returncode == -15
    assert not (tmp_path / "out.csv").exists()


def test_a_renamed_run_takes_its_old_name_back():
    run, other = finished_run(), finished_run(changes={"episodes": 1})
    first = run.name
    for name in ("second", "third", first):
        amend.relabel(find_run(str(run.path)), Labels(name))
        assert sorted(file.stem for file in run_files()) == sorted([name, other.name])
        assert find_run(name).header.name == name
    with pytest.raises(InputError, match="already a run"):
        amend.relabel(run, Labels(other.name))


def test_agents_carry_on_in_mid_episode_in_another_process(tmp_path, own_code):
    student = finished_run("champion", {"episodes": 8, "teacher": "tree", "guidance": FEATURES})
    Path("counting.py").write_text(
        "class Agent:\n    def reset(self, seed): self.n = 0\n"
        "    def act(self, seen):\n        self.n += 1\n        return self.n"
    )
    agents = [watchfloor.load_agent(name) for name in ("champion", "tree", "planner", "random", "counting:Agent")]
    agents.append(watchfloor.load_agent(student.name))
    amend.delete(student.path)
    env = gymnasium.make("watchfloor/Cage2-v0", red="meander")
    seen = [env.reset(seed=0)[0], *(env.step(0)[0] for _ in range(11))]
    for agent in agents:
        for observation in seen[:6]:
            agent.act(observation)
    code = "import pickle, sys; agents, seen = pickle.load(sys.stdin.buffer)\n"
    code += "print([[agent.act(observation) for observation in seen] for agent in agents])"
    there = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps((agents, seen[6:])))
    assert json.loads(there) == [[agent.act(observation) for observation in seen[6:]] for agent in agents]
