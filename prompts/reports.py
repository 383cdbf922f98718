"""All that a prompt can say. It holds only what blue knows."""

from typing import NamedTuple


class HostReport(NamedTuple):
    """A host without its name, so that hosts in the same state share one question."""

    tier: str = "user"  # user, enterprise, operational, none, or critical for the critical server
    activity: str = "none"  # none, scan or exploit
    belief: str = "no"  # no, unknown, user or privileged
    isolated: bool = False
    takes_decoy: bool = False  # it is on the way to the critical server, and has a port free for one
    role: str = ""  # an example's own words for the host


class NamedHost(NamedTuple):
    label: str  # its name or, if the prompt sets `aliases`, host1, host2 and so on
    address: str  # a stand-in that never changes, so that an episode's random addresses cannot defeat the cache
    hops: int | None  # from the critical server, if it is on the way there
    os: str
    tier: str
    activity: str
    belief: str
    isolated: bool
    patch: float
    ports: tuple[int, ...]  # of its real listeners
    decoys: tuple[int, ...]  # their ports
    last_analysed: int  # a step, or 0 for never


class NetworkReport(NamedTuple):
    step: int
    hosts: tuple[NamedHost, ...]
    source: str  # the address from which alerts come
    offered: tuple[str, ...]  # the kinds of action
    state: str | None  # json or sentences, if the run asks for one

    @property
    def by_hops(self) -> list[NamedHost]:
        return sorted(self.hosts, key=lambda host: len(self.hosts) if host.hops is None else host.hops)
