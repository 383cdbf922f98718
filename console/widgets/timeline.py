"""The episode so far: blue's move, who chose it, red's move and the reward."""

from functools import partial

from ...engine.protocols import Game
from ...engine.store.records import Frame, Outcome
from ..text import (
    AGENT,
    DANGER,
    FAINT,
    OPERATOR,
    PLAIN,
    STRONG,
    TEACHER,
    Line,
    action_labels,
    first_that_fits,
    short_names,
    spread,
)
from .panel import Contents, Panel

CHOOSER_STYLES = {"agent": AGENT, "teacher": TEACHER, "operator": OPERATOR}
# From the first width on, a line says in full who chose the move. From the second, it has whole host names too.
MEDIUM_WIDTH = 44
ROOMY_WIDTH = 76


class Timeline(Panel):
    """Lists one agent's latest steps, down to the step on screen."""

    def __init__(self, game: Game) -> None:
        super().__init__("timeline")
        self._moves = Moves(game)

    def update(self, frame: Frame | None, threshold: float | None, answered: bool) -> None:
        """Show the steps up to this frame. `threshold` is the OOD detector's, if the run has one."""
        self._moves.threshold = threshold
        self._moves.withheld = bool(frame and frame.withheld)
        self.fill(partial(self._contents, frame, answered))

    def _contents(self, frame: Frame | None, answered: bool, width: int, height: int) -> Contents:
        if frame is None:
            return Contents("Timeline", [])
        shown = list(frame.history[max(0, len(frame.history) - height + 1) :])
        lines = [self._moves.line(outcome, current=False, width=width) for outcome in shown]
        total = frame.raw_return + frame.reward
        if frame.outcome:
            shown.append(frame.outcome)
            lines.append(self._moves.line(frame.outcome, current=True, width=width))
        else:
            step = "" if frame.over else frame.position.step
            lines.append([(f"▸{step:>3} ", STRONG), (_why_no_outcome(frame, answered), FAINT)])
        notes = []
        if frame.history and (last := frame.history[-1]).familiarity is not None:
            verdict = "≠ unfamiliar" if self._moves.is_unfamiliar(last) else "familiar"
            notes.append(f"step {last.step} {verdict}: p {last.familiarity:.2g}")
        if any(map(_is_starred, shown)):
            notes.append("* you decided this step")
        footnote = first_that_fits(width - 2, " · ".join(notes), " · ".join(notes[:1]))
        return Contents("Timeline", lines, "blind" if frame.withheld else f"raw return so far {total:.1f}", footnote)


def _why_no_outcome(frame: Frame, answered: bool) -> str:
    if frame.over:
        return "the end"
    if answered:
        return "answered; waiting for other agents"
    return "not played yet" if frame.decision or frame.busy else "out of the game"


def _is_starred(outcome: Outcome) -> bool:
    """Return whether the operator gave this step to the teacher or to the agent."""
    return outcome.acting and outcome.steered and outcome.chosen_by != "operator"


class Moves:
    """Writes what happened in a step as one line, in more or fewer words as the width allows."""

    def __init__(self, game: Game) -> None:
        self._game = game
        self._short_names = dict(zip(game.host_names, short_names(game.host_names), strict=True))
        self.threshold: float | None = None
        self.withheld = False

    def is_unfamiliar(self, outcome: Outcome) -> bool:
        return outcome.familiarity is not None and self.threshold is not None and outcome.familiarity <= self.threshold

    def line(self, outcome: Outcome, current: bool, width: int) -> Line:
        chooser = outcome.chosen_by if outcome.acting else "busy"
        if width >= MEDIUM_WIDTH:
            who, who_width = chooser[:8], 9
            blue_width = 26 if width >= ROOMY_WIDTH else min(20, (width - 19) // 2)
        else:
            who, who_width = chooser[:2], 4
            blue_width = max(8, (width - 13) // 2)
        if _is_starred(outcome):
            who += "*"
        [blue] = action_labels(self._game, [outcome.action], blue_width)
        blue_style = PLAIN if outcome.acting else FAINT
        red = self._red(outcome, max(1, width - blue_width - who_width - 12), roomy=width >= ROOMY_WIDTH)
        left = [
            (f"{'▸' if current else ' '}{outcome.step:>3}", STRONG if current else FAINT),
            ("≠" if self.is_unfamiliar(outcome) else " ", DANGER + STRONG),
            (blue.ljust(blue_width + 1), STRONG if current else blue_style),
            (who.ljust(who_width), CHOOSER_STYLES.get(chooser, blue_style)),
            (red, DANGER if outcome.red_success else FAINT),
        ]
        if self.withheld:
            return left
        return spread(left, [(f"{outcome.reward:.1f}", PLAIN if outcome.reward else FAINT)], width)

    def _red(self, outcome: Outcome, room: int, roomy: bool) -> str:
        """Describe red's move. It is empty in a game that does not log red's moves."""
        move, target = outcome.red_move, outcome.red_target
        if not move:
            return ""
        if target is None:
            return "red sleeps" if move == "sleep" else first_that_fits(room, f"red {move}")
        result = "✓" if outcome.red_success else "✗"
        short = self._short_names.get(target, target[:4])
        wordings = [f"{move} {short} {result}", f"{move[:3]} {short} {result}"]
        if roomy:
            whole = f"red {move} {target} {result}"
            wordings = [f"{whole} {outcome.red_exploit or ''}".rstrip(), whole, *wordings]
        return first_that_fits(room, *wordings)
