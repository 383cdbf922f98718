"""Where the map's subnets, hosts and links go in a panel of a given size.

A subnet is a column of hosts. Columns stand side by side in a band, and further bands go underneath. A link is a wire
if it joins neighbouring columns and can be kept apart from the others. Otherwise it is a label after its source.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low
from string import ascii_letters
from typing import NamedTuple

from ..text import short_names
from .signs import LINK_LABEL
from .topology import Subnets, Viewport
from .wires import Net, route

# A host takes its name, a glyph and a space before that, and a mark after it.
BEFORE_NAME = 2
AFTER_NAME = 1
NARROWEST_COLUMN = 6
# A band is worth drawing if it has room for a title, two hosts and a count of the rest.
LOWEST_BAND = 4
# Up to so many subnets stay in one band if they can, even if their names must be shortened for it.
FEW_SUBNETS = 3
# Wires from more hosts than this would be a tangle, so only a few are drawn and the rest are labels.
SMALL_SUBNET = 12
FEW_WIRES = 4
WIDEST_GAP = 8
WIDEST_PITCH = 4


class Network(NamedTuple):
    """What is to be laid out."""

    subnets: Subnets
    names: tuple[str, ...]
    targets: Mapping[int, Sequence[int]]
    spare: int = 0  # the room to keep after each name


class Spot(NamedTuple):
    """Where a host's glyph is drawn, and the text that goes with it."""

    x: int
    y: int
    name: str
    letter: str  # what other hosts' labels call it, if not by its name
    label: str  # the links from it that have no wire
    room: int  # for notes underneath


class Block(NamedTuple):
    """Where a subnet is drawn. Its title is at `y`, and the count of its hidden hosts at `foot`."""

    subnet: str
    x: int
    y: int
    width: int
    foot: int
    ruled: bool  # whether there is a free row under the title


class Wire(NamedTuple):
    """A link, as the corners that it goes through. Wires of the same `net` join up."""

    source: int
    target: int
    corners: tuple[tuple[int, int], ...]
    net: Net


class Layout(NamedTuple):
    blocks: list[Block]
    spots: dict[int, Spot]
    wires: list[Wire]
    lettered: bool = False  # whether labels call hosts by letters


@dataclass
class _Column:
    subnet: str
    rows: dict[int, int]  # the place of each host, counted in hosts from the top
    names: dict[int, str]
    nets: list[Net] = field(default_factory=list)  # the wires to the next column

    @property
    def gutter(self) -> int:
        return 1 + max((net.lane + 1 for net in self.nets if net.top != net.bottom), default=0)


