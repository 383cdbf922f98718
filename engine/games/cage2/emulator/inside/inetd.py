"""A host's first process. Like the Unix program of that name, it holds the ports of all of the host's services.

It reads a fixed set of messages, and none of them can carry a command. All that it ever starts is an idle copy of
itself, and the host's file system has no program in it.
"""

import os
import selectors
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from . import linux
from .messages import (
    CRITICAL_SERVICE,
    INETD,
    ROOT,
    SHELL,
    USER,
    Blueprint,
    Escalate,
    Hello,
    Impact,
    Kill,
    Line,
    LogEntry,
    Login,
    Luck,
    Outcome,
    Request,
    Service,
    SessionOrder,
    StartDecoy,
    Token,
)

LOG, FILES = "var/log/connections", "tmp"
# The files that red's sessions leave. They hold random bytes, which are as dense as packed code.
EXPLOIT_MARKER, ESCALATION_MARKER, MARKER_BYTES = "cmd.sh", "escalate.sh", 256
# With more sessions than this of one account, noticed or not, the oldest ends. One more would change nothing.
MOST_SESSIONS = 8


class Child(NamedTuple):
    """An idle process: a session, a decoy or the critical service."""

    pid: int
    line: Line
    account: str
    name: str
    noticed: bool = False
    service: Service | None = None


class PatchScore:
    """A host's patch score. It is kept in a file of its own, which outlasts a Restore."""

    def __init__(self) -> None:
        self.descriptor = os.memfd_create("patch")
        self.write(0)

    def read(self) -> int:
        return os.pread(self.descriptor, 1, 0)[0]

    def write(self, score: int) -> None:
        os.pwrite(self.descriptor, bytes([score]), 0)

    def stops(self, luck: Luck) -> bool:
        """Return whether the patches stop an attempt, which wears them down either way."""
        score = self.read()
        self.write(max(score - luck.wear, 0))
        return luck.roll < score


def boot(blueprint: Blueprint, host: int, control: socket.socket, patch: PatchScore, restored: bool) -> None:
    """Shut this process into a new and empty file system, and serve as the host until it is killed."""
    linux.unshare(linux.MOUNTS)
    linux.mount("tmpfs", "/tmp")
    os.chdir("/tmp")
    for folder in (Path("proc"), Path(FILES), Path(LOG).parent):
        folder.mkdir(parents=True)
    linux.mount("proc", "proc", linux.INERT | linux.READ_ONLY)
    os.chroot(".")
    linux.give_up_privileges()
    linux.set_name(f"{ROOT}:{INETD}")
    Inetd(blueprint, host, patch, restored).serve(Line(control))


