"""What the user asks for is done, or refused with the cure."""

import json
import resource
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import cli, finished_run, query

import watchfloor
from watchfloor.engine.config import footprint
from watchfloor.engine.config.loading import PRESETS, load_spec
from watchfloor.engine.store.reader import RunReader

TUNE = "tune thesis-baseline --episodes 8 --vary"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


@pytest.mark.parametrize(
    ("command", "cure"),
    [
        ("train thesis-baseline --teacher rules --headless", "would teach nothing.*guidance=[]"),
        ("train double-dqn --set ppo.epochs=3 --headless", "it is for PPO"),
        ("train champion --set DQN={buffer=3} --headless", "dqn.buffer would have no effect"),
        ("train champion --set ppo.critic_lr=0.1 --headless", "share one network"),
        ("train --teacher rules --model other.gguf --headless", "no language model"),
        ("train --teacher none --set guidance.0.hold=3 --headless", "there is no teacher"),
        ("train thesis-baseline --set handover.fading.epochs=1 --headless", "while a teacher guides"),
        ("train thesis-baseline --seed 1 --set seed=2 --headless", "given twice"),
        ("train --set llm.retries=1 --headless", "only a server is asked again"),
        ("teacher ask --set ppo.epochs=1", "`teacher ask` does not use ppo.epochs"),
        ("play --agent ppo --headless", "Use `train`"),
        ("play --teacher none --set policy.memory=true --headless", "only plays"),
        ("play --teacher none --device cuda --headless", "not a network"),
        ("evaluate rules --set teacher=llm", "`evaluate` does not use teacher"),
        ("evaluate rules --prompt standard", "no language model"),
        ("evaluate rules --red sleep --set game.red=meander", "Keep one"),
        ("fit monitor rules --out m.safetensors --set game.red=sleep", "`fit` does not use game.red"),
        ("experiment neurosymbolic --episodes 0", "--episodes counts from 1"),
        ("evolve --model other.gguf", "Add --llm"),
        ("evolve --set episodes=3", "`evolve` does not use episodes"),
        ("evolve --jobs 1 --cluster tcp://127.0.0.1:1", "Give only one"),
        (f"{TUNE} ppo.epochs=1,2 --grid --trials 5", "takes no --trials"),
        (f"{TUNE} dqn.batch=1,2", "it is for DQN"),
        (f"{TUNE} ppo.epochs=1,2 --set ppo.epochs=3", "both set and varied"),
        (f"{TUNE} teacher=none,rules", "would teach nothing"),
        ("experiment ppo-vs-dqn --set teacher=rules", "would teach nothing"),
        ("experiment ppo-vs-dqn --set llm.temperature=1", "no language model"),
        ("export champion agent --format csv", "Only a table"),
        ("export champion run --out -", "Only a table"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused_with_the_cure(command, cure, home):
    result = cli(*shlex.split(command))
    assert (result.exit_code, [words in result.stderr for words in cure.split(".*")].count(False)) == (2, 0), (
        result.output
    )
    assert not list(home.rglob("*.db"))


def test_a_file_with_settings_for_another_learner_is_refused_unless_it_says_which_it_means():
    Path("mine.toml").write_text("episodes = 1\ndqn.buffer = 10")
    assert "dqn.buffer would have no effect" in cli("train", "mine.toml", "--headless").stderr
    assert cli("train", "mine.toml", "--headless", "--set", "agent=dqn").exit_code == 0


def test_evaluate_plays_the_game_that_is_set():
    def cells(*options):
        report = json.loads(cli("evaluate", "sleep", "--json", *options).stdout)
        return [(cell["red"], cell["steps"], cell["n"], cell["mean"]) for cell in report["cells"]]

    by_setting = cells("--set=game.red=meander", "--set=game.steps=20", "--set=episodes=5", "--set=seed=3")
    assert by_setting == cells("--red=meander", "--red=Meander", "--steps=20", "--episodes=5", "--seed=3")
    assert [cell[:3] for cell in by_setting] == [("meander", 20, 5)]
    assert by_setting != cells("--red=meander", "--steps=20", "--episodes=5")


def test_play_logs_every_episode_though_its_preset_thins_the_log_of_training():
    cli("play", "champion", "--agent", "rules", "--episodes", 3, "--headless", "--out", "played.db")
    assert query("played.db", "SELECT count(*) FROM steps") == [(3 * 64,)]


def test_overrides_teach_dqn_and_one_that_it_cannot_play_is_refused():
    cli("play", "champion", "--agent", "rules", "--episodes", 1, "--headless", "--out", "played.db")
    for out, action in (("fix.db", "Remove Op_Host2"), ("decoy.db", "DecoyTomcat User1")):
        cli("branch", "played.db", "--step", "1:1", "--action", action, "--headless", "--out", out)

    def first_action(out, *options):
        assert cli("train", "double-dqn", "--episodes", 16, "--headless", "--out", out, *options).exit_code == 0
        agent = watchfloor.load_agent(out)
        return agent.game.action_names[agent.act(np.zeros(52))]

    assert first_action("taught.db", "--teacher", "operator@fix.db") == "Remove Op_Host2" != first_action("alone.db")
    assert "policy.actions=all" in cli("train", "double-dqn", "--teacher", "operator@decoy.db", "--headless").stderr


def test_a_branch_says_so_when_it_must_go_without_the_teacher():
    Path("idle.py").write_text("class Teacher:\n    def act(self, observation): return 0")
    run = finished_run(changes={"teacher": "idle:Teacher"})
    branch = "branch", run.name, "--step", "1:2", "--action", "Patch User1", "--headless", "--out"
    assert "The branch has no teacher" in cli(*branch, "without.db").stderr
    assert not cli(*branch, "with.db", "--trust", "idle:Teacher").stderr
    assert [RunReader(Path(out)).header.spec.teacher for out in ("without.db", "with.db")] == ["none", "idle:Teacher"]


def test_an_experiment_resolves_its_first_runs_in_every_setting_that_names_an_agent():
    Path("e.toml").write_text(
        """seeds = 1
        set = { episodes = 8, ppo = { hidden = [8], epochs = 1 } }
        first.early.seed = 9
        first.later.policy.start_from = "@early"
        variants.still = { policy.start_from = "@later@8", ppo.epochs = 0 }"""
    )
    assert cli("experiment", "e.toml", "--out", "e", "--jobs", 1).exit_code == 0
    early, later, still = (
        query(file, "SELECT sha256 FROM checkpoints")[-1] for file in sorted(Path().glob("e/runs/*.db"))
    )
    assert early != later == still


def test_play_and_evaluate_give_the_users_own_agent_the_same_game():
    Path("bits.py").write_text("class Policy:\n    def act(self, seen):\n        return int(seen.reshape(52).sum())")
    assert cli("evaluate", "bits:Policy", "--episodes", 1).exit_code == 0
    play = "play", "--agent", "bits:Policy", "--teacher", "none", "--episodes", 1, "--headless"
    assert cli(*play).exit_code == 0
    assert "bits.py, line 3: ValueError" in (said := cli(*play, "--set", "game.rules=thesis").stderr)
    assert "add --game cage2." in said


@pytest.mark.parametrize(
    ("module", "code", "place"),
    [
        ("unparsed", "x = 1\nclass Policy\n", "unparsed.py, line 2: SyntaxError"),
        ("unimported", "\nimport not_there", "unimported.py, line 2: ModuleNotFoundError"),
        ("unmade", "import json\ndef Policy():\n    json.loads('')", "unmade.py, line 3: JSONDecodeError"),
        (
            "leaves",
            "class Policy:\n    def act(self, o):\n        raise SystemExit(0)",
            "leaves.py, line 3: SystemExit",
        ),
        ("deep", "from helping import f\nclass Policy:\n    act = f", "helping.py, line 2: ZeroDivisionError"),
    ],
)
def test_an_error_in_the_users_code_gives_its_file_and_line(module, code, place):
    Path(f"{module}.py").write_text(code)
    Path("helping.py").write_text("def f(self, observation):\n    return 1 // 0")
    result = cli("evaluate", f"{module}:Policy", "--episodes", 1)
    assert (result.exit_code, place in result.stderr) == (2, True), result.stderr


def test_an_agent_that_is_refused_for_reordered_hosts_is_told_what_differs():
    network = yaml.safe_load(cli("scenario", "show", "--yaml").stdout)
    network["hosts"] = dict(reversed(network["hosts"].items()))
    Path("edited.yaml").write_text(yaml.safe_dump(network, sort_keys=False))
    said = cli("play", "--agent", "champion", "--scenario", "edited.yaml", "--headless").stderr
    assert "the same hosts in another order: its host number 1 is User4, not Defender" in said


def test_the_thesis_presets_take_the_cut_off_for_an_end():
    ends = {file.stem for file in PRESETS.glob("*.toml") if not load_spec(file.stem).ppo.bootstrap}
    assert ends == {"thesis-baseline", "thesis-llm", "thesis-llm-long", "distil"}


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ("--set ppo.hidden=[8192,8192]", "Lower ppo.hidden"),
        ("--set ppo.games=65536 --episodes 65536", "Lower ppo.games"),
        ("--set agent=dqn --set dqn.buffer=10000000", "Lower dqn.buffer"),
    ],
)
def test_settings_that_cannot_fit_in_memory_are_refused_before_a_run_is_made(options, cure, home):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))

    command = [sys.executable, "-m", "watchfloor", "train", "thesis-baseline", "--headless", *options.split()]
    ended = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True, check=False)
    assert (ended.returncode, cure in ended.stderr, home.exists()) == (2, True, False)


def test_the_limit_of_a_slurm_job_or_a_container_counts(tmp_path):
    files = {
        "proc/self/cgroup": "4:cpu:/elsewhere\n0::/slurm/job/step",
        "sys/fs/cgroup/slurm/job/step/memory.max": "max",
        "sys/fs/cgroup/slurm/job/memory.max": "6000000000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert footprint._cgroup_limits(tmp_path) == [6_000_000_000]
