"""The Python API gives what the command line gives, from a notebook or a bare script."""

import json
import os
import subprocess
import sys

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from support import QUICK, cli, edited, finished_run, query, story

import watchfloor
from watchfloor.api import run as run_module
from watchfloor.api import starting
from watchfloor.engine.runs.process import Engine
from watchfloor.engine.store.reader import RunReader

SCRIPT = """
import sys
import watchfloor
assert not {"numpy", "pandas", "torch", "msgspec", "tqdm"} & set(sys.modules)
from own.agents import Lazy

run = watchfloor.play(Lazy, episodes=10**6, teacher="none", wait=False)
try:
    run.wait(timeout=0)
except TimeoutError:
    print(run.state)
while not len(run.table()):
    assert run.state != "failed", run.summary.message
print(run.stop().state, run.spec.agent, "torch" in sys.modules)
"""


def reward(step):
    return step.reward * (np.nan if step.num_envs == 3 else 1)


class Lazy:
    def act(self, view):
        return np.zeros(len(view), int)


@pytest.fixture
def run(in_process):
    settings = {"ppo": {"epochs": np.int64(2)}, "ppo.hidden": (16,)}
    return watchfloor.train("thesis-llm", settings, episodes=16, teacher="rules", name="first", tags="a", note="Hi")


def test_a_script_with_no_main_guard_plays_its_own_module_in_the_background_and_stops_it(tmp_path):
    (tmp_path / "project" / "own").mkdir(parents=True)
    (tmp_path / "project" / "own" / "agents.py").write_text("class Lazy:\n    def act(self, observation): return 0")
    (tmp_path / "project" / "script.py").write_text(SCRIPT)
    result = subprocess.run([sys.executable, "project/script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (result.stderr, result.stdout) == ("", "starting\nstopped own.agents:Lazy False\n")


def test_train_makes_the_run_that_the_command_line_makes(run):
    options = "--set", "ppo.epochs=2", "--set", "ppo.hidden=[16]", "--episodes", 16, "--teacher", "rules"
    assert cli("train", "thesis-llm", *options, "--headless", "--name", "second").exit_code == 0
    second = watchfloor.open_run("second")
    assert (run.spec, story(RunReader(run.path))) == (second.spec, story(RunReader(second.path)))
    assert repr(run) == "<Run first: finished, 16 of 16 episodes>"
    listed = watchfloor.list_runs().set_index("name")
    assert list(listed.index) == ["second", "first"]
    assert (listed.tags["first"], listed.note["first"]) == (("a",), "Hi")
    assert listed.score["first"] == pytest.approx(run.table().normalised_return.mean())
    assert len(run.resume(24).table("episodes")) == 24


def test_the_tables_are_those_that_export_writes(run, tmp_path):
    for table in ("episodes", "steps", "updates", "llm_calls", "actions"):
        assert cli("export", run.name, table, "--out", tmp_path / f"{table}.parquet").exit_code == 0
        exported, read = pd.read_parquet(tmp_path / f"{table}.parquet"), run.table(table)
        assert (list(read), len(read)) == (list(exported), len(exported))
        for column in read.select_dtypes("number"):
            assert read[column].astype(float).equals(exported[column].astype(float))
    assert run.table().seed.tolist() == [seed for (seed,) in query(run, "SELECT seed FROM episodes")]
    assert np.stack(run.table("steps").agent_probs).sum(axis=1) == pytest.approx(1, abs=1e-4)
    assert (run.table().episode.dtype, run.table("steps").decoy_placed.dtype) == ("int64", "Int64")
    with pytest.raises(watchfloor.InputError, match="Did you mean 'episodes'"):
        run.table("episode")


def test_evaluate_gives_the_command_lines_figures_and_leaves_torch_as_it_was(run):
    options = "--episodes", 5, "--red", "b_line", "--steps", 10, "--steps", 20, "--seed", 3
    expected = json.loads(cli("evaluate", run.name, *options, "--json").stdout)
    torch.set_num_threads(2)
    torch.set_flush_denormal(False)
    result = watchfloor.evaluate(run, episodes=5, red="b_line", steps=[10, 20], seed=3)
    assert (torch.get_num_threads(), torch.tensor(1e-30).mul(1e-10).item() > 0) == (2, True)
    assert (result.total, result.margin) == (expected["total"], expected["margin"])
    cells = result.table()
    assert cells.steps.tolist() == [10, 20]
    assert cells.filter(like="cost.").sum(axis=1).tolist() == pytest.approx((-cells["mean"]).tolist())
    assert watchfloor.load_agent(run).act(np.zeros(54)) in range(78)


def test_a_module_that_starts_a_run_when_an_engine_imports_it_does_not_start_runs_without_end(monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "__spec__", sys.modules[Engine.__module__].__spec__)
    with pytest.raises(watchfloor.InputError, match="a module of its own"):
        watchfloor.train("thesis-baseline")


@pytest.mark.parametrize("arguments", [{"game": "cage4"}, {"settings": {"game.name": "cage4"}}])
def test_a_preset_stands_for_its_version_on_the_game_as_on_the_command_line(arguments, monkeypatch):
    monkeypatch.setattr(starting, "start", lambda new, *_: os.close(new.lock) or RunReader(new.path).header)
    trained, played = watchfloor.train("champion", **arguments), watchfloor.play("rules", preset="guided", **arguments)
    assert (trained.preset, trained.spec.policy.network) == ("cage4-champion", "per-host")
    assert (played.preset, played.spec.reward.credit) == ("cage4-guided", "own")


@pytest.mark.parametrize("game", ["cage2", "cage4"])
def test_an_environment_takes_an_attackers_class(game):
    single = gymnasium.make(f"watchfloor/{game.title()}-v0", red=Lazy)
    parallel = watchfloor.parallel_env(game, red=Lazy)
    for env, idle in ((single, np.zeros(single.action_space.shape, int)), (parallel, {})):
        env.reset(seed=0)
        env.step(idle)
        assert not env.unwrapped.simulator.outside.latest_actions().any()


def test_with_no_runs_the_list_is_empty_but_has_its_columns():
    assert watchfloor.list_runs().query("state == 'finished'").empty


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"settings": {"ppo.epocs": 1}}, "^ppo.*Did you mean 'epochs'"),
        ({"settings": {"dqn.batch": 4}}, "would have no effect"),
        ({"settings": {"seed": 1}, "seed": 2}, "given twice"),
        ({"settings": ["seed=1"]}, "give a dictionary"),
        ({"settings": {"reward.function": lambda step: 0}}, "at the top level of a module"),
        ({"settings": {"reward.function": "__main__:mine"}}, "%%writefile"),
        ({"settings": {"reward.function": "absent:mine"}}, "cannot be imported"),
        ({"teacher": Lazy()}, "instance of Lazy.*pass the class"),
        ({"name": "a/b"}, "A name is up to"),
    ],
)
def test_bad_arguments_are_refused_and_leave_no_run(arguments, complaint, in_process):
    with pytest.raises(watchfloor.InputError, match=complaint):
        watchfloor.train("thesis-baseline", **arguments)
    assert watchfloor.list_runs().empty