def lay_out(network: Network, viewport: Viewport, width: int, height: int) -> Layout:
    """Return the layout that shows most subnets, then most hosts, then most names whole, and then links by name."""
    drafts: list[_Draft] = []
    for across in range(min(len(network.subnets), max(1, width // NARROWEST_COLUMN)), 0, -1):
        draft = _Draft(network, viewport, width, height, across, Counter())
        if draft.fits or (across == 1 and not drafts):
            drafts.append(draft)
        if drafts and (across <= FEW_SUBNETS or draft.is_perfect):
            break
    best = max(drafts, key=lambda draft: draft.merit)
    # Width that is left over goes to further columns for the subnet that hides most hosts.
    while len(best.bands) == 1 and best.hidden and len(best.shown) == len(network.subnets):
        [(fullest, _)] = best.hidden.most_common(1)
        wider = _Draft(network, viewport, width, height, len(best.shown), best.splits + Counter([fullest]))
        if not wider.fits or wider.whole_names < best.whole_names or wider.lettered > best.lettered:
            break
        best = wider
    return best.place()


class _Draft:
    """One way to arrange the subnets: so many across, with `splits` further columns for some."""

    def __init__(
        self, network: Network, viewport: Viewport, width: int, height: int, across: int, splits: Counter[str]
    ) -> None:
        self._network = network
        self._width = width
        self._height = height
        self.splits = splits
        subnets = network.subnets
        lowest = min(LOWEST_BAND, 1 + max(map(len, subnets.values())))
        bands = min(math.ceil(len(subnets) / across), max(1, height // lowest))
        self.shown = viewport.subnets(subnets, across * bands)
        groups = [self.shown[first : first + across] for first in range(0, len(self.shown), across)]
        needs = [max(math.ceil(len(subnets[name]) / (1 + splits[name])) for name in group) for group in groups]
        self._rows = _share(needs, height - len(groups))
        self.hidden = Counter[str]()
        self.bands = [self._band(group, rows, viewport) for group, rows in zip(groups, self._rows, strict=True)]
        self._columns = [column for band in self.bands for column in band]
        self._unwired = self._find_unwired()
        self._letters: dict[int, str] = {}
        self.lettered = False
        self._spell_out()

    @property
    def fits(self) -> bool:
        return all(self._span(band) <= self._width for band in self.bands)

    @property
    def whole_names(self) -> float:
        """The share of the hosts in sight whose names are not shortened."""
        names = self._network.names
        whole = [name == names[host] for column in self._columns for host, name in column.names.items()]
        return sum(whole) / len(whole)

    @property
    def is_perfect(self) -> bool:
        all_shown = len(self.shown) == len(self._network.subnets) and not self.hidden
        return all_shown and self.fits and self.whole_names == 1 and not self.lettered and len(self.bands) == 1

    @property
    def merit(self) -> tuple[float, ...]:
        hosts = sum(len(column.rows) for column in self._columns)
        return len(self.shown), hosts, self.whole_names, not self.lettered, -len(self.bands), -len(self.bands[0])

    def _band(self, subnets: list[str], rows: int, viewport: Viewport) -> list[_Column]:
        network = self._network
        short = short_names(network.names)
        band: list[_Column] = []
        for subnet in subnets:
            members, columns = network.subnets[subnet], 1 + self.splits[subnet]
            # If hosts are left out, the last row counts them.
            each = rows if len(members) <= rows * columns else max(1, rows - 1)
            hosts = viewport.hosts(members, each * columns)
            self.hidden += {subnet: len(members) - len(hosts)}
            if band and columns == 1 and len(hosts) == len(members):
                places = [_beside(band[-1].rows, hosts, network.targets, rows)]
            else:
                parts = (hosts[first : first + each] for first in range(0, len(hosts), each))
                places = [{host: row for row, host in enumerate(part)} for part in parts]
            band += [_Column(subnet, place, {host: short[host] for host in place}) for place in places]
        lanes = max(2, self._width // len(band) // 5)
        for left, right in pairwise(band):
            left.nets = route(network.targets, self._sources(left, right, viewport), right.rows, lanes)
        return band

    def _sources(self, left: _Column, right: _Column, viewport: Viewport) -> dict[int, int]:
        """Return the rows of the hosts that may have wires. From a large subnet, only a few wires are drawn."""
        if len(left.rows) == len(self._network.subnets[left.subnet]) <= SMALL_SUBNET:
            return left.rows
        hosts = dict.fromkeys([*viewport.wanted, *viewport.pinned, *left.rows])
        targets = self._network.targets
        ends = {host: frozenset(right.rows.keys() & targets.get(host, ())) for host in hosts if host in left.rows}
        first_few = list(dict.fromkeys(filter(None, ends.values())))[:FEW_WIRES]
        return {host: left.rows[host] for host in ends if ends[host] in first_few}

    def _find_unwired(self) -> dict[int, list[int]]:
        """Return, for each host in sight, the hosts that it leads to without a wire."""
        unwired = {}
        for column in self._columns:
            wired = {source: net.targets for net in column.nets for source in net.sources}
            for host in column.rows:
                if ends := [end for end in self._network.targets.get(host, ()) if end not in wired.get(host, ())]:
                    unwired[host] = ends
        return unwired

    def _spell_out(self) -> None:
        """Start from the tightest text, and give as many whole names, and then named labels, as there is room for."""
        in_sight = (host for column in self._columns for host in sorted(column.rows, key=column.rows.__getitem__))
        ends = {end for ends in self._unwired.values() for end in ends}
        self._letters = dict(zip((host for host in in_sight if host in ends), ascii_letters, strict=False))
        self._labels = self._label_with(self._letters)
        whole = self._network.names
        for band in self.bands:
            for length in sorted({len(whole[host]) for column in band for host in column.rows}):
                for column in band:
                    before = column.names
                    column.names = before | {host: whole[host] for host in before if len(whole[host]) == length}
                    if column.names != before and self._span(band) > self._width:
                        column.names = before
        for column in self._columns:
            room = self._column_width(column) - self._indent(column)
            for host, name in column.names.items():
                if self._length(column, host) + len(whole[host]) - len(name) <= room:
                    column.names[host] = whole[host]
        letters, labels = self._letters, self._labels
        self._letters = {}
        for names in (whole, short_names(whole)):
            self._labels = self._label_with({end: names[end] for end in ends}, ",")
            if self.fits:
                return
        self._letters, self._labels = letters, labels
        self.lettered = True

    def _label_with(self, words: Mapping[int, str], separator: str = "") -> dict[int, str]:
        labels = {}
        for host, ends in self._unwired.items():
            if known := [words[end] for end in ends if end in words]:
                more = "…" if len(known) > 3 else ""
                labels[host] = LINK_LABEL.glyph + separator.join(known[:3]) + more
        return labels

    def _indent(self, column: _Column) -> int:
        return int(any(host in self._letters for host in column.rows))

    def _length(self, column: _Column, host: int) -> int:
        """Return the room that a host takes, from its glyph to the end of its label."""
        return (
            BEFORE_NAME + len(column.names[host]) + AFTER_NAME + self._network.spare + len(self._labels.get(host, ""))
        )

    def _column_width(self, column: _Column) -> int:
        return self._indent(column) + max(self._length(column, host) for host in column.rows)

    def _span(self, band: list[_Column]) -> int:
        return sum(self._column_width(column) + column.gutter for column in band) - band[-1].gutter

    def place(self) -> Layout:
        """Spread the bands and the columns over the room that there is."""
        count = len(self.bands)
        tight = count + sum(self._rows)
        between = min(2, (self._height - tight) // count) if self._height > tight else 0
        # With a pitch above 1, each host has a line for notes underneath.
        pitch = max(1, min(WIDEST_PITCH, (self._height - count - between * (count - 1)) // sum(self._rows)))
        heights = [1 + rows * pitch for rows in self._rows]
        y = max(0, self._height - sum(heights) - between * (count - 1)) // 2
        gap = min(min(WIDEST_GAP, max(0, self._width - self._span(band)) // len(band)) for band in self.bands)
        left = max(0, self._width - max(self._span(band) + gap * (len(band) - 1) for band in self.bands)) // 2
        layout = Layout([], {}, [], self.lettered)
        for band, height in zip(self.bands, heights, strict=True):
            self._place_band(layout, band, (left, y), gap, pitch)
            y += height + between
        return layout

    def _place_band(self, layout: Layout, band: list[_Column], corner: tuple[int, int], gap: int, pitch: int) -> None:
        x, y = corner
        top = y + (2 if pitch > 2 else 1)
        ends = []
        for column in band:
            width, indent = self._column_width(column), self._indent(column)
            for host, row in column.rows.items():
                letter, label = self._letters.get(host, ""), self._labels.get(host, "")
                room = width - indent - BEFORE_NAME + gap // 2 if pitch > 1 else 0
                layout.spots[host] = Spot(x + indent, top + row * pitch, column.names[host], letter, label, room)
            if not (layout.blocks and layout.blocks[-1].subnet == column.subnet):
                layout.blocks.append(
                    Block(column.subnet, x, y, 0, top + (max(column.rows.values()) + 1) * pitch, top > y + 1)
                )
            layout.blocks[-1] = layout.blocks[-1]._replace(width=x + width - layout.blocks[-1].x)
            ends.append(x + width)
            x += width + column.gutter + gap
        for column, end in zip(band, ends, strict=True):
            for net in column.nets:
                lane = end + gap // 2 + min(net.lane, column.gutter - 1)
                for source in net.sources:
                    start = layout.spots[source]
                    length = self._length(column, source) - 1 if start.label else BEFORE_NAME + len(start.name)
                    for target in net.targets:
                        stop = layout.spots[target]
                        corners = (start.x + length, start.y), (lane, start.y), (lane, stop.y), (stop.x, stop.y)
                        layout.wires.append(Wire(source, target, corners, net))


def _share(needs: list[int], rows: int) -> list[int]:
    """Share out rows among bands. None gets more than it needs, and the rest get the same."""
    shares = [1] * len(needs)
    for count, band in enumerate(sorted(range(len(needs)), key=needs.__getitem__)):
        shares[band] = max(1, min(needs[band], rows // (len(needs) - count)))
        rows -= shares[band]
    return shares


def _beside(
    left: Mapping[int, int], hosts: list[int], targets: Mapping[int, Sequence[int]], rows: int
) -> dict[int, int]:
    """Give each host a row, level with the hosts on its left that lead to it. The others gather round those."""
    source_rows = defaultdict[int, list[int]](list)
    for source, row in left.items():
        for target in targets.get(source, ()):
            source_rows[target].append(row)
    wishes = {host: median_low(source_rows[host]) for host in hosts if host in source_rows}
    placed: dict[int, int] = {}
    free = list(range(rows))

    def nearest(row: int, count: int) -> list[int]:
        return sorted(sorted(free, key=lambda other: (abs(other - row), -other))[:count])

    for host in sorted(wishes, key=wishes.__getitem__):
        [placed[host]] = nearest(wishes[host], 1)
        free.remove(placed[host])
    others = [host for host in hosts if host not in placed]
    middle = (min(placed.values()) + max(placed.values())) // 2 if placed else 0
    return placed | dict(zip(others, nearest(middle, len(others)), strict=True))
