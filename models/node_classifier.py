"""A graph convolutional network that classifies each node of a small graph, and the graph as a whole."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from .graph_layers import StackedConvolution, pool
from .losses import gradient_of
from .modules import ModuleNetwork
from .optimisers import SOAP

BATCH = 256
LEARNING_RATE = 0.003
# A graph has one label of its own and many for its nodes, so its own would soon be learned by heart at full weight.
GRAPH_LOSS_WEIGHT = 0.1
# Messages are added up, since a mean would thin out the one neighbour that has something to tell. Each weighs this.
MESSAGE_WEIGHT = 0.25
# The features are standardised by the mean and the spread of a sample of this size.
SAMPLE = 10_000
# A rare feature is not magnified by more than the inverse of this.
LEAST_SPREAD = 0.1

# Node features as `[graphs, nodes, features]`, links as `[graphs, kinds, receivers, senders]`, and the graphs' own
# features as `[graphs, features]`.
Batch = Sequence[NDArray[Any]]


class GraphShape(NamedTuple):
    """The sizes that all the graphs share."""

    nodes: int
    node_features: int
    link_kinds: int
    graph_features: int


class NodeClassifier(nn.Module):
    """Embeds each node with its graph's features, passes messages, and gives a logit for each node and for the graph.

    The first of the `hidden` sizes is the embedding's, and each further one is a round of messages.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, shape: GraphShape, hidden: Sequence[int], message_passing: bool = True, seed: int = 0) -> None:
        """Without `message_passing` the layers are the same, but each node hears only itself."""
        super().__init__()
        self.shape = shape
        features = shape.node_features + shape.graph_features
        self._shapes = (
            (shape.nodes, shape.node_features),
            (shape.link_kinds, shape.nodes, shape.nodes),
            (1, shape.graph_features),
        )
        self._sizes = [int(np.prod(each)) for each in self._shapes]
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        kinds = shape.link_kinds if message_passing else 0
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.embedding = nn.Linear(features, hidden[0])
            self.rounds = nn.ModuleList(StackedConvolution(*sizes, kinds) for sizes in pairwise(hidden))
            self.node_head = nn.Linear(hidden[-1], 1)
            self.graph_head = nn.Linear(2 * hidden[-1], 1)

    def forward(self, inputs: Tensor) -> Tensor:
        """Turn graphs, each as one row of numbers, into their nodes' logits and then their own."""
        features, links = self._unflatten(inputs)
        nodes = self.embedding(features.sub_(self.mean).div_(self.spread)).relu()
        weights = MESSAGE_WEIGHT * links
        for one_round in self.rounds:
            nodes = one_round(nodes, weights).relu()
        return torch.cat([self.node_head(nodes)[..., 0], self.graph_head(pool(nodes))], dim=1)

    def _unflatten(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return each node's features with its graph's after them, and the links."""
        parts = zip(inputs.split_with_sizes(self._sizes, dim=1), self._shapes, strict=True)
        nodes, links, context = (part.view(len(inputs), *shape) for part, shape in parts)
        return torch.cat([nodes, context.expand(-1, self.shape.nodes, -1)], dim=2), links

    @torch.inference_mode()
    def probabilities(self, graphs: Batch) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the probability of each node's label, and of each graph's."""
        batches = (slice(first, first + BATCH) for first in range(0, len(graphs[0]), BATCH))
        both = torch.cat([self(_flatten(graphs, batch)) for batch in batches]).sigmoid().numpy()
        return both[:, :-1], both[:, -1]

    def fit(
        self, graphs: Batch, labels: NDArray[np.bool_], epochs: int, seed: int, advance: Callable[[int], None]
    ) -> None:
        """Minimise the cross-entropy. A graph's label is whether any of its nodes has one.

        `advance` is told how many more graphs have been learned from.
        """
        rng = np.random.default_rng(seed)
        sample, _ = self._unflatten(_flatten(graphs, rng.permutation(len(labels))[:SAMPLE]))
        spread, self.mean = torch.std_mean(sample, dim=(0, 1))
        self.spread = spread.clamp(min=LEAST_SPREAD)
        network = ModuleNetwork(self, sum(self._sizes), self.shape.nodes + 1)
        optimiser = SOAP(network, max_norm=1.0)
        order = np.concatenate([rng.permutation(len(labels)) for _ in range(epochs)])
        for first in range(0, len(order), BATCH):
            batch = order[first : first + BATCH]
            logits, wanted = network.forward(_flatten(graphs, batch)), torch.from_numpy(labels[batch]).float()
            of_nodes = cross_entropy(logits[:, :-1], wanted)
            of_graphs = cross_entropy(logits[:, -1], wanted.amax(dim=1))
            loss = of_nodes + GRAPH_LOSS_WEIGHT * of_graphs
            optimiser.step(gradient_of(loss, logits), LEARNING_RATE * (1 - first / len(order)))
            advance(len(batch))


def _flatten(graphs: Batch, rows: slice | NDArray[np.intp]) -> Tensor:
    """Return each of these graphs as one row of numbers, which is the form that the optimisers' networks take."""
    return torch.cat([torch.from_numpy(part[rows]).flatten(1).float() for part in graphs], dim=1)
