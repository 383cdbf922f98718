"""The swarm as one drone sees it, as a graph. Nothing in it comes from a message or from another drone's view."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...protocols import Array
from .terms import DRONES, LINK_RANGE, MAX_STEPS, SIDE
from .traces import DRONE_EVENTS, SWARM_EVENTS, Observed, Traces, count_names

_PRESENT = (
    "is the observer",
    "is in sight",
    "is blocked",
    "is safe from the trojan",
    "distance from the centre",
    "distance from the observer",
    "hops from the observer",
    "links",
    "mean hops to the others",
    "share of its routes through the observer",
    "share of its route to its farthest through the observer",
    "its farthest is the observer",
    "hops to its farthest",
)
NODE_FEATURES = (*_PRESENT, *count_names(DRONE_EVENTS))
GRAPH_FEATURES = ("step", "log of step", "step is odd", "drones in sight", "blocks", *count_names(SWARM_EVENTS))
# A link runs from a sender to a receiver, and these say what the receiver is to the sender.
LINK_KINDS = ("in range", "its farthest", "has it as farthest", "relays it to the observer")
# Positions are rounded and drones move, so any drone that is this close to being the farthest counts as that.
FARTHEST_MARGIN = 2.5
_ITSELF = np.eye(DRONES, dtype=np.bool_)


class Graphs(NamedTuple):
    """A batch of graphs, each with a node for every drone."""

    nodes: Array  # `[graphs, drones, NODE_FEATURES]`
    links: NDArray[np.bool_]  # `[graphs, LINK_KINDS, receivers, senders]`
    context: Array  # `[graphs, GRAPH_FEATURES]`

    def node_feature(self, name: str) -> Array:
        return self.nodes[:, :, NODE_FEATURES.index(name)]


def graphs_of(traces: Traces, rows: Array) -> Graphs:
    """Return the graphs of some rows. Only the drones that the observer sees have links."""
    seen = Observed._make(part[rows] for part in traces.latest)
    graph, observer = np.arange(len(rows)), seen.observer.argmax(axis=1)
    x, y = seen.positions[:, :, 0], seen.positions[:, :, 1]
    pairs = seen.sees[:, :, None] & seen.sees[:, None, :] & ~_ITSELF
    distances = np.sqrt(np.square(x[:, :, None] - x[:, None, :]) + np.square(y[:, :, None] - y[:, None, :])) * pairs
    in_range = pairs & (distances < LINK_RANGE)
    # Half of a worm's attacks are aimed at the drone that is farthest from it. This is `[graphs, worms, targets]`.
    aims = pairs & (distances >= distances.max(axis=1)[:, :, None] - FARTHEST_MARGIN)
    aim_shares = aims / _row_sums(aims).clip(min=1)[:, :, None]
    hops, routes = shortest_routes(in_range)
    own_hops, own_routes = hops[graph, observer], routes[graph, observer]
    # The share of the shortest routes between each two drones that touch the observer, which can flag them.
    passing = own_hops[:, :, None] + own_hops[:, None, :] == hops
    through = passing * own_routes[:, :, None] * own_routes[:, None, :] / routes.clip(min=1)
    # A red drone stops green's traffic, so a flag of that speaks for the drones which relayed it.
    relays = pairs & (own_hops[:, :, None] + hops == own_hops[:, None, :]) & (own_hops[:, :, None] > 0)
    in_sight = seen.sees.sum(axis=1)
    present = (
        seen.observer,
        seen.sees,
        seen.blocked,
        np.broadcast_to(np.arange(DRONES) == DRONES - 1, seen.sees.shape),
        seen.sees * np.hypot(x - SIDE / 2, y - SIDE / 2) / SIDE,
        distances[graph, observer] / SIDE,
        own_hops,
        _row_sums(in_range),
        _row_sums(hops) / np.maximum(in_sight - 1, 1)[:, None],
        _row_sums(through) / DRONES,
        _row_sums(through * aim_shares),
        aim_shares[graph, :, observer],
        _row_sums(hops * aim_shares),
    )
    steps = traces.steps[rows]
    overall = steps / MAX_STEPS, np.log1p(steps), steps % 2, in_sight, seen.blocked.sum(axis=1)
    nodes = np.concatenate([np.array(present, np.float32), np.log1p(traces.of_drones.counts[:, rows])])
    context = np.concatenate([np.array(overall, np.float32), np.log1p(traces.of_swarm.counts[:, rows])])
    links = np.stack([in_range, aims.transpose(0, 2, 1), aims, relays], axis=1)
    return Graphs(nodes.transpose(1, 2, 0), links, context.T)


def shortest_routes(links: NDArray[np.bool_]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the hops between each two drones, and how many routes are that short. Both are 0 if there is no route."""
    adjacency = links.astype(np.float32)
    hops, routes, newest = adjacency.copy(), adjacency + _ITSELF, adjacency
    for length in range(2, DRONES):
        newest = (newest @ adjacency) * (routes == 0)
        if not newest.any():
            break
        hops += np.float32(length) * (newest > 0)
        routes += newest
    return hops, routes


def _row_sums(square: Array) -> Array:
    """NumPy sums a short last axis slowly, and multiplies by a vector of ones quickly."""
    return (square.reshape(-1, DRONES) @ np.ones(DRONES, np.float32)).reshape(-1, DRONES)
