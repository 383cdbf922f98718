"""The episode so far: blue's move, who chose it, red's move and the reward."""

from ...engine.records import Frame, Outcome, RunHeader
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


class Timeline(Panel):
    def __init__(self, header: RunHeader) -> None:
        super().__init__("timeline")
        self._game = header.game
        names = header.scenario.host_names
        self._short = dict(zip(names, short_names(names), strict=True))

    def update(self, frame: Frame | None) -> None:
        self.fill(lambda width, height: self._contents(frame, width, height))

    def _contents(self, frame: Frame | None, width: int, height: int) -> Contents:
        if frame is None:
            return Contents("Timeline", [])
        lines = [
            self._line(outcome, False, width) for outcome in frame.history[max(0, len(frame.history) - height + 1) :]
        ]
        if frame.outcome:
            lines.append(self._line(frame.outcome, True, width))
        else:
            note = "not played yet" if frame.decision else "the end"
            lines.append([(f"▸{frame.position.step if frame.decision else '':>3} ", STRONG), (note, FAINT)])
        total = frame.raw_return + (frame.outcome.reward if frame.outcome else 0)
        steered = any(text.rstrip().endswith("*") for line in lines for text, _ in line)
        return Contents("Timeline", lines, f"raw return {total:.1f}", "* on the operator's word" if steered else "")

    def _line(self, outcome: Outcome, current: bool, width: int) -> Line:
        roomy = width >= 76
        blue_room = 26 if roomy else max(8, min(20, (width - 19) // 2))
        [blue] = action_labels(self._game, [outcome.action], blue_room)
        chooser = outcome.chosen_by + "*" * (outcome.steered and outcome.chosen_by != "operator")
        left = [
            (f"{'▸' if current else ' '}{outcome.step:>3} ", STRONG if current else FAINT),
            (blue.ljust(blue_room + 1), STRONG if current else PLAIN),
            (chooser.ljust(9), CHOOSER_STYLES.get(outcome.chosen_by, PLAIN)),
            (self._red(outcome, width - blue_room - 21, roomy), DANGER if outcome.red_success else FAINT),
        ]
        return spread(left, [(f"{outcome.reward:.1f}", PLAIN if outcome.reward else FAINT)], width)

    def _red(self, outcome: Outcome, room: int, roomy: bool) -> str:
        if (target := outcome.red_target) is None:
            return "red sleeps"
        move, result = outcome.red_move, "✓" if outcome.red_success else "✗"
        short = self._short.get(target, target[:4])
        how = f" {outcome.red_exploit}" if outcome.red_exploit else ""
        long = (f"red {move} {target} {result}{how}", f"red {move} {target} {result}") if roomy else ()
        return first_that_fits(max(1, room), *long, f"{move} {short} {result}", f"{move[:3]} {short} {result}")
