"""Layers that pass messages along the links of a graph. Their weights fit a graph of any size.

A batch takes one of two forms. Small graphs of one size are stacked: the nodes are `[graphs, nodes, features]`, and
the links are a dense `[graphs, nodes, nodes]`. Graphs of any sizes are laid end to end as one graph: the nodes are
`[nodes, features]`, and the links are a sparse `[nodes, nodes]`. Either way a round of messages is one product.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

# On a graph with no more nodes than this, a dense product is faster than a sparse one.
MOST_DENSE_NODES = 48


def symmetric_weights(adjacency: Tensor) -> Tensor:
    """Return the weights of Kipf and Welling's convolution, for links that run both ways.

    Each node is linked to itself too, and a link's weight is one over the root of the product of its ends' degrees.
    """
    linked = adjacency.float().clone()
    linked.diagonal(dim1=-2, dim2=-1).fill_(1)
    scale = linked.sum(dim=-1).rsqrt()
    return scale[..., :, None] * linked * scale[..., None, :]


def mean_weights(adjacency: Tensor) -> Tensor:
    """Return the weights with which a node hears the mean of the nodes in its row. A node with no links hears zero."""
    linked = adjacency.float()
    return linked / linked.sum(dim=-1, keepdim=True).clamp(min=1)


def sparse_weights(receivers: Tensor, senders: Tensor, weights: Tensor, shape: tuple[int, int]) -> Tensor:
    """Return the weights of these links as a sparse matrix, so that a round of messages costs as much as the links."""
    return torch.sparse_coo_tensor(torch.stack([receivers, senders]), weights, shape, check_invariants=True).coalesce()


class GraphConvolution(nn.Module):
    """One round of messages: each node gets a linear map of the weighted sum of the nodes that it hears.

    With `keeps_own`, a second map of the node's own features is added, as in GraphSAGE. Without it this is Kipf and
    Welling's layer, in which a node cannot tell its own features from those of its neighbours.
    """

    def __init__(self, inputs: int, outputs: int, keeps_own: bool = True) -> None:
        super().__init__()
        self.heard = nn.Linear(inputs, outputs)
        self.own = nn.Linear(inputs, outputs, bias=False) if keeps_own else None

    def forward(self, nodes: Tensor, weights: Tensor) -> Tensor:
        """`weights[..., receiver, sender]` says how much of the sender the receiver hears."""
        outputs: Tensor = self.heard(weights @ nodes)
        return outputs if self.own is None else outputs + self.own(nodes)


class GraphEncoder(nn.Module):
    """A stack of convolutions, each followed by a ReLU. It gives each node as many features as the last of `sizes`."""

    def __init__(self, sizes: Sequence[int], keeps_own: bool = True, messages: bool = True) -> None:
        """Without `messages` each layer sees only its own node. That is the control for what the links add."""
        super().__init__()
        self.messages = messages
        self.layers = nn.ModuleList(
            GraphConvolution(inputs, outputs, keeps_own) if messages else nn.Linear(inputs, outputs)
            for inputs, outputs in pairwise(sizes)
        )

    def forward(self, nodes: Tensor, weights: Tensor) -> Tensor:
        for layer in self.layers:
            nodes = (layer(nodes, weights) if self.messages else layer(nodes)).relu()
        return nodes


def pool(nodes: Tensor, present: Tensor | None = None) -> Tensor:
    """Return each stacked graph's mean and maximum over its nodes, side by side, as `[graphs, 2 * features]`.

    Only the nodes that are `present` count. A graph with none gives zeros.
    """
    if present is None:
        return torch.cat([nodes.mean(dim=-2), nodes.amax(dim=-2)], dim=-1)
    counted = present[..., None]
    count = counted.sum(dim=-2)
    mean = (nodes * counted).sum(dim=-2) / count.clamp(min=1)
    largest = nodes.masked_fill(~counted, -torch.inf).amax(dim=-2)
    return torch.cat([mean, largest.masked_fill(count == 0, 0)], dim=-1)


class Neighbourhoods(NamedTuple):
    """Whom each node of one graph hears, by each kind of link. Nodes that hear the same group share its sum.

    So a subnet in which every host hears every other costs as much as its hosts, and not as much as their pairs.
    """

    members: Tensor  # `[groups, nodes]`, dense or sparse, with a 1 for each member
    heard: Tensor  # `[nodes, kinds]`: the group that each node hears by each kind of link

    @classmethod
    def of(cls, groups: Sequence[Sequence[int]], heard: ArrayLike, device: str = "cpu") -> "Neighbourhoods":
        """Lay out the groups, each of which lists its members."""
        by_node = torch.from_numpy(np.array(heard, np.int64))
        rows = torch.tensor([place for place, group in enumerate(groups) for _ in group], dtype=torch.int64)
        columns = torch.tensor([node for group in groups for node in group], dtype=torch.int64)
        members = sparse_weights(rows, columns, torch.ones(len(rows)), (len(groups), len(by_node)))
        if len(by_node) <= MOST_DENSE_NODES:
            members = members.to_dense()
        return cls(members.to(device), by_node.to(device))


class RelationalConvolution(nn.Module):
    """One round of messages along several kinds of link, each with weights of its own, for a batch on one graph.

    Only the nodes that have news send a message, and what a node hears by one kind of link levels off. So one alert
    counts for as much among a thousand quiet nodes as among ten, and a hundred alerts do not swamp the rest.
    """

    def __init__(self, inputs: int, outputs: int, kinds: int, message_size: int) -> None:
        super().__init__()
        self.own = nn.Linear(inputs, outputs)
        self.message = nn.Linear(inputs, message_size)
        self.heard = nn.Linear(kinds * message_size, outputs, bias=False)

    def forward(self, nodes: Tensor, has_news: Tensor, neighbourhoods: Neighbourhoods) -> Tensor:
        """The nodes come first, as `[nodes, batch, features]`, so that a message is one row of a product."""
        messages = self.message(nodes).relu_() * has_news
        by_group = (neighbourhoods.members @ messages.flatten(1)).tanh_()
        by_kind = by_group.index_select(0, neighbourhoods.heard.flatten())
        heard = by_kind.view(*neighbourhoods.heard.shape, *messages.shape[1:]).transpose(1, 2).flatten(2)
        outputs: Tensor = self.own(nodes).add_(self.heard(heard))
        return outputs