class Inetd:
    """Answers the host's connections and the supervisor's orders, one at a time, and only once each is carried out."""

    def __init__(self, blueprint: Blueprint, host: int, patch: PatchScore, restored: bool) -> None:
        self._image, self._most_decoys = blueprint.images[host], blueprint.most_decoys
        self._foothold = blueprint.images[blueprint.foothold].address, blueprint.shell_port
        self._patch, self._restored = patch, restored
        self._log = os.open(LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._selector = selectors.PollSelector()
        self._ports: dict[int, socket.socket] = {}
        self._children: list[Child] = []
        for service in self._image.services:
            self._listen(service.port)
        if self._image.critical:
            self._start(ROOT, CRITICAL_SERVICE, _idle)
        if host == blueprint.foothold:
            self._open_session(ROOT, noticed=False, marker=None)

    def serve(self, control: Line) -> None:
        self._selector.register(control.socket, selectors.EVENT_READ, partial(self._obey, control))
        control.send(None)
        while True:
            # One is handled at a time, since it may close the others. A child's end comes before any request.
            ready = [key.data for key, _ in self._selector.select()]
            min(ready, key=lambda handler: handler.func != self._hear_child)()

    def _obey(self, control: Line) -> None:
        order: Kill | StartDecoy = control.receive(Kill | StartDecoy)
        if isinstance(order, Kill):
            for child in [child for child in self._children if child.account == USER and child.pid in order.pids]:
                self._stop(child)
        elif order.must_be_free not in self._ports:
            stacked = [child for child in self._children if child.service == order.service]
            if len(stacked) == self._most_decoys:
                self._stop(stacked[0])
            self._listen(order.service.port)
            self._start(ROOT, order.name, _idle, service=order.service)
        control.send(None)

    def _listen(self, port: int) -> None:
        if port not in self._ports:
            listener = self._ports[port] = socket.create_server((self._image.address, port))
            self._selector.register(listener, selectors.EVENT_READ, partial(self._accept, port))

    def _services(self, port: int) -> list[Service]:
        decoys = [child.service for child in self._children if child.service]
        return [service for service in (*self._image.services, *decoys) if service.port == port]

    def _accept(self, port: int) -> None:
        """Answer one connection. Anything but a `Request` is dropped unanswered.

        An error leaves the connection open until this process has ended. So the supervisor, which waits on it, cannot
        go on with a host that still looks well.
        """
        connection, peer = self._ports[port].accept()
        line = Line(connection)
        try:
            request = line.receive(Request)
        except (ConnectionError, TimeoutError, msgspec.DecodeError):
            connection.close()
            return
        answer = self._answer(request, LogEntry(port, *peer))
        with connection, suppress(ConnectionError):
            line.send(answer)

    def _answer(self, request: Request, entry: LogEntry) -> Outcome | int:
        services = self._services(entry.local_port)
        if isinstance(request, Hello):
            self._record(entry)
            return len(services)
        if isinstance(request, Token) and request.luck and self._patch.stops(request.luck):
            return Outcome.PATCHED
        kind = request.kind if isinstance(request, Token) else "ssh"
        service = next((service for service in services if service.kind == kind), None)
        if service is None:
            return Outcome.IGNORED
        self._record(entry)
        if isinstance(request, Login) or kind == "ssh":
            return self._answer_ssh(service, logs_in=isinstance(request, Login))
        if service.decoy:
            self._record(LogEntry(entry.local_port, entry.remote_address, None))
            return Outcome.DECOYED
        if service.hardened:
            return Outcome.HARDENED
        self._open_session(ROOT if service.root else USER, not request.luck or request.luck.noticed, EXPLOIT_MARKER)
        return Outcome.SHELL_OPENED

    def _answer_ssh(self, service: Service, logs_in: bool) -> Outcome:
        if service.decoy or not self._image.weak_password:
            return Outcome.WRONG_PASSWORD
        if not logs_in:
            return Outcome.WEAK_PASSWORD
        self._open_session(USER, noticed=False, marker=None)
        return Outcome.LOGGED_IN

    def _record(self, entry: LogEntry) -> None:
        os.write(self._log, msgspec.json.encode(entry) + b"\n")

    def _open_session(self, account: str, noticed: bool, marker: str | None) -> None:
        kind = account, SHELL, noticed
        alike = [child for child in self._children if (child.account, child.name, child.noticed) == kind]
        if len(alike) == MOST_SESSIONS:
            self._stop(alike[0])
        session = self._start(account, SHELL, partial(_hold_session, self._foothold, marker), noticed)
        local_port = session.line.ask(None, int)
        if noticed:
            self._record(LogEntry(local_port, *self._foothold, session.pid))

    def _hear_child(self, child: Child) -> None:
        """Carry out an order that a session hands on, or clear up after a child that has ended."""
        try:
            order: SessionOrder = child.line.receive(SessionOrder)
        except ConnectionError:
            self._stop(child)
            return
        outcome = Outcome.DONE
        if isinstance(order, Escalate):
            outcome = self._escalate(order.luck)
        elif isinstance(order, Impact) and not self._restored:  # as in the game, a restored server cannot be stopped
            for service in [other for other in self._children if other.name == CRITICAL_SERVICE]:
                self._stop(service)
        with suppress(ConnectionError):
            child.line.send(outcome)

    def _escalate(self, luck: Luck) -> Outcome:
        if self._patch.stops(luck):
            return Outcome.PATCHED
        if any((child.account, child.name) == (ROOT, SHELL) for child in self._children):
            return Outcome.DONE
        self._open_session(ROOT, noticed=False, marker=ESCALATION_MARKER)
        return Outcome.SHELL_OPENED

    def _start(
        self,
        account: str,
        name: str,
        work: Callable[[Line], None],
        noticed: bool = False,
        service: Service | None = None,
    ) -> Child:
        """Start an idle process, and wait until the process table shows it by its name."""
        ours, theirs = socket.socketpair()

        def run() -> None:
            linux.set_name(f"{account}:{name}")
            parent = Line(theirs, timeout=None)
            parent.ask(None, type(None))
            work(parent)

        with theirs:
            child = Child(linux.spawn(run, keep={theirs.fileno()}), Line(ours), account, name, noticed, service)
        child.line.receive(None)
        self._children.append(child)
        self._selector.register(ours, selectors.EVENT_READ, partial(self._hear_child, child))
        return child

    def _stop(self, child: Child) -> None:
        linux.end(child.pid)
        self._children.remove(child)
        closing = [child.line.socket]
        if child.service and not self._services(child.service.port):
            closing.append(self._ports.pop(child.service.port))
        for connection in closing:
            self._selector.unregister(connection)
            connection.close()


def _idle(parent: Line) -> None:
    parent.receive(None)


def _hold_session(foothold: tuple[str, int], marker: str | None, parent: Line) -> None:
    """Leave a marker, connect back to the foothold, and then hand each of red's orders on to the parent."""
    if marker:
        Path("/", FILES, marker).write_bytes(os.urandom(MARKER_BYTES))
    red = Line(socket.socket(), timeout=None)
    linux.close_abruptly(red.socket)
    red.socket.connect(foothold)
    parent.send(red.socket.getsockname()[1])
    while True:
        red.send(parent.ask(red.receive(SessionOrder), Outcome))
