"""Puts CAGE 2's planner to work on a logged run: its belief, its forecasts, a host's details and the scorecard."""

from collections import Counter
from functools import lru_cache
from statistics import fmean
from typing import cast

from ..agents.history import view_at
from ..games.cage2 import BlueView, Cage2
from ..games.cage2.inspection import inspect_host
from ..games.cage2.planner.belief import Filter, Particles
from ..games.cage2.planner.forecast import HORIZON
from ..games.cage2.planner.lookahead import Lookahead
from ..store import review
from ..store.reader import RunReader
from ..store.records import Position
from .messages import Findings, Outlook, Section, WhatIf

SCORED_STEPS = 100
_CHOOSERS = ("operator", "teacher", "agent")


class RunPlanner:
    """Follows the steps of one run with the planner. It keeps its latest belief, so the next step costs little."""

    def __init__(self, run: RunReader, game: Cage2) -> None:
        self._run, self._game, self._filter = run, game, Filter(game)
        self._lookahead = Lookahead(self._filter)
        self._latest = 0, self._filter.start
        self._search = lru_cache(256)(lambda position: self._lookahead.search(self._belief_at(position)))
        self._lookahead.search(self._filter.start)  # loads the kernel

    def _belief_at(self, position: Position) -> Particles:
        episode, belief = self._latest
        if episode != position.episode or belief.step >= position.step:
            belief = self._filter.start
        if belief.step < position.step - 1:
            belief = self._filter.of_view(cast(BlueView, view_at(self._run, position)), belief)
        self._latest = position.episode, belief
        return belief

    def outlook(self, request: WhatIf) -> Outlook:
        belief = self._belief_at(request.position)
        forecasts = self._lookahead.forecast(belief, request.actions)
        if request.search:
            forecasts = forecasts + self._search(request.position)
        attackers = {} if self._run.read_header().withheld else belief.attackers  # its guess would soon name red
        return Outlook(request.position, belief.compromised.tolist(), attackers, belief.mended, forecasts)

    def inspect(self, position: Position, host: int) -> Findings:
        probability = self._belief_at(position).compromised[host]
        whole = RunReader(self._run.path, whole=True)  # blue's own records are rebuilt from the seed
        history, seed = whole.history(position), whole.episode_seed(position.episode)
        tables = inspect_host(self._game, history.red, seed, history.moves[:, 0], history.sight[-1], host, probability)
        if self._run.read_header().withheld:
            tables = {title: [row for row in rows if row[0] != "truth"] for title, rows in tables.items()}
        return Findings([Section(title, rows) for title, rows in tables.items()])

    def scorecard(self) -> Findings:
        """Compare the operator, the teacher and the agent on the latest overrides, or else on steps from all over."""
        overrides = dict(list(review.overrides(self._run).items())[-SCORED_STEPS:])
        positions = overrides or sorted({position for position, *_ in self._run.sample_steps(SCORED_STEPS // 2)})
        regrets: dict[str, list[float]] = {chooser: [] for chooser in _CHOOSERS}
        wins, rows = Counter[str](), []
        for position in positions:
            scored = self._regrets(position, overrides.get(position))
            for place, (chooser, (action, regret)) in enumerate(scored.items()):
                regrets[chooser].append(regret)
                wins[chooser] += regret == min(other for _, other in scored.values())
                step = "" if place else f"{position.episode}:{position.step}"
                rows.append((step, chooser, self._game.action_names[action], f"{regret:.2f}"))
        summary = [(who, str(len(own)), f"{fmean(own):.2f}", str(wins[who])) for who, own in regrets.items() if own]
        steps = "overrides" if overrides else "sampled steps"
        title = f"Cost over {HORIZON} steps beyond the planner's best, on {steps}"
        heading = "who", "choices", "mean regret", "best or tied"
        return Findings(
            [Section(title, [heading, *summary]), Section("By step", [("step", "who", "action", "regret"), *rows])]
        )

    def _regrets(self, position: Position, override: int | None) -> dict[str, tuple[int, float]]:
        """Return the action of each one who chose at a step, and what it costs beyond the best that is known."""
        if not ((frame := self._run.frame(position)) and frame.decision):
            return {}
        picks = override, frame.decision.advised, frame.decision.proposed
        chosen = {chooser: pick for chooser, pick in zip(_CHOOSERS, picks, strict=True) if pick is not None}
        costs = [forecast.cost for forecast in self._lookahead.forecast(self._belief_at(position), [*chosen.values()])]
        least = min(self._search(position)[0].cost, *costs)
        return {chooser: (chosen[chooser], cost - least) for chooser, cost in zip(chosen, costs, strict=True)}
