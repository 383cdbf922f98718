"""An episode as hosts by time: what was true, and what blue saw and did."""

import math
from functools import partial

import numpy as np

from ...engine.protocols import NOTHING, Game
from ...engine.store.records import Outcome
from ...engine.store.review import Episode
from ..text import AGENT, FAINT, PLAIN, Line, short_names, width_of
from .action_codes import LETTERS, NO_MOVE, move_letters
from .canvas import Canvas
from .panel import Contents, Panel
from .signs import DOWN, EXPLOIT, ISOLATED, ROOT, SCAN, UNKNOWN, USER, Sign

HEADING_WIDTH = 20
QUIET = Sign("·", "", FAINT)
BUSY = "-"
# These run from the mildest to the gravest. Where several steps share a column, the gravest is drawn.
TRUE_SIGNS = (QUIET, USER, ROOT, DOWN)
SEEN_SIGNS = (QUIET, SCAN, UNKNOWN, USER, ROOT, ISOLATED, EXPLOIT)
# The index in `SEEN_SIGNS` for each value of blue's three columns.
ACTIVITIES = np.array([SEEN_SIGNS.index(sign) for sign in (QUIET, SCAN, EXPLOIT)])
BELIEFS = np.array([SEEN_SIGNS.index(sign) for sign in (QUIET, UNKNOWN, USER, ROOT)])
ISOLATION = np.array([SEEN_SIGNS.index(sign) for sign in (QUIET, ISOLATED)])

SIGNS_LEGEND = """
Truth        ◐ user  ● root  ✖ service down
Blue's view  ? scan  ! exploit  ◌ unsure  ◐ user  ● root  ⊘ isolated"""
USUAL_MOVES_LEGEND = """R restore  I isolate  r remove  a analyse  d decoy  p patch
             u unisolate or unblock  b block"""


class EpisodeStrip(Panel):
    """Draws the truth beside blue's view, with a row for each host, and one agent's moves as letters underneath."""

    def __init__(self, game: Game) -> None:
        super().__init__("strip")
        self._game = game
        self._letters = move_letters(action.family for action in game.actions)
        if (idle := game.actions[game.idle_action]).host == NOTHING:
            self._letters[idle.family] = NO_MOVE
        # Where several steps share a column, the move that comes last in this order is drawn.
        self._precedence = list(dict.fromkeys([" ", NO_MOVE, BUSY, *LETTERS.values(), *self._letters.values()]))
        self.legend = f"{SIGNS_LEGEND}\nBlue's move  {self._moves_legend()}"

    def _moves_legend(self) -> str:
        takes_time = any(action.duration > 1 for action in self._game.actions)
        if self._letters.items() <= LETTERS.items() and not takes_time:
            return USUAL_MOVES_LEGEND
        entries = [f"{letter} {family.lower()}" for family, letter in self._letters.items() if letter != NO_MOVE]
        if takes_time:
            entries.append(f"{BUSY} busy")
        return "  ".join(entries)

    def update(self, episode: Episode, red: str, agent: int) -> None:
        """Show an episode against this attacker, with one agent's moves. Hosts that were absent are left out."""
        self.fill(partial(self._contents, episode, red, agent))

    def _contents(self, episode: Episode, red: str, agent: int, width: int, height: int) -> Contents:
        agents = self._game.agents
        footnote = f"the moves are those of {agents[agent]}" if len(agents) > 1 else ""
        lines = self._lines(episode, agent, width, height)
        return Contents(f"Episode {episode.number}", lines, f"against {red}", footnote)

    def _lines(self, episode: Episode, agent: int, width: int, height: int) -> list[Line]:
        if not (steps := len(episode.access)):
            return [[("No step of this episode was played.", FAINT)]]
        truth = np.where(episode.down, TRUE_SIGNS.index(DOWN), episode.access).astype(int)
        seen = np.maximum.reduce([ACTIVITIES[episode.activity], BELIEFS[episode.belief], ISOLATION[episode.isolated]])
        # If not all hosts fit, those whose true state changed most are kept, and then those on which most happened.
        interest = np.ptp(truth, axis=0) * steps + (truth + (seen > 0)).sum(axis=0)
        present = [host for host in np.argsort(-interest, kind="stable").tolist() if not episode.absent[0, host]]
        hosts = sorted(present[: max(1, height - 2)])
        names = self._game.host_names
        if max(map(len, names)) + 2 * max(steps, HEADING_WIDTH) + 3 > width:
            names = short_names(names)

        truth_x = max([5, *(len(names[host]) + 1 for host in hosts)])
        steps_per_column = math.ceil(steps / max(1, (width - truth_x - 2) // 2))
        starts = np.arange(0, steps, steps_per_column)
        seen_x = truth_x + max(len(starts), HEADING_WIDTH) + 2
        canvas = Canvas(width, len(hosts) + 2)
        canvas.write(truth_x, 0, f"truth, {steps_per_column} steps each" if steps_per_column > 1 else "truth", PLAIN)
        canvas.write(seen_x, 0, "blue's view", PLAIN)
        for y, host in enumerate(hosts, 1):
            canvas.write(0, y, names[host], FAINT)
            for left, levels, signs in ((truth_x, truth, TRUE_SIGNS), (seen_x, seen, SEEN_SIGNS)):
                for x, level in enumerate(np.maximum.reduceat(levels[:, host], starts).tolist()):
                    canvas.write(left + x, y, signs[level].glyph, signs[level].style)
        moves = self._moves(episode.outcomes[agent]).ljust(steps)
        gravest = (max(moves[start : start + steps_per_column], key=self._precedence.index) for start in starts)
        canvas.write(0, len(hosts) + 1, "blue", FAINT)
        canvas.write(seen_x, len(hosts) + 1, "".join(gravest), AGENT)

        lines = canvas.lines()
        legend: list[Line] = [[(line, FAINT)] for line in self.legend.splitlines()]
        if len(lines) + len(legend) <= height and max(map(width_of, legend)) <= width:
            lines += legend
        return lines

    def _moves(self, moves: list[Outcome]) -> str:
        """Return a letter for each step, up to the one at which the agent left the game."""
        actions = self._game.actions
        return "".join(self._letters[actions[move.action].family] if move.acting else BUSY for move in moves)
