"""What the engine, the range's supervisor and the hosts say to each other. Each message is one line of JSON."""

import socket
from enum import Enum, auto
from functools import cache
from typing import Any, TypeAlias, TypeVar

import msgspec
from msgspec import Struct

T = TypeVar("T")

# How many seconds anything in a range may take to answer, before the range counts as broken.
PATIENCE = 120.0
# The names of a host's first process, of red's sessions and of the critical service.
INETD, SHELL, CRITICAL_SERVICE = "inetd", "shell", "OTService"
ROOT, USER = "root", "user"


class Line:
    """A connection on which two processes take turns to send a message."""

    def __init__(self, connection: socket.socket, timeout: float | None = PATIENCE) -> None:
        connection.settimeout(timeout)
        self.socket = connection

    def send(self, message: object) -> None:
        self.socket.sendall(msgspec.json.encode(message) + b"\n", socket.MSG_NOSIGNAL)

    def receive(self, kind: Any) -> Any:
        """Return the next message, or raise a `ConnectionError` if the other end has gone."""
        text = b""
        while not text.endswith(b"\n"):
            if not (more := self.socket.recv(1 << 16)):
                raise ConnectionResetError("the other end has closed the connection")
            text += more
        return _decoder(kind).decode(text)

    def ask(self, message: object, kind: type[T]) -> T:
        self.send(message)
        answer: T = self.receive(kind)
        return answer


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


class Service(Struct, frozen=True):
    """A listener. Whatever its `kind`, it speaks no real protocol, and understands only a `Request`."""

    port: int
    kind: str
    root: bool = False
    hardened: bool = False
    decoy: bool = False


class Image(Struct, frozen=True):
    """What a host is built from."""

    address: str
    services: list[Service]
    weak_password: bool
    critical: bool


class Segment(Struct, frozen=True):
    """A subnet, with the router's address on it and the numbers of its hosts."""

    network: str
    gateway: str
    hosts: list[int]
    gated: bool


class Blueprint(Struct, frozen=True):
    """What a range is built from. Every address in it lies within `network`."""

    network: str
    segments: list[Segment]
    images: list[Image]
    foothold: int
    shell_port: int
    client_ports: tuple[int, int]
    most_decoys: int  # on one port


class Task(Struct, frozen=True):
    """A row of a host's process table."""

    pid: int
    account: str
    name: str


class Machine(Struct, frozen=True):
    """How a host really stands. `blocks` holds the addresses to which it may not open a connection."""

    address: str
    running: bool
    connected: bool
    patch: int
    blocks: list[str]
    processes: list[Task]
    files: list[str]


class LogEntry(Struct, frozen=True):
    """A line of a host's connection log."""

    local_port: int
    remote_address: str
    remote_port: int | None
    pid: int | None = None


class Outcome(Enum):
    """What came of one of red's attempts on a host."""

    UNREACHED = auto()  # it got to no listener and to no session
    PATCHED = auto()
    IGNORED = auto()  # no listener on that port is of the right kind
    HARDENED = auto()
    DECOYED = auto()
    WRONG_PASSWORD = auto()
    WEAK_PASSWORD = auto()
    LOGGED_IN = auto()
    SHELL_OPENED = auto()
    DONE = auto()


class Luck(Struct, frozen=True):
    """The game's draws for one attempt. The engine makes them, so that nothing in a range is random."""

    roll: int  # the host's patches stop the attempt if their score is above this
    wear: int  # what the attempt takes off that score
    noticed: bool  # whether a new shell's connection is written to the log


class Message(Struct, tag=True):
    """A message that is told from the others by the name of its class."""


# What a listener understands.


class Hello(Message):
    """Greets one of the services on a port. The answer is how many services share that port."""

    service: int = 0


class Token(Message):
    """Stands for an exploit of a service of this kind. For SSH it stands for a guess at the password."""

    kind: str
    luck: Luck | None  # only the first of several guesses meets the patches


class Login(Message):
    """Stands for a login with the password that was guessed."""


Request: TypeAlias = Hello | Token | Login


# What the engine asks of the supervisor, which hands some of them on to a host or a session.


class Reset(Message):
    """Brings every host back to its first state, and takes away all patches, isolation and blocks."""


class Survey(Message):
    """Asks for each host's `Machine`."""


class CollectLogs(Message):
    """Asks for what each host has written to its connection log since the last time."""


class SetGate(Message):
    """Gives the foothold its routes to the gated subnets, or takes them away."""

    open: bool


class HostOrder(Message):
    """An order that is aimed at one host."""

    host: int


class ListFiles(HostOrder):
    """Asks for the density of each file in the host's /tmp, by its name."""


class Kill(HostOrder):
    """Kills those of these processes that run as a user."""

    pids: list[int]


class PowerOff(HostOrder):
    """Ends all of the host's processes, and discards its files."""


class Rebuild(HostOrder):
    """Starts the host from its image."""


class StartDecoy(HostOrder):
    """Starts a decoy, unless some listener has the port that `must_be_free`."""

    name: str
    service: Service
    must_be_free: int


class AddPatch(HostOrder):
    """Raises the host's patch score by `gain`, up to `most`."""

    gain: int
    most: int


class SetLink(HostOrder):
    """Brings the host's link up, or takes it down."""

    up: bool


class SetBlock(HostOrder):
    """Forbids or allows new connections from `source` to the host."""

    source: int
    blocked: bool


class Visit(HostOrder):
    """Makes one harmless connection from `source` to a port of the host."""

    source: int
    port: int


class Sweep(HostOrder):
    """Asks which hosts of this host's subnet answer the foothold. The answer is None if the gate is closed."""


class Scan(HostOrder):
    """Asks which of these ports are open. The answer is None if the host is cut off or blocked."""

    ports: list[int]
    by_red: bool  # neither blocks nor the gate stop green


class Exploit(HostOrder):
    """Sends a token to a port of the host. An SSH listener is sent it `guesses` times."""

    port: int
    token: Token
    guesses: int


class Escalate(HostOrder):
    """Asks one of red's sessions on the host for a root session."""

    luck: Luck


class Impact(HostOrder):
    """Asks one of red's sessions on the host to stop the critical service."""


class KeepAlive(HostOrder):
    """Asks one of red's sessions on the host whether it is still there."""


SessionOrder: TypeAlias = Escalate | Impact | KeepAlive
BlueOrder: TypeAlias = ListFiles | Kill | PowerOff | Rebuild | StartDecoy | AddPatch | SetLink | SetBlock
TrafficOrder: TypeAlias = Visit | Sweep | Scan | Exploit | Escalate | Impact
Order: TypeAlias = Reset | Survey | CollectLogs | SetGate | BlueOrder | TrafficOrder
