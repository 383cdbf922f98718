"""The what-if list, which gives the planner's expected cost for each action at one step."""

from dataclasses import replace

from ....engine.analysis.messages import Finding, Outlook, Refusal, WhatIf
from ....engine.games.cage2.planner.forecast import HORIZON, Forecast
from ....engine.protocols import Game
from ....engine.store.records import Decision, Position
from ...analysis_client import AnalysisClient
from ...text import AGENT, FAINT, GOOD, PLAIN, TEACHER, WARNING, Line, first_that_fits, spread
from ...widgets.panel import paragraph
from ..chooser import Choices, Chooser

# No more rows than this are ever in sight.
MOST_ROWS = 24
ACTIONS_PER_REQUEST = 8


class WhatIfList:
    """Fills the chooser with actions and their expected costs.

    The agent's pick and the teacher's come first, and then those that the planner's search likes best. The cost of any
    other action is worked out when it scrolls into sight.
    """

    def __init__(
        self, game: Game, position: Position, decision: Decision, analysis: AnalysisClient, chooser: Chooser
    ) -> None:
        self._game = game
        self._position = position
        self._decision = decision
        self._analysis = analysis
        self._chooser = chooser
        picks = (pick for pick in (decision.proposed, decision.advised) if pick is not None)
        self._picks = tuple(dict.fromkeys(picks))
        self._forecasts: dict[int, Forecast] = {}
        self._outlook: Outlook | None = None
        self._refusal = ""

    def choices(self, title: str, verb: str) -> Choices:
        return Choices(
            title,
            verb,
            self._game.action_names,
            draw=self._draw_row,
            order=self._order(),
            heading=self._heading,
            on_view=self._request_costs_in_sight,
        )

    def start(self) -> None:
        """Ask for the costs of the two picks, and for the planner's own search."""
        self._analysis.ask(WhatIf(self._position, self._picks, search=True), self._receive)

    def _order(self) -> list[int]:
        cheapest_first = sorted(self._forecasts, key=lambda action: self._forecasts[action].cost)
        order = dict.fromkeys([*self._picks, *cheapest_first, *range(len(self._game.actions))])
        allowed = self._decision.allowed
        return [action for action in order if allowed is None or allowed[action]]

    def _receive(self, finding: Finding) -> None:
        chooser = self._chooser
        if chooser.choices.on_view != self._request_costs_in_sight:  # The chooser now shows another list.
            return
        is_first = self._outlook is None
        if isinstance(finding, Refusal):
            self._refusal = finding.reason
        elif isinstance(finding, Outlook):
            self._outlook = finding
            self._forecasts |= {forecast.action: forecast for forecast in finding.forecasts}
        if is_first and chooser.rows.cursor == 0:
            chooser.update(replace(chooser.choices, order=self._order()))
        chooser.rows.redraw()
        self._request_costs_in_sight()

    def _request_costs_in_sight(self) -> None:
        first = self._chooser.rows.in_sight.start
        in_sight = self._chooser.found[first : first + MOST_ROWS]
        missing = [action for action in in_sight if action not in self._forecasts]
        if missing and self._outlook and not self._refusal:
            self._analysis.ask(WhatIf(self._position, tuple(missing[:ACTIONS_PER_REQUEST])), self._receive)

    def _heading(self, width: int) -> list[Line]:
        if self._refusal:
            return [*paragraph(self._refusal, width, WARNING), []]
        if (outlook := self._outlook) is None:
            note = "The planner is thinking… On first use it is compiled, which takes a while."
            return [*paragraph(note, width, FAINT), []]
        if outlook.mended:
            doubt = f"No known attacker fits {outlook.mended} of the steps, so these are rough."
            about_red = first_that_fits(width, doubt), WARNING
        else:
            likely = (f"{name} {share:.0%}" for name, share in outlook.attackers.items() if share >= 0.005)
            about_red = f"Red is {', '.join(likely)}." if outlook.attackers else "", FAINT
        about_costs = f"cost over {HORIZON} steps, with the rules teacher playing on", FAINT
        return [[about_red], spread([], [about_costs], width)]

    def _draw_row(self, action: int, width: int) -> Line:
        name: Line = [(self._game.action_names[action], PLAIN)]
        if action == self._decision.proposed:
            name.append(("  agent", AGENT))
        if action == self._decision.advised:
            name.append(("  teacher", TEACHER))
        if (forecast := self._forecasts.get(action)) is None:
            return name if self._refusal else spread(name, [("…", FAINT)], width)
        extra = forecast.cost - min(other.cost for other in self._forecasts.values())
        verdict = ("    best", GOOD) if extra < 0.005 else (f"{extra:+8.2f}", PLAIN)
        return spread(name, [(f"{forecast.cost:.2f}", PLAIN), (f" ±{forecast.margin:.2f}", FAINT), verdict], width)
