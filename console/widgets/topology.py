"""The order in which the map draws a network, and the part of it that is in sight."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...engine.protocols import NOTHING, Topology

# The hosts of each subnet, from top to bottom.
Subnets = dict[str, list[int]]


def targets_of(topology: Topology) -> dict[int, list[int]]:
    """Return the hosts that each host leads to. One that leads nowhere is left out."""
    targets = defaultdict[int, list[int]](list)
    for source, target in dict.fromkeys(topology.links):
        if source != target:
            targets[source].append(target)
    return dict(targets)


def arrange(topology: Topology) -> Subnets:
    """Return the subnets in order from red's foothold inward."""
    targets = targets_of(topology)
    subnet_of = {host: subnet for subnet, hosts in topology.subnets.items() for host in hosts}
    # This is a breadth-first search: the list grows while it is walked.
    reached = [subnet_of[topology.foothold]] if topology.foothold in subnet_of else []
    for subnet in reached:
        for host in topology.subnets[subnet]:
            for target in targets.get(host, ()):
                if subnet_of[target] not in reached:
                    reached.append(subnet_of[target])
    return {subnet: list(topology.subnets[subnet]) for subnet in dict.fromkeys([*reached, *topology.subnets])}


class Viewport(NamedTuple):
    """Chooses the subnets and the hosts to draw where not all of them fit."""

    first_subnet: int = 0
    first_host: int = 0  # how far down each subnet has been panned
    pinned: Sequence[int] = ()  # these hosts keep their place however the map is panned
    followed: int = NOTHING  # the map moves to this host's subnet
    wanted: Sequence[int] = ()  # these hosts come before the rest, with the most pressing first

    def subnets(self, subnets: Mapping[str, Sequence[int]], count: int) -> list[str]:
        """Return so many neighbouring subnets. The map moves no further than it must to show the followed host."""
        first = self.first_subnet
        for place, hosts in enumerate(subnets.values()):
            if self.followed in hosts:
                first = max(min(first, place), place - count + 1)
        first = max(0, min(first, len(subnets) - count))
        return list(subnets)[first : first + count]

    def hosts(self, hosts: Sequence[int], count: int) -> list[int]:
        """Return so many of a subnet's hosts, in their own order."""
        if len(hosts) <= count:
            return list(hosts)
        members = set(hosts)
        kept = set([host for host in dict.fromkeys([*self.pinned, *self.wanted]) if host in members][:count])
        rest = [host for host in hosts if host not in kept]
        room = count - len(kept)
        first = min(self.first_host, len(rest) - room)
        kept.update(rest[first : first + room])
        return [host for host in hosts if host in kept]
