"""Runs a module as a child process, and exchanges JSON messages with it."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from typing import IO

import msgspec


class Died(RuntimeError):
    """The child process has ended. The message gives its exit status and the last lines that it printed."""


class Subprocess:
    """A child process that runs a module. It is killed when this object is closed or collected.

    The module's first argument is the file descriptor of its end of a `Connection`, and `arguments` follow.
    """

    def __init__(self, module: str, *arguments: str, files: Sequence[int] = ()) -> None:
        """The child inherits the descriptors in `files`."""
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the process
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno()), *arguments],
                pass_fds=[theirs.fileno(), *files],
                # OpenMP's threads spin while they wait. On a busy machine, long spins starve the thread they wait for.
                env={"GOMP_SPINCOUNT": "1000", **os.environ},
                stdin=subprocess.DEVNULL,
                stdout=self._errors,
                stderr=self._errors,
                process_group=0,  # Ctrl+C is for the parent, which then stops it
            )
        self.close = weakref.finalize(self, _stop, self._process, self._errors)

    def send(self, message: object) -> None:
        """Send a message as JSON. Raise `Died` if the process has ended."""
        try:
            self._connection.send_bytes(msgspec.json.encode(message))
        except ConnectionError as error:
            raise self._death() from error

    def receive(self, seconds: float | None = 0) -> bytes | None:
        """Return the next message, or None if none comes within `seconds`. Raise `Died` if the process has ended."""
        try:
            return self._connection.recv_bytes() if self._connection.poll(seconds) else None
        except (EOFError, ConnectionError) as error:
            raise self._death() from error

    def _death(self) -> Died:
        status = self._process.wait()
        self._errors.seek(0)
        printed = self._errors.read().decode(errors="replace").strip()
        last_lines = " ".join(printed.splitlines()[-2:])
        return Died(f"ended with status {status}. {last_lines}".strip())


def _stop(process: subprocess.Popen[bytes], errors: IO[bytes]) -> None:
    process.kill()
    process.wait()
    errors.close()
