"""Puts CAGE 2's planner to work on a logged run: its belief, its forecasts, a host's details and the scorecard."""

import time
from importlib import import_module
from typing import cast

from ...models.intervals import margin_of_mean
from ..agents.history import attacker_of, view_at
from ..agents.scripted import RandomAgent
from ..config.players import base_of, kind_of
from ..games.cage2 import BlueView, Cage2
from ..games.cage2.inspection import TRUTH, Rows, inspect_host
from ..games.cage2.planner.belief import Filter, Particles
from ..games.cage2.planner.forecast import HORIZON
from ..games.cage2.planner.lookahead import Lookahead
from ..store import review
from ..store.reader import RunReader
from ..store.records import Position, Scripted
from .machines import inspect_machine
from .messages import Findings, Outlook, Regret, Score, ScoredStep, Scores, Section, Successor, WhatIf
from .successors import Successors

# If the operator decided no step, the scorecard draws this many from all over the run.
SAMPLED_STEPS = 50
# The scorecard is sent in parts that take about this long, so that it fills while the operator reads.
PART_SECONDS = 0.4


class RunPlanner:
    """Follows the steps of one run with the planner. It keeps its latest belief, so the next step costs little."""

    def __init__(self, run: RunReader, game: Cage2) -> None:
        self._run = run
        self._game = game
        self._filter = Filter(game)
        self._successors = Successors(run, self._filter)
        self._latest = 0, self._filter.start
        self._to_score: list[tuple[Position, Scripted | None]] = []

    def warm_up(self) -> None:
        """Load the compiled code, and torch if the run's agent needs it. The agent is not made: it may need a model."""
        if kind_of(base_of(self._run.header.spec.agent)) in ("learner", "trained", "tree"):
            import_module("torch")
        start = self._filter.start
        start.view.features(memory=True)
        start.view.useless()
        for policy in (None, RandomAgent(self._game)):
            Lookahead(self._filter, policy).forecast(start, [self._game.idle_action], horizon=2)

    def _belief_at(self, position: Position) -> Particles:
        episode, belief = self._latest
        if episode != position.episode or belief.step >= position.step:
            belief = self._filter.start
        if belief.step < position.step - 1:
            belief = self._filter.of_view(cast(BlueView, view_at(self._run, position)), belief)
        self._latest = position.episode, belief
        return belief

    def _horizon(self, position: Position) -> int:
        """Return how many steps are priced. Nothing is paid after the episode's end."""
        return max(1, min(HORIZON, self._run.header.spec.game.steps + 1 - position.step))

    def outlook(self, request: WhatIf) -> Outlook:
        position = request.position
        belief, horizon = self._belief_at(position), self._horizon(position)
        forecasts, plays_on = [], None
        if request.actions or request.search:
            lookahead, plays_on = self._successors.find(request.successor, position.episode)
            found = lookahead.shortlist(belief, horizon) if request.search else []
            forecasts = lookahead.forecast(belief, list(dict.fromkeys([*request.actions, *found])), horizon)
        attackers = {} if self._run.read_header().withheld else belief.attackers  # its guess would soon name red
        return Outlook(position, belief.compromised.tolist(), attackers, belief.mended, horizon, forecasts, plays_on)

    def inspect(self, position: Position, host: int) -> Findings:
        probability = self._belief_at(position).compromised[host]
        if self._run.header.spec.emulate:
            tables = inspect_machine(self._run, self._game, position, host, probability)
        else:
            tables = self._inspect_simulated(position, host, probability)
        return Findings([Section(title, rows) for title, rows in tables.items()])

    def _inspect_simulated(self, position: Position, host: int, probability: float) -> dict[str, Rows]:
        whole = RunReader(self._run.path, whole=True)  # blue's own records are rebuilt from the seed
        history, seed = whole.history(position), whole.episode_seed(position.episode)
        red = attacker_of(history)
        tables = inspect_host(self._game, red, seed, history.moves[:, 0], history.sight[-1], host, probability)
        if self._run.read_header().withheld:
            del tables[TRUTH]
        return tables

    def scores(self, request: Score) -> Scores:
        """Score the next few of the steps that the operator decided or, if there are none, of steps from all over."""
        if not request.done:
            self._to_score = list(review.decided(self._run).items())
        if not self._to_score:
            sampled = {position for position, *_ in self._run.sample_steps(SAMPLED_STEPS)}
            self._to_score = [(position, None) for position in sorted(sampled)]
        steps, deadline = [], time.monotonic() + PART_SECONDS
        for position, move in self._to_score[request.done :]:
            steps.append(self._score(position, move, request.successor))
            if time.monotonic() > deadline:
                break
        return Scores(steps, len(self._to_score))

    def _score(self, position: Position, move: Scripted | None, successor: Successor) -> ScoredStep:
        """Price the action of each one who chose at a step, beyond the best that is known, on the same futures."""
        if not ((frame := self._run.frame(position)) and frame.decision):
            raise self._run.not_logged(position)
        picks = {
            "operator": move.action if move else None,
            "teacher": frame.decision.advised,
            "agent": frame.decision.proposed,
        }
        chosen = {chooser: pick for chooser, pick in picks.items() if pick is not None}
        belief, horizon = self._belief_at(position), self._horizon(position)
        lookahead, plays_on = self._successors.find(successor, position.episode)
        samples = lookahead.samples(belief, [*chosen.values(), *lookahead.shortlist(belief, horizon)], horizon)
        extra = samples - samples[samples.mean(axis=1).argmin()]
        regrets = {
            chooser: Regret(action, max(0.0, float(costs.mean())), margin_of_mean(costs) or 0.0)
            for (chooser, action), costs in zip(chosen.items(), extra, strict=False)
        }
        return ScoredStep(position, move.chosen_by if move else None, regrets, plays_on, belief.mended > 0)
