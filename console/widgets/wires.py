"""Routes links as wires between two columns of the map, so that no wire suggests a link that is not there."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Net(NamedTuple):
    """One wire with its branches. Each of its sources leads to each of its targets, so they can share it."""

    sources: tuple[int, ...]
    targets: tuple[int, ...]
    source_rows: frozenset[int]
    target_rows: frozenset[int]
    lane: int = 0  # the column of the gutter in which it runs up or down

    @property
    def top(self) -> int:
        return min(self.source_rows | self.target_rows)

    @property
    def bottom(self) -> int:
        return max(self.source_rows | self.target_rows)

    def touches(self, other: "Net") -> bool:
        """Return whether the two would run together anywhere. To cross at a right angle is not to touch."""
        if self.target_rows & other.target_rows:
            return True
        if self.source_rows & other.target_rows and self.lane >= other.lane:
            return True
        if other.source_rows & self.target_rows and other.lane >= self.lane:
            return True
        return self.lane == other.lane and self.top <= other.bottom and other.top <= self.bottom


def route(
    targets: Mapping[int, Sequence[int]], left: Mapping[int, int], right: Mapping[int, int], lanes: int
) -> list[Net]:
    """Return as many wires as can be kept apart in so many lanes. `left` and `right` give the row of each host."""
    sources_by_targets = defaultdict[tuple[int, ...], list[int]](list)
    for source in left:
        if ends := tuple(sorted(target for target in targets.get(source, ()) if target in right)):
            sources_by_targets[ends].append(source)
    nets = [
        Net(tuple(sources), ends, frozenset(left[host] for host in sources), frozenset(right[host] for host in ends))
        for ends, sources in sources_by_targets.items()
    ]
    routed: list[Net] = []
    for net in sorted(nets, key=_turn):
        for lane in range(lanes):
            placed = net._replace(lane=lane)
            if not any(map(placed.touches, routed)):
                routed.append(placed)
                break
    return routed


def _turn(net: Net) -> int:
    """Order the wires so that they seldom cross: falling ones from the bottom up, then rising ones from the top."""
    falls = min(net.target_rows) > min(net.source_rows)
    return -net.bottom if falls else net.top
