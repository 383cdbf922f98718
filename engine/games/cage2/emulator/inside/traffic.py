"""The connections that red, green and ordinary users make. Each goes to a host of the range, given by its number."""

from contextlib import suppress
from typing import TypeVar

from . import linux
from .messages import (
    PATIENCE,
    Blueprint,
    Exploit,
    Hello,
    KeepAlive,
    Line,
    Login,
    Outcome,
    Request,
    Scan,
    SessionOrder,
    Token,
    Visit,
)
from .wiring import Reach, Wiring, answers

T = TypeVar("T")

# When red holds this many connections from one host, it looks which of them have died.
MOST_CONNECTIONS = 8


class Traffic:
    """Red's and green's traffic starts at the foothold. Red's ends of its sessions outlast a Restore of that host."""

    def __init__(self, blueprint: Blueprint, wiring: Wiring) -> None:
        self._wiring, self._foothold = wiring, blueprint.foothold
        self._segments = {host: segment for segment in blueprint.segments for host in segment.hosts}
        self._sessions: list[list[Line]] = [[] for _ in blueprint.images]
        self._handler = wiring.open_socket(self._foothold)
        self._handler.bind((wiring.addresses[self._foothold], blueprint.shell_port))
        self._handler.listen()
        self._handler.settimeout(PATIENCE)

    def _reach(self, host: int, firewalled: bool = True) -> Reach:
        return self._wiring.reach(self._foothold, self._wiring.addresses[host], firewalled)

    def _call(self, source: int, host: int, port: int, request: Request, answer: type[T], firewalled: bool) -> T | None:
        """Make one connection, and return the answer. Return None if the port is closed or the way is barred."""
        with self._wiring.open_socket(source, firewalled=firewalled) as connection:
            line = Line(connection)
            with suppress(ConnectionError, PermissionError):
                connection.connect((self._wiring.addresses[host], port))
                return line.ask(request, answer)
        return None

    def visit(self, order: Visit) -> None:
        """Greet a service, if both hosts are on the network and no route forbids it."""
        if self._wiring.is_cut_off(order.source) or self._wiring.is_cut_off(order.host):
            return
        if self._wiring.reach(order.source, self._wiring.addresses[order.host], firewalled=True) == Reach.OPEN:
            self._call(order.source, order.host, order.port, Hello(), int, firewalled=True)

    def sweep(self, member: int) -> list[int] | None:
        segment = self._segments[member]
        if self._wiring.reach(self._foothold, segment.gateway, firewalled=True) != Reach.OPEN:
            return None
        return [host for host in segment.hosts if self._answers(host)]

    def _answers(self, host: int) -> bool:
        with self._wiring.open_socket(self._foothold, firewalled=True) as probe:
            probe.settimeout(PATIENCE)
            return answers(probe, self._wiring.addresses[host])

    def scan(self, order: Scan) -> list[int] | None:
        """Connect once to each service on each of the ports. A scan through a closed gate finds no ports."""
        reach = self._reach(order.host, order.by_red)
        if reach != Reach.OPEN:
            return None if reach == Reach.PROHIBITED else []
        found = []
        for port in order.ports:
            if services := self._call(self._foothold, order.host, port, Hello(), int, order.by_red):
                found.append(port)
                for service in range(1, services):
                    self._call(self._foothold, order.host, port, Hello(service), int, order.by_red)
        return found

    def exploit(self, order: Exploit) -> Outcome:
        def send(request: Request) -> Outcome:
            outcome = self._call(self._foothold, order.host, order.port, request, Outcome, firewalled=True)
            return self._welcome(order.host, outcome or Outcome.UNREACHED)

        if self._reach(order.host) != Reach.OPEN:
            return Outcome.UNREACHED
        outcome = send(order.token)
        if outcome in (Outcome.WRONG_PASSWORD, Outcome.WEAK_PASSWORD):
            for _ in range(order.guesses - 1):
                outcome = send(Token(order.token.kind, luck=None))
        return send(Login()) if outcome == Outcome.WEAK_PASSWORD else outcome

    def command(self, order: SessionOrder) -> Outcome:
        """Send an order through the newest of red's sessions on a host that still answers."""
        if self._reach(order.host, firewalled=False) == Reach.OPEN:
            for session in self._sessions[order.host][::-1]:
                if outcome := self._ask_session(session, order):
                    return self._welcome(order.host, outcome)
        return Outcome.UNREACHED

    def _ask_session(self, session: Line, order: SessionOrder) -> Outcome | None:
        try:
            return session.ask(order, Outcome)
        except ConnectionError:
            session.socket.close()
            self._sessions[order.host].remove(session)
            return None

    def _welcome(self, host: int, outcome: Outcome) -> Outcome:
        if outcome in (Outcome.SHELL_OPENED, Outcome.LOGGED_IN):
            self.accept_session(host)
        return outcome

    def accept_session(self, host: int) -> None:
        """Take the connection that a new session on this host has made to the foothold."""
        connection, _ = self._handler.accept()
        linux.close_abruptly(connection)
        if len(self._sessions[host]) >= MOST_CONNECTIONS:
            for session in list(self._sessions[host]):
                self._ask_session(session, KeepAlive(host))
        self._sessions[host].append(Line(connection))

    def drop_sessions(self, host: int) -> None:
        while self._sessions[host]:
            self._sessions[host].pop().socket.close()
