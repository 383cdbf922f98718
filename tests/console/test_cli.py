import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import SMALL, cli, detached_run, finished_run, query, wait_for

from watchfloor.engine.games.cage2 import load_scenario
from watchfloor.engine.store.reader import RunReader

QUICK = "--headless", "--teacher", "rules", "--episodes", "8"


def test_train_then_list_then_play_the_trained_agent(tmp_path):
    out = tmp_path / "new folder" / "a run?.db"
    trained = json.loads(cli("train", "thesis-llm", *QUICK, "--scenario", SMALL, "--out", out, "--json").stdout)
    assert (trained["state"], trained["episodes_done"], trained["path"]) == ("finished", 8, str(out))
    assert json.loads(cli("runs", "--json").stdout) == [trained]
    assert f"{trained['name']}  finished" in cli("runs").stdout
    played = json.loads(cli("play", *QUICK, "--scenario", SMALL, "--agent", trained["name"], "--json").stdout)
    assert query(played["path"], "SELECT count(advised), (SELECT count(*) FROM updates) FROM steps") == [(256, 0)]
    assert "from checkpoint 8" in cli("explain", played["name"], "--step", "2:3").stdout
    refused = cli("play", "guided", *QUICK, "--agent", out)
    assert refused.exit_code == 2
    assert "was trained for the thesis's game on 'small'" in refused.stderr


def test_headless_play_is_batched_and_gives_the_episodes_of_one_game_at_a_time():
    def played(*options):
        path = json.loads(cli("play", "--agent", "tree", *QUICK, "--json", *options).stdout)["path"]
        return RunReader(Path(path)).header.spec.games, query(path, "SELECT episode, step, action, reward FROM steps")

    (many, batched), (one, alone) = played(), played("--set", "games=1")
    assert (many, one, len(batched)) == (128, 1, 800)
    assert batched == alone
    assert "Set ppo.games" in cli("train", *QUICK, "--set", "games=4").stderr


def test_a_deleted_runs_name_does_not_pass_to_a_new_run_in_its_place(tmp_path):
    for _ in range(2):
        (tmp_path / "run.db").unlink(missing_ok=True)
        name = json.loads(cli("train", "thesis-llm", *QUICK, "--out", tmp_path / "run.db", "--json").stdout)["name"]
    assert [run["name"] for run in json.loads(cli("runs", "--json").stdout)] == [name]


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
        ('train thesis-baseline --set guidance=[{kind="mask"}]', "guidance but no teacher"),
        ("train --set epochs", "dotted.key=value"),
        ("train --set ppo.games=65536 --set game.steps=50000", "Lower ppo.games or game.steps"),
        ("train", "needs a terminal"),
        ("play --agent radnom", "Did you mean 'random'"),
        ("train --set game.rules=official --set game.block=true", "needs the thesis's game"),
        ("tune --vary ppo.gamma=0.5..2", "ppo.gamma: Expected `float` <= 1"),
        ("tune --vary ppo.clip=0..1:log", "this is not a range"),
        ("tune --vary game.rules=thesis,official", "cannot be compared"),
        ("scenario generate --hosts 3", "from 4 to 4,096"),
        ("explain nobody --step 5", "as in 41:12"),
        ("attach nobody", "no run named 'nobody'"),
        ("replay ~typo/x.db", "no such file"),
        (f"stop {SMALL}", "cannot be read as a Watchfloor run"),
    ],
)
def test_bad_input_exits_with_2_names_the_cause_and_makes_nothing(arguments, message, home):
    result = cli(*arguments.split(" ", 1) if arguments.startswith("stop") else arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr
    assert not home.exists()


def test_a_generated_file_is_the_network_of_that_name_and_differs_by_seed(tmp_path):
    out = tmp_path / "big.yaml"
    assert cli("scenario", "generate", "--hosts", 1000, "--seed", 7, "--out", out).exit_code == 0
    assert load_scenario(str(out)) == load_scenario("generated-1000-7")
    assert load_scenario(str(out)).hosts != load_scenario("generated-1000-8").hosts
    assert cli("scenario", "generate", "--hosts", 5, "--out", out).exit_code == 2


def test_explain_prints_the_thesis_table_and_a_steps_features():
    run = finished_run(changes={"guidance": [{"kind": "features", "encoding": "float"}]})
    assert "Teacher's weight  Ranking  Direction  Max weight  Reco in top 4" in cli("explain", run.name).stdout
    shown = cli("explain", f"{run.name}@8", "--step", "3:4", "--action", "patch user1").stdout
    assert "Episode 3, step 4: why blue would play Patch User1" in shown
    assert "from checkpoint 8" in shown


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


def test_starting_the_console_loads_nothing_that_only_a_writer_needs():
    code = "import sys, watchfloor.console.app; print(*{'sqlite_utils', 'pandas', 'torch', 'numba'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
