"""What blue can know in CAGE 2. It is read from blue's observations and moves, so nothing built on it can peek."""

from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from ...protocols import NOTHING, Array, Graph, TimeStep, View
from ..status import PATCH_UNIT, Activity, Belief
from .state import ACTIVITY_LEVELS, BELIEF_LEVELS, MEMORY

if TYPE_CHECKING:
    from .game import Cage2


class BlueView(View):
    """A batch of observations, the same facts as `[rows, hosts]`, and what blue remembers of each host."""

    game: "Cage2"
    # Set when the view follows on from another. Otherwise it is as if blue had only just arrived.
    _memory: Array | None = None

    @classmethod
    def of(cls, game: "Cage2", observations: Array) -> Self:
        """Return a view of these observations alone, with no past."""
        return cls(game, TimeStep.of(observations))

    @classmethod
    def at_start(cls, game: "Cage2") -> Self:
        """Return the view of one row at the start of an episode, when nothing has been recorded."""
        evidence = np.zeros((1, game.hosts, len(game.evidence_fields)), np.uint8)
        return cls(game, TimeStep.of(np.zeros((1, game.observation_size), game.observation_type), evidence=evidence))

    @property
    def memory(self) -> Array:
        if self._memory is None:
            self._memory = np.zeros((len(self), self.game.hosts), MEMORY)
        return self._memory

    def after(self, actions: Array, time_step: TimeStep) -> Self:
        view = super().after(actions, time_step)
        view._memory = self.memory
        self.game.memory_kernel.remember(actions, view)
        return view

    def only(self, rows: slice | Array) -> Self:
        view = super().only(rows)
        view._memory = self.memory[rows]
        return view

    def repeated(self, rows: int, keeps_past: bool = True) -> Self:
        view = super().repeated(rows, keeps_past)
        view._memory = self.memory[:1].view(np.uint8).repeat(rows, axis=0).view(MEMORY)
        return view

    def copy(self) -> Self:
        view = super().copy()
        view._memory = self.memory.copy()
        return view

    def transplanted(self, rows: Array, donors: Array) -> Self:
        def take(by_row_and_host: Array) -> Array:
            hosts = by_row_and_host.reshape(-1, *by_row_and_host.shape[2:])
            return np.asarray(hosts[np.where(donors == NOTHING, own, donors)])

        own = rows[:, None] * self.game.hosts + np.arange(self.game.hosts)
        observations = from_hosts(self.game, take(by_host(self.game, self.observations)))
        time_step = TimeStep.of(observations, evidence=None if self.evidence is None else take(self.evidence))
        view = type(self)(self.game, time_step, self.step)
        view._memory = take(self.memory)
        return view

    def features(self, memory: bool = False) -> Array:
        return self.game.memory_kernel.features(self) if memory else self.observations

    def evidence_features(self) -> Array:
        return self.game.memory_kernel.evidence_features(self)

    def useless(self, evidence: bool = False) -> Array:
        return self.game.memory_kernel.useless(self, evidence)

    def gist(self) -> Array:
        """Leave out scans, which green causes too, and patch scores."""
        return np.hstack([self.activity == Activity.EXPLOIT, self.belief, self.isolated])

    def graph(self) -> Graph:
        return super().graph()._replace(nodes=by_host(self.game, self.observations))

    @cached_property
    def _columns(self) -> Array:
        return by_host(self.game, self.observations).transpose(2, 0, 1)

    @cached_property
    def activity(self) -> NDArray[np.intp]:
        if self.game.rules == "official":
            return np.asarray(np.add(self._columns[0], self._columns[1], dtype=np.intp, casting="unsafe"))
        return _nearest(ACTIVITY_LEVELS, self._columns[0])

    @cached_property
    def belief(self) -> NDArray[np.intp]:
        if self.game.rules == "official":
            return np.asarray(np.add(self._columns[2], 2 * self._columns[3], dtype=np.intp, casting="unsafe"))
        return _nearest(BELIEF_LEVELS, self._columns[1])

    @cached_property
    def isolated(self) -> NDArray[np.intp]:
        return self._thesis_column(2, 1)

    @cached_property
    def patch(self) -> NDArray[np.intp]:
        """Each host's patch score, in twentieths."""
        return self._thesis_column(3, PATCH_UNIT)

    def _thesis_column(self, column: int, unit: int) -> NDArray[np.intp]:
        if self.game.rules == "official":
            return np.zeros((len(self), self.game.hosts), np.intp)
        return np.asarray(np.rint(self._columns[column] * unit).astype(np.intp))


def by_host(game: "Cage2", observations: Array) -> Array:
    """Return the four numbers of each host, as `[rows, hosts, 4]`."""
    return observations[:, : 4 * game.hosts].reshape(len(observations), game.hosts, 4)


def from_hosts(game: "Cage2", hosts: Array) -> Array:
    """Return the observations that `by_host` would turn into these numbers."""
    flat = hosts.reshape(len(hosts), 4 * game.hosts)
    if game.rules == "official":
        return flat
    _, belief, isolated, _ = hosts.transpose(2, 0, 1)
    shares = np.stack([isolated == 1, belief >= BELIEF_LEVELS[Belief.USER]], axis=2).mean(axis=1)
    return np.hstack([flat, shares], dtype=hosts.dtype)


def _nearest(levels: NDArray[np.float32], values: Array) -> NDArray[np.intp]:
    return np.searchsorted((levels[1:] + levels[:-1]) / 2, values)
