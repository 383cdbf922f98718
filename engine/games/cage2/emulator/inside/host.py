"""A host as the supervisor sees it: it starts and stops the host, and reads its processes, logs and files."""

import math
import os
import socket
from collections import Counter
from contextlib import suppress
from pathlib import Path

import msgspec

from . import linux
from .inetd import FILES, LOG, PatchScore, boot
from .messages import Blueprint, Kill, Line, LogEntry, StartDecoy, Task

# The flag of a process that is ending. It is set before any of its sockets is closed.
_EXITING = 0x4
_LOG_DECODER = msgspec.json.Decoder(LogEntry)


class Host:
    """A host keeps its network namespace for as long as the range lasts. Each boot gives it the other two anew."""

    def __init__(self, blueprint: Blueprint, number: int, network: int) -> None:
        self._blueprint, self._number, self._network = blueprint, number, network
        self.patch = PatchScore()
        self._control: Line | None = None
        self._restored = False
        self._booted_with: list[Task] = []
        self._pid = self._table = self._log = self._files = -1

    def power_on(self, restored: bool) -> None:
        """Begin to boot. Several hosts can boot at once, and `await_boot` must follow."""
        self.power_off()
        self._restored = restored
        ours, theirs = socket.socketpair()

        def run() -> None:
            linux.enter(self._network)
            os.close(self._network)
            boot(self._blueprint, self._number, theirs, self.patch, restored)

        with theirs:
            self._pid = linux.spawn_as_first(run, keep={theirs.fileno(), self._network, self.patch.descriptor})
        self._control = Line(ours)

    def await_boot(self) -> None:
        assert self._control
        self._control.receive(None)
        self._table = os.open(self._disk / "proc", os.O_RDONLY)
        self._log = os.open(self._disk / LOG, os.O_RDWR)
        self._files = os.open(self._disk / FILES, os.O_RDONLY)
        self._booted_with = self.processes()

    def is_untouched(self) -> bool:
        """Return whether the host runs just as it was first built, apart from its log."""
        processes = self.processes()
        return bool(processes) and processes == self._booted_with and not self._restored and not self.file_names()

    def power_off(self) -> None:
        if self._control:
            for descriptor in (self._table, self._log, self._files):
                os.close(descriptor)
            linux.end(self._pid)
            self._control.socket.close()
            self._control = None

    @property
    def _disk(self) -> Path:
        return Path(f"/proc/{self._pid}/root")

    def tell(self, order: Kill | StartDecoy) -> None:
        """Have the host carry out an order. One that is off, or has been killed, does nothing."""
        if self._control:
            with suppress(ConnectionError):
                self._control.ask(order, type(None))

    def processes(self) -> list[Task]:
        """Read the host's own /proc. The table is empty if the host is off, or has been killed.

        A host that ended by itself has met an error, which it has printed. That ends the whole range.
        """
        if not self._control:
            return []
        pids = [name for name in os.listdir(self._table) if name.isdigit()]  # noqa: PTH208 - it is a descriptor
        tasks = [task for pid in pids if (task := self._read_task(pid))]
        if tasks and tasks[0].pid == 1:
            return tasks
        ending = os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOWAIT)
        if ending and ending.si_code == os.CLD_EXITED:
            raise ConnectionAbortedError
        self.power_off()
        return []

    def _read_task(self, pid: str) -> Task | None:
        try:
            descriptor = os.open(f"{pid}/stat", os.O_RDONLY, dir_fd=self._table)
            try:
                status = os.read(descriptor, 256).decode()
            finally:
                os.close(descriptor)
        except (FileNotFoundError, ProcessLookupError):
            return None
        title, _, numbers = status.partition("(")[2].rpartition(")")
        account, _, name = title.partition(":")
        return None if int(numbers.split()[6]) & _EXITING else Task(int(pid), account, name)

    def collect_log(self) -> list[LogEntry]:
        """Return the lines of the connection log, and empty it."""
        if not self._control or not (lines := linux.read_whole(self._log)):
            return []
        os.ftruncate(self._log, 0)
        return _LOG_DECODER.decode_lines(lines)

    def file_names(self) -> list[str]:
        return sorted(os.listdir(self._files)) if self._control else []  # noqa: PTH208 - it is a descriptor

    def analyse(self) -> dict[str, float]:
        """Return the density of each file in the host's /tmp, by its name."""
        paths = sorted((self._disk / FILES).glob("*")) if self.processes() else []
        return {path.name: _density(path.read_bytes()) for path in paths if path.is_file()}


def _density(content: bytes) -> float:
    """Return the entropy of the bytes, from 0 to 1."""
    shares = [count / len(content) for count in Counter(content).values()]
    return round(sum(share * math.log(1 / share, 256) for share in shares), 2)
