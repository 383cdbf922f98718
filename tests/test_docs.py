"""The manual's examples work as they are written."""

import json
import re
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from stable_baselines3 import PPO
from support import cli, finished_run, query

import watchfloor
from watchfloor.console.cli import main
from watchfloor.engine.config.loading import load_spec
from watchfloor.engine.experiments.definition import load_experiment
from watchfloor.engine.experiments.evaluation import play_cell
from watchfloor.engine.games.cage2 import load_scenario
from watchfloor.engine.runs.preflight import check
from watchfloor.engine.store.records import Position

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, pages=PAGES):
    return [block for page in pages for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.mark.parametrize("code", [code for code in blocks("python") if "print(" in code], ids=lambda _: "example")
def test_python_examples_run_and_print(code, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out


def test_the_example_teacher_teaches(tmp_path, monkeypatch):
    [code] = [code for code in blocks("python") if "isolator.py" in code]
    (tmp_path / "isolator.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    assert finished_run(changes={"teacher": "isolator:Isolator"}).curve().normalised_return.mean() > 60


def test_the_example_cage4_agent_beats_sleep(tmp_path, monkeypatch):
    [code] = [code for code in blocks("python") if "restorer.py" in code]
    (tmp_path / "restorer.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    cells = [
        play_cell(watchfloor.load_agent(name, game="cage4"), "finite_state", 200, 4, 0)
        for name in ("restorer:Restorer", "sleep")
    ]
    assert cells[0].costs["restore"] > 0
    assert cells[0].mean > cells[1].mean


def test_the_example_stable_baselines3_policy_is_evaluated_watched_and_teaches(tmp_path, monkeypatch):
    [code] = [code for code in blocks("python") if "mine.py" in code]
    (tmp_path / "mine.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    (model := PPO("MlpPolicy", gymnasium.make("watchfloor/Cage2-v0"), seed=0)).save("ppo.zip")
    assert len(json.loads(cli("evaluate", "mine:Policy", "--episodes", 3, "--json").stdout)["cells"]) == 9
    run = finished_run(
        changes={"agent": "mine:Policy", "teacher": "mine:Policy", "game.rules": "official", "episodes": 1}
    )
    first = run.frame(Position(1, 1)).decision
    assert first.proposed == first.advised == model.predict(np.zeros(52), deterministic=True)[0]


def test_the_example_learner_is_compared_with_ours_and_scored(tmp_path, monkeypatch):
    training, *_, agent = blocks("python", [ROOT / "docs" / "your-learner.md"])
    (tmp_path / "masked.py").write_text(agent)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(training, {})
    ours = finished_run("forensic", {"teacher": "none"})
    assert "MaskablePPO" in cli("compare", "masked", ours.path, "--json").output
    assert json.loads(cli("evaluate", "masked:Policy", "--episodes", 2, "--json").stdout)["total"] < 0


def test_the_example_reward_and_networks_train(tmp_path, monkeypatch):
    for code in blocks("python", [ROOT / "docs" / "your-network-and-reward.md"]):
        (tmp_path / code.split()[1]).write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    for network in ("networks:wide", "networks:Recurrent"):
        changes = {"policy.network": network, "reward.function": "rewards:thorough", "reward.base": "raw"}
        run = finished_run("thesis-baseline", changes | {"teacher": "none"})
        assert query(run, "SELECT count(*) FROM episodes WHERE abs(shaped_return - raw_return) > 0.1") > [(12,)]
        assert cli("evaluate", run.name, "--trust", network, "--episodes", 1, "--steps", 3).exit_code == 0


def test_the_examples_of_the_python_api_run(in_process):
    names = {}
    for code in blocks("python", [ROOT / "docs" / "python.md"]):
        exec(code, names)
    assert (len(names["curve"].dropna()), len(names["cells"]), list(names["finished"].name)) == (9, 2, ["short"])
    assert (names["episodes"].run.value_counts().tolist(), len(names["longer"].table())) == ([8, 8], 16)


def test_every_command_in_the_manual_parses():
    lines = [line.partition(" #")[0] for block in blocks("sh") for line in block.splitlines()]
    commands = [shlex.split(line)[1:] for line in lines if line.startswith("watchfloor ")]
    assert len(commands) > 10
    for words in commands:
        command = main
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("watchfloor", words)


def test_example_files_load(tmp_path):
    def saved(language, page):
        [text] = blocks(language, [ROOT / "docs" / page])
        (file := tmp_path / f"{page}.{language}").write_text(text)
        return str(file)

    assert len(load_scenario(saved("yaml", "rules.md")).hosts) == 5
    assert len(check(load_spec(saved("toml", "training.md"), {"guidance.0.hold": 16}))[0].techniques) == 2
    assert play_cell(watchfloor.load_agent(saved("tree", "trees.md")), "b_line", 30, 200, 0).mean > -30
    assert len(load_experiment(saved("toml", "experiments.md")).variants) == 3


def test_the_example_tree_that_reads_evidence_passes_one_that_does_not(tmp_path):
    [plain] = blocks("tree")
    [reading] = [text for text in blocks("text") if "Removable?" in text]
    means = []
    for text in (plain, reading):
        (tmp_path / "example.tree").write_text(text)
        means.append(play_cell(watchfloor.load_agent(tmp_path / "example.tree"), "b_line", 30, 200, 0).mean)
    assert means[1] > means[0] + 1


def test_example_queries_return_rows():
    cage4 = {"game": "cage4", "game.steps": 60, "agent": "sleep", "episodes": 1}
    runs = finished_run(), finished_run("thesis-baseline", cage4)
    for queries, run, count in zip(blocks("sql"), runs, (4, 2), strict=True):
        with closing(sqlite3.connect(run.path)) as db:
            assert [bool(db.execute(query).fetchall()) for query in queries.split(";")[:-1]] == [True] * count


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)(.+?)\)", page.read_text())):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
