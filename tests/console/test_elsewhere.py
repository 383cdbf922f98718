"""Away from the checkout: on a Dask cluster, and installed from a wheel."""

import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import SMALL, SMALLEST, cli, finished_run, free_port, query, wait_for

ROOT = Path(__file__).parents[2]
EXPERIMENT = """
preset = "thesis-llm"
seeds = 3
[set]
episodes = 16
"ppo.hidden" = [8]
"ppo.epochs" = 2
"game.scenario" = "small.yaml"
[variants.taught]
teacher = "teacher.db"
"""


def test_a_cluster_without_a_shared_disk_gives_the_local_results_though_a_worker_dies(tmp_path):
    (mine := tmp_path / "mine").mkdir()
    shutil.copy(SMALL, mine)
    shutil.copy(finished_run(changes={"game.scenario": str(SMALL)}).path, mine / "teacher.db")
    (mine / "e.toml").write_text(EXPERIMENT)
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    # A worker that opens anything in the user's folder fails.
    (tmp_path / "apart.py").write_text(
        "import sys\ndef deny(event, given):\n"
        f"    if event in ('open', 'sqlite3.connect') and {str(mine)!r} in str(given[0]): raise OSError('not shared')\n"
        "sys.addaudithook(deny)"
    )
    with ExitStack() as stack:

        def start(*arguments):
            command = [
                sys.executable,
                "-m",
                *arguments,
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start("distributed.cli.dask_scheduler", "--port", str(port))
        worker = "distributed.cli.dask_worker", address, "--nthreads", "1", "--no-nanny", "--preload", "apart.py"
        doomed, _ = start(*worker), start(*worker)
        command = [sys.executable, "-m", "watchfloor", "experiment", mine / "e.toml", "--json", "--out", mine / "far"]
        with subprocess.Popen([*command, "--cluster", address], stdout=subprocess.PIPE) as client:
            wait_for(lambda: list(mine.glob("far/runs/*.db")) or client.poll() is not None)
            doomed.send_signal(signal.SIGKILL)
            assert json.loads(client.stdout.read())["failures"] == []
    assert cli("experiment", mine / "e.toml", "--jobs", 1, "--out", mine / "near").exit_code == 0
    near = sorted(mine.glob("near/runs/*.db"))
    assert len(near) == 4
    for file in near:
        for sql in ("SELECT * FROM steps", "SELECT sha256 FROM checkpoints", "SELECT spec FROM run"):
            assert query(mine / "far/runs" / file.name, sql) == query(file, sql)
    assert json.loads(cli("compare", mine / "far", "--json").stdout)["groups"][0]["runs"] == 3


@pytest.mark.wheel
def test_the_wheel_holds_every_file_and_runs_beside_a_users_own_models_folder(tmp_path):
    folders = "watchfloor", "console", "engine", "models", "prompts"
    for name in folders:
        shutil.copytree(ROOT / name, tmp_path / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "source")
    expected = {
        Path("watchfloor", file.relative_to(tmp_path / "source"))
        .as_posix()
        .replace("watchfloor/watchfloor/", "watchfloor/")
        for name in folders
        for file in (tmp_path / "source" / name).rglob("*.*")
        if file.suffix != ".md"
    }
    build = f"from setuptools.build_meta import build_wheel; build_wheel({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path / "source", check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert expected <= set(wheel.namelist())
        wheel.extractall(tmp_path / "site")
    for theirs in ("models", "engine", "prompts"):
        (tmp_path / "work" / theirs).mkdir(parents=True)
        (tmp_path / "work" / theirs / "__init__.py").write_text("raise SystemExit('the wrong package')")
    # With -S the editable install is out of sight, so only the wheel can be imported.
    packages = next(path for path in sys.path if path.endswith("site-packages"))
    environment = os.environ | {"PYTHONPATH": f"{tmp_path / 'site'}:{packages}", "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-S", "-m", "watchfloor", "doctor", "--model", SMALLEST, "--json"]
    checked = subprocess.run(command, cwd=tmp_path / "work", env=environment, capture_output=True, check=True)
    states = {check["name"]: check["state"] for check in json.loads(checked.stdout)}
    assert (states["simulator"], states["model"]) == ("ok", "ok")


def test_the_shell_completes_commands_and_runs():
    def completions(words):
        asked = {"_WATCHFLOOR_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        return subprocess.check_output(
            [Path(sys.executable).with_name("watchfloor")], env=os.environ | asked, text=True
        )

    run = finished_run(changes={"agent": "sleep", "episodes": 1})
    assert "_WATCHFLOOR_COMPLETE=bash_complete" in cli("completion", "bash").stdout
    assert completions("watchfloor eva") == "plain,evaluate\n"
    assert completions(f"watchfloor replay {run.name[:2]}") == f"plain,{run.name}\n"


def test_a_cluster_says_when_it_waits_for_workers_and_when_one_has_come():
    from distributed import LocalCluster

    from watchfloor.engine.experiments.executors import make_executor

    told = []

    def tell(sentence):
        told.append(sentence)
        cluster.scale(1)

    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **options) as cluster:
        executor = make_executor(None, cluster.scheduler_address, tell)
        assert list(executor.each(abs, [(-1,)])) == [(0, 1)]
        assert list(executor.each(abs, [(-2,)])) == [(0, 2)]
        executor.close(at_once=False)
    assert told == [
        f"Waiting for workers, since the cluster has none. To start one: dask worker {cluster.scheduler_address}",
        "A worker has joined.",
    ]
