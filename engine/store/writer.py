"""Writes a run file. Only the process that holds the run's lock may."""

import hashlib
import sqlite3
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import psutil
from msgspec import structs
from sqlite_utils import Database

from ..commands import Command
from ..records import Position, RunHeader, Status
from ..sim.terms import NOTHING
from ..teachers.teacher import Reason, Teacher
from .schema import FRAME_COLUMNS, migrations

# WAL needs memory shared between all who open the file, which a network file system does not give.
NETWORK_FILE_SYSTEMS = (
    "nfs",
    "cifs",
    "smb",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "afs",
    "9p",
    "panfs",
    "wekafs",
    "fuse",
)


class RunWriter:
    """Each method is one transaction, unless the caller wraps several in `atomic`."""

    def __init__(self, path: Path) -> None:
        self._db = Database(path, execute_plugins=False)
        self.atomic = self._db.atomic
        if _is_local(path):
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = NORMAL")
        self._db.execute("PRAGMA busy_timeout = 60000")

    def create(self, header: RunHeader, status: Status) -> None:
        game = header.game
        # Waiting for the disk would hold up the first paint, and the engine's first sync covers this too.
        self._db.execute("PRAGMA synchronous = OFF")
        with self.atomic():
            migrations.apply(self._db)
            self.header(header)
            self.status(status)
            self._insert(
                "actions",
                ("id", "name", "kind", "host"),
                (
                    (
                        number,
                        name,
                        action.kind,
                        None if action.host == NOTHING else game.scenario.host_names[action.host],
                    )
                    for number, (name, action) in enumerate(zip(game.action_names, game.actions, strict=True))
                ),
            )

    def header(self, header: RunHeader) -> None:
        fields = msgspec.to_builtins(header)
        self.rows("run", [fields | {name: _json(fields[name]) for name in ("spec", "scenario", "versions")}])

    def status(self, status: Status) -> None:
        self.rows("status", [{"rowid": 1} | structs.asdict(status)])

    def frames(self, rows: Iterable[Sequence[Any]]) -> None:
        self._insert("frames", FRAME_COLUMNS, rows)

    def command(self, sender: int, command: Command, status: Status, refused: str | None) -> None:
        where = {"episode": status.episode or None, "step": status.step or None}
        what = {"kind": command.__struct_config__.tag, "command": _json(command)}
        self.rows(
            "commands", [{"time": datetime.now(UTC).isoformat(), "sender": sender, "refused": refused} | where | what]
        )

    def llm_calls(self, episode: int, teacher: Teacher) -> None:
        """Take over the calls that the teacher has made since the last time."""
        for call in teacher.calls:
            head = hashlib.sha256(call.head.encode()).hexdigest()
            with self.atomic():
                self.rows("prompt_heads", [{"sha256": head, "text": call.head}])
                self.rows("llm_log", [call._asdict() | {"episode": episode, "head": head}])
        teacher.calls.clear()

    def rationale(self, position: Position, reason: Reason) -> None:
        self.rows("rationales", [position._asdict() | reason._asdict()])

    def checkpoint(self, episodes: int, weights: bytes, sha256: str, keep: Sequence[int]) -> None:
        """It replaces the earlier ones, apart from those to `keep`."""
        with self.atomic():
            self._db.execute(
                "DELETE FROM checkpoints WHERE episodes NOT IN (SELECT value FROM json_each(?))", [_json(keep)]
            )
            self.rows("checkpoints", [{"episodes": episodes, "weights": weights, "sha256": sha256}])

    def rows(self, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
        self._insert(table, rows[0], (tuple(row.values()) for row in rows))

    def _insert(self, table: str, columns: Iterable[str], rows: Iterable[Sequence[Any]]) -> None:
        # executemany is five times as fast as insert_all.
        names = list(columns)
        sql = f"INSERT OR REPLACE INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
        with self.atomic():
            self._db.conn.executemany(sql, rows)

    def close(self) -> None:
        self._db.close()

    def seal(self) -> None:
        """Close as a single file that opens even in a read-only folder. That needs a moment with no reader."""
        self._db.execute("PRAGMA busy_timeout = 0")
        for _ in range(200):
            try:
                self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                self._db.execute("PRAGMA journal_mode = DELETE")
                break
            except sqlite3.OperationalError:
                time.sleep(0.01)
        self.close()


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _is_local(path: Path) -> bool:
    real = path.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is not None and not nearest.fstype.startswith(NETWORK_FILE_SYSTEMS)
