"""The network map. Each subnet is a bus of hosts, and links show how red can find its way inward."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple, TypeVar

from rich.style import Style
from textual import events
from textual.message import Message

from ...engine.games.status import Access, Activity, Belief
from ...engine.protocols import NOTHING, Game
from ...engine.store.records import Frame, Sighting, Truth
from ..text import DANGER, FAINT, GOOD, PLAIN, STRONG, WARNING, Line, first_that_fits, plural, short_names, width_of
from .canvas import Canvas
from .panel import Contents, Panel
from .topology import arrange

T = TypeVar("T")
# The hosts of each subnet, from top to bottom.
Subnets = dict[str, list[int]]


class Sign(NamedTuple):
    """A glyph on the map. Where not all hosts fit, those whose signs have the highest `alarm` are drawn."""

    glyph: str
    meaning: str
    style: Style
    alarm: int = 0


CLEAN = Sign("○", "clean", GOOD)
CRITICAL = Sign("★", "critical", GOOD, 1)
FOOTHOLD = Sign("☠", "foothold", DANGER, 1)
UNKNOWN = Sign("◌", "unsure", WARNING, 3)
USER = Sign("◐", "user", WARNING + STRONG, 4)
ROOT = Sign("●", "root", DANGER + STRONG, 5)
DOWN = Sign("✖", "down", DANGER + STRONG, 6)
SCAN = Sign("?", "scan", WARNING, 2)
EXPLOIT = Sign("!", "exploit", DANGER + STRONG, 4)
ISOLATED = Sign("⊘", "isolated", Style(color="blue", bold=True), 2)
BLOCKED = Sign("#", "blocked", ISOLATED.style, 2)
NO_MARK = Sign("", "", PLAIN)

ACCESS_SIGNS = {Access.NONE: CLEAN, Access.USER: USER, Access.PRIVILEGED: ROOT}
BELIEF_SIGNS = {Belief.NO: CLEAN, Belief.UNKNOWN: UNKNOWN, Belief.USER: USER, Belief.PRIVILEGED: ROOT}
ACTIVITY_SIGNS = {Activity.SCAN: SCAN, Activity.EXPLOIT: EXPLOIT}
UNTOUCHED = Sighting(Activity.NONE, Belief.NO, isolated=False, patch=0.0)

# The least room between two subnets, and the room after a host's name for its chance.
MIN_GUTTER = 3
CHANCE_WIDTH = 3


class Node(NamedTuple):
    """A host as it is drawn: its state before its name, a mark after it, and notes underneath."""

    state: Sign
    mark: Sign
    notes: tuple[str, ...]
    chance: float = 0  # the planner's chance that red is there

    @property
    def alarm(self) -> int:
        suspected = self.state != FOOTHOLD and self.chance >= 0.05
        return max(self.state.alarm, self.mark.alarm, UNKNOWN.alarm if suspected else 0)

    @property
    def is_alert(self) -> bool:
        return self.alarm >= SCAN.alarm

    @property
    def held(self) -> bool:
        return self.state in (USER, ROOT, DOWN)


class Column(NamedTuple):
    """Where a subnet is drawn."""

    x: int
    width: int
    rows: dict[int, int]  # the row of each host


class NetworkMap(Panel):
    """Draws the hosts as blue sees them, or as they truly are. What does not fit is folded away and counted."""

    class Clicked(Message):
        """Says that the operator clicked on a host."""

        def __init__(self, host: int) -> None:
            super().__init__()
            self.host = host

    def __init__(self, game: Game) -> None:
        super().__init__("network")
        self._names = game.host_names
        self._topology = game.topology
        self._all_subnets = arrange(game.topology)
        self._subnets: Subnets = {}  # without the hosts that are absent from this episode
        self._hosts: list[Node] = []
        self._chance_width = 0
        self._columns: list[Column] = []

    def on_click(self, event: events.Click) -> None:
        for column in self._columns:
            for host, y in column.rows.items():
                if event.y - 1 == y and column.x < event.x <= column.x + column.width + 1:
                    self.post_message(self.Clicked(host))

    def pan(self, across: int, down: int) -> None:
        """Move the map by subnets and by pages of hosts."""

    def follow(self) -> None:
        """Let the map follow the newest alert."""

    def update(self, frame: Frame | None, truth: bool, chances: Sequence[float] | None = None) -> None:
        """Show this frame. `chances` are the planner's for each host; pass an empty list while they are awaited."""
        sightings = frame.sightings if frame else [UNTOUCHED] * len(self._names)
        self._hosts = [
            self._node(host, seen, frame.truths[host] if frame and truth else None, chances[host] if chances else 0)
            for host, seen in enumerate(sightings)
        ]
        self._subnets = {
            subnet: present
            for subnet, hosts in self._all_subnets.items()
            if (present := [host for host in hosts if not sightings[host].absent])
        }
        self._chance_width = 0 if chances is None else CHANCE_WIDTH
        scanned = frame.history[-1].green_target if truth and frame and frame.history else None
        self.fill(partial(self._contents, truth, scanned))

    def _node(self, host: int, seen: Sighting, truth: Truth | None, chance: float) -> Node:
        state = _true_state(truth) if truth else BELIEF_SIGNS[seen.belief]
        mark = _mark(seen)
        notes = (
            mark.meaning,
            "" if state == CLEAN else state.meaning,
            f"patch {seen.patch:.0%}" if seen.patch else "",
            plural(seen.decoys, "decoy") if seen.decoys else "",
        )
        if host == self._topology.foothold:
            state = FOOTHOLD
        elif host == self._topology.critical and state == CLEAN:
            state = CRITICAL
        return Node(state, mark, tuple(filter(None, notes)), chance)

    def _contents(self, truth: bool, scanned: str | None, width: int, height: int) -> Contents:
        """Draw the panel. `scanned` is the host that green scanned in the step before, which only the truth shows."""
        if not self._subnets:
            return Contents("Network", [])
        legend = _legend(self._legend_signs(truth), width)[:2] if height >= 10 else []
        map_height = height - len(legend)
        shown, names = self._choose(width, map_height - 1)
        canvas = self._draw_map(shown, names, width, map_height)
        notes = []
        if folded := [hosts for subnet, hosts in self._subnets.items() if subnet not in shown]:
            alerts = sum(self._hosts[host].is_alert for hosts in folded for host in hosts)
            notes.append(f"{len(folded)} more subnets, {alerts} alerts")
        if self._chance_width:
            notes.append("numbers: % chance of red")
        if scanned:
            notes.append(f"green scanned {scanned}")
        footnote = first_that_fits(width - 2, *(" · ".join(notes[:count]) for count in (3, 2, 1)))
        view, other = ("the truth", "blue") if truth else ("blue's view", "truth")
        subtitle = first_that_fits(width - 11, f"{view} (v: {other})", view)
        return Contents("Network", canvas.lines() + legend, subtitle, footnote)

    def _legend_signs(self, truth: bool) -> list[Sign]:
        signs = [CLEAN, USER, ROOT, DOWN if truth else UNKNOWN, SCAN, EXPLOIT, ISOLATED]
        if self._topology.critical != NOTHING:
            signs.append(CRITICAL)
        if self._topology.foothold != NOTHING:
            signs.append(FOOTHOLD)
        return signs

    def _choose(self, width: int, rows: int) -> tuple[Subnets, tuple[str, ...]]:
        """Return the most alarming subnets and hosts that fit, and the names, whole or short, to draw them with."""

        def alarm(host: int) -> int:
            return self._hosts[host].alarm

        subnets: Subnets = {}
        for subnet, hosts in self._subnets.items():
            room = rows if len(hosts) <= rows else rows - 1  # The last row then counts the hosts that are left out.
            subnets[subnet] = _most_alarming(hosts, max(1, room), alarm)
        names = self._names
        if _span(subnets, names) + (3 + self._chance_width) * len(subnets) > width:
            names = short_names(names)
        if self._chance_width and _span(subnets, names) + self._chance_width * len(subnets) <= width:
            names = tuple(name + " " * self._chance_width for name in names)
        count = min(len(subnets), width // 8 + 1)
        while True:
            kept = _most_alarming(list(subnets), count, lambda subnet: max(map(alarm, subnets[subnet])))
            chosen = {subnet: subnets[subnet] for subnet in kept}
            if count == 1 or _span(chosen, names) <= width:
                return chosen, names
            count -= 1

    def _draw_map(self, shown: Subnets, names: tuple[str, ...], width: int, height: int) -> Canvas:
        canvas = Canvas(width, height)
        folded = {subnet: set(self._subnets[subnet]) - set(hosts) for subnet, hosts in shown.items()}
        tallest = max(map(len, shown.values()))
        if any(folded.values()):
            tallest += 1
        pitch = min(4, max(1, (height - 2) // max(1, tallest - 1)))  # the rows from one host to the next
        top = 1 + max(0, height - 2 - (tallest - 1) * pitch) // 2
        title_y = max(0, top - 2 if pitch > 2 else top - 1)
        gutter = MIN_GUTTER + min(8, max(0, width - _span(shown, names)) // len(shown))
        x = max(0, width - _span(shown, names, gutter)) // 2
        self._columns = []
        for subnet, hosts in shown.items():
            spare_places = tallest - len(hosts) - (1 if folded[subnet] else 0)
            rows = self._rows(hosts, top, pitch, spare_places)
            column = Column(x, _column_width(hosts, names), rows)
            room = min(column.width + gutter - 1, width - x)
            title = f"{subnet} · gated" if subnet in self._topology.gated else subnet
            canvas.write(x, title_y, first_that_fits(room, title, subnet), STRONG)
            for y in rows.values():
                canvas.wire((x, min(rows.values())), (x, y), (x + 1, y))
            if folded[subnet]:
                canvas.write(x, max(rows.values()) + pitch, *self._describe_folded(folded[subnet], room))
            self._columns.append(column)
            x += column.width + gutter
        for left, right in pairwise(self._columns):
            self._draw_links(canvas, names, left, right)
        for column in self._columns:
            room_for_notes = column.width - 1 if pitch > 1 else 0
            for host, y in column.rows.items():
                _draw_host(canvas, column.x + 1, y, self._hosts[host], names[host], room_for_notes)
        return canvas

    def _rows(self, hosts: list[int], top: int, pitch: int, spare_places: int) -> dict[int, int]:
        """Return a row for each host of the next subnet, slid down towards the hosts that lead to them."""
        rows = {host: top + pitch * place for place, host in enumerate(hosts)}
        before = self._columns[-1].rows if self._columns else {}
        links = self._topology.links
        pulls = [before[source] - rows[target] for source, target in links if source in before and target in rows]
        slide = max(0, min(round(fmean(pulls or [0])), pitch * spare_places))
        return {host: y + slide for host, y in rows.items()}

    def _describe_folded(self, hosts: set[int], room: int) -> tuple[str, Style]:
        count = f"+{len(hosts):,}"
        if alerts := sum(self._hosts[host].is_alert for host in hosts):
            return first_that_fits(room, f"{count}, {alerts}!"), WARNING
        return first_that_fits(room, f"{count} quiet", count), FAINT

    def _draw_links(self, canvas: Canvas, names: tuple[str, ...], left: Column, right: Column) -> None:
        """Draw the links between two neighbouring subnets. Those to the same host share a vertical lane."""
        links = [(source, target) for source, target in self._topology.links if source in left.rows]
        links = [(source, target) for source, target in links if target in right.rows]
        targets = list(dict.fromkeys(target for _, target in links))
        free = max(1, right.x - left.x - left.width - 1)
        first_lane = left.x + left.width + max(0, free - len(targets)) // 2
        for source, target in links:
            lane = first_lane + targets.index(target) % free
            start_x = left.x + len(names[source].rstrip()) + 3
            start_y, end_y = left.rows[source], right.rows[target]
            attacked = self._hosts[target].held or self._hosts[target].mark in (SCAN, EXPLOIT)
            in_use = self._hosts[source].held and attacked
            canvas.wire((start_x, start_y), (lane, start_y), (lane, end_y), (right.x, end_y), hot=in_use)


def _true_state(truth: Truth) -> Sign:
    return DOWN if truth.down else ACCESS_SIGNS[truth.access]


def _mark(seen: Sighting) -> Sign:
    if seen.isolated:
        return ISOLATED
    return ACTIVITY_SIGNS.get(seen.activity, BLOCKED if seen.blocks else NO_MARK)


def _draw_host(canvas: Canvas, x: int, y: int, node: Node, name: str, room_for_notes: int) -> None:
    name = name.rstrip()
    after_name = x + 2 + len(name)
    canvas.write(x, y, node.state.glyph, node.state.style)
    canvas.write(x + 2, y, name, node.state.style if node.held else PLAIN)
    if node.chance >= 0.005 and node.state != FOOTHOLD:
        style = DANGER + STRONG if node.chance >= 0.5 else WARNING
        canvas.write(after_name, y, f" {min(node.chance * 100, 99):.0f}", style)
    canvas.write(after_name, y, node.mark.glyph, node.mark.style)
    fewer_and_fewer = (" ".join(node.notes[:count]) for count in range(len(node.notes), -1, -1))
    canvas.write(x + 2, y + 1, first_that_fits(room_for_notes - 2, *fewer_and_fewer), FAINT)


def _column_width(hosts: list[int], names: tuple[str, ...]) -> int:
    """Return the width of a subnet: its bus, a glyph, a space, the longest name and a mark."""
    return max(len(names[host]) for host in hosts) + 4


def _span(subnets: Subnets, names: tuple[str, ...], gutter: int = MIN_GUTTER) -> int:
    """Return the width of these subnets side by side."""
    return sum(_column_width(hosts, names) + gutter for hosts in subnets.values()) - gutter


def _most_alarming(items: Sequence[T], count: int, alarm: Callable[[T], int]) -> list[T]:
    """Return the `count` most alarming items, in their original order."""
    kept = set(sorted(items, key=alarm, reverse=True)[:count])
    return [item for item in items if item in kept]


def _legend(signs: list[Sign], width: int) -> list[Line]:
    gap = "  " if width >= 44 else " "
    lines: list[Line] = [[]]
    for sign in signs:
        entry = [(sign.glyph, sign.style), (f" {sign.meaning}", FAINT)]
        if width_of(lines[-1] + entry) > width:
            lines.append([])
        lines[-1] += [*entry, (gap, PLAIN)]
    return lines
