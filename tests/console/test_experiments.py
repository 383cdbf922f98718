"""`experiment` and `tune`, with real worker processes."""

import csv
import json
import re
import signal
import subprocess
import sys

import pytest
from support import cli, query, wait_for

from watchfloor.engine.store.summary import summarise

EXPERIMENT = """
seeds = 2
[set]
episodes = 24
ppo = { epochs = 1, hidden = [8] }
[first.old]
seed = 9
[variants.alone]
[variants."taught/by rules"]
teacher = "rules"
guidance = [{ kind = "mask", hold = 16, fade = 1 }]
[variants."taught/by a checkpoint"]
teacher = "@old"
guidance = [{ kind = "auxiliary_loss" }]
"""
SABOTEUR = """
import os
class Dies:
    def __init__(self, game): os._exit(3)
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "mine.toml").write_text(EXPERIMENT)
    return path


def test_an_experiment_reports_in_every_format_on_paired_seeds_and_skips_what_is_done(file, home):
    result, folder = cli("experiment", file), home / "experiments" / "mine"
    assert result.exit_code == 0
    assert "9 runs made" in result.stderr
    assert all(text in result.stdout for text in ("taught/by rules", "worst window", "teacher"))
    assert re.search(r"\n +ep +0 .* 20 .* s +0", result.stdout), "the plots have ticks, by episode and by second"
    for name, start in (
        ("curves.png", b"\x89PNG"),
        ("curves.pdf", b"%PDF"),
        ("curves.svg", b"<?xml"),
        ("report.md", b"# mine"),
    ):
        assert (folder / name).read_bytes().startswith(start)
    assert len((folder / "curves.csv").read_text().splitlines()) == 1 + 3 * 24
    alone, by_rules, _ = csv.DictReader((folder / "table.csv").read_text().splitlines())
    runs = sorted(folder.glob("runs/taught-by-rules.*.db"))
    assert float(by_rules["final"]) == pytest.approx(sum(summarise(run).normalised_return for run in runs) / 2)
    assert float(by_rules["gain"]) == pytest.approx(float(by_rules["final"]) - float(alone["final"]))
    assert float(by_rules["teacher_level"]) > 73
    assert float(by_rules["dip"]) > 10
    seeds = [query(run, "SELECT seed FROM episodes") for run in (*runs, *folder.glob("runs/alone.seed0.*.db"))]
    assert seeds[0] == seeds[2] != seeds[1]
    assert json.loads(cli("runs", "--json").stdout) == []

    runs[0].write_bytes(runs[0].read_bytes()[:5000])
    again = cli("experiment", file, "--json")
    assert "1 runs made, 8 already finished" in again.stderr
    assert json.loads(again.stdout)["variants"][1]["final"]["value"] == float(by_rules["final"])


def test_runs_that_fail_or_kill_their_process_do_not_lose_the_rest(file, monkeypatch):
    file.with_name("saboteur.py").write_text(SABOTEUR)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    file.write_text(
        'set = { episodes = 8, "ppo.epochs" = 1 }\n[variants.dies]\nteacher = "saboteur:Dies"\nguidance = []\n'
        "[variants.diverges]\nreward.scale = 1e38\n[variants.fine]\n"
    )
    result = cli("experiment", file, "--seeds", 1, "--json")
    report = json.loads(result.stdout)
    assert result.exit_code == 1
    assert [variant["variant"] for variant in report["variants"]] == ["fine"]
    reasons = {failure["label"]: failure["reason"] for failure in report["failures"]}
    assert "died" in reasons["dies"]
    assert "diverged" in reasons["diverges"]

    for action, made in ((0, "1 runs made, 1 already"), (0, "0 runs made, 2 already"), (1, "1 runs made, 1 already")):
        file.with_name("saboteur.py").write_text(f"class Dies:\n    def act(self, observation): return {action}")
        assert made in cli("experiment", file, "--seeds", 1, "--json").stderr


def test_ctrl_c_stops_the_workers_and_keeps_the_folder_usable(file, tmp_path):
    command = sys.executable, "-m", "watchfloor", "experiment", file, "--episodes", "1000000", "--out", "out"
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        [run, *_] = wait_for(lambda: list(tmp_path.glob("out/runs/alone*.db")))
        assert "another command" in cli("experiment", file, "--out", "out").stderr
        process.send_signal(signal.SIGINT)
        assert "carries on from here" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert summarise(run).state not in ("running", "starting")


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ('[variants.other]\ngame.rules = "official"', "cannot be compared"),
        ("[variants.other]\nppo.gama = 1", "variants.other: ppo.gama: there is no such field. Did you mean 'gamma'"),
        ('[variants.other]\nteacher = "@odl"', "Did you mean 'old'"),
        ('[variants.other]\nteacher = "rulez"', "Did you mean 'rules'"),
        ('[variants.other]\nguidance = [{ kind = "mask" }]', "guidance but no teacher"),
        ("[variants.other]\nseed = 4", "paired"),
        ('[variants."=cmd()"]', "is not a name"),
    ],
)
def test_a_bad_experiment_is_refused_before_anything_runs(file, home, extra, message):
    file.write_text(EXPERIMENT + extra)
    result = cli("experiment", file)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(home.rglob("*.db"))


TUNE = "tune", "thesis-baseline", "--episodes", 16, "--set", "ppo.epochs=1", "--seeds", 1, "--jobs", 1, "--json"


def test_a_grid_tries_every_combination_and_ranks_them():
    report = json.loads(
        cli(*TUNE, "--grid", "--vary", "ppo.actor_lr=1e-9,0.01", "--vary", "ppo.hidden=[4],[4,4]").stdout
    )
    assert [tuple(trial["settings"].values()) for trial in report["trials"]] == [
        (1e-9, [4]), (1e-9, [4, 4]), (0.01, [4]), (0.01, [4, 4]),
    ]  # fmt: skip
    finals = [trial["by_seed"] for trial in report["trials"]]
    assert report["best"]["by_seed"] == max(finals) > min(finals)


def test_optuna_carries_on_from_where_it_was():
    search = *TUNE, "--vary", "ppo.actor_lr=1e-4..1e-1:log", "--vary", "ppo.games=2..8", "--vary", "ppo.gamma=0..1"
    first, second = cli(*search, "--trials", 13), cli(*search, "--trials", 16)
    assert "3 runs made, 13 already finished" in second.stderr
    trials = json.loads(second.stdout)["trials"]
    assert all(0 < trial["settings"]["ppo.gamma"] < 1 for trial in trials)
    assert trials[:13] == json.loads(first.stdout)["trials"]
    assert all(
        1e-4 <= t["settings"]["ppo.actor_lr"] <= 0.1 and t["settings"]["ppo.games"] in range(2, 9) for t in trials
    )
