"""The `planner` teacher, which advises the action whose simulated futures cost least."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ....protocols import View
from ..game import Cage2
from .belief import Filter, Particles
from .forecast import HORIZON, Forecast
from .lookahead import Lookahead

# An action that costs this much more than the best is advised 1/e as strongly.
INDIFFERENCE = 0.05
REMEMBERED_PLANS = 4096

# The key of the belief that `explain` uses, which leaves the beliefs of the rows in play as they are.
EXPLAINED_ROW = -1


@dataclass(frozen=True)
class _History:
    """Each move of an episode so far, with the observation that followed it.

    `row` says whose belief to carry on from. It is not compared, since a plan depends on the steps alone.
    """

    steps: tuple[tuple[int, bytes], ...]
    row: int = field(compare=False)


class PlannerTeacher:
    """A teacher that keeps a belief for each row, and searches for the cheapest action from it."""

    remembers = True
    max_envs = 64  # each one needs a belief of its own

    def __init__(self, game: Cage2) -> None:
        self.game = game
        self._filter = Filter(game)
        self._lookahead = Lookahead(self._filter)
        self._beliefs: dict[int, tuple[_History, Particles]] = {}
        # Episodes often start alike, so their plans are worth keeping.
        self._plan = lru_cache(REMEMBERED_PLANS)(self._search)

    def _believe(self, history: _History) -> Particles:
        """Return the belief after a history. If it extends the row's previous one, only the new steps are filtered."""
        known = self._filter.start
        if history.row in self._beliefs:
            earlier, belief = self._beliefs[history.row]
            if history.steps[: len(earlier.steps)] == earlier.steps:
                known = belief
        moves = [move for move, _ in history.steps]
        observations = [np.frombuffer(observation, np.float32) for _, observation in history.steps]
        known = self._filter.follow(moves, observations, known)
        self._beliefs[history.row] = history, known
        return known

    def _search(self, history: _History) -> list[Forecast]:
        return self._lookahead.search(self._believe(history))

    def advise(self, view: View) -> NDArray[np.float32]:
        """Return for each row a distribution over its few best actions, which favours the cheapest."""
        advice = np.zeros((len(view), len(self.game.actions)), np.float32)
        for row in range(len(view)):
            forecasts = self._plan(_History(_steps(view, row), row))
            actions = [forecast.action for forecast in forecasts]
            costs = np.array([forecast.cost for forecast in forecasts])
            # Each place down the order costs a little, so that the first action stays on top in a tie.
            weights = np.exp((costs[0] - costs) / INDIFFERENCE - 1e-3 * np.arange(len(costs)))
            advice[row, actions] = weights / weights.sum()
        return advice

    def explain(self, action: int, view: View) -> str:
        """Compare the action's expected cost with that of the best other action."""
        history = _History(_steps(view, 0), EXPLAINED_ROW)
        names = self.game.action_names
        known = self._believe(history)
        other = next((plan.action for plan in self._plan(history) if plan.action != action), self.game.idle_action)
        ours, theirs = self._lookahead.forecast(known, [action, other])
        text = f"{names[action]} costs {ours.cost:.2f} over {HORIZON} steps; {names[other]}, {theirs.cost:.2f}."
        if (host := self.game.actions[action].host) >= 0:
            text += f" Red is on {self.game.scenario.host_names[host]} with a chance of {known.compromised[host]:.0%}."
        return text


def _steps(view: View, row: int) -> tuple[tuple[int, bytes], ...]:
    """Return one row's past in a form that can be hashed."""
    steps = zip(view.past.moves, view.past.observations, strict=True)
    return tuple((int(moves[row]), seen[row].astype(np.float32).tobytes()) for moves, seen in steps)
