"""Estimates what each action would cost from a belief, and searches for the cheapest."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .....models.intervals import margin_of_mean
from ....protocols import Policy
from .belief import Filter, Particles
from .forecast import HORIZON, Forecast
from .futures import Futures, PolicyFutures, RulesFutures

# Only actions on the hosts that red is likeliest to hold or to visit are searched.
MOST_HOSTS = 12
# How many samples show where red is going.
SCOUTING_SAMPLES = 64


class Lookahead:
    """Simulates an action from the particles of a belief, and lets a policy play the steps after it."""

    def __init__(self, beliefs: Filter, policy: Policy | None = None) -> None:
        """With no `policy`, the rules teacher plays on."""
        self.game = game = beliefs.game
        self._futures: Futures = PolicyFutures(game, policy) if policy else RulesFutures(game)
        # The latest belief and horizon that were asked about, and the samples of each action priced there.
        self._asked: tuple[Particles, int] | None = None
        self._priced: dict[int, NDArray[np.float64]] = {}

    def samples(self, known: Particles, actions: Sequence[int], horizon: int = HORIZON) -> NDArray[np.float64]:
        """Return the simulated costs as `[actions, samples]`. A column is the same future for every action."""
        if not (self._asked and self._asked[0] is known and self._asked[1] == horizon):
            self._asked = known, horizon
            self._priced = {}
        count = self._futures.effort.samples
        if new := [action for action in dict.fromkeys(actions) if action not in self._priced]:
            self._priced |= zip(new, self._costs(known, new, count, horizon), strict=True)
        return np.array([self._priced[action] for action in actions]).reshape(len(actions), count)

    def _costs(self, known: Particles, actions: Sequence[int], samples: int, horizon: int) -> NDArray[np.float64]:
        return self._futures.play(known, actions, _seeds(known.step, samples), horizon).costs.round(1)

    def forecast(self, known: Particles, actions: Sequence[int], horizon: int = HORIZON) -> list[Forecast]:
        """Return the expected cost of each of these actions."""
        priced = zip(actions, self.samples(known, actions, horizon), strict=True)
        return [Forecast(int(action), float(costs.mean()), margin_of_mean(costs) or 0.0) for action, costs in priced]

    def shortlist(self, known: Particles, horizon: int = HORIZON) -> list[int]:
        """Return the policy's own action, and then the few others that did best on small numbers of samples."""
        usual = self._futures.usual(known)
        rivals = self._rivals(known, usual, horizon)
        for samples, survivors in self._futures.effort.rounds:
            costs = self._costs(known, [usual, *rivals.tolist()], samples, horizon)
            # An action that changes nothing in any sample goes last, or it would crowd out one that might help.
            changes_nothing = (costs[1:] == costs[0]).all(axis=1)
            order = np.lexsort((costs[1:].mean(axis=1), changes_nothing))
            rivals = rivals[order[:survivors]]
        return [usual, *rivals.tolist()]

    def search(self, known: Particles, horizon: int = HORIZON) -> list[Forecast]:
        """Return the few best actions, cheapest first. The policy's own is always among them, and wins a tie."""
        forecasts = self.forecast(known, self.shortlist(known, horizon), horizon)
        return sorted(forecasts, key=lambda forecast: round(forecast.cost, 9))

    def _rivals(self, known: Particles, usual: int, horizon: int) -> NDArray[np.int64]:
        """Return the actions to compare with the policy's own: the useful ones on the hosts of most interest."""
        sight = known.games.sight[0]
        visits = self._futures.play(known, [usual], _seeds(known.step, SCOUTING_SAMPLES), horizon).visits
        interest = visits / visits.sum() + known.compromised + sight["isolated"] + (sight["belief"] > 0)
        hosts = np.argsort(-interest, kind="stable")[: min(MOST_HOSTS, np.count_nonzero(interest))]
        useful = self.game.useful_actions
        rivals: NDArray[np.int64] = useful[np.isin(self.game.action_hosts[useful], hosts) & (useful != usual)]
        return rivals


def _seeds(step: int, samples: int) -> NDArray[np.uint64]:
    """Return a seed for each sample. They depend on the step, so the same history always gives the same figures."""
    return np.random.default_rng([step, samples]).integers(1 << 63, size=samples, dtype=np.uint64)
