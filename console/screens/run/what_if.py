"""The what-if list, which gives the planner's expected cost for each action at one step."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby, islice

from rich.style import Style

from ....engine.analysis.messages import Finding, Outlook, Refusal, Successor, WhatIf
from ....engine.games.cage2.planner.forecast import Forecast
from ....engine.protocols import Game
from ....engine.store.records import Decision, Position
from ...analysis_client import AnalysisClient
from ...reports.scorecard import name_of
from ...text import (
    AGENT,
    FAINT,
    GOOD,
    PLAIN,
    TEACHER,
    TURN_SECONDS,
    WARNING,
    Line,
    first_that_fits,
    plural,
    spread,
    still_working,
    width_of,
)
from ...widgets.panel import paragraph
from ..chooser import Choices, Chooser

ACTIONS_PER_REQUEST = 8
# While the list is open, actions are priced until it has this many. Any other is priced when it comes into sight.
PRICED_UNASKED = 160
MOST_WARNING_LINES = 3
COLUMNS = "cost   95%  vs best"


class WhatIfList:
    """Fills the chooser with actions, the cheapest first. Those that show the same cost share one row.

    The first answer has the agent's pick, the teacher's, and the actions that the planner's search likes best. The
    others take their places as they are priced, and the cursor stays on its action meanwhile.
    """

    def __init__(
        self,
        game: Game,
        position: Position,
        decision: Decision,
        successor: Successor,
        analysis: AnalysisClient,
        chooser: Chooser,
        emulated: bool,
    ) -> None:
        self._game = game
        self._position = position
        self._decision = decision
        self._successor = successor
        self._analysis = analysis
        self._chooser = chooser
        self._emulated = emulated
        picks = (pick for pick in (decision.proposed, decision.advised) if pick is not None)
        self._picks = tuple(dict.fromkeys(picks))
        self._forecasts: dict[int, Forecast] = {}
        # For the first action of each row that stands for several: the others.
        self._ties: dict[int, list[int]] = {}
        self._outlook: Outlook | None = None
        self._refusal = ""
        self._is_open = True
        self._is_waiting = False
        self._note = ""
        self._asked_at = time.monotonic()

    @property
    def is_answered(self) -> bool:
        return bool(self._outlook or self._refusal)

    def choices(self, title: str, verb: str, change_successor: Callable[[], object]) -> Choices:
        return Choices(
            title,
            verb,
            self._game.action_names,
            draw=self._draw_row,
            order=self._order(),
            heading=self._heading,
            on_view=self._price_more,
            tab=("who plays on", change_successor),
        )

    def start(self, note: str) -> None:
        """Ask for the costs of the two picks, and for the planner's own search. The `note` shows until they come."""
        self._note = note
        self._keep_moving()
        self._ask(self._picks, search=True)

    def _keep_moving(self) -> None:
        """Draw the note again and again, until the first answer comes."""
        if self._is_open and not self.is_answered:
            self._chooser.rows.redraw()
            self._chooser.set_timer(TURN_SECONDS, self._keep_moving)

    def close(self) -> None:
        self._is_open = False

    def _ask(self, actions: tuple[int, ...], search: bool = False) -> None:
        self._is_waiting = True
        self._analysis.ask(WhatIf(self._position, actions, search, self._successor), self._receive)

    def _shown_cost(self, action: int) -> float:
        return round(self._forecasts[action].cost, 2)

    def _order(self) -> list[int]:
        """Return the priced actions by their cost, and then the others. In a tie, the two picks come first."""
        priced = sorted(self._forecasts, key=lambda action: (self._shown_cost(action), action not in self._picks))
        return list(dict.fromkeys([*priced, *self._picks, *range(len(self._game.actions))]))

    def _receive(self, finding: Finding) -> None:
        self._is_waiting = False
        if not self._is_open:
            return
        chooser = self._chooser
        under_cursor = chooser.found[chooser.rows.cursor] if chooser.found else None
        if not (self._outlook or chooser.rows.cursor or chooser.is_searching):
            under_cursor = None  # The first answer puts the cursor on the best action.
        if isinstance(finding, Refusal):
            self._refusal = finding.reason
        elif isinstance(finding, Outlook):
            if self._outlook and self._outlook.plays_on != finding.plays_on:  # A nearer checkpoint has been kept.
                self._forecasts.clear()
            self._outlook = finding
            self._forecasts |= {forecast.action: forecast for forecast in finding.forecasts}
        order = self._order()
        self._fold(order, under_cursor)
        folded = {action for others in self._ties.values() for action in others}
        chooser.update(replace(chooser.choices, order=order, folded=folded), under_cursor)
        self._price_more()

    def _fold(self, order: list[int], under_cursor: int | None) -> None:
        """Find the actions that tie with one above them. The two picks, and the cursor's action, keep their rows."""
        self._ties = {}
        for _, tied in groupby(order[: len(self._forecasts)], key=self._shown_cost):
            first, *others = tied
            self._ties[first] = [action for action in others if action not in (*self._picks, under_cursor)]

    def _price_more(self) -> None:
        """Ask for the next few costs: of the picks, then of the rows in sight, and then of the rest."""
        if self._is_waiting or self._refusal or not self._outlook:
            return
        in_sight = self._chooser.rows.in_sight
        wanted = [*self._picks, *self._chooser.found[in_sight.start : in_sight.stop]]
        if len(self._forecasts) < PRICED_UNASKED:
            wanted += range(len(self._game.actions))
        missing = (action for action in dict.fromkeys(wanted) if action not in self._forecasts)
        if actions := tuple(islice(missing, ACTIONS_PER_REQUEST)):
            self._ask(actions)

    def _heading(self, width: int) -> list[Line]:
        if self._refusal:
            return [*paragraph(self._refusal, width, WARNING), []]
        if (outlook := self._outlook) is None or outlook.plays_on is None:
            return [*paragraph(still_working(self._note, time.monotonic() - self._asked_at), width, FAINT), []]
        who = name_of(outlook.plays_on)
        before, after = f"Cost over {plural(outlook.horizon, 'step')}, with ", " playing on."
        lines: list[Line] = [
            [(before, PLAIN), (first_that_fits(width - len(before + after), who), AGENT), (after, PLAIN)]
        ]
        lines += paragraph(outlook.plays_on.why_not, width, WARNING)[:MOST_WARNING_LINES]
        return [*lines, self._about_red(outlook, width), spread(self._verdicts(), [(COLUMNS, FAINT)], width)]

    def _about_red(self, outlook: Outlook, width: int) -> Line:
        """Say what the planner makes of red, unless the run is blind, and how many actions have no price yet."""
        if outlook.mended:
            misfit = "The simulator cannot explain" if self._emulated else "No known attacker fits"
            doubt = f"{misfit} {outlook.mended} of the steps, so these are rough."
            return [(first_that_fits(width, doubt), WARNING)]
        likely = ", ".join(f"{name} {share:.0%}" for name, share in outlook.attackers.items() if share >= 0.005)
        left = len(self._game.actions) - len(self._forecasts)
        unpriced: Line = [(f"{left:,} not priced yet", FAINT)] if left else []
        return spread([(f"Red is {likely}." if likely else "", FAINT)], unpriced, width)

    def _verdicts(self) -> Line:
        """Say how the two picks fare, since their own rows may be far down the list."""
        line: Line = []
        for who, action, style in self._choosers():
            if action in self._forecasts:
                line += [(f"{who}'s pick ", style), (f"{self._verdict(action)[0]}  ", FAINT)]
        return line

    def _choosers(self) -> list[tuple[str, int | None, Style]]:
        return [("agent", self._decision.proposed, AGENT), ("teacher", self._decision.advised, TEACHER)]

    def _verdict(self, action: int) -> tuple[str, Style]:
        extra = self._shown_cost(action) - min(map(self._shown_cost, self._forecasts))
        return (f"{extra:+.2f}", PLAIN) if extra else ("best", GOOD)

    def _draw_row(self, action: int, width: int) -> Line:
        name: Line = [(self._game.action_names[action], PLAIN)]
        name += [(f"  {who}", style) for who, pick, style in self._choosers() if pick == action]
        if (forecast := self._forecasts.get(action)) is None:
            return name if self._refusal else spread(name, [("…", FAINT)], width)
        verdict, style = self._verdict(action)
        figures: Line = [(f"{forecast.cost:.2f}", PLAIN), (f" ±{forecast.margin:.2f}", FAINT), (f"{verdict:>9}", style)]
        if (tied := self._ties.get(action)) and not self._chooser.is_searching:
            room = width - width_of(name + figures) - 1
            name.append((first_that_fits(room, f"  and {len(tied)} tied with it", f" +{len(tied)} tied"), FAINT))
        return spread(name, figures, width)
