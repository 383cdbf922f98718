"""Collects labelled graphs: at each step, the swarm as one random blue drone sees it, and which drones red holds."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...agents.agent import Agent
from ...games.cage3 import SwarmView
from ...games.cage3.graphs import GRAPH_FEATURES, LINK_KINDS, NODE_FEATURES, Graphs, graphs_of
from ...games.cage3.terms import ATTACKERS, DRONES
from ...games.cage3.traces import Traces
from ...games.status import Access, Belief
from ...protocols import Array, Env, TimeStep
from ..evaluation import Advance, follow_play

# The network learns from the first part. Thresholds are set on the second, and every score is of the third.
PARTS = ("train", "threshold", "test")
_BY_DRONE = np.dtype(("?", DRONES))
_FIELDS = {
    "nodes": np.dtype(("f2", (DRONES, len(NODE_FEATURES)))),
    "links": np.dtype(("?", (len(LINK_KINDS), DRONES, DRONES))),
    "context": np.dtype(("f2", len(GRAPH_FEATURES))),
    "red": _BY_DRONE,
    "silent": _BY_DRONE,
    "observer": np.dtype("i1"),
    "step": np.dtype("i2"),
    "episode": np.dtype("i4"),
    "policy": np.dtype("i2"),
    "part": np.dtype("i1"),
}
GRAPH_BYTES = sum(field.itemsize for field in _FIELDS.values())


class Examples(NamedTuple):
    """Graphs with their labels. Only the first three arrays are ever shown to a network."""

    nodes: Array
    links: NDArray[np.bool_]
    context: Array
    red: NDArray[np.bool_]  # by drone, whether red holds it
    silent: NDArray[np.bool_]  # by drone, whether it was in sight and its heartbeat did not come
    observer: Array
    step: Array  # how many steps have been played
    episode: Array  # no two episodes have the same number
    policy: Array
    part: Array  # an index of PARTS

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls(**{name: np.zeros(size, field) for name, field in _FIELDS.items()})

    @property
    def graphs(self) -> Graphs:
        return Graphs(self.nodes, self.links, self.context)

    def only(self, rows: slice) -> Self:
        return type(self)(*(array[rows] for array in self))

    def export(self, path: Path, policies: Sequence[str]) -> None:
        """Write NumPy's .npz, which loads without unpickling. `silent` is left out, since it gives the label away."""
        arrays = self._asdict() | {"policies": policies, "parts": PARTS}
        arrays |= {"node_features": NODE_FEATURES, "graph_features": GRAPH_FEATURES, "link_kinds": LINK_KINDS}
        del arrays["silent"]
        with path.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)


class Collector:
    """Plays episodes, and keeps their graphs one after another."""

    def __init__(self, episodes: int, steps: int, seed: int, advance: Advance) -> None:
        """There is room for so many episodes in all."""
        self._room, self._steps, self._advance = Examples.empty(episodes * steps), steps, advance
        self._seed = seed
        self._graphs = self._episodes = 0

    @property
    def examples(self) -> Examples:
        return self._room.only(slice(self._graphs))

    def collect(self, agent: Agent, episodes: int, policy: int, part: str) -> Examples:
        """Add the graphs of so many episodes, and return them. Each policy and part has episodes of its own."""
        first, rng = self._graphs, np.random.default_rng([self._seed, policy, PARTS.index(part)])

        def follow(env: Env, steps: Iterator[tuple[Array, TimeStep]]) -> None:
            self._follow(agent, env, steps, rng)

        follow_play(agent, ATTACKERS[0], self._steps, episodes, int(rng.integers(1 << 63)), follow)
        added = self._room.only(slice(first, self._graphs))
        added.policy[:], added.part[:] = policy, PARTS.index(part)
        return added

    def _follow(
        self, agent: Agent, env: Env, steps: Iterator[tuple[Array, TimeStep]], rng: np.random.Generator
    ) -> None:
        idle, start = next(steps)
        num_envs, traces = len(idle) // DRONES, Traces(len(idle))
        traces.add(idle, start.observation)
        # The view serves only the heartbeat rule.
        view = agent.game.make_view(start, keeps_past=False)
        assert isinstance(view, SwarmView)
        for actions, time_step in steps:
            traces.add(actions, time_step.observation)
            view = view.after(actions, time_step)
            held = (traces.latest.held & ~time_step.terminated).reshape(num_envs, DRONES)
            envs = np.flatnonzero(held.any(axis=1))
            observers = (rng.random(held.shape) + held).argmax(axis=1)[envs]
            rows = envs * DRONES + observers
            added = self._room.only(slice(self._graphs, self._graphs + len(rows)))
            added.nodes[:], added.links[:], added.context[:] = graphs_of(traces, rows)
            added.red[:] = env.hosts(env.snapshot())["access"][envs] == Access.PRIVILEGED
            added.silent[:] = view.only(rows).beliefs() == Belief.PRIVILEGED
            added.observer[:], added.step[:], added.episode[:] = observers, view.step, self._episodes + envs
            self._graphs += len(rows)
        self._episodes += num_envs
        self._advance(num_envs)
