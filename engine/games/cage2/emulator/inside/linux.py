"""The system calls that make namespaces and processes. Python 3.11 has no functions of its own for most of them."""

import ctypes
import gc
import os
import signal
import socket
import struct
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# The kinds of namespace.
MOUNTS, USERS, PROCESSES, NETWORK = 0x00020000, 0x10000000, 0x20000000, 0x40000000
# The flags of a mount.
READ_ONLY, INERT, ALL_PRIVATE = 0x1, 0x2 | 0x4 | 0x8, 0x4000 | 0x40000

_SET_PARENT_DEATH_SIGNAL, _SET_NAME, _SET_NO_NEW_PRIVILEGES = 1, 15, 38
_CAPABILITY_VERSION = 0x20080522
_BIND_LOW_PORTS = 1 << 10

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: int | bytes | None) -> None:
    words = [ctypes.c_ulong(argument) if isinstance(argument, int) else argument for argument in arguments]
    if getattr(_libc, name)(*words) != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


def unshare(kinds: int) -> None:
    _call("unshare", kinds)


def enter(namespace: int) -> None:
    _call("setns", namespace, 0)


def current(kind: str) -> int:
    """Return a descriptor of this process's namespace of this kind. The namespace lasts while that is open."""
    return os.open(f"/proc/self/ns/{kind}", os.O_RDONLY)


@contextmanager
def visiting(namespace: int, home: int) -> Iterator[None]:
    enter(namespace)
    try:
        yield
    finally:
        enter(home)


def mount(kind: str, place: str, flags: int = INERT) -> None:
    _call("mount", kind.encode(), place.encode(), kind.encode(), flags, None)


def become_owner() -> None:
    """Move into new user, mount and network namespaces. The next child is the first of a new process namespace."""
    user, group = os.geteuid(), os.getegid()
    unshare(USERS | MOUNTS | NETWORK | PROCESSES)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    Path("/proc/self/gid_map").write_text(f"0 {group} 1")
    mount("none", "/", ALL_PRIVATE)


def give_up_privileges() -> None:
    """Keep only the right to listen on a port below 1024."""
    _call("prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    sets = struct.pack("6I", _BIND_LOW_PORTS, _BIND_LOW_PORTS, 0, 0, 0, 0)
    _call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), sets)


def die_with_parent() -> None:
    _call("prctl", _SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)


def set_name(name: str) -> None:
    """Set the name by which the process table shows this process. Linux keeps its first 15 characters."""
    _call("prctl", _SET_NAME, name.encode(), 0, 0, 0)


def spawn(work: Callable[[], None], keep: set[int]) -> int:
    """Do some work in a new process, which has only the standard streams and these descriptors. Return its id."""
    if pid := os.fork():
        return pid
    try:
        gc.freeze()  # otherwise the parent's garbage could close a descriptor whose number has been used again
        for descriptor in {int(name) for name in os.listdir("/proc/self/fd")} - {0, 1, 2} - keep:  # noqa: PTH208
            with suppress(OSError):  # one of them was the listing's own
                os.close(descriptor)
        work()
    except BaseException as error:
        if not isinstance(error, ConnectionError):  # that only means that whoever it worked for has gone
            traceback.print_exc()
        os._exit(0)  # leaving this block would free the work's connections, and close them before the process ends
    finally:
        os._exit(0)


def spawn_as_first(work: Callable[[], None], keep: set[int]) -> int:
    """Spawn a process as the first of a new process namespace."""
    home = current("pid")
    try:
        unshare(PROCESSES)
        return spawn(work, keep)
    finally:
        enter(home)
        os.close(home)


def end(pid: int) -> None:
    """Kill a child, and wait until it has gone."""
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


def read_whole(descriptor: int) -> bytes:
    text = b""
    while more := os.pread(descriptor, 1 << 16, len(text)):
        text += more
    return text


def close_abruptly(connection: socket.socket) -> None:
    """Make this socket send a reset when it is closed, so that nothing of its connection lingers in the kernel."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
