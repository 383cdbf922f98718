"""The network map. Each subnet is a column of hosts, and links show how red can find its way inward."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from rich.style import Style
from textual import events
from textual.message import Message

from ...engine.games.status import Access, Activity, Belief
from ...engine.protocols import NOTHING, Game
from ...engine.store.records import Frame, Sighting, Truth
from ..text import DANGER, FAINT, PLAIN, STRONG, WARNING, Line, first_that_fits, plural, short_names, stands_for_waiting
from . import signs
from .canvas import Canvas
from .map_layout import BEFORE_NAME, Block, Layout, Network, Spot, lay_out
from .panel import Contents, Panel, padded
from .signs import Sign, key_lines
from .topology import Viewport, arrange, targets_of

ACCESS_SIGNS = {Access.NONE: signs.CLEAN, Access.USER: signs.USER, Access.PRIVILEGED: signs.ROOT}
BELIEF_SIGNS = {
    Belief.NO: signs.CLEAN,
    Belief.UNKNOWN: signs.UNKNOWN,
    Belief.USER: signs.USER,
    Belief.PRIVILEGED: signs.ROOT,
}
ACTIVITY_SIGNS = {Activity.SCAN: signs.SCAN, Activity.EXPLOIT: signs.EXPLOIT}
UNTOUCHED = Sighting(Activity.NONE, Belief.NO, isolated=False, patch=0.0)
TITLE = Style(bold=True, underline=True)
# The room after a host's mark for its chance.
CHANCE_WIDTH = 2
CHANCE = Sign("12", "% chance of red", WARNING)
LETTERED_LINKS = Sign(f"{signs.LINK_LABEL.glyph}ab", "links to hosts marked a, b", FAINT)
# A title that is wider than its subnet may start this far to the left of it.
OVERHANG = 3
# The key leaves the map at least this many rows.
LOWEST_MAP = 5


class Node(NamedTuple):
    """A host as it is drawn: its state before its name, a mark after it, and notes underneath."""

    state: Sign
    mark: Sign
    notes: tuple[str, ...]
    chance: float = 0  # the planner's chance that red is there

    @property
    def alarm(self) -> int:
        suspected = self.state is not signs.FOOTHOLD and self.chance >= 0.05
        return max(self.state.alarm, self.mark.alarm, signs.UNKNOWN.alarm if suspected else 0)

    @property
    def is_alert(self) -> bool:
        return self.alarm >= signs.SCAN.alarm

    @property
    def held(self) -> bool:
        return self.state in (signs.USER, signs.ROOT, signs.DOWN)


class AgentChosen(Message):
    """Says that the operator clicked on an agent in a map."""

    def __init__(self, agent: int) -> None:
        super().__init__()
        self.agent = agent


class NetworkMap(Panel):
    """Draws the hosts as blue sees them, or as they truly are.

    If they do not all fit, it follows the newest alert until the operator pans it. The critical server and the host
    that the teacher would act on are always in sight.
    """

    class Clicked(Message):
        """Says that the operator clicked on a host."""

        def __init__(self, host: int) -> None:
            super().__init__()
            self.host = host

    def __init__(self, game: Game) -> None:
        super().__init__("network")
        self._game = game
        self._all_subnets = arrange(game.topology)
        self._targets = targets_of(game.topology)
        self._network = Network({}, game.host_names, {})  # without the hosts that are absent from this episode
        self._hosts: list[Node] = []
        self._truth = False
        self._withheld = False
        self._advised = NOTHING
        self._scanned = NOTHING  # by green, in the step before
        self._episode = 0
        self._newest_alert = NOTHING
        self._following = True
        self._viewport = Viewport()
        self._drawn = Layout([], {}, [])

    def on_click(self, event: events.Click) -> None:
        for host, spot in self._drawn.spots.items():
            if event.y - 1 == spot.y and spot.x < event.x <= spot.x + BEFORE_NAME + len(spot.name) + 2:
                self.post_message(self.Clicked(host))

    def on_mouse_scroll_down(self, event: events.MouseEvent) -> None:
        self._turn_wheel(event, 1)

    def on_mouse_scroll_up(self, event: events.MouseEvent) -> None:
        self._turn_wheel(event, -1)

    def _turn_wheel(self, event: events.MouseEvent, direction: int) -> None:
        if self.pan(0, direction):
            event.stop()

    def pan(self, across: int, down: int) -> bool:
        """Move by subnets and by pages of hosts, and stop following alerts. Return False if all is in sight."""
        subnets, spots = self._network.subnets, self._drawn.spots
        if len(spots) == sum(map(len, subnets.values())):
            return False
        page, last = len(spots), 0
        for block in self._drawn.blocks:
            shown = sum(host in spots for host in subnets[block.subnet])
            if hidden := len(subnets[block.subnet]) - shown:
                page = min(page, max(1, shown - 2))  # Two rows may be held by pinned hosts.
                last = max(last, hidden)
        first_host = max(0, min(self._viewport.first_host + down * page, last))
        self._viewport = Viewport(max(0, self._viewport.first_subnet + across), first_host)
        self._following = False
        self.fill(self._contents)
        return True

    def follow(self) -> None:
        """Follow the newest alert again."""
        self._following = True
        self._viewport = Viewport()
        self.fill(self._contents)

    def update(self, frame: Frame | None, truth: bool, chances: Sequence[float] | None = None) -> None:
        """Show this frame. `chances` are the planner's for each host; pass an empty list while they are awaited."""
        names = self._game.host_names
        sightings = frame.sightings if frame else [UNTOUCHED] * len(names)
        truths = frame.truths if frame and truth else ()
        advice = frame.decision.advised if frame and frame.decision else None
        scanned = frame.history[-1].green_target if truths and frame and frame.history else None
        self._truth = bool(truths)
        self._withheld = bool(frame and frame.withheld)
        self._advised = NOTHING
        if advice is not None and not stands_for_waiting(self._game, advice):
            self._advised = self._game.actions[advice].host
        self._scanned = names.index(scanned) if scanned in names else NOTHING
        self._hosts = [
            self._node(host, seen, truths[host] if truths else None, chances[host] if chances else 0)
            for host, seen in enumerate(sightings)
        ]
        subnets = {
            subnet: present
            for subnet, hosts in self._all_subnets.items()
            if (present := [host for host in hosts if not sightings[host].absent])
        }
        targets = {source: [end for end in ends if not sightings[end].absent] for source, ends in self._targets.items()}
        self._network = Network(subnets, names, targets, 0 if chances is None else CHANCE_WIDTH)
        self._note_newest_alert(frame.position.episode if frame else 0, sightings)
        self.fill(self._contents)

    def _note_newest_alert(self, episode: int, sightings: Sequence[Sighting]) -> None:
        """Find the gravest thing that blue has just seen. After a quiet step, the alert before it stands."""
        if active := [host for host, seen in enumerate(sightings) if seen.activity]:
            self._newest_alert = max(active, key=lambda host: sightings[host].activity)
        elif episode != self._episode:
            gravest = max(range(len(self._hosts)), key=lambda host: self._hosts[host].alarm)
            self._newest_alert = gravest if self._hosts[gravest].is_alert else self._game.topology.foothold
        self._episode = episode

    def _node(self, host: int, seen: Sighting, truth: Truth | None, chance: float) -> Node:
        topology = self._game.topology
        state = _true_state(truth) if truth else BELIEF_SIGNS[seen.belief]
        if seen.off and state is not signs.DOWN:
            state = signs.OFF
        mark = _mark(seen, by_green=host == self._scanned)
        notes = (
            mark.meaning,
            "" if state is signs.CLEAN else state.meaning,
            f"patch {seen.patch:.0%}" if seen.patch else "",
            plural(seen.decoys, "decoy") if seen.decoys else "",
        )
        if host == topology.foothold:
            state = signs.FOOTHOLD
        elif host == topology.critical and state is signs.CLEAN:
            state = signs.CRITICAL
        elif host == topology.critical and mark is signs.NO_MARK:
            mark = signs.CRITICAL._replace(style=state.style)
        return Node(state, mark, tuple(filter(None, notes)), chance)

    def _contents(self, width: int, height: int) -> Contents:
        subnets = self._network.subnets
        if not subnets:
            return Contents("Network", [])
        self._aim()
        # The key keeps the same rows from step to step, so that the map holds still. It takes more only if it must.
        most_rows = max(0, height - LOWEST_MAP)
        key_rows = min(most_rows, height // 4, len(key_lines(signs.MAP_SIGNS, width)))
        canvas = self._draw_map(width, height - key_rows)
        if (needed := min(most_rows, len(self._key(width, key_rows)))) > key_rows:
            key_rows = needed
            canvas = self._draw_map(width, height - key_rows)
        first = list(subnets).index(self._drawn.blocks[0].subnet)
        self._viewport = self._viewport._replace(first_subnet=first)
        key = self._key(width, key_rows)[:key_rows]
        view, other = ("the truth", "blue") if self._truth else ("blue's view", "truth")
        subtitle = first_that_fits(width - 11, view if self._withheld else f"{view} (v: {other})", view)
        lines = padded(canvas.lines(), height - len(key)) + key
        return Contents("Network", lines, subtitle, self._footnote(width - 2))

    def _aim(self) -> None:
        """Tell the viewport which hosts matter at this step."""
        present = {host for hosts in self._network.subnets.values() for host in hosts}
        pinned = [host for host in dict.fromkeys((self._game.topology.critical, self._advised)) if host in present]
        self._viewport = Viewport(self._viewport.first_subnet, self._viewport.first_host, pinned)
        if self._following:
            alerts = [host for host, node in enumerate(self._hosts) if node.is_alert]
            alerts.sort(key=lambda host: -self._hosts[host].alarm)
            ahead = [end for host in (self._newest_alert, *alerts) for end in self._targets.get(host, ())]
            wanted = [self._newest_alert, *alerts, *ahead]
            self._viewport = self._viewport._replace(followed=self._newest_alert, wanted=wanted)

    def _draw_map(self, width: int, height: int) -> Canvas:
        network, viewport = self._network, self._viewport
        canvas = Canvas(width, height)
        must_show = [host for host in dict.fromkeys([*viewport.pinned, viewport.followed]) if host != NOTHING]
        layout = lay_out(network, viewport, width, height)
        if len(layout.blocks) < len(network.subnets) or not layout.spots.keys() >= set(must_show):
            layout = lay_out(network, viewport, width, max(1, height - 1))
            strays = [host for host in must_show if host not in layout.spots]
            layout.spots.update(self._line_up(strays, width, height - 1))
        self._drawn = layout
        for wire in layout.wires:
            canvas.wire(*wire.corners, net=wire.net, hot=self._is_hot(wire.source, wire.target))
        for _, band in groupby(layout.blocks, lambda block: block.y):
            self._draw_band(canvas, list(band), width)
        for host, spot in layout.spots.items():
            self._draw_host(canvas, host, spot)
        return canvas

    def _line_up(self, hosts: list[int], width: int, y: int) -> dict[int, Spot]:
        """Set out in one row the hosts that must be seen although their subnets are out of sight."""
        names, x = self._network.names, len("also ")
        around = BEFORE_NAME + self._network.spare + 2
        if x + sum(len(names[host]) + around for host in hosts) > width:
            names = short_names(names)
        spots: dict[int, Spot] = {}
        for host in hosts:
            spots[host] = Spot(x, y, names[host], letter="" if spots else "also ", label="", room=0)
            x += len(names[host]) + around
        return spots

    def _is_hot(self, source: int, target: int) -> bool:
        start, end = self._hosts[source], self._hosts[target]
        if signs.ISOLATED in (start.mark, end.mark):
            return False
        return start.held and (end.held or end.mark in (signs.SCAN, signs.EXPLOIT))

    def _draw_band(self, canvas: Canvas, blocks: list[Block], width: int) -> None:
        """Write the titles of some subnets that stand side by side, and count their hosts that are out of sight."""
        title_end = column_end = width
        for place, block in reversed(list(enumerate(blocks))):
            subnet = block.subnet
            earliest = max(0, blocks[place - 1].x - OVERHANG) + len(blocks[place - 1].subnet) + 1 if place else 0
            x = min(block.x, max(title_end - len(subnet), block.x - OVERHANG, earliest))
            title = f"{subnet}, gated" if subnet in self._game.topology.gated else subnet
            room = title_end - x
            title = first_that_fits(room, title, subnet).ljust(min(room, block.width))
            canvas.write(x, block.y, title, STRONG if block.ruled else TITLE)
            if block.ruled:
                canvas.write(x, block.y + 1, "▔" * len(title), FAINT)
            if hidden := [host for host in self._network.subnets[subnet] if host not in self._drawn.spots]:
                count, room = f"+{len(hidden):,}", column_end - block.x
                if alerts := sum(self._hosts[host].is_alert for host in hidden):
                    text = first_that_fits(room, f"{count}, {plural(alerts, 'alert')}", count)
                    canvas.write(block.x, block.foot, text, WARNING + STRONG)
                else:
                    canvas.write(block.x, block.foot, first_that_fits(room, f"{count} quiet", count), FAINT)
            title_end = x - 1
            column_end = block.x - 1

    def _draw_host(self, canvas: Canvas, host: int, spot: Spot) -> None:
        node, write = self._hosts[host], partial(canvas.write, y=spot.y)
        name_x = spot.x + BEFORE_NAME
        after_name = name_x + len(spot.name)
        calm = node.state.alarm < signs.UNKNOWN.alarm
        write(x=spot.x - len(spot.letter), text=spot.letter, style=FAINT)
        write(x=spot.x, text=f"{node.state.glyph} ", style=node.state.style)
        write(x=name_x, text=spot.name, style=PLAIN if calm else node.state.style)
        if host == self._advised:
            write(x=spot.x + 1, text=signs.ADVISED.glyph, style=signs.ADVISED.style)
        if node.chance >= 0.005 and node.state is not signs.FOOTHOLD:
            style = DANGER + STRONG if node.chance >= 0.5 else WARNING
            write(x=after_name, text=f" {min(node.chance * 100, 99):.0f}", style=style)
        write(x=after_name, text=node.mark.glyph, style=node.mark.style)
        if spot.label:
            hot = any(self._is_hot(host, end) for end in self._targets[host])
            write(x=after_name + 1 + self._network.spare, text=spot.label, style=DANGER + STRONG if hot else FAINT)
        if spot.room and node.notes:
            fewer_and_fewer = (" ".join(node.notes[:count]) for count in range(len(node.notes), -1, -1))
            canvas.write(name_x, spot.y + 1, first_that_fits(spot.room, *fewer_and_fewer), FAINT)

    def _key(self, width: int, rows: int) -> list[Line]:
        """Return the key to the signs in sight. If it is too long, it leaves out the two that speak for themselves."""
        layout = self._drawn
        glyphs = {sign.glyph for host in layout.spots for sign in (self._hosts[host].state, self._hosts[host].mark)}
        glyphs.update(spot.label[:1] for spot in layout.spots.values())
        for wire in layout.wires:
            glyphs.add((signs.HOT_LINK if self._is_hot(wire.source, wire.target) else signs.LINK).glyph)
        if self._advised in layout.spots:
            glyphs.add(signs.ADVISED.glyph)
        in_sight = [sign for sign in signs.MAP_SIGNS if sign.glyph in glyphs]
        if layout.lettered and signs.LINK_LABEL in in_sight:
            in_sight[in_sight.index(signs.LINK_LABEL)] = LETTERED_LINKS
        if self._network.spare:
            in_sight.append(CHANCE)
        for obvious in (signs.LINK, signs.CLEAN):
            if len(key_lines(in_sight, width)) > rows and obvious in in_sight:
                in_sight.remove(obvious)
        return key_lines(in_sight, width)

    def _footnote(self, width: int) -> str:
        """Say what is out of sight and how to reach it, and what green did."""
        subnets, layout = self._network.subnets, self._drawn
        green = f"green scanned {self._network.names[self._scanned]}" if self._scanned != NOTHING else ""
        if not green and self._game.has_green and not self._truth:
            scans = any(self._hosts[host].mark is signs.SCAN for host in layout.spots)
            green = "a scan may be green's" if scans else ""
        hidden = [host for hosts in subnets.values() for host in hosts if host not in layout.spots]
        if not hidden:
            return first_that_fits(width, green)
        keys = "HJKL pan" if self._following else "F follows"
        first = self._viewport.first_subnet
        place = f"{len(hidden):,} more hosts"
        if len(layout.blocks) < len(subnets):
            place = f"subnets {first + 1}-{first + len(layout.blocks)}/{len(subnets)}"
        alerts = sum(self._hosts[host].is_alert for host in hidden)
        unseen = f"{plural(alerts, 'alert')} hidden" if alerts else ""
        wordings = (place, unseen, keys, green), (place, unseen, keys), (unseen or place, keys), (keys,)
        return first_that_fits(width, *(" · ".join(filter(None, parts)) for parts in wordings))


def _true_state(truth: Truth) -> Sign:
    return signs.DOWN if truth.down else ACCESS_SIGNS[truth.access]


def _mark(seen: Sighting, by_green: bool) -> Sign:
    if seen.isolated:
        return signs.ISOLATED
    if by_green and seen.activity != Activity.EXPLOIT:
        return signs.GREEN
    return ACTIVITY_SIGNS.get(seen.activity, signs.BLOCKED if seen.blocks else signs.NO_MARK)
