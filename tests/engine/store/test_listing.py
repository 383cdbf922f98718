"""The cache behind `watchfloor runs` and home: it spares opening runs, and never gives a stale answer."""

import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from support import edited, finished_run, resumed

from watchfloor.console.screens.home.run_list import RunList
from watchfloor.engine import paths
from watchfloor.engine.runs import amend, launch
from watchfloor.engine.store import listing
from watchfloor.engine.store.catalogue import run_files
from watchfloor.engine.store.listing import SETTLING_SECONDS, list_runs
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Labels
from watchfloor.engine.store.summary import summarise


@pytest.fixture
def run(monkeypatch):
    """A run whose summary is in the cache."""
    monkeypatch.setattr(listing, "SETTLING_SECONDS", 0)
    made = finished_run(changes={"agent": "sleep", "teacher": "none", "episodes": 2})
    list_runs()
    return made


@pytest.fixture
def opened(monkeypatch):
    """The names of the runs that are opened from here on."""
    names, construct = [], RunReader.__init__

    def noting(self, path, **keywords):
        names.append(path.stem)
        construct(self, path, **keywords)

    monkeypatch.setattr(RunReader, "__init__", noting)
    return names


def listed_truly():
    found = list_runs()
    assert found == [summarise(file) for file in run_files()]
    return found


def test_a_later_listing_opens_only_what_is_new(run, opened, home):
    shutil.copy(run.path, home / "copy.db")
    first = list_runs()
    assert (list_runs(), opened) == (first, ["copy"])
    assert first == listed_truly()


def test_many_new_runs_are_shared_out_among_processes_and_then_remembered(run, opened, home, monkeypatch):
    monkeypatch.setattr(listing, "RUNS_A_PROCESS", 2)
    for number in range(4):
        shutil.copy(run.path, home / f"copy{number}.db")
    time.sleep(SETTLING_SECONDS)  # the other processes have the real value
    shared_out = list_runs(in_parallel=True)
    assert (list_runs(), opened) == (shared_out, [])
    assert shared_out == listed_truly()


def test_a_file_that_has_only_just_changed_is_not_remembered(run, opened, monkeypatch):
    monkeypatch.setattr(listing, "SETTLING_SECONDS", 1000)
    edited(run, "UPDATE run SET note = 'new'")
    list_runs(), list_runs()
    assert len(opened) == 2


def test_every_kind_of_change_shows_in_the_next_listing(run, home):
    amend.relabel(run, Labels(run.name, ("old",), ""))
    listed_truly()
    before = run.path.stat()
    amend.relabel(run, Labels(run.name, ("tag",), ""))
    assert (run.path.stat().st_mtime_ns, run.path.stat().st_size) == (before.st_mtime_ns, before.st_size)
    assert listed_truly()[0].tags == ("tag",)
    lock = launch.reopen(run, episodes=3).lock
    assert listed_truly()[0].state == "starting"
    os.close(lock)
    assert listed_truly()[0].state == "lost"
    resumed(run)
    assert listed_truly()[0].episodes_done == 3
    amend.relabel(RunReader(run.path), Labels("renamed", (), ""))
    assert [each.name for each in listed_truly()] == ["renamed"]
    run.path.write_bytes(b"no run")
    assert listed_truly()[0].state == "unreadable"
    run.path.unlink()
    assert listed_truly() == []


def test_a_change_that_is_still_in_a_write_ahead_log_shows(run):
    edited(run, "PRAGMA journal_mode = WAL")
    list_runs()
    with closing(sqlite3.connect(run.path)) as db:
        db.executescript("UPDATE run SET note = 'in the log'")
        assert listed_truly()[0].note == "in the log"


def test_a_linked_run_is_followed_when_its_folder_moves_and_when_its_own_name_comes_to_lead_to_it(run, tmp_path, home):
    (tmp_path / "here").mkdir()
    (home / "link.db").symlink_to(shutil.move(run.path, tmp_path / "here" / "run.db"))
    listed_truly()
    moved = (tmp_path / "here").rename(tmp_path / "there") / "run.db"
    (home / "link.db").unlink()
    (home / "link.db").symlink_to(moved)
    assert listed_truly()[0].path == str(moved.resolve())
    run.path.symlink_to(moved)
    assert {each.name for each in listed_truly()} == {run.header.name}


def test_a_damaged_or_unwritable_cache_only_costs_time(run, tmp_path, monkeypatch):
    for file in (paths.cache() / "listings").iterdir():
        file.write_bytes(file.read_bytes()[:-9])
    assert listed_truly()
    (tmp_path / "file").touch()
    monkeypatch.setenv("WATCHFLOOR_CACHE", str(tmp_path / "file"))
    assert listed_truly()


def test_home_takes_runs_out_of_sight_from_the_cache_and_notices_when_one_changes(run, opened):
    runs = RunList()

    def read(in_sight):
        runs.catch_up(in_sight)
        while runs.read_some(in_sight):
            pass
        return runs.known[run.path]

    assert (read([]).trend, opened) == ((), [])
    amend.relabel(run, Labels(run.header.name, (), "out of sight"))
    assert read([]).note == "out of sight"
    assert read([run.path]).trend
    edited(run, "UPDATE run SET note = 'in sight'")
    assert read([run.path]).note == "in sight"
