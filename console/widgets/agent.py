"""What the agent would play, on its own and under its teacher's mask, and what is played."""

from collections import Counter
from functools import partial

import numpy as np
from numpy.typing import NDArray
from rich.style import Style

from ...engine.config.players import kind_of
from ...engine.config.spec import RunSpec
from ...engine.protocols import NOTHING, Game
from ...engine.store.recall import family_of
from ...engine.store.records import Decision, Frame, RunHeader
from ..playhead import Playhead
from ..text import (
    AGENT,
    FAINT,
    OPERATOR,
    PLAIN,
    STRONG,
    TEACHER,
    Line,
    absence,
    action_labels,
    bar,
    first_that_fits,
    percent,
    plural,
    short_names,
)
from .action_codes import PURPOSES, SWARM_PURPOSES, grid_codes
from .panel import Contents, Panel, padded, paragraph
from .signs import Sign, key_lines
from .tree import tree_lines

PLAYED = Sign("▶", "played", STRONG, "played, or next to be played")
PICK = Sign("◇", "its pick", AGENT, "the agent's own pick")
ADVICE = Sign("◆", "advice", TEACHER, "the teacher's advice")
BOTH = Sign("◈", "both", TEACHER, "the pick is the advice")
SHADES = (
    Sign("·", "under 1%", FAINT),
    Sign("░", "1%", AGENT),
    Sign("▒", "5%", AGENT),
    Sign("▓", "20%", AGENT),
    Sign("█", "50%", AGENT),
)
# The probabilities above which each shade after the first is used.
SHADE_FLOORS = (0.01, 0.05, 0.2, 0.5)
CHOOSER_STYLES = {"agent": AGENT, "teacher": TEACHER, "operator": OPERATOR}
HIGHLIGHT = Style(reverse=True, bold=True)
# A policy is flat if it has this many actions open, and none is this many times as likely as it is by chance.
FLAT_ACTIONS, FLAT_RATIO = 10, 2
FEWEST_GRID_HOSTS = 3
EXPLORING = "It draws its pick at random, to explore."
NO_PROBABILITIES = "Your learner gave no probabilities."
ONLY_UNTRAINED = "Only episode 1 is logged, before training. Lower log.steps_every to keep more."


def is_flat(decision: Decision) -> bool:
    """Return whether the agent finds all its actions about as likely, so that a list of them would say nothing."""
    open_actions = np.count_nonzero(decision.agent)
    return bool(open_actions >= FLAT_ACTIONS and decision.agent.max() * open_actions < FLAT_RATIO)


def is_plain(decision: Decision) -> bool:
    """Return whether a policy is flat, or else gives one action all its weight, so that there is little to draw."""
    return is_flat(decision) or bool(np.count_nonzero(decision.agent) == 1)


def explores(spec: RunSpec, decision: Decision) -> bool:
    """Return whether a learner that has the move drew an action other than its likeliest."""
    learns = spec.learns or spec.external is not None
    return learns and not decision.teacher_leads and bool(decision.agent[decision.proposed] < decision.agent.max())


def likeliest(probabilities: NDArray[np.float32], count: int) -> list[int]:
    """Return up to `count` actions, the likeliest first, and none whose probability is zero."""
    return [int(action) for action in np.argsort(-probabilities, kind="stable")[:count] if probabilities[action] > 0]


