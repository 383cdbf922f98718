"""An episode as hosts by time: what was true, and what blue saw and did."""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np
from textual import events
from textual.message import Message

from ...engine.protocols import NOTHING, Game
from ...engine.store.losses import Loss
from ...engine.store.review import Episode
from ..text import AGENT, FAINT, PLAIN, STRONG, first_that_fits, plural, short_names
from .action_codes import LETTERS, NO_MOVE, move_letters
from .canvas import Canvas
from .panel import Contents, Panel, padded
from .signs import (
    COST,
    DEGRADED,
    DOWN,
    EXPLOIT,
    GREEN,
    ISOLATED,
    LOST,
    QUIET,
    ROOT,
    SCAN,
    UNKNOWN,
    USER,
    Sign,
    key_lines,
)
from .strip_grid import Grid, Levels
from .swarm_scene import FLAGGED, PROCESS, RED, SHELL

MOVE = AGENT + STRONG
BUSY = Sign("-", "busy", MOVE, "blue is still at its last action")
IDLE = Sign(NO_MOVE, "", FAINT)
GONE = Sign(" ", "", PLAIN)
# These run from the mildest to the gravest. Where several steps share a column, the gravest is drawn.
TRUE_SIGNS = (QUIET, GREEN, USER, ROOT, DOWN)
SEEN_SIGNS = (QUIET, SCAN, UNKNOWN, USER, ROOT, ISOLATED, EXPLOIT)
COST_SIGNS = (QUIET, *(COST._replace(glyph=block) for block in "▁▂▃▄▅▆▇█"))
# The index of the sign for each value of the log's columns.
ACCESSES = np.array([TRUE_SIGNS.index(sign) for sign in (QUIET, USER, ROOT)])
ACTIVITIES = np.array([SEEN_SIGNS.index(sign) for sign in (QUIET, SCAN, EXPLOIT)])
BELIEFS = np.array([SEEN_SIGNS.index(sign) for sign in (QUIET, UNKNOWN, USER, ROOT)])
ISOLATION = np.array([SEEN_SIGNS.index(sign) for sign in (QUIET, ISOLATED)])
# Besides its hosts, each grid has a heading, a ruler, and a row of costs or of moves.
GRID_ROWS = 3
GAP = 2
WIDEST_STEP = 6
EVICTIONS = ("Remove", "Restore")


class Palette(NamedTuple):
    """A game's signs for the two grids, with the level in `seen` for each activity and each belief."""

    truth: tuple[Sign, ...]
    seen: tuple[Sign, ...]
    activities: Levels
    beliefs: Levels

    @property
    def signs(self) -> list[Sign]:
        return [sign for sign in dict.fromkeys((*self.truth, *self.seen)) if sign is not GREEN]


HOSTS = Palette(TRUE_SIGNS, SEEN_SIGNS, ACTIVITIES, BELIEFS)
DRONES = Palette((QUIET, GREEN, SHELL, RED), (QUIET, FLAGGED, PROCESS, RED), np.arange(3), np.array([0, 0, 2, 3]))


class _Marks(NamedTuple):
    """An episode as indices of signs: `[steps, hosts]` for the first three, and `[steps]` for the next two."""

    truth: Levels
    seen: Levels
    acted: Levels
    moves: Levels
    costs: Levels
    hosts: list[int]  # those that are present, with the most telling first
    eventful: int  # on how many of them red had access or blue acted


class _Plan(NamedTuple):
    """How the two grids share the panel."""

    stacked: bool
    hosts: list[int]
    names: tuple[str, ...]
    left: int  # where the first grid starts
    room: int  # the width that each grid may take
    steps_each: int  # how many steps share a column


