"""A run's name, tags and note: at launch, afterwards, and while it is live."""

import json
import shutil
from pathlib import Path

import pytest
from support import cli, detached_run, finished_run, query, steer, wait_for

from watchfloor.engine.errors import InputError
from watchfloor.engine.runs.amend import relabel
from watchfloor.engine.store.catalogue import find_run, run_files
from watchfloor.engine.store.commands import Stop
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Labels

QUICK = "--teacher", "rules", "--episodes", 1, "--headless"


def test_each_command_that_starts_a_run_labels_it_and_the_name_finds_it(tmp_path, home):
    cli("train", *QUICK, "--name", "base", "--tag", "a,b", "--tag", "#lr=3", "--note", "It's  the\nfirst.")
    cli("play", *QUICK, "--name", "far", "--out", tmp_path / "x.db")
    cli("play", *QUICK, "--name", "near", "--out", home / "y.db")
    cli("branch", "base", "--step", "1:2", "--action", "Restore User1", "--headless", "--name", "fix", "--tag", "c")
    listed = {run["name"]: (run["tags"], run["note"]) for run in json.loads(cli("runs", "--json").stdout)}
    assert listed == {
        "base": (["a", "b", "lr=3"], "It's the first."),
        "far": ([], ""),
        "near": ([], ""),
        "fix": (["c"], ""),
    }
    assert (len(run_files()), find_run("far").path.resolve()) == (4, tmp_path / "x.db")
    assert query(find_run("base"), "SELECT value FROM run, json_each(tags)") == [("a",), ("b",), ("lr=3",)]
    assert "already a run named base" in cli("play", *QUICK, "--name", "base").stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--name", "../up"), "A name is up to"),
        (("--name", "Rules"), "built-in"),
        (("--name", ""), "--name is empty"),
        (("--tag", "a;b"), "cannot be a tag"),
        (("--tag", ",".join("abcdefghijklmnopq")), "at most 16"),
        (("--note", "x" * 501), "at most 500"),
        (("--note", "\x1b[2J"), "cannot be printed"),
    ],
)
def test_a_bad_label_is_refused_before_any_run_is_made(options, words):
    result = cli("play", *QUICK, *options)
    assert (result.exit_code, words in result.stderr, run_files()) == (2, True, [])


def test_a_run_that_is_relabelled_as_it_starts_keeps_its_labels_to_the_end():
    run, labels = detached_run(changes={"agent": "random"}), Labels("live", ("x",), "Watch this.")
    relabel(run, labels)
    wait_for(lambda: run.status().position)
    steer(run, Stop())
    wait_for(lambda: not run.channel.engine_lives())
    assert find_run("live").header.labels == labels


def test_a_released_run_takes_labels_and_no_run_takes_anothers_name(home):
    other = finished_run(changes={"agent": "random", "episodes": 1})
    old = RunReader(Path(shutil.copy(Path(__file__).parents[2] / "data" / "released" / "format-3.db", home)))
    assert (old.header.tags, old.header.note) == ((), "")
    with pytest.raises(InputError, match="already a run"):
        relabel(old, Labels(other.name))
    relabel(old, Labels(old.header.name, ("kept",), "From before."))
    assert old.read_header().labels == Labels(old.header.name, ("kept",), "From before.")
