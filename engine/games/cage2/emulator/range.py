"""The engine's handle on a range: it starts the range's processes, gives them orders, and ends them."""

import socket
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from ....errors import InputError
from ..scenario import Host, Scenario, Subnet
from .inside.messages import PATIENCE, Blueprint, Line, Order
from .layout import draw_up

_PROGRAM = "import sys; sys.path += sys.argv[2:]; from inside.keeper import main; main(int(sys.argv[1]))"
# The kernel's settings that can forbid a range, each with the value that does and one that allows it.
_SWITCHES = {
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "15000"),
    "user.max_net_namespaces": ("0", "15000"),
    "user.max_mnt_namespaces": ("0", "15000"),
    "user.max_pid_namespaces": ("0", "15000"),
}
SETTINGS_FOLDER = Path("/proc/sys")


class RangeError(RuntimeError):
    """A range has broken, or has stopped answering."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"The emulator's range has stopped ({self.cause})."


class Range:
    """A running range. It ends when it is closed or collected as garbage, or when this process ends in any way."""

    def __init__(self, blueprint: Blueprint) -> None:
        """Start the range, or raise an `InputError` that says why this system cannot."""
        if sys.platform != "linux":
            raise InputError(
                "The emulator needs Linux's namespaces. Run it on Linux, in a virtual machine or in WSL 2."
            )
        ours, theirs = socket.socketpair()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the range
        with theirs:
            self.keeper = subprocess.Popen(
                keeper_command(theirs.fileno()),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._line = Line(ours, PATIENCE + len(blueprint.images))  # one order may boot every host
        self._end = weakref.finalize(self, _end, ours, self.keeper, self._errors)
        try:
            self._exchange(blueprint, None)
        except RangeError as error:
            raise InputError(f"The emulator cannot start on this system ({error.cause}). {_cure()}") from None

    def do(self, order: Order) -> None:
        """Give an order, and wait until it has been carried out."""
        self._exchange(order, None)

    def ask(self, order: Order, answer: Any) -> Any:
        """Give an order, and return its answer, which is of this type."""
        return self._exchange(order, answer)

    def _exchange(self, message: Blueprint | Order, answer: Any) -> Any:
        if not self._end.alive:
            raise RangeError("it was closed")
        try:
            return self._line.ask(message, answer)
        except OSError as error:
            self._errors.seek(0)
            printed = self._errors.read().decode(errors="replace").strip().splitlines()
            silence = "it does not answer" if isinstance(error, TimeoutError) else "its processes were killed"
            self.close()
            raise RangeError(printed[-1] if printed else silence) from None
        except BaseException:  # after an interrupt, the next answer would be the one to this order
            self.close()
            raise

    def close(self) -> None:
        """End the range, and wait until its processes have gone."""
        self._end()


def keeper_command(descriptor: int) -> list[str]:
    """Return the command that starts a range. It can import only the standard library and these folders."""
    libraries = [find_spec(name) for name in ("msgspec", "pyroute2")]
    folders = [Path(__file__).parent, *(Path(spec.origin).parents[1] for spec in libraries if spec and spec.origin)]
    return [sys.executable, "-I", "-S", "-c", _PROGRAM, str(descriptor), *map(str, folders)]


def _end(connection: socket.socket, keeper: "subprocess.Popen[bytes]", errors: IO[bytes]) -> None:
    with connection, errors:
        connection.shutdown(socket.SHUT_RDWR)
    try:
        keeper.wait(PATIENCE)
    except subprocess.TimeoutExpired:
        keeper.kill()
        keeper.wait()


def _cure() -> str:
    changes = []
    for name, (forbidding, allowing) in _SWITCHES.items():
        with suppress(OSError):
            if SETTINGS_FOLDER.joinpath(*name.split(".")).read_text().strip() == forbidding:
                changes.append(f"{name}={allowing}")
    if changes:
        return (
            f"It forbids unprivileged namespaces. An administrator can allow them: sudo sysctl -w {' '.join(changes)}"
        )
    return (
        "It needs unprivileged user namespaces, and the kernel's veth and bridge modules. Docker allows them with "
        "--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined."
    )


def why_unavailable() -> str | None:
    """Start a range of two hosts. Return None if that works, or else why it does not and how to allow it."""
    hosts = {"desk": Host("linux", "user", 0), "server": Host("linux", "none", 0, critical=True, outage_cost=1)}
    try:
        Range(draw_up(Scenario("desk", {"office": Subnet(tuple(hosts))}, hosts))).close()
    except InputError as error:
        return str(error)
    return None
