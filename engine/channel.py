"""A live run's control folder, beside its file: the engine's lock, its error log, and a spool of commands.

Only the run's owner can enter it, and no port is opened.
"""

import fcntl
import os
import shutil
import sys
import time
from pathlib import Path

import msgspec

from .commands import Command


class Channel:
    def __init__(self, run: Path) -> None:
        real = run.resolve()
        self.folder = real.with_name(f"{real.name}.control")
        self.error_log = self.folder / "engine.log"
        self._lock = self.folder / "lock"
        self._spool = self.folder / "commands"

    def open(self) -> int:
        """Make the folder and take its lock. The engine lives for as long as some process holds this descriptor."""
        self.folder.mkdir(mode=0o700)
        self._spool.mkdir()
        lock = os.open(self._lock, os.O_CREAT | os.O_RDWR, 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX)
        return lock

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def engine_lives(self) -> bool:
        try:
            with self._lock.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except (BlockingIOError, PermissionError):  # another user's run can only be taken at its word
            return True
        return False

    def send(self, command: Command) -> None:
        name = f"{time.time_ns():020}-{os.getpid()}"
        draft = self.folder / name
        draft.write_bytes(msgspec.json.encode(command))
        draft.rename(self._spool / name)

    def receive(self) -> tuple[int, Command] | None:
        """The oldest command, and the process that sent it."""
        for file in sorted(self._spool.iterdir()):
            text = file.read_bytes()
            file.unlink()
            try:
                return int(file.name.rpartition("-")[2]), msgspec.json.decode(text, type=Command)
            except ValueError as error:
                print(f"{file.name} is not a command: {error}", file=sys.stderr)
        return None
