"""Simulates the futures of a belief: blue takes a candidate action, and then a policy plays on.

A sample is one particle with one stream of random numbers. Every candidate meets the same samples, so that the
difference between two candidates' costs is known far better than either cost.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ....protocols import Array, Policy, TimeStep, View
from ...sampling import draw_at
from ..game import Cage2
from ..kernel import imagine
from ..rules import RulesTeacher
from ..simulator import Simulator
from ..state import SimState
from .belief import Particles

# The limit on rows times hosts in one batch, which bounds the memory that its features take.
MOST_ROW_HOSTS = 1 << 15
FEWEST_ROWS = 64
# A policy gets its full number of samples on networks of up to this many hosts, and fewer on larger ones.
FULL_EFFORT_HOSTS = 32


class Effort(NamedTuple):
    """How many samples a policy's speed allows."""

    samples: int
    # For each round of the search: how many samples it takes of each action, and how many actions go on to the next.
    rounds: tuple[tuple[int, int], ...]


COMPILED = Effort(1024, ((64, 16), (256, 5)))
BATCHED = Effort(256, ((12, 12), (64, 4)))
SPARING = Effort(64, ((4, 8), (16, 3)))


class Played(NamedTuple):
    """What came of some candidate actions."""

    costs: NDArray[np.float64]  # `[candidates, samples]`
    visits: NDArray[np.int64]  # how often red moved on each host


class Futures(Protocol):
    """A way to play on from a belief."""

    effort: Effort

    def usual(self, known: Particles) -> int:
        """Return the action that the policy itself is likeliest to take."""

    def play(self, known: Particles, candidates: Sequence[int], seeds: Array, horizon: int) -> Played:
        """Play each candidate once for each seed, for `horizon` steps with the candidate's own."""


class RulesFutures:
    """Lets the rules teacher play on inside the kernel, which is many times as fast as asking it through a view."""

    effort = COMPILED

    def __init__(self, game: Cage2) -> None:
        self._network = Simulator.endless(game).network
        self._rules = RulesTeacher(game)
        self._scratch = SimState.empty(1, game.hosts, game.block)

    def usual(self, known: Particles) -> int:
        sight = known.games.sight[:1]
        return int(self._rules.choose(sight["activity"], sight["belief"], sight["isolated"])[0])

    def play(self, known: Particles, candidates: Sequence[int], seeds: Array, horizon: int) -> Played:
        played = Played(np.empty((len(candidates), len(seeds))), np.zeros(self._rules.game.hosts, np.int64))
        policy = self._rules.urgency, self._rules.responses
        choices = np.array(candidates, np.int64)
        imagine.roll_out(*self._network, known.games, self._scratch, choices, *policy, horizon, seeds, *played)
        return played


class PolicyFutures:
    """Lets any policy play on. It is handed views that carry on from blue's own, with its memory and its evidence."""

    def __init__(self, game: Cage2, policy: Policy) -> None:
        self._game = game
        self._policy = policy
        self._simulator = Simulator.endless(game)
        self._most_rows = min(policy.max_envs, max(FEWEST_ROWS, MOST_ROW_HOSTS // game.hosts))
        is_quick = policy.max_envs >= BATCHED.samples and game.hosts <= FULL_EFFORT_HOSTS
        self.effort = BATCHED if is_quick else SPARING

    def usual(self, known: Particles) -> int:
        _, probabilities = self._begin(known, 1)
        return int(probabilities.argmax())

    def _begin(self, known: Particles, rows: int) -> tuple[View, Array]:
        """Bring the policy to the belief's step in so many rows. Return its view there, and what it would do."""
        view = known.view.repeated(rows, self._policy.needs_past)
        self._policy.catch_up(view)
        return view, self._policy.advise(view)

    def play(self, known: Particles, candidates: Sequence[int], seeds: Array, horizon: int) -> Played:
        first_actions = np.repeat(candidates, len(seeds))
        samples = np.tile(np.arange(len(seeds)), len(candidates))
        # An exploring policy's draws belong to the sample too.
        shares = np.random.default_rng(seeds[:1]).random((horizon, len(seeds)))
        costs = np.zeros(len(samples))
        visits = np.zeros(self._game.hosts, np.int64)
        simulator = self._simulator
        for start in range(0, len(samples), self._most_rows):
            rows = slice(start, start + self._most_rows)
            actions, own = first_actions[rows], samples[rows]
            simulator.load(known.games.take(own % len(known.games.episodes)))
            view, _ = self._begin(known, len(own))
            for step in range(horizon):
                simulator.state.episodes["rng"] = seeds[own] + np.uint64(step)
                rewards, _ = simulator.step(actions)
                costs[rows] -= rewards
                visits += np.bincount(simulator.state.episodes["target"], minlength=len(visits))
                if step + 1 < horizon:
                    # A policy that has had no evidence so far will have none in its real future either.
                    evidence = None if view.evidence is None else simulator.evidence()
                    view = view.after(actions, TimeStep.of(simulator.observe(), evidence=evidence))
                    actions = self._choose(view, shares[step, own])
        return Played(costs.reshape(len(candidates), len(seeds)), visits)

    def _choose(self, view: View, shares: Array) -> Array:
        probabilities = self._policy.advise(view)
        return draw_at(probabilities, shares) if self._policy.explores else np.argmax(probabilities, axis=1)
