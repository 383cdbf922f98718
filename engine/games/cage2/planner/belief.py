"""A particle filter that tracks the hidden state from blue's moves, observations and evidence alone."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....protocols import NOTHING, TimeStep, View
from ..game import Cage2
from ..kernel import imagine
from ..kernel.monitor import GREEN_SCAN_PROBABILITY
from ..simulator import Simulator, access, decode
from ..state import EPISODE, SimState, Table
from ..terms import EVIDENCE_FIELDS, NO_SCAN, Attacker
from ..view import BlueView

MOST_PARTICLES, FEWEST_PARTICLES = 1024, 64
# The limit on particles times hosts, which gives a large network fewer particles.
MOST_PARTICLE_HOSTS = 1 << 17
# A step is simulated `TRIES` times for each particle, or `HARD_TRIES` times if fewer than `ENOUGH_PARTICLES` then fit.
TRIES, HARD_TRIES = 24, 400
ENOUGH_PARTICLES = 32
# Blue is not told which attacker it faces, so it starts with these probabilities.
PRIOR = {Attacker.B_LINE: 0.47, Attacker.MEANDER: 0.47, Attacker.SLEEP: 0.06}
NO_EVIDENCE = np.zeros((0, len(EVIDENCE_FIELDS)), np.uint8)


class Particles(NamedTuple):
    """A belief: simulated states that are equally likely, in random order, and that all agree with what blue saw."""

    games: SimState
    view: BlueView  # of one row: what blue knows, from which a policy can play on
    step: int = 0
    mended: int = 0  # how many of the steps no known attacker explains

    @property
    def compromised(self) -> NDArray[np.float64]:
        """For each host, the probability that red has a session on it."""
        probabilities: NDArray[np.float64] = (access(self.games.hosts) > 0).mean(axis=0)
        return probabilities

    @property
    def attackers(self) -> dict[str, float]:
        """For each attacker, the probability that it is the one playing."""
        return {kind.name.lower(): float((self.games.episodes["attacker"] == kind).mean()) for kind in PRIOR}


class Step(NamedTuple):
    """One move of blue's, with what it then saw."""

    move: int
    observation: NDArray[Any]
    evidence: NDArray[np.uint8] = NO_EVIDENCE


def steps_of(view: View) -> list[Step]:
    """Return the past of a view's first row. Its evidence counts only if every step has some."""
    moves, observations, evidence = ([rows[0] for rows in part] for part in view.past)
    if len(evidence) != len(moves):
        evidence = [NO_EVIDENCE] * len(moves)
    return list(map(Step, map(int, moves), observations, evidence))


