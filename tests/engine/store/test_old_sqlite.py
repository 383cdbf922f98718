"""Runs are made, resumed and read on SQLite 3.26, which RHEL 8 ships."""

import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from watchfloor.engine.store.format import FORMAT_VERSION

TESTS = Path(__file__).parents[2]
CHOSEN = (
    "test_a_run_of_each_released_format or test_a_dqn_run_that_was_stopped or test_a_live_run_is_exported "
    "or (test_a_run_resumes_branches and operator) or (test_pandas_reads and csv) or test_example_queries"
)


def test_the_store_works_on_sqlite_3_26():
    if not (old := os.environ.get("OLD_SQLITE")):
        pytest.skip("Set OLD_SQLITE to the path of SQLite 3.26's library, as .ci/run does.")
    # The library that Python was built for comes second, for the few functions that the old one lacks.
    usual = [part.path for part in psutil.Process().memory_maps() if "libsqlite3" in part.path]
    environment = os.environ | {"LD_PRELOAD": " ".join([old, *usual])}
    version = [sys.executable, "-c", "import sqlite3; print(sqlite3.sqlite_version)"]
    assert subprocess.check_output(version, env=environment, text=True) == "3.26.0\n" != f"{sqlite3.sqlite_version}\n"
    files = [next(TESTS.rglob(f"test_{name}.py")) for name in ("strangers_files", "log_stays_true", "export")]
    command = [sys.executable, "-m", "pytest", "-q", "-k", CHOSEN, *files, TESTS / "test_docs.py"]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert f"{FORMAT_VERSION + 5} passed" in ended.stdout, ended.stdout
