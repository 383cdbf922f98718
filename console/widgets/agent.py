"""The agent's probabilities, before and after the teacher's mask."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from rich.style import Style

from ...engine.config.players import kind_of
from ...engine.protocols import NOTHING, Game
from ...engine.store.records import Decision, Frame, Outline, RunHeader
from ..playhead import Job
from ..text import (
    AGENT,
    FAINT,
    PLAIN,
    STRONG,
    TEACHER,
    Line,
    action_labels,
    bar,
    first_that_fits,
    percent,
    plural,
    short_names,
)
from .action_codes import grid_codes
from .panel import Contents, Panel, padded, paragraph
from .tree import tree_lines

SHADES = "·░▒▓█"
# The probabilities above which each shade after the first is used.
SHADE_FLOORS = (0.01, 0.05, 0.2, 0.5)


def likeliest(probabilities: NDArray[np.float32], count: int) -> list[int]:
    """Return up to `count` actions, the likeliest first, and none whose probability is zero."""
    return [int(action) for action in np.argsort(-probabilities, kind="stable")[:count] if probabilities[action] > 0]


class AgentPanel(Panel):
    """Shows the agent's likeliest actions and, under them, its whole policy as a grid or its behaviour tree."""

    def __init__(self, game: Game) -> None:
        super().__init__("agent", AGENT)
        self._game = game
        # Each action that has a host adds to one cell of the grid.
        self._targeted = np.flatnonzero(game.action_hosts != NOTHING)
        families = [game.actions[action].family for action in self._targeted.tolist()]
        self._codes = grid_codes(families)
        column_of = {family: column for column, family in enumerate(self._codes)}
        self._cells = game.action_hosts[self._targeted], np.array([column_of[family] for family in families], np.int64)

    def update(self, header: RunHeader, frame: Frame | None, job: Job | None) -> None:
        tree = header.tree if kind_of(header.spec.agent) == "tree" else None
        self.fill(partial(self._contents, frame, job, tree))

    def _contents(
        self, frame: Frame | None, job: Job | None, tree: Outline | None, width: int, height: int
    ) -> Contents:
        if frame is None:
            return Contents("Agent", paragraph("No step yet.", width, FAINT))
        agents = len(self._game.agents)
        title = f"Agent {frame.agent + 1}/{agents}" if agents > 1 else "Agent"
        if (decision := frame.decision) is None:
            return Contents(title, self._without_decision(frame, job, width))
        listed = 2 if tree else min(10, max(4, height - self._game.hosts - 4, height // 3))
        gap = 1 if height > 14 else 0
        lines = padded(self._list(decision, listed, width), 1 + listed + gap)
        if tree:
            lines += tree_lines(tree, decision.tree_path or "", width, height - len(lines))
        else:
            lines += self._grid(frame, decision, width, height - len(lines) - 1)
        marks = ("▸ its pick  ◆ teacher's", "▸ pick  ◆ advice") if decision.advised is not None else ("▸ its pick",)
        value = "" if decision.value is None else f"value {decision.value:.1f}"
        return Contents(title, lines, value, first_that_fits(width - 2, *marks))

    def _without_decision(self, frame: Frame, job: Job | None, width: int) -> list[Line]:
        game = self._game
        if frame.over and frame.withheld:
            return paragraph("The episode is over. Its return is withheld until the run ends.", width, FAINT)
        if frame.over:
            note = f"The episode is over, with a raw return of {frame.raw_return:.1f}."
            if game.measure == "normalised":
                normalised = game.normalise(np.array(frame.raw_return), frame.position.step - 1)
                note += f" Normalised, that is {normalised:.1f}."
            return paragraph(note, width, FAINT)
        name = game.agents[frame.agent]
        if job is None:
            return paragraph(f"{name} is out of the game.", width, FAINT)
        return [
            *paragraph(f"{name} is busy with", width),
            *paragraph(game.action_names[job.action], width, STRONG),
            *paragraph(f"{plural(job.steps_left, 'step')} left, counting this one.", width, FAINT),
        ]

    def _list(self, decision: Decision, count: int, width: int) -> list[Line]:
        """List the likeliest actions under a heading. The agent's pick and the teacher's advice are always there."""
        own, masked = decision.agent, decision.masked
        marked = [action for action in (decision.proposed, decision.advised) if action is not None]
        actions = list(dict.fromkeys(marked + likeliest(own, count)))[:count]
        actions.sort(key=lambda action: -own[action])
        room = width - (6 if masked is None else 11)
        label_width = min(room, max(14, min(24, room - 9)))
        bar_width = room - label_width - 1
        heading = " own" if masked is None else " own mask"
        lines: list[Line] = [[(heading.rjust(width), FAINT)]]
        for action, label in zip(actions, action_labels(self._game, actions, label_width), strict=True):
            line = [
                _mark(action, decision),
                (label.ljust(label_width), STRONG if action == decision.proposed else PLAIN),
                (f" {bar(own[action], bar_width)}" if bar_width >= 0 else "", AGENT),
                (f" {percent(own[action])}", PLAIN),
            ]
            if masked is not None:
                line.append((f" {percent(masked[action])}", TEACHER))
            lines.append(line)
        return lines

    def _grid(self, frame: Frame, decision: Decision, width: int, rows: int) -> list[Line]:
        """Draw the whole policy, with the likeliest hosts that fit down and the families of actions across."""
        columns = len(self._codes)
        if rows < 2 or not columns:
            return []
        grid = np.zeros((self._game.hosts, columns), np.float32)
        np.add.at(grid, self._cells, decision.agent[self._targeted])
        likeliest_first = np.argsort(-grid.sum(axis=1), kind="stable").tolist()
        in_reach = self._hosts_in_reach(frame, decision)
        if not (hosts := sorted([host for host in likeliest_first if host in in_reach][:rows])):
            return []
        names = self._game.host_names
        if max(len(names[host]) for host in hosts) + 4 * columns > width:
            names = short_names(names)
        margin = max(map(len, names))
        cell_width = min(5, max(2, (width - margin) // columns))
        lines: list[Line] = [[(" " * margin + "".join(code.rjust(cell_width) for code in self._codes.values()), FAINT)]]
        for host in hosts:
            cells = [_shaded(shade, cell_width) for shade in np.searchsorted(SHADE_FLOORS, grid[host]).tolist()]
            lines.append([(names[host].ljust(margin), FAINT), *cells])
        return lines

    def _hosts_in_reach(self, frame: Frame, decision: Decision) -> set[int]:
        """Return the hosts that are in this episode, and on which the agent may act."""
        hosts = {host for host, seen in enumerate(frame.sightings) if not seen.absent}
        if decision.allowed is not None:
            hosts &= set(self._game.action_hosts[decision.allowed].tolist())
        return hosts


def _mark(action: int, decision: Decision) -> tuple[str, Style]:
    if action == decision.advised:
        return "◈" if action == decision.proposed else "◆", TEACHER
    return "▸" if action == decision.proposed else " ", AGENT


def _shaded(shade: int, width: int) -> tuple[str, Style]:
    if shade == 0:
        return SHADES[0].rjust(width), FAINT
    return (SHADES[shade] * min(2, width - 1)).rjust(width), AGENT