class Filter:
    """Updates a belief from blue's moves and observations, and from its raw evidence where it has any.

    Its random draws are seeded by the step, so the same history always gives the same belief.
    """

    def __init__(self, game: Cage2) -> None:
        self.game = game
        self._count = max(FEWEST_PARTICLES, min(MOST_PARTICLES, MOST_PARTICLE_HOSTS // game.hosts))
        self._prior = {kind: share for kind, share in PRIOR.items() if kind != Attacker.B_LINE or game.has_routes}
        self._simulator = Simulator(game, self._count, "mixed" if game.has_routes else "meander", 1)
        self.network = self._simulator.network
        self._green_targets = [host.tier in ("user", "enterprise") for host in game.scenario.hosts.values()]
        self._children = self._simulator.state.copy()
        self.start = self._start(0)

    def _start(self, attempt: int) -> Particles:
        """Return the belief before the first step. Each `attempt` uses other random draws."""
        rng = np.random.default_rng(attempt)
        self._simulator.reset(np.zeros(self._count))
        states = self._simulator.state.copy()
        drawn = self._resample(list(self._prior.values()), rng)
        states.episodes["attacker"] = np.array(list(self._prior))[drawn]
        time_step = TimeStep.of(self._simulator.observe(), evidence=self._simulator.evidence())
        return Particles(states, self.game.make_view(time_step).repeated(1))

    def _resample(self, weights: Any, rng: np.random.Generator) -> NDArray[np.intp]:
        """Draw an index for each particle in proportion to the weights, by systematic resampling."""
        totals = np.cumsum(weights)
        points = (np.arange(self._count) + rng.random()) / self._count * totals[-1]
        return rng.permutation(totals.searchsorted(points))

    def of_view(self, view: BlueView, known: Particles | None = None) -> Particles:
        """Return the belief for a view's first row. Give the belief at an earlier step as `known` to save work.

        If no particle fits a step, the episode is filtered again with other draws. If that fails too, the attacker is
        not a known one, and the particles are mended to agree with what blue saw.
        """
        steps = steps_of(view)
        known = known or self.start
        for step in steps[known.step :]:
            after = self._update(known, step, 0)
            if after is None and not known.mended:
                after = self._refilter(steps[: known.step + 1])
            known = after or self._mend(known, step)
        return known._replace(view=view.repeated(1))

    def _refilter(self, steps: Sequence[Step]) -> Particles | None:
        """Filter the episode from its start with other draws. Return None if again no particle fits some step."""
        attempt = len(steps)
        known = self._start(attempt)
        for step in steps:
            after = self._update(known, step, attempt)
            if after is None:
                return None
            known = after
        return known

    def _update(self, known: Particles, step: Step, attempt: int) -> Particles | None:
        """Return the belief one step later, or None if no particle fits what blue saw."""
        rng = np.random.default_rng([known.step, attempt])
        [seen] = decode(self.game, step.observation[None])
        wanted = seen, np.array(step.evidence, np.uint8), np.empty(step.evidence.shape, np.uint8)
        greens, probabilities = self._green_moves(step.move, seen)
        drawn = np.zeros(self._count, np.int64)
        efforts = (TRIES,) if known.mended else (TRIES, HARD_TRIES)
        for effort in efforts:
            tries = effort * self._count
            kept = imagine.keep_consistent(
                *self.network, known.games, self._children, step.move, *wanted, greens, tries, _kernel_rng(rng), drawn
            )
            if kept >= ENOUGH_PARTICLES:
                break
        if not kept:
            return None
        states = self._children.take(self._resample(probabilities[drawn[:kept]], rng))
        states.episodes["forced_green"] = NOTHING
        return known._replace(games=states, step=known.step + 1)

    def _green_moves(self, move: int, seen: Table) -> tuple[NDArray[np.int16], NDArray[np.float64]]:
        """Return the moves of green's that fit what blue saw, and the probability of each.

        Trying only these keeps the filter fast on a large network.
        """
        if not self.game.has_green or not any(self._green_targets):
            return np.array([NO_SCAN], np.int16), np.ones(1)
        scannable = self._green_targets & (seen["isolated"] == 0)
        possible = seen["activity"] > 0
        if (action := self.game.actions[move]).decoy:  # a new decoy can hide a scan
            possible[action.host] = True
        hosts = np.flatnonzero(scannable & possible)
        of_each_scan = GREEN_SCAN_PROBABILITY / sum(self._green_targets)
        of_no_scan = 1 - of_each_scan * scannable.sum()
        return np.array([NO_SCAN, *hosts], np.int16), np.array([of_no_scan] + [of_each_scan] * len(hosts))

    def _mend(self, known: Particles, step: Step) -> Particles:
        """Return the belief one step later, where no particle fits what blue saw.

        Particles that fit the observation but not the evidence will do. Failing those, all are forced to fit it.
        """
        known = known._replace(mended=known.mended + 1)
        if len(step.evidence) and (after := self._update(known, Step(step.move, step.observation), 0)):
            return after
        states = known.games.copy()
        [seen] = decode(self.game, step.observation[None])
        imagine.mend(*self.network, states, step.move, seen, _kernel_rng(np.random.default_rng(known.step)))
        return known._replace(games=states, step=known.step + 1)


def _kernel_rng(rng: np.random.Generator) -> Table:
    """Return a random stream that the kernel can draw from, seeded from `rng`."""
    record = np.zeros(1, EPISODE)
    record["rng"] = rng.integers(1 << 63)
    return record
