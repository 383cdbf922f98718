import json
import subprocess
import sys

import pytest
from click.testing import CliRunner
from support import SMALL, detached_run, query, wait_for

from watchfloor.console.cli import main

QUICK = "--headless", "--teacher", "rules", "--set", "ppo.epochs=1", "--episodes", "8"


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_train_then_list_then_play_the_trained_agent(tmp_path):
    out = tmp_path / "new folder" / "a run?.db"
    trained = json.loads(cli("train", "thesis-llm", *QUICK, "--scenario", SMALL, "--out", out, "--json").stdout)
    assert (trained["state"], trained["episodes_done"], trained["path"]) == ("finished", 8, str(out))
    assert json.loads(cli("runs", "--json").stdout) == [trained]
    assert f"{trained['name']}  finished" in cli("runs").stdout
    played = json.loads(cli("play", *QUICK, "--scenario", SMALL, "--agent", trained["name"], "--json").stdout)
    assert query(played["path"], "SELECT count(advised), (SELECT count(*) FROM updates) FROM steps") == [(256, 0)]
    refused = cli("play", *QUICK, "--agent", out)
    assert refused.exit_code == 2
    assert "was trained for the thesis rules on 'small'" in refused.stderr


def test_out_never_overwrites(tmp_path):
    (out := tmp_path / "thesis.db").write_text("my life's work")
    result = cli("train", *QUICK, "--out", out)
    assert (result.exit_code, out.read_text()) == (2, "my life's work")
    assert "choose another name" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train thesis-lm", "Did you mean 'thesis-llm'"),
        ("train nowhere.toml", "nowhere.toml: No such file"),
        ("train --teacher rule", "Did you mean 'rules'"),
        ("train --episodes 0", "episodes: Expected `int` >= 1"),
        ("train --seed -1", "seed: Expected `int` >= 0"),
        ("train --set ppo.epoch=3", "ppo.epoch: there is no such field. Did you mean 'epochs'"),
        ("train --set ppo.gamma=high", "ppo.gamma: Expected `float`, got `str`"),
        ("train --set guidance.7.hold=1", "Lists count from 0"),
        ("train --set epochs", "dotted.key=value"),
        ("train --set ppo.games=65536 --set game.steps=50000", "past the limit"),
        ("train", "needs a terminal"),
        ("play --agent radnom", "Did you mean 'random'"),
        ("attach nobody", "no run named 'nobody'"),
        ("replay typo.db", "no such file"),
        (f"stop {SMALL}", "cannot be read as a Watchfloor run"),
    ],
)
def test_bad_input_exits_with_2_names_the_cause_and_makes_nothing(arguments, message, home):
    result = cli(*arguments.split(" ", 1) if arguments.startswith("stop") else arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr
    assert not home.exists()


def test_stop_ends_a_live_run_and_says_so_of_one_that_is_over():
    run = detached_run(changes={"agent": "random"})
    wait_for(lambda: run.status().position)
    assert json.loads(cli("stop", run.name, "--json").stdout)["state"] == "stopped"
    assert "was not running" in cli("stop", run.path).stdout


def test_the_console_starts_without_torch_numba_or_llama_cpp():
    code = (
        "import sys, watchfloor.console.cli, watchfloor.console.app;"
        "print(sorted({'torch', 'numba', 'llama_cpp', 'textual'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['textual']\n"
