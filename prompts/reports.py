"""The facts that a prompt's template is given. They hold only what blue knows."""

from typing import NamedTuple


class HostReport(NamedTuple):
    """What a per-host prompt knows of a host. It has no name, so hosts in the same state share one question."""

    tier: str = "user"  # user, enterprise, operational, none, or critical for the critical server
    activity: str = "none"  # none, scan or exploit
    belief: str = "no"  # no, unknown, user or privileged
    isolated: bool = False
    takes_decoy: bool = False  # it is on the way to the critical server, and has a port free for a decoy
    role: str = ""  # how a worked example describes the host, in place of its tier


class HostLog(NamedTuple):
    """What a prompt about one host's log knows. It has no name, so hosts of one role can share a question."""

    lines: tuple[str, ...] = ()  # what has been recorded, with no verdict on it
    value: float = 0.0  # what blue loses at each step while red has root there
    tier: str = "user"
    isolated: bool = False
    takes_decoy: bool = False


class NamedHost(NamedTuple):
    """What a whole-network prompt knows of one host."""

    label: str  # its name or, if the prompt sets `aliases`, host1, host2 and so on
    address: str  # a stand-in that never changes, so that an episode's random addresses cannot defeat the cache
    hops: int | None  # its distance from the critical server, if it is on the way there
    os: str
    tier: str
    activity: str
    belief: str
    isolated: bool
    patch: float
    ports: tuple[int, ...]  # the ports of its real listeners
    decoys: tuple[int, ...]  # the ports of its decoys
    last_analysed: int  # a step, or 0 for never
    value: float  # what blue loses at each step while red has root there
    log: tuple[str, ...]  # its raw records of the latest steps, oldest first


class NetworkReport(NamedTuple):
    """What a whole-network prompt knows at one step."""

    step: int
    hosts: tuple[NamedHost, ...]
    source: str  # the address from which alerts come
    offered: tuple[str, ...]  # the kinds of action that the model may choose
    state: str | None  # how to write the state, json or sentences, if the run chooses
    moves: tuple[tuple[int, str, str], ...] = ()  # blue's latest moves, each as a step, a kind and a host's label

    @property
    def by_hops(self) -> list[NamedHost]:
        """The hosts, nearest to the critical server first. Those that are not on the way there come last."""
        return sorted(self.hosts, key=lambda host: len(self.hosts) if host.hops is None else host.hops)
