"""The `planner` teacher, which advises the action whose simulated futures cost least."""

import hashlib
from typing import cast

import numpy as np
from numpy.typing import NDArray

from .....models.intervals import margin_of_mean
from ....protocols import Policy, View
from ..game import Cage2
from ..view import BlueView
from .belief import Filter, Particles, steps_of
from .forecast import HORIZON
from .lookahead import Lookahead

# An action that costs this much more than the best is advised 1/e as strongly.
INDIFFERENCE = 0.05
REMEMBERED_PLANS = 4096

# The key of the belief that `explain` uses, which leaves the beliefs of the rows in play as they are.
EXPLAINED_ROW = -1

# A few actions, each with its cost, the cheapest first.
Plan = list[tuple[int, float]]


class PlannerTeacher:
    """A teacher that keeps a belief for each row, and searches for the cheapest action from it."""

    remembers = True
    max_envs = 64  # each one needs a belief of its own

    def __init__(self, game: Cage2, policy: Policy | None = None) -> None:
        """The `policy` plays on in the simulated futures. By default the rules teacher does."""
        self.game = game
        self._filter = Filter(game)
        self._lookahead = Lookahead(self._filter, policy)
        self._is_cautious = policy is not None
        self._beliefs: dict[int, tuple[tuple[bytes, ...], Particles]] = {}
        # Episodes often start alike, so their plans are worth keeping.
        self._plans: dict[bytes, Plan] = {}

    def _believe(self, view: View, row: int, steps: tuple[bytes, ...]) -> Particles:
        """Return the belief for a view of one row. If it extends the row's last one, only new steps are filtered."""
        earlier, known = self._beliefs.get(row, ((), None))
        known = self._filter.of_view(cast(BlueView, view), known if steps[: len(earlier)] == earlier else None)
        self._beliefs[row] = steps, known
        return known

    def _plan(self, view: View, row: int) -> Plan:
        """Return the plan for a view of one row. `row` says whose belief to carry on from."""
        steps = _steps(view)
        key = hashlib.blake2b(b"".join(steps)).digest()
        if key not in self._plans:
            if len(self._plans) == REMEMBERED_PLANS:
                self._plans.clear()
            self._plans[key] = self._search(self._believe(view, row, steps))
        return self._plans[key]

    def _search(self, known: Particles) -> Plan:
        """Price the shortlist. The policy's own action comes first in it, and so wins a tie.

        Any policy but the compiled rules gets too few samples to trust a small gain. So there, each rival is priced at
        the top of the 95% interval of its difference from the policy's own action.
        """
        actions = self._lookahead.shortlist(known)
        samples = self._lookahead.samples(known, actions)
        costs = samples.mean(axis=1)
        if self._is_cautious:
            costs += [margin_of_mean(rival - samples[0]) or 0.0 for rival in samples]
        return sorted(zip(actions, costs.tolist(), strict=True), key=lambda priced: round(priced[1], 9))

    def advise(self, view: View) -> NDArray[np.float32]:
        """Return for each row a distribution over its few best actions, which favours the cheapest."""
        advice = np.zeros((len(view), len(self.game.actions)), np.float32)
        for row in range(len(view)):
            actions, costs = map(np.array, zip(*self._plan(view.only(slice(row, row + 1)), row), strict=True))
            # Each place down the order costs a little, so that the first action stays on top in a tie.
            weights = np.exp((costs[0] - costs) / INDIFFERENCE - 1e-3 * np.arange(len(costs)))
            advice[row, actions] = weights / weights.sum()
        return advice

    def explain(self, action: int, view: View) -> str:
        """Compare the action's expected cost with that of the best other action."""
        names = self.game.action_names
        other = next((rival for rival, _ in self._plan(view, EXPLAINED_ROW) if rival != action), self.game.idle_action)
        known = self._believe(view, EXPLAINED_ROW, _steps(view))
        ours, theirs = self._lookahead.forecast(known, [action, other])
        text = f"{names[action]} costs {ours.cost:.2f} over {HORIZON} steps; {names[other]}, {theirs.cost:.2f}."
        if (host := self.game.actions[action].host) >= 0:
            text += f" Red is on {self.game.scenario.host_names[host]} with a chance of {known.compromised[host]:.0%}."
        return text


def _steps(view: View) -> tuple[bytes, ...]:
    """Return each move of a view of one row, with the observation and any evidence that followed it, as bytes."""
    return tuple(
        move.to_bytes(4) + seen.astype(np.float32).tobytes() + evidence.tobytes()
        for move, seen, evidence in steps_of(view)
    )
