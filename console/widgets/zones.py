"""The map of a game whose agents share the hosts out. Each subnet is a row: its hosts, its firewall and its job."""

from collections.abc import Collection, Sequence
from functools import partial
from itertools import groupby, product
from typing import NamedTuple

from rich.style import Style
from textual import events

from ...engine.games.status import Activity
from ...engine.protocols import NOTHING, Game
from ...engine.store.records import Frame
from ..text import AGENT, FAINT, PLAIN, STRONG, TEACHER, Line, first_that_fits, width_of
from . import signs
from .jobs import Task, advice_line, job_line
from .narration import ALERT_STYLES
from .network import ACCESS_SIGNS, ACTIVITY_SIGNS, BELIEF_SIGNS, AgentChosen, NetworkMap
from .panel import Contents, Panel, fitted, padded
from .red_moves import FAILED, UNDER_WAY, WORKED, deeds, deeds_line, within_subnet
from .signs import NO_MARK, Sign, key_lines

# In a terminal of so many rows the map has a key, and then two lines for each zone.
KEYED_ROWS, TALL_ROWS = 30, 44
GAP = "  "
NARROWEST_JOB, WIDEST_JOB = 24, 40
SELECTED = AGENT + Style(reverse=True, bold=True)
# Where a host has one character, these stand in for the signs that would go before it.
LEAD_STYLES = {signs.ADVISED: TEACHER + Style(reverse=True), signs.AT_WORK: Style(underline=True)}
# By whether a subnet is blocked, and whether the policy says that it should be.
FIREWALL = dict(zip(((False, False), (True, True), (False, True), (True, False)), signs.FIREWALL_SIGNS, strict=True))


class Cell(NamedTuple):
    """A host as it is drawn, from left to right."""

    lead: Sign
    state: Sign
    mark: Sign
    decoys: Sign


class Columns(NamedTuple):
    """The width of a host, of a subnet in the firewall, and of the job. One that is left out has none."""

    host: int
    source: int
    job: int


