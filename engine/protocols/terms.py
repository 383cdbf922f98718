"""The terms in which a game describes itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Marks "no host", "no action" and the like in an array of indices.
NOTHING = -1

Array = NDArray[Any]
# An environment's true state, as arrays whose first axis counts the environments. Only its own `Env` reads it.
Snapshot = tuple[Array, ...]


@dataclass(frozen=True, slots=True)
class Action:
    """One thing that an agent can do. The agent is busy with it for `duration` steps."""

    kind: str
    host: int = NOTHING
    duration: int = 1

    @property
    def family(self) -> str:
        """The name under which the console counts it with its like, as it does with all the decoys."""
        return self.kind

    def name(self, host_names: Sequence[str]) -> str:
        return self.kind if self.host == NOTHING else f"{self.kind} {host_names[self.host]}"


class Topology(NamedTuple):
    """What the map draws. A host is an index into `Game.host_names`."""

    subnets: Mapping[str, Sequence[int]]
    links: Sequence[tuple[int, int]] = ()  # red can find its way from the first host to the second
    gated: frozenset[str] = frozenset()  # subnets that red must first gain access to
    foothold: int = NOTHING
    critical: int = NOTHING


class Wording(NamedTuple):
    """A game's own words for what the console and the breakpoints say of any game."""

    host: str = "host"
    flagged: str = "flagged"  # what a host is once blue is sure that red is on it
    # The milder and the graver kind of activity, as one word and as the words before a host's name.
    alerts: tuple[str, str] = ("scan", "exploit")
    sightings: tuple[str, str] = ("a scan of", "an exploit on")

    def alert(self, activity: int) -> str:
        return self.alerts[activity - 1] if activity else ""


class Mission(NamedTuple):
    """The phases of a game whose subnets have firewalls. Both arrays are `[phases, subnets, subnets]`."""

    phases: tuple[str, ...]
    policy: NDArray[np.bool_]  # the first subnet is advised to block the connections from the second
    traffic: NDArray[np.bool_]  # users work across the two subnets, so a block in either direction costs `access`


class Parts(NamedTuple):
    """Each agent's world as a list of like parts, such as its hosts, for a policy that treats them all alike.

    A part has a few actions, and is shown as up to 63 flags. Its first flags say which of its actions may be played.
    The first action of the first part is the idle one.
    """

    actions: NDArray[np.int64]  # `[agents, parts, actions of a part]`, with NOTHING where there is none
    flags: int  # how many there are
    first_from_evidence: int  # the flags from this one on come from the raw evidence
    describe: Callable[[int], str]  # says in words what a part's flags show
