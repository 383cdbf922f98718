"""The episode so far: blue's move, who chose it, what blue then saw, and the truth of red's move and the reward."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from rich.style import Style

from ...engine.protocols import Game
from ...engine.store.recall import Seen
from ...engine.store.records import Frame, Outcome
from ..playhead import Playhead
from ..text import (
    DANGER,
    FAINT,
    OPERATOR,
    PLAIN,
    STRONG,
    Line,
    absence,
    action_labels,
    first_that_fits,
    short_names,
    spread,
)
from .agent import ADVICE, CHOOSER_STYLES, PICK
from .narration import ALERT_STYLES, SILENCE_STYLE
from .panel import Contents, Panel
from .red_moves import FAILED, WORKED, deeds, deeds_line
from .signs import NO_MARK, Sign

CURRENT = Sign("▸", "on screen", STRONG, "the step on screen")
STARRED = Sign("*", "you decided this step", OPERATOR, "you gave this step to the teacher or the agent")
UNFAMILIAR = Sign("≠", "unfamiliar", DANGER + STRONG, "the OOD detector found what followed unfamiliar")
# These say who chose a move, where there is no room for a word.
CHOOSER_SIGNS = {
    "teacher": ADVICE._replace(meaning="teacher"),
    "agent": PICK._replace(meaning="agent"),
    "operator": STARRED._replace(meaning="you"),
}


class Columns(NamedTuple):
    """The width of each column between the step and the reward. One that is left out has none."""

    blue: int
    chooser: int
    saw: int
    red: int


def _columns(width: int, withheld: bool) -> Columns:
    """Share out a line. Columns are dropped whole, so that no word has to be cut."""
    if withheld:
        blue = max(8, min(27, (width - 15) // 2))
        return Columns(blue, chooser=11, saw=max(0, width - blue - 16), red=0)
    room = width - 11
    if room >= 78:
        blue, saw = (27, 30) if room >= 105 else (22, 21)
        return Columns(blue, chooser=11, saw=saw, red=room - blue - saw - 11)
    if room >= 55:
        blue = min(27, room - 34)
        return Columns(blue, chooser=11, saw=0, red=room - blue - 11)
    if room >= 38:
        return Columns((room - 9) // 2, chooser=9, saw=0, red=room - 9 - (room - 9) // 2)
    blue = max(8, (room - 1) // 2)  # A glyph before it says who chose the move.
    return Columns(blue, chooser=0, saw=0, red=max(1, room - 1 - blue))


class Timeline(Panel):
    """Lists one agent's latest steps, down to the step on screen."""

    def __init__(self, game: Game) -> None:
        super().__init__("timeline")
        self._game = game
        self._moves = Moves(game)

    def update(self, playhead: Playhead) -> None:
        self._moves.threshold = playhead.reader.header.threshold
        self._moves.withheld = bool(playhead.frame and playhead.frame.withheld)
        self._moves.seen = playhead.seen
        self._moves.agent = playhead.agent
        self.fill(partial(self._contents, playhead.frame, playhead.answered))

    def _contents(self, frame: Frame | None, answered: bool, width: int, height: int) -> Contents:
        if frame is None:
            return Contents("Timeline", [[("Each step will be listed here.", FAINT)]])
        shown = list(frame.history[max(0, len(frame.history) - max(0, height - 2)) :])
        lines = [self._moves.heading(width)] if height > 1 else []
        lines += [self._moves.line(outcome, current=False, width=width) for outcome in shown]
        if frame.outcome:
            shown.append(frame.outcome)
            lines.append(self._moves.line(frame.outcome, current=True, width=width))
        else:
            step = "" if frame.over else frame.position.step
            lines.append(
                [(f"{CURRENT.glyph}{step:>3} ", STRONG), (_why_no_outcome(self._game, frame, answered), FAINT)]
            )
        subtitle = f"true raw return {frame.raw_return + frame.reward:.1f}"
        if frame.withheld:
            subtitle = first_that_fits(width - 13, "blind: red and the rewards are withheld", "blind")
        return Contents("Timeline", lines, subtitle, self._footnote(frame, shown, width))

    def _footnote(self, frame: Frame, shown: list[Outcome], width: int) -> str:
        notes = []
        if frame.history and (last := frame.history[-1]).familiarity is not None:
            verdict = "≠ unfamiliar" if self._moves.is_unfamiliar(last) else "familiar"
            notes.append(f"step {last.step} {verdict}: p {last.familiarity:.2g}")
        return footnote([*notes, *self._moves.key(shown, width)], width)


def footnote(notes: Sequence[str], width: int) -> str:
    """Join as many of the first notes as fit in the border of a panel."""
    return first_that_fits(width - 2, *("  ".join(notes[:count]) for count in range(max(1, len(notes)), 0, -1)))


def _why_no_outcome(game: Game, frame: Frame, answered: bool) -> str:
    if frame.over:
        return "the end"
    if answered:
        return "answered; waiting for other agents"
    return "not played yet" if frame.decision or frame.busy else absence(game)


def _is_starred(outcome: Outcome) -> bool:
    """Return whether the operator gave this step to the teacher or to the agent."""
    return outcome.acting and outcome.steered and outcome.chosen_by != "operator"


