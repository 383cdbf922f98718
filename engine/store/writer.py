"""Writes a run file. Only the process that holds the run's lock may."""

import hashlib
import sqlite3
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import psutil
from msgspec import structs
from numpy.typing import NDArray
from sqlite_utils import Database

from ..protocols import NOTHING
from . import pieces
from .commands import Command
from .records import Attachments, Labels, LLMCall, Position, Reason, RunHeader, Status
from .schema import migrations
from .transactions import Connection

# WAL needs memory shared between all who open the file, which a network file system does not give.
NETWORK_FILE_SYSTEMS = (
    "nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "afs", "9p", "panfs", "wekafs", "fuse",
)  # fmt: skip
PAGE_PRAGMAS = ("freelist_count", "page_count", "page_size")


class RunWriter:
    """Writes one run's file. Each method is one transaction, unless the caller wraps several in `atomic`.

    `in_background` does that too, and commits them on another thread. It is for rows, the status and checkpoints.
    """

    def __init__(self, path: Path, patience: float = 10) -> None:
        """Under the rollback journal a reader holds up each commit, which then waits for `patience` seconds."""
        self._connection = connection = Connection(path)
        self.atomic, self.in_background, self.wait = connection.atomic, connection.in_background, connection.wait
        self._pragma(f"busy_timeout = {round(1000 * patience)}")
        self._pragma("trusted_schema = OFF")
        if self._pragma(f"journal_mode = {journal_mode(path)}") == "wal":
            self._pragma("synchronous = NORMAL")

    @property
    def _db(self) -> Database:
        return self._connection.db

    def _pragma(self, text: str) -> Any:
        """Run a pragma to its end, and return its first value.

        One whose answer is left unread bars transactions for as long as its cursor lives, and a profiler can keep that.
        """
        rows = self._db.execute(f"PRAGMA {text}").fetchall()
        return rows[0][0] if rows else None

    @property
    def has_failed(self) -> bool:
        """Whether a transaction that was meant for the background has been lost."""
        return self._connection.has_failed

    def create(self, header: RunHeader, status: Status, attachments: Attachments) -> None:
        game = header.game
        # Waiting for the disk would hold up the first paint, and the engine's first sync covers this too.
        self._pragma("synchronous = OFF")
        with self.atomic():
            self.upgrade()
            self.header(header)
            self.status(status)
            self.attach(attachments)
            self._insert("agents", ("id", "name"), enumerate(game.agents))
            hosts = [None if action.host == NOTHING else game.host_names[action.host] for action in game.actions]
            kinds = [action.kind for action in game.actions]
            indices = range(len(game.actions))
            self.columns("actions", {"id": indices, "name": game.action_names, "kind": kinds, "host": hosts})

    def upgrade(self) -> None:
        with self.atomic():
            migrations.apply(self._db)

    def attach(self, attachments: Attachments) -> None:
        self._insert("attachments", ("name", "content"), attachments.items())

    def header(self, header: RunHeader) -> None:
        fields = msgspec.to_builtins(header)
        if header.withheld:  # what its reader left out must stay as it is
            fields["spec"], fields["preset"] = self._db.execute("SELECT spec, preset FROM run").fetchone()
        nested = {name: _json(value) for name, value in fields.items() if isinstance(value, dict | list | tuple)}
        with self.atomic():
            self._db.execute("DELETE FROM run")
            self.rows("run", [fields | nested])

    def labels(self, labels: Labels) -> None:
        with self.atomic():
            self._db.execute(
                "UPDATE run SET name = ?, tags = ?, note = ?", [labels.name, _json(labels.tags), labels.note]
            )

    def status(self, status: Status) -> None:
        nested = {name: _json(getattr(status, name)) for name in ("breakpoints", "answers", "answered")}
        self.rows("status", [{"rowid": 1} | structs.asdict(status) | nested])

    def command(self, sender: int, command: Command, status: Status, refused: str | None) -> None:
        where = {"episode": status.episode or None, "step": status.step or None}
        what = {"kind": command.__struct_config__.tag, "command": _json(command)}
        self.rows(
            "commands", [{"time": datetime.now(UTC).isoformat(), "sender": sender, "refused": refused} | where | what]
        )

    def decision_time(self, position: Position, agent: int, seconds: float) -> None:
        self.rows("decision_times", [position._asdict() | {"agent": agent, "seconds": round(seconds, 3)}])

    def llm_calls(self, episode: int, calls: list[LLMCall]) -> None:
        """Log these calls, and empty the list."""
        for call in calls:
            head = hashlib.sha256(call.head.encode()).hexdigest()
            with self.atomic():
                self.rows("prompt_heads", [{"sha256": head, "text": call.head}])
                self.rows("llm_log", [structs.asdict(call) | {"episode": episode, "head": head}])
        calls.clear()

    def has_logged(self, call: LLMCall) -> bool:
        """Return whether a question is in the log already. A resumed run's teacher asks its questions again."""
        sql = "SELECT 1 FROM llm_log WHERE question = ? AND purpose = 'advice'"
        return self._db.execute(sql, [call.question]).fetchone() is not None

    def update(self, row: Mapping[str, Any]) -> None:
        """Log an update, unless it is in the log already: a resumed run makes its last ones again."""
        latest = self._db.execute("SELECT episodes FROM updates ORDER BY id DESC LIMIT 1").fetchone()
        if latest is None or latest[0] < row["episodes"]:
            self.rows("updates", [row])

    def bookmark(self, position: Position, note: str | None) -> None:
        with self.atomic():
            self._db.execute("DELETE FROM bookmarks WHERE episode = ? AND step = ?", position)
            if note is not None:
                self.rows("bookmarks", [position._asdict() | {"note": note, "time": datetime.now(UTC).isoformat()}])

    def rationale(self, position: Position, agent: int, reason: Reason) -> None:
        self.rows("rationales", [position._asdict() | {"agent": agent} | reason._asdict()])

    def checkpoint(self, episodes: int, weights: bytes, sha256: str, keep: Sequence[int], asked_for: bool) -> None:
        """Save a checkpoint in place of the earlier ones, but for those to `keep` and those that were asked for."""
        with self.atomic():
            self._connection.write(
                "DELETE FROM checkpoints WHERE episodes NOT IN (SELECT value FROM json_each(?)) AND asked_for IS NOT 1",
                [_json(keep)],
            )
            self._connection.write(
                "INSERT OR IGNORE INTO checkpoints VALUES (?, ?, ?, ?)", [episodes, weights, sha256, asked_for]
            )
            if asked_for:
                self._connection.write("UPDATE checkpoints SET asked_for = 1 WHERE episodes = ?", [episodes])

    def resume_point(self, episodes: int, seconds: float, state: dict[str, NDArray[Any]]) -> None:
        rows = ((episodes, seconds, *piece) for piece in pieces.split(state))
        with self.atomic():
            self.drop_resume_point()
            self._insert("resume_point", ("episodes", "seconds", "state", "sha256"), rows)

    def drop_resume_point(self) -> None:
        self._db.execute("DELETE FROM resume_point")

    def columns(self, table: str, columns: Mapping[str, Sequence[Any]]) -> None:
        self._connection.insert(table, columns)

    def rows(self, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
        self._connection.insert(table, {name: [row[name] for row in rows] for name in rows[0]})

    def _insert(self, table: str, columns: Collection[str], rows: Iterable[Sequence[Any]]) -> None:
        """Insert rows one at a time, since each may be large."""
        with self.atomic():
            for row in rows:
                self._connection.insert(table, {name: [value] for name, value in zip(columns, row, strict=True)})

    def shrink(self) -> None:
        """Give back the room that a large resume point took, if it is most of the file."""
        free, pages, size = map(self._pragma, PAGE_PRAGMAS)
        if 2 * free > pages and free * size > pieces.PIECE_BYTES:
            with suppress(sqlite3.OperationalError):  # as on a full disk; the run is whole either way
                self._db.vacuum()

    def close(self) -> None:
        self._connection.close()

    def seal(self) -> None:
        """Close as a single file that opens even in a read-only folder. That needs a moment with no reader."""
        self._pragma("busy_timeout = 0")
        for _ in range(200):
            try:
                self._pragma("wal_checkpoint(TRUNCATE)")
                self._pragma("journal_mode = DELETE")
                break
            except sqlite3.OperationalError:
                time.sleep(0.01)
        self.close()


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def journal_mode(path: Path) -> str:
    """Return WAL on a local disk, and the rollback journal on a network file system."""
    real = path.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return "DELETE" if nearest is None or nearest.fstype.startswith(NETWORK_FILE_SYSTEMS) else "WAL"