class AgentPanel(Panel):
    """Shows the agent's likeliest actions and, under them, its whole policy as a grid or its behaviour tree."""

    def __init__(self, game: Game) -> None:
        super().__init__("agent", AGENT)
        self._game = game
        self._only_untrained = False
        # Each action that does something to a host adds to one cell of the grid.
        self._targeted = np.setdiff1d(np.flatnonzero(game.action_hosts != NOTHING), [game.idle_action])
        families = [game.actions[action].family for action in self._targeted.tolist()]
        self._codes = grid_codes(families)
        column_of = {family: column for column, family in enumerate(self._codes)}
        self._cells = game.action_hosts[self._targeted], np.array([column_of[family] for family in families], np.int64)

    def update(self, playhead: Playhead) -> None:
        self._only_untrained = playhead.shows_only_untrained
        self.fill(partial(self._contents, playhead.reader.header, playhead.frame, playhead.handover))

    def _contents(
        self, header: RunHeader, frame: Frame | None, handover: int | None, width: int, height: int
    ) -> Contents:
        if frame is None:
            return Contents("Agent", _with_notes(_plan(header, handover, width), [self._purposes(width)], height))
        agents = len(self._game.agents)
        title = f"Agent {frame.agent + 1}/{agents}" if agents > 1 else "Agent"
        if self._game.defenders is not None or frame.swarm:  # The map lists these agents by their numbers.
            title = f"Agent {frame.agent}"
        if frame.over:
            return Contents(title, _with_notes(self._tally(frame, width), [self._purposes(width)], height))
        if (decision := frame.decision) is None:
            return Contents(title, self._without_decision(frame, width, height))
        if header.tree and kind_of(header.spec.agent) == "tree":
            lines = padded(self._list(frame, decision, 2, width), 4 if height > 14 else 3)
            lines += tree_lines(header.tree, decision.tree_path or "", width, height - len(lines))
        elif header.spec.external and not header.spec.external.gives_probabilities:
            played = paragraph(f"{PLAYED.glyph} {self._game.action_names[decision.proposed]}", width, AGENT + STRONG)
            lines = _with_notes(played, [paragraph(NO_PROBABILITIES, width, FAINT), self._purposes(width)], height)
        elif is_plain(decision):
            lines = self._list(frame, decision, 0, width)
            notes = [self._purposes(width)]
            if self._only_untrained:
                notes.insert(0, paragraph(ONLY_UNTRAINED, width))
            elif is_flat(decision):
                notes.insert(0, _plan(header, handover, width) if header.spec.learns else [])
                notes.insert(0, _about_flat_policy(header, decision, width))
            lines = _with_notes(lines, notes, height)
        else:
            count = min(8, max(4, height - self._game.hosts - 8))
            grid = self._grid(frame, decision, width, height - count - 3)
            note = paragraph(EXPLORING, width, AGENT) if explores(header.spec, decision) else []
            lines = self._list(frame, decision, max(1, (count if grid else height - 4) - len(note)), width) + note
            lines = padded(lines, count + 3) + grid if grid else lines
        signs = [PLAYED if frame.outcome else PLAYED._replace(meaning="next"), PICK]
        if decision.advised is not None:
            signs.append(BOTH if decision.advised == decision.proposed else ADVICE)
        footnote = "  ".join(f"{sign.glyph} {sign.meaning}" for sign in signs)
        if len(footnote) > width - 2:
            key = key_lines(signs, width)
            lines = padded(lines, height - len(key))[: height - len(key)] + key
            footnote = ""
        value = ""
        if decision.value is not None and not is_flat(decision):
            value = first_that_fits(width - len(title) - 5, f"its critic's value {decision.value:.1f}", "")
        return Contents(title, lines, value, footnote)

    def _purposes(self, width: int) -> list[Line]:
        """Say what each family of actions does to a host, as far as that is known."""
        known = {family: PURPOSES[family] for family in self._codes if family in PURPOSES}
        if self._game.is_swarm:
            known = SWARM_PURPOSES
        margin = max(map(len, known), default=0) + 1
        lines: list[Line] = [
            [(("" if row else family).ljust(margin), PLAIN), *line]
            for family in known
            for row, line in enumerate(paragraph(known[family], max(1, width - margin), FAINT))
        ]
        return [[(f"What blue can do to a {self._game.wording.host}", STRONG)], *lines] if lines else []

    def _without_decision(self, frame: Frame, width: int, height: int) -> list[Line]:
        game = self._game
        name = game.agents[frame.agent]
        if (job := frame.team[frame.agent].job) is None:
            return paragraph(f"{name} is {absence(game)}.", width, FAINT)
        left = f"{plural(job.steps_left, 'step')} left"
        lines = [
            *paragraph(f"{name} is busy with", width),
            *paragraph(game.action_names[job.action], width, STRONG),
            *paragraph(first_that_fits(width, f"{left}, counting this one.", f"{left}."), width, FAINT),
        ]
        heading = [(f"Its choice at step {job.outcome.step}", FAINT + STRONG)]
        _, *chosen = self._list(frame._replace(outcome=job.outcome), job.decision, min(8, max(1, height - 6)), width)
        return _with_notes(lines, [[heading, *chosen[: max(1, height - len(lines) - 2)]]], height)

    def _tally(self, frame: Frame, width: int) -> list[Line]:
        """Count what was played in an episode that is over, by family."""
        counts = Counter(family_of(self._game, move.action) for move in frame.history if move.acting)
        if not counts:
            return paragraph("The episode is over.", width, FAINT)
        whole = len(frame.history) == frame.position.step - 1
        span = "this episode" if whole else f"the last {len(frame.history)} steps"
        margin = max(map(len, counts)) + 1
        lines = paragraph(f"Played in {span}", width, FAINT)
        for family, count in counts.most_common():
            share = bar(count / counts.total(), max(0, width - margin - 3))
            lines.append([(family.ljust(margin), PLAIN), (share, AGENT), (f"{count:>3}", PLAIN)])
        return lines

    def _list(self, frame: Frame, decision: Decision, count: int, width: int) -> list[Line]:
        """List up to `count` likely actions under a heading. What is played, picked or advised is always there."""
        own = decision.agent
        played = frame.outcome.action if frame.outcome else decision.due
        marked = {action for action in (played, decision.proposed, decision.advised) if action is not None}
        likely = [action for action in likeliest(own, count) if own[action] >= SHADE_FLOORS[0] and action not in marked]
        actions = sorted([*marked, *likely[: max(0, count - len(marked))]], key=lambda action: (-own[action], action))
        masked = decision.masked if width >= 31 else None
        gap = " " if width >= 32 else ""
        room = width - len(gap) - (7 if masked is None else 15)
        label_width = min(room, max(15, min(22, room - 7)) if count else room)
        bar_width = room - label_width - 1
        heading = "probability" if decision.masked is None else "on its own"
        lines: list[Line] = [[((heading if masked is None else f"{heading}  guided").rjust(width), FAINT)]]
        for action, label in zip(actions, action_labels(self._game, actions, label_width), strict=True):
            colour = CHOOSER_STYLES[_chooser(frame, decision)]
            line = [
                (PLAYED.glyph if action == played else " ", colour + STRONG),
                _mark(action, decision),
                (gap, PLAIN),
                (label.ljust(label_width), colour + HIGHLIGHT if action == played else PLAIN),
                (f" {bar(own[action], bar_width)}" if bar_width >= 0 else "", AGENT),
                (f" {percent(own[action])}", PLAIN),
            ]
            if masked is not None:
                line.append((f"    {percent(masked[action])}", TEACHER))
            lines.append(line)
        if count and (rest := float(1 - own[actions].sum())) >= SHADE_FLOORS[0]:
            others = plural(int(np.count_nonzero(own)) - int(np.count_nonzero(own[actions])), "other")
            lines.append([(f"  {gap}{others.ljust(room)} {percent(rest)}", FAINT)])
        return lines

    def _grid(self, frame: Frame, decision: Decision, width: int, height: int) -> list[Line]:
        """Draw the whole policy with its key, with the likeliest hosts that fit down and the families across."""
        families = [Sign(code, family.lower(), PLAIN) for family, code in self._codes.items()]
        key = key_lines(families, width) + key_lines(SHADES, width)
        rows = height - len(key) - 2
        columns = len(self._codes)
        if rows < min(FEWEST_GRID_HOSTS, self._game.hosts) or not columns:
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
        return lines + key

    def _hosts_in_reach(self, frame: Frame, decision: Decision) -> set[int]:
        """Return the hosts that are in this episode, and on which the agent may act."""
        hosts = {host for host, seen in enumerate(frame.sightings) if not seen.absent}
        if decision.allowed is not None:
            hosts &= set(self._game.action_hosts[decision.allowed].tolist())
        return hosts


