"""The writer's connection: many rows to a statement, and transactions on another thread."""

import sqlite3
import sys
import threading
from contextlib import closing

import pytest
from support import finished_run, query

from watchfloor.engine.store.transactions import BACKGROUND_VALUES, Connection

MANY = BACKGROUND_VALUES + 77


@pytest.fixture
def connection(tmp_path, monkeypatch):
    connect = sqlite3.connect

    def as_before_3_32(*arguments, **keywords):
        db = connect(*arguments, **keywords)
        db.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return db

    monkeypatch.setattr(sqlite3, "connect", as_before_3_32)
    with closing(Connection(tmp_path / "rows.db")) as connection:
        connection.write("CREATE TABLE rows (id INTEGER PRIMARY KEY CHECK (id >= 0), text TEXT, blob BLOB)")
        yield connection


def test_any_number_of_rows_arrives_whole_with_its_nulls(connection):
    rows = [(n, f"row {n}" if n % 3 else None, None if n % 100 == 99 else bytes([n % 256, 0])) for n in range(1303)]
    connection.insert("rows", dict(zip(("id", "text", "blob"), zip(*rows, strict=True), strict=True)))
    assert connection.db.execute("SELECT * FROM rows").fetchall() == rows


def test_the_caller_goes_on_during_a_large_commit_and_its_next_write_comes_after_it(connection):
    released = threading.Event()
    connection.db.conn.create_function("held", 0, lambda: released.wait(20))
    with connection.in_background():
        connection.insert("rows", {"id": range(MANY)})
        connection.write("UPDATE rows SET blob = held(), text = 'first' WHERE id = 0")
    released.set()
    connection.write("UPDATE rows SET text = text || ', second'")
    assert connection.db.execute("SELECT text, blob FROM rows WHERE id = 0").fetchone() == ("first, second", 1)


def test_a_failure_in_the_background_writes_nothing_and_reaches_the_caller(connection):
    with connection.in_background():
        connection.insert("rows", {"id": [*range(MANY), -1]})
    with pytest.raises(sqlite3.IntegrityError), connection.in_background():
        connection.insert("rows", {"id": [MANY]})
    assert connection.has_failed
    assert connection.db.execute("SELECT count(*) FROM rows").fetchone() == (0,)


def test_a_run_is_written_under_a_profiler_that_keeps_frames_and_so_cursors_alive():
    """Dask's workers have such a profiler."""
    frames = []

    def keep(frame, event, _):
        if event == "call" and "sqlite_utils" in frame.f_code.co_filename:
            frames.append(frame)

    sys.setprofile(keep)
    try:
        run = finished_run(changes={"agent": "sleep", "teacher": "none", "episodes": 2})
    finally:
        sys.setprofile(None)
    assert frames
    assert (run.status().state, query(run, "PRAGMA journal_mode")) == ("finished", [("delete",)])
