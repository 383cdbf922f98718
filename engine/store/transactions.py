"""The writer's connection to a run file. It can commit a large transaction on another core while the run goes on."""

import math
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlite_utils import Database

# A transaction with fewer values than this is done sooner than it could be handed to another thread.
BACKGROUND_VALUES = 10_000
# One statement inserts at most this many rows. A longer one would take too long to prepare.
MOST_ROWS = 512
# So many of a column's values are taken to show whether it has many nulls.
SAMPLE = 32

Statement = tuple[str, Sequence[Any]]


class Connection:
    """Runs statements in the order in which they are given, though not always at once."""

    def __init__(self, path: Path) -> None:
        self._db = Database(sqlite3.connect(path, check_same_thread=False), execute_plugins=False)
        self._most_values = self._db.conn.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
        self._thread = ThreadPoolExecutor(1, "writer")
        self._gathered: list[Statement] | None = None
        self._under_way: Future[None] | None = None
        self.has_failed = False  # whether anything that `in_background` gathered has been lost

    @property
    def db(self) -> Database:
        """The database, once all that was handed to the background is in it."""
        self.wait()
        return self._db

    def wait(self) -> None:
        """Wait for the transaction in the background, if there is one. If it failed, raise its error, once."""
        under_way, self._under_way = self._under_way, None
        if under_way:
            under_way.result()

    def atomic(self) -> AbstractContextManager[object]:
        """Make one transaction of a block's statements."""
        return self.db.atomic() if self._gathered is None else nullcontext()

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """Gather what a block writes, and commit it as one transaction that the caller need not wait for.

        A query inside the block does not see those writes. Any use of the connection afterwards does.
        """
        statements: list[Statement] = []
        self._gathered = statements
        try:
            yield
        finally:
            self._gathered = None
        self.wait()
        if sum(len(values) for _, values in statements) < BACKGROUND_VALUES:
            self._commit(statements)
        else:
            self._under_way = self._thread.submit(self._commit, statements)

    def _commit(self, statements: list[Statement]) -> None:
        try:
            with self._db.atomic():
                for statement in statements:
                    self._db.conn.execute(*statement)
        except BaseException:
            self.has_failed = True
            raise

    def write(self, sql: str, values: Sequence[Any] = ()) -> None:
        if self._gathered is None:
            self.db.execute(sql, values)
        else:
            self._gathered.append((sql, values))

    def insert(self, table: str, columns: Mapping[str, Sequence[Any]]) -> None:
        """Insert or replace rows, many to a statement.

        SQLite works on a statement without Python's lock. `executemany` would take the lock back after every row.
        """
        [rows] = {len(column) for column in columns.values()}
        width = len(columns)
        most_rows = min(MOST_ROWS, self._most_values // width)
        head = f"INSERT OR REPLACE INTO {table} ({', '.join(columns)}) VALUES "
        places = f"({', '.join('?' * width)})"
        done = 0
        with self.atomic():
            while done < rows:
                # Each length is a power of two, so that a few prepared statements serve for any number of rows.
                count = 1 << (min(rows - done, most_rows).bit_length() - 1)
                values: list[Any] = [None] * (count * width)
                for place, column in enumerate(columns.values()):
                    values[place::width] = _quick_to_bind(column[done : done + count])
                self.write(head + ",".join([places] * count), values)
                done += count

    def close(self) -> None:
        self._thread.shutdown()
        self._db.close()


def _quick_to_bind(values: Sequence[Any]) -> Sequence[Any]:
    """Put NaN in place of None where that is common. SQLite stores both as null, but None binds ten times slower."""
    if None not in values[:SAMPLE]:
        return values
    return [math.nan if value is None else value for value in values]