def _with_notes(lines: list[Line], notes: list[list[Line]], height: int) -> list[Line]:
    """Add each note that fits whole, after a blank line."""
    for note in notes:
        if note and len(lines) + len(note) < height:
            lines = [*lines, [], *note]
    return lines


def _chooser(frame: Frame, decision: Decision) -> str:
    if frame.outcome:
        return frame.outcome.chosen_by
    return "agent" if decision.due == decision.proposed else "teacher"


def _mark(action: int, decision: Decision) -> tuple[str, Style]:
    if action == decision.advised:
        return BOTH.glyph if action == decision.proposed else ADVICE.glyph, TEACHER
    return PICK.glyph if action == decision.proposed else " ", AGENT


def _shaded(shade: int, width: int) -> tuple[str, Style]:
    sign = SHADES[shade]
    return (sign.glyph * (min(2, width - 1) if shade else 1)).rjust(width), sign.style


def _about_flat_policy(header: RunHeader, decision: Decision, width: int) -> list[Line]:
    odds = f"{np.count_nonzero(decision.agent):,} actions are about as likely"
    return paragraph(f"It knows nothing yet: all {odds}." if header.spec.learns else f"All {odds}.", width)


def _plan(header: RunHeader, handover: int | None, width: int) -> list[Line]:
    """Say how the agent is going to learn."""
    spec = header.spec
    if not spec.learns:
        return paragraph("No step yet.", width, FAINT)
    alone = f"improves by trial and error ({spec.agent.upper()})"
    if handover is None:
        guided = ", with its teacher's guidance" if spec.techniques else ""
        return paragraph(f"It {alone}{guided}.", width, FAINT)
    return [
        *paragraph(f"For {plural(handover, 'episode')} it learns from its teacher.", width, FAINT),
        *paragraph(f"Then it plays alone, and {alone}.", width, FAINT),
    ]