def test_a_failure_is_raised_and_a_stored_runs_code_must_be_trusted(in_process, monkeypatch):
    monkeypatch.setitem(sys.modules, "own_reward", sys.modules[__name__])
    settings = QUICK | {"reward.function": "own_reward:reward", "episodes": 11}
    with pytest.raises(watchfloor.RunFailed, match="returned nan"):
        watchfloor.train("thesis-baseline", settings, name="doomed")
    with pytest.raises(watchfloor.InputError, match=r"uses own_reward:reward.*: add trust='own_reward:reward'$"):
        watchfloor.open_run("doomed").resume()
    with pytest.raises(watchfloor.RunFailed, match="returned nan"):
        watchfloor.open_run("doomed").resume(trust="own_reward:reward")


def test_an_extension_that_is_refused_raises(in_process):
    path = edited(finished_run(), "DELETE FROM resume_point; UPDATE episodes SET raw_return = 1")
    with pytest.raises(watchfloor.InputError, match="does not play as it did"):
        watchfloor.open_run(path).resume(32)


def test_an_interrupt_stops_the_run_that_is_waited_for(monkeypatch):
    bar = run_module.progress_bar

    def interrupted(*_):
        monkeypatch.setattr(run_module, "progress_bar", bar)
        raise KeyboardInterrupt

    monkeypatch.setattr(run_module, "progress_bar", interrupted)
    with pytest.raises(KeyboardInterrupt):
        watchfloor.play("sleep", episodes=10**6, teacher="none", name="long")
    assert watchfloor.open_run("long").state == "stopped"