class ZoneMap(Panel):
    """Draws the zones as blue sees them or as they truly are, with what each agent is doing. All of it is in sight."""

    def __init__(self, game: Game) -> None:
        super().__init__("network")
        self._game = game
        subnets = game.topology.subnets
        linked = {game.subnet_of[game.host_names[host]] for link in game.topology.links for host in link}
        self._defender = {subnet: game.defender_of(subnet) for subnet in subnets}
        # The zones come in their agents' order, and then any other subnet that red can come from.
        shown = [subnet for subnet in subnets if self._defender[subnet] != NOTHING or subnet in linked]
        self._zones = sorted(shown, key=lambda subnet: self._defender[subnet] % (len(game.agents) + 1))
        self._margin = len(f"{len(game.agents) - 1} {max(self._zones, key=len)} ") + 1
        # Slots of a kind, such as the servers, stand together.
        longest = max(subnets.values(), key=len)
        names = [within_subnet(game, game.host_names[host]) for host in longest]
        self._kinds = [list(kind) for _, kind in groupby(names, lambda name: name.rstrip("0123456789"))]
        self._frame: Frame | None = None
        self._truth = False
        self._in_sight: set[Sign] = set()
        self._hosts_at: dict[tuple[int, int], int] = {}
        self._zones_at: dict[int, str] = {}
        self._width = 0
        self.answered: Collection[int] = ()  # the agents for which the operator has decided the step on screen

    def rows_wanted(self, terminal_rows: int) -> int:
        """Return the height of the panel, with its border, in a terminal of this height."""
        if terminal_rows >= TALL_ROWS:
            return 2 * len(self._zones) + 5
        return len(self._zones) + (4 if terminal_rows >= KEYED_ROWS else 3)

    def on_click(self, event: events.Click) -> None:
        x, y = event.x - (self.size.width - self._width) // 2, event.y - 1
        if (host := self._hosts_at.get((x, y))) is not None:
            self.post_message(NetworkMap.Clicked(host))
        elif (agent := self._defender.get(self._zones_at.get(y, ""), NOTHING)) != NOTHING:
            self.post_message(AgentChosen(agent))

    def update(self, frame: Frame | None, truth: bool) -> None:
        self._frame, self._truth = frame, truth and bool(frame and frame.truths)
        self.fill(self._contents)

    def _columns(self, width: int) -> Columns:
        """Give the hosts and the firewall as much room as the job leaves. The firewall is the first to go."""
        sources = len(self._game.topology.subnets) if self._game.mission else 0
        for host, source in ((4, 4), (4, 3), (3, 3), (2, 3), (1, 3), (1, 0)):
            job = width - self._hosts_end(host) - len(GAP) - (source * sources + 1 if source and sources else 0)
            if job >= NARROWEST_JOB:
                return Columns(host, source if sources else 0, min(job, WIDEST_JOB))
        return Columns(1, 0, job if job >= NARROWEST_JOB // 2 else 0)

    def _hosts_end(self, cell: int) -> int:
        return self._margin + sum(cell * len(kind) + 1 for kind in self._kinds) - 1

    def _contents(self, width: int, height: int) -> Contents:
        if (frame := self._frame) is None:
            return Contents("Zones", [[("The zones will be shown here.", FAINT)]])
        self._width, self._in_sight, self._hosts_at, self._zones_at = width, set(), {}, {}
        columns, tall = self._columns(width), height >= 2 * len(self._zones) + 3
        lines = self._headings(columns, tall)
        job_zones = self._job_zones(frame)
        for zone in self._zones:
            self._zones_at |= dict.fromkeys(range(len(lines), len(lines) + (2 if tall else 1)), zone)
            lines += self._zone_lines(frame, zone, zone in job_zones, columns, len(lines), tall)
        order = *signs.ZONE_HOST_SIGNS, *signs.FIREWALL_SIGNS[1:], WORKED, FAILED, UNDER_WAY
        key = [sign for sign in order if sign in self._in_sight]
        footnote = self._about_firewall(frame, width - 2)
        if height > len(lines):
            if len(key_lines(key, width)) > height - len(lines):
                key = [sign for sign in key if sign is not signs.CLEAN]
            rows = key_lines(key, width)[: height - len(lines)]
            lines = padded(lines, height - len(rows)) + rows
        else:
            footnote = _key_in_words(key, width - 2)
        return Contents("Zones", lines, self._subtitle(frame, width - 10), footnote)

    def _subtitle(self, frame: Frame, width: int) -> str:
        mission = self._game.mission
        phases = (f"phase {frame.phase}, {mission.phases[frame.phase]}", f"phase {frame.phase}") if mission else ("",)
        view, other = ("the truth", "blue") if self._truth else ("blue's view", "truth")
        views = (view,) if frame.withheld else (f"{view} (v: {other})", view)
        scores = ("",) if frame.withheld else (f"true raw return {frame.raw_return + frame.reward:.0f}", "")
        wordings = (
            " · ".join(filter(None, (phase, view, score))) for phase, score, view in product(phases, scores, views)
        )
        return first_that_fits(width, *wordings)

    def _about_firewall(self, frame: Frame, width: int) -> str:
        """Count where the firewall departs from the policy, and the blocks that stop the users' work."""
        if (mission := self._game.mission) is None:
            return ""
        subnets = list(self._game.topology.subnets)
        blocks = [(subnets.index(zone), subnets.index(source)) for zone, source in frame.firewall]
        advised = sum(bool(mission.policy[frame.phase][block]) for block in blocks)
        costly = sum(bool(mission.traffic[frame.phase][block]) for block in blocks)
        parts = [f"firewall: {advised} of the {mission.policy[frame.phase].sum()} blocks that the policy advises"]
        if len(blocks) > advised:
            parts.append(f"{len(blocks) - advised} against it")
        if costly:
            parts.append(f"{costly} in the way of users")
        return first_that_fits(width, ", ".join(parts), "")

    def _shows_red(self, tall: bool) -> bool:
        """Return whether red's moves take the firewall's place, as they must where a zone has only one line."""
        return self._truth and not tall

    def _headings(self, columns: Columns, tall: bool) -> list[Line]:
        subnets, cell = self._game.topology.subnets, columns.host
        if cell > 2:
            kinds = ["".join(f" {name[0]}{name[-1]}".ljust(cell) for name in kind) for kind in self._kinds]
        else:
            kinds = [
                kind[0][0].ljust(cell) + "".join(name[-1].ljust(cell) for name in kind[1:]) for kind in self._kinds
            ]
        names = (name[: columns.source - 1] if columns.source > 3 else _initials(name) for name in subnets)
        middle = "".join(name.ljust(columns.source) for name in names) if columns.source else ""
        if middle and self._shows_red(tall):
            middle = "red, in the last step".ljust(len(middle))
        left = ("" if tall else "  zone").ljust(self._margin) + " ".join(kinds) + GAP
        lines: list[Line] = [
            [(f"{left}{middle}{' ' if middle else ''}{'  job' if columns.job and not tall else ''}", FAINT)]
        ]
        if tall:
            titles = [f" {kind[0].rstrip('0123456789').lower()}s".ljust(cell * len(kind)) for kind in self._kinds]
            above = "agent".ljust(self._margin) + " ".join(titles)
            firewall = first_that_fits(len(middle), "firewall, by source").ljust(len(middle) + 1) if middle else ""
            lines.insert(0, [(f"{above.ljust(len(left))}{firewall}{'  job' if columns.job else ''}", STRONG)])
        return lines

    def _job_zones(self, frame: Frame) -> set[str]:
        """Return the zones beside which the jobs stand: that of the job's host, or else the agent's first."""
        game, zones = self._game, set()
        for agent, turn in enumerate(frame.team):
            task = Task.of(game, turn)
            own = [zone for zone in self._zones if self._defender[zone] == agent]
            host = game.actions[task.action].host if task else NOTHING
            zones.update([zone for zone in own if host in game.topology.subnets[zone]] or own[:1])
        return zones

    def _zone_lines(self, frame: Frame, zone: str, has_job: bool, columns: Columns, y: int, tall: bool) -> list[Line]:
        game, agent = self._game, self._defender[zone]
        hosts_end = self._hosts_end(columns.host) + len(GAP)
        middle = columns.source * len(game.topology.subnets)
        job_start = hosts_end + (middle + 1 if middle else 0)
        label = f" {' ' if agent == NOTHING else agent} {zone}".ljust(self._margin - 1)
        style = SELECTED if agent == frame.agent else FAINT if agent == NOTHING else STRONG
        first: Line = [(label, style), (" ", PLAIN)]
        if agent == NOTHING and not self._truth:
            wordings = "Nobody defends it, and blue cannot see into it.", "out of blue's sight"
            first.append((first_that_fits(self._width - self._margin, *wordings), FAINT))
            return [first, []] if tall else [first]
        first = fitted([*first, *self._hosts(frame, zone, columns.host, y)], hosts_end)
        if middle and self._shows_red(tall):
            first += self._news(frame, zone, middle)
        elif middle and agent != NOTHING:
            first += self._firewall(frame, zone, columns.source)
        lines = [first]
        if tall:
            lines.append([(" " * (self._margin + 1), PLAIN), *self._news(frame, zone, job_start - self._margin - 3)])
        if agent == NOTHING:
            beside: list[Line] = [[(first_that_fits(columns.job, "  nobody defends it", ""), FAINT)], []]
        elif has_job and columns.job:
            turn = frame.team[agent]
            job = job_line(game, turn, agent in self.answered, zone, columns.job)
            beside = [job, advice_line(game, turn, zone, columns.job)]
        else:
            return lines
        return [fitted(line, job_start) + more for line, more in zip(lines, beside, strict=False)]

    def _hosts(self, frame: Frame, zone: str, cell: int, y: int) -> Line:
        game, turn = self._game, frame.team[self._defender[zone]]
        leads = {}
        if turn.job:
            leads[game.actions[turn.job.action].host] = signs.AT_WORK
        if frame.decision and frame.decision.advised is not None:
            leads[game.actions[frame.decision.advised].host] = signs.ADVISED
        line: Line = []
        hosts, x = iter(game.topology.subnets[zone]), self._margin
        for kind in self._kinds:
            for _, host in zip(kind, hosts, strict=False):
                if frame.sightings[host].absent:
                    line.append((" " * cell, PLAIN))
                else:
                    line += self._draw_cell(self._cell(frame, host, leads.get(host, NO_MARK)), cell)
                    self._hosts_at |= {(x + offset, y): host for offset in range(cell)}
                x += cell
            line.append((" ", PLAIN))
            x += 1
        return line

    def _cell(self, frame: Frame, host: int, lead: Sign) -> Cell:
        seen = frame.sightings[host]
        state, mark = BELIEF_SIGNS[seen.belief], ACTIVITY_SIGNS.get(seen.activity, NO_MARK)
        if self._truth:
            state = ACCESS_SIGNS[frame.truths[host].access]
            if frame.history and self._game.host_names[host] in frame.history[-1].phished:
                mark = signs.PHISHED
            elif frame.truths[host].down:
                mark = signs.DEGRADED
        return Cell(
            lead, state, mark, signs.DECOYS._replace(glyph=str(min(seen.decoys, 9))) if seen.decoys else NO_MARK
        )

    def _draw_cell(self, cell: Cell, width: int) -> Line:
        """Draw as many of a host's signs as there is room for, and keep the gravest."""
        lead, state, mark, decoys = cell
        if width == 1:
            only = mark if mark.glyph and mark.alarm >= state.alarm else state
            shown = [signs.GUARDED if only is signs.CLEAN and decoys.glyph else only]
        else:
            shown = [state, mark if mark.glyph else decoys]
            if width > 2:
                shown = [lead, *shown, decoys if mark.glyph else NO_MARK][:width]
        self._in_sight.update(signs.DECOYS if sign is decoys and sign.glyph else sign for sign in shown)
        line: Line = [(sign.glyph or " ", sign.style) for sign in shown]
        if width <= 2 and lead.glyph:
            line[0] = line[0][0], line[0][1] + LEAD_STYLES[lead]
        return line

    def _firewall(self, frame: Frame, zone: str, width: int) -> Line:
        subnets, mission = list(self._game.topology.subnets), self._game.mission
        assert mission
        line: Line = []
        for source, advised in zip(subnets, mission.policy[frame.phase, subnets.index(zone)].tolist(), strict=True):
            sign = NO_MARK if source == zone else FIREWALL[(zone, source) in frame.firewall, advised]
            self._in_sight.add(sign)
            line.append((f"{' ' if width > 3 else ''}{sign.glyph}".ljust(width), sign.style))
        return line

    def _news(self, frame: Frame, zone: str, width: int) -> Line:
        """Say what happened in a zone in the step before: red's moves, or else what blue saw of them."""
        game = self._game
        own_name = partial(within_subnet, game)
        if self._truth:
            if not frame.history:
                return []
            listed = deeds(frame.history[-1], lambda target: game.subnet_of.get(target, target) == zone, under_way=True)
            self._in_sight.update(deed.sign for deed in listed)
            return deeds_line(listed, width, own_name)
        line: Line = []
        for activity in (Activity.EXPLOIT, Activity.SCAN):
            hosts = (host for host in game.topology.subnets[zone] if frame.sightings[host].activity == activity)
            if names := ", ".join(own_name(game.host_names[host]) for host in hosts):
                line.append((f"{activity.name.lower()} {names}{GAP}", ALERT_STYLES[activity]))
        return line if width_of(line) <= width else line[:1]


def _initials(subnet: str) -> str:
    return subnet[0] + subnet[-1]


def _key_in_words(key: Sequence[Sign], width: int) -> str:
    """Return a key for the panel's border. If it is too long, the signs that most nearly speak for themselves go."""
    obvious = signs.CLEAN, WORKED, FAILED, signs.SHUT, signs.SCAN, signs.EXPLOIT, signs.UNKNOWN
    shorter = ([sign for sign in key if sign not in obvious[:count]] for count in range(len(obvious) + 1))
    return first_that_fits(width, *("  ".join(f"{sign.glyph} {sign.meaning}" for sign in kept) for kept in shorter))


def zone_signs(game: Game) -> tuple[Sign, ...]:
    """Return all the signs that a game's zones can show."""
    firewall: tuple[Sign, ...] = ()
    if game.mission:
        first, *others = game.topology.subnets
        headings = ", ".join(f"{_initials(name)} is {name}" for name in others)
        about = f"heads the firewall's column for connections from {first}; {headings}"
        firewall = Sign(_initials(first), "source", FAINT, about), *signs.FIREWALL_SIGNS
    return *signs.ZONE_HOST_SIGNS, *firewall, signs.TO_MOVE, signs.ANSWERED, signs.JOB_DONE, UNDER_WAY