class Moves:
    """Writes what happened in a step as one line, in more or fewer columns as the width allows."""

    def __init__(self, game: Game) -> None:
        self._game = game
        self._short_names = dict(zip(game.host_names, short_names(game.host_names), strict=True))
        self.threshold: float | None = None  # the OOD detector's, if the run has one
        self.withheld = False
        self.agent = 0  # Of several attackers' moves, only those on this agent's hosts are listed.
        self.seen: Mapping[int, Seen] = {}

    def is_unfamiliar(self, outcome: Outcome) -> bool:
        return outcome.familiarity is not None and self.threshold is not None and outcome.familiarity <= self.threshold

    def key(self, shown: Sequence[Outcome], width: int) -> list[str]:
        """Explain the signs in the lines of these steps."""
        notes = []
        if not _columns(width, self.withheld).chooser:
            choosers = {"operator" if _is_starred(outcome) else outcome.chosen_by for outcome in shown}
            notes += [f"{sign.glyph} {sign.meaning}" for name, sign in CHOOSER_SIGNS.items() if name in choosers]
        elif any(map(_is_starred, shown)):
            notes.append(f"{STARRED.glyph} {STARRED.meaning}")
        if any(outcome.red_target or outcome.red_moves for outcome in shown):
            notes.append(f"{WORKED.glyph} {WORKED.meaning}  {FAILED.glyph} {FAILED.meaning}")
        return notes

    def heading(self, width: int) -> Line:
        wordings = (
            ("blue played", "blue"),
            ("chosen by", "chooser"),
            ("blue then saw", "saw"),
            ("red, in truth", "truth") if self._game.defenders is None else ("red here, in truth", "red here", "truth"),
        )
        columns = _columns(width, self.withheld)
        titles = (
            first_that_fits(room - 1, *choices).ljust(room)
            for room, choices in zip(columns, wordings, strict=True)
            if room
        )
        line: Line = [(f"step {'' if columns.chooser else ' '}{''.join(titles)}".rstrip(), FAINT)]
        return (
            line if self.withheld else spread(line, [("true reward" if columns.red >= 20 else "reward", FAINT)], width)
        )

    def line(self, outcome: Outcome, current: bool, width: int) -> Line:
        columns = _columns(width, self.withheld)
        chooser = outcome.chosen_by if outcome.acting else "busy"
        [blue] = action_labels(self._game, [outcome.action], columns.blue - 1)
        if self._game.loses_agents and not outcome.acting:
            chooser, blue = "", "lost"
        blue_style = PLAIN if outcome.acting and outcome.action != self._game.idle_action else FAINT
        chooser_style = CHOOSER_STYLES.get(chooser, blue_style)
        line = [
            (f"{CURRENT.glyph if current else ' '}{outcome.step:>3}", STRONG if current else FAINT),
            (UNFAMILIAR.glyph if self.is_unfamiliar(outcome) else " ", UNFAMILIAR.style),
            (blue.ljust(columns.blue), blue_style + STRONG if current else blue_style),
        ]
        if columns.chooser:
            who = chooser + STARRED.glyph if _is_starred(outcome) else chooser
            line.append((who.ljust(columns.chooser), chooser_style))
        else:
            sign = CHOOSER_SIGNS.get("operator" if _is_starred(outcome) else chooser, NO_MARK)
            line.insert(2, (sign.glyph or " ", sign.style))
        if columns.saw:
            saw, style = self._saw(outcome, columns.saw - 1)
            line.append((saw.ljust(columns.saw), style))
        if self.withheld:
            return line
        if outcome.red_moves or outcome.trojan:
            listed = deeds(
                outcome, lambda target: self._game.defenders is None or self._game.defender_of(target) == self.agent
            )
            line += deeds_line(listed, columns.red - 1, str, lambda name: self._short_names.get(name, name))
        else:
            line.append((self._red(outcome, columns.red), DANGER if outcome.red_success else FAINT))
        return spread(line, [(f"{outcome.reward:.1f}", PLAIN if outcome.reward else FAINT)], width)

    def _saw(self, outcome: Outcome, room: int) -> tuple[str, Style]:
        """Name the alerts that followed a step, or as many of the gravest as fit."""
        if not (seen := self.seen.get(outcome.step + 1)) or not (seen.alerts or seen.silent):
            return "", PLAIN
        names, wording = self._game.host_names, self._game.wording
        alerts = [("silent", drone, SILENCE_STYLE) for drone in seen.silent]
        alerts += [(wording.alert(activity), host, ALERT_STYLES[activity]) for activity, host in seen.alerts]
        whole = [f"{word} {names[host]}" for word, host, _ in alerts]
        gravest, host, style = alerts[0]
        more = f" +{len(whole) - 1}" if len(whole) > 1 else ""
        short = f"{gravest} {self._short_names[names[host]]}"
        return first_that_fits(room, ", ".join(whole), whole[0] + more, short + more), style

    def _red(self, outcome: Outcome, room: int) -> str:
        """Describe red's move. It is empty in a game that does not log red's moves."""
        move, target = outcome.red_move, outcome.red_target
        if not move:
            return ""
        if target is None:
            return first_that_fits(room, move)
        result = WORKED.glyph if outcome.red_success else FAILED.glyph
        whole, short = f"{result} {move} {target}", f"{move} {self._short_names.get(target, target)}"
        by_name = f"{whole} ({outcome.red_exploit})" if outcome.red_exploit else whole
        return first_that_fits(room, by_name, whole, f"{result} {short}", result + short, f"{result} {move}")