class EpisodeStrip(Panel):
    """Draws the truth and blue's view, with a row for each host. Blue's moves are letters in their hosts' rows."""

    class Clicked(Message):
        """Says that the operator clicked on a step."""

        def __init__(self, step: int) -> None:
            super().__init__()
            self.step = step

    def __init__(self, game: Game) -> None:
        super().__init__("strip")
        self._game = game
        self.palette = DRONES if self._game.is_swarm else HOSTS
        letters = move_letters(action.family for action in game.actions)
        if (idle := game.actions[game.idle_action]).host == NOTHING:
            letters[idle.family] = NO_MOVE
        order = list(dict.fromkeys([*LETTERS.values(), *letters.values()]))
        self.move_signs = [
            Sign(letter, meaning, MOVE, f"blue played {meaning}")
            for letter in order
            if letter != NO_MOVE
            and (meaning := " or ".join(name.lower() for name in letters if letters[name] == letter))
        ]
        if any(action.duration > 1 for action in game.actions):
            self.move_signs.insert(0, BUSY)
        self._moves = (GONE, IDLE, *self.move_signs)
        level_of = {sign.glyph: level for level, sign in enumerate(self._moves)}
        self._move_levels = {family: level_of[letter] for family, letter in letters.items()}
        self._marks: _Marks | None = None
        self._title = self._subtitle = self._whose = ""
        self._loss: Loss | None = None
        self._cursor = 1
        self._zoomed = False
        self._steps_at: dict[int, int] = {}  # the step at each column, as last drawn
        self._width = 0

    def on_click(self, event: events.Click) -> None:
        if step := self._steps_at.get(event.x - (self.size.width - self._width) // 2):
            self.post_message(self.Clicked(step))

    def update(self, episode: Episode, red: str, agent: int, loss: Loss | None) -> None:
        """Take an episode against this attacker, with one agent's moves. It is drawn when its cursor is set."""
        agents = self._game.agents
        self._title = f"Episode {episode.number}"
        self._subtitle = f"against {red}"
        whose = "moves" if self._game.defenders is None else "hosts and moves"
        self._whose = f"the {whose} are those of {agents[agent]}" if len(agents) > 1 else ""
        if self._game.is_swarm:
            self._whose = f"blue is {self._game.host_names[agent]}"
        self._loss = loss
        self._marks = self._mark(episode, agent) if len(episode.access) else None

    def point_at(self, step: int) -> None:
        self._cursor = step
        self.fill(self._contents)

    def zoom(self, zoomed: bool) -> None:
        """Give each step a column of its own and scroll with the cursor, or else fit the whole episode."""
        self._zoomed = zoomed
        self.fill(self._contents)

    def _mark(self, episode: Episode, agent: int) -> _Marks:
        game, steps = self._game, len(episode.access)
        number_of = game.host_numbers
        truth = np.where(episode.down, TRUE_SIGNS.index(DOWN), ACCESSES[episode.access])
        for outcome in max(episode.outcomes, key=len):
            if (host := number_of.get(outcome.green_target or "")) is not None:
                truth[outcome.step - 1, host] = max(truth[outcome.step - 1, host], TRUE_SIGNS.index(GREEN))
        levels = self.palette.activities[episode.activity], self.palette.beliefs[episode.belief]
        seen = np.maximum.reduce([*levels, ISOLATION[episode.isolated]])
        acted, moves = np.zeros_like(seen), np.zeros(steps, np.int64)
        for outcome in episode.outcomes[agent]:
            if game.loses_agents and not outcome.acting:
                continue
            action = game.actions[outcome.action]
            level = self._move_levels[action.family]
            moves[outcome.step - 1] = self._moves.index(BUSY) if BUSY in self._moves and not outcome.acting else level
            if action.host != NOTHING and self._moves[level] is not IDLE:
                acted[outcome.step - 1, action.host] = moves[outcome.step - 1]
        if self._game.is_swarm:  # Any drone may retake any other, so the grid has the whole team's Retakes.
            acted = self._retakes(episode)
        spent = np.array([sum(sum(causes.values()) for causes in costs.values()) for costs in episode.step_costs])
        costs = np.ceil(np.maximum(spent, 0) / max(spent.max(), 1e-9) * (len(COST_SIGNS) - 1)).astype(np.int64)

        # If not all hosts fit, those on which red came or went are kept, and then those on which most happened.
        fought_over = np.ptp(episode.access, axis=0) > 0
        interest = fought_over * 8 * steps + (2 * (acted > 0) + (episode.access > 0) + (seen > 0)).sum(axis=0)
        own = game.hosts_of(agent) & (episode.absent[0] == 0)
        hosts = [host for host in np.argsort(-interest, kind="stable").tolist() if own[host]]
        if self._loss and (lost := number_of.get(self._loss.host)) in hosts:
            hosts.insert(0, hosts.pop(hosts.index(lost)))
        # A swarm tries to retake nearly every drone at some time, so that is no event.
        eventful = int((own & (fought_over if self._game.is_swarm else fought_over | acted.any(axis=0))).sum())
        return _Marks(truth, seen, acted, moves, costs, hosts, eventful)

    def _retakes(self, episode: Episode) -> Levels:
        acted = np.zeros(episode.access.shape, np.int64)
        for outcome in chain.from_iterable(episode.outcomes):
            if outcome.acting and (action := self._game.actions[outcome.action]).kind == "Retake":
                acted[outcome.step - 1, action.host] = self._move_levels[action.family]
        return acted

    def _plan(self, marks: _Marks, width: int, height: int) -> _Plan:
        """Put the grids side by side or one above the other: whichever shows more of what happened, in finer steps."""
        plans = []
        # The host that blue acted on at the cursor is in sight, whatever else is left out.
        ranked = list(dict.fromkeys([*marks.hosts[:1], *np.flatnonzero(marks.acted[self._cursor - 1]), *marks.hosts]))
        for stacked in (True, False):
            rows = (height - 1) // 2 - GRID_ROWS if stacked else height - GRID_ROWS - 1
            hosts = sorted(map(int, ranked[: max(1, rows)]))
            for names in (self._game.host_names, short_names(self._game.host_names)):
                left = 1 + max([4, *(len(names[host]) for host in marks.hosts)])
                room = max(1, width - left if stacked else (width - left - GAP) // 2)
                plans.append(_Plan(stacked, hosts, names, left, room, math.ceil(len(marks.moves) / room)))

        def merit(plan: _Plan) -> tuple[int, ...]:
            return min(len(plan.hosts), marks.eventful), -plan.steps_each, len(plan.hosts)

        return max(plans, key=merit)

    def _contents(self, width: int, height: int) -> Contents:
        self._width = width
        self._steps_at = {}
        if (marks := self._marks) is None:
            return Contents(self._title, [[("No step of this episode was played.", FAINT)]], self._subtitle)
        key = key_lines(self._signs_in(marks), width)[: max(0, height - 2 * GRID_ROWS)]
        plan = self._plan(marks, width, height - len(key))
        steps = len(marks.moves)
        first, end, each = 0, steps, plan.steps_each
        if self._zoomed and each > 1:
            first = max(0, min(self._cursor - 1 - plan.room // 2, steps - plan.room))
            end, each = first + plan.room, 1
        columns = [range(start, min(start + each, end)) for start in range(first, end, each)]
        cell = max(1, min(WIDEST_STEP, plan.room // len(columns)))

        canvas = Canvas(width, height - len(key))
        foot = 2 + len(plan.hosts)
        truth = Grid(canvas, (plan.left, 0), columns, cell, self._cursor)
        corner = (plan.left, foot + 2) if plan.stacked else (plan.left + plan.room + GAP, 0)
        view = Grid(canvas, corner, columns, cell, self._cursor)
        for grid, heading in (
            (truth, "the truth"),
            (view, "the team's view" if self._game.is_swarm else "blue's view"),
        ):
            canvas.write(grid.x, grid.y, heading, STRONG)
            canvas.write(0, grid.y + 1, "step", FAINT)
            grid.ruler(self._loss.step if self._loss else None)
            for row, host in enumerate(plan.hosts, 2):
                lost = self._loss is not None and self._game.host_names[host] == self._loss.host
                canvas.write(0, grid.y + row, plan.names[host], LOST.style if lost else PLAIN)
            self._steps_at |= grid.steps_at()
        seen, acted = marks.seen, marks.acted
        if each > 1 and self._game.is_swarm:  # Flags are so common that they would fill every column.
            seen, acted = seen * (seen != self.palette.seen.index(FLAGGED)), np.zeros_like(acted)
        if each > 1 and self._game.defenders is not None:  # A team's routine would hide all that it saw.
            acted = acted * np.isin(acted, [self._move_levels.get(family, 0) for family in EVICTIONS])
        for row, host in enumerate(plan.hosts, 2):
            truth.row(row, marks.truth[:, host], self.palette.truth)
            view.row(row, seen[:, host], self.palette.seen)
            view.overlay(row, acted[:, host], self._moves)
        moves_row = foot if plan.stacked else foot + 1
        canvas.write(0, foot, "cost", FAINT)
        truth.row(foot, marks.costs, COST_SIGNS, solid=True)
        canvas.write(0, view.y + moves_row, "blue", FAINT)
        view.row(moves_row, marks.moves, self._moves)

        notes = [self._whose]
        if each > 1:
            notes.append(f"{each} steps a column")
        if hidden := len(marks.hosts) - len(plan.hosts):
            notes.append(f"{plural(hidden, f'quieter {self._game.wording.host}')} not shown")
        wordings = [notes, [*notes[:-1], f"{hidden} hidden"], [*notes[1:-1], f"{hidden} hidden"]] if hidden else [notes]
        if self._game.is_swarm:  # All the drones have the same rows, so nothing else tells whose moves are shown.
            del wordings[2:]
        wordings += [notes[:2], notes[:1]]
        footnote = first_that_fits(width - 2, *(" · ".join(filter(None, parts)) for parts in wordings))
        return Contents(self._title, padded(canvas.lines(), height - len(key)) + key, self._subtitle, footnote)

    def _signs_in(self, marks: _Marks) -> list[Sign]:
        """Return the signs that this episode uses."""
        rows = [(marks.truth, self.palette.truth), (marks.seen, self.palette.seen)]
        rows += [(marks.moves, self._moves), (marks.acted, self._moves)]
        used = [signs[level] for levels, signs in rows for level in np.unique(levels).tolist()]
        if self._game.defenders is not None:  # The zones' map has another word for it.
            used = [DEGRADED if sign is DOWN else sign for sign in used]
        if self._loss:
            used.append(LOST)
        return [sign for sign in dict.fromkeys(used) if sign.meaning]
