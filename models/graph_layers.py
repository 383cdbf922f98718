"""Layers that pass messages along the links of a graph. Their weights fit a graph of any size.

Each kind of link has weights of its own (Schlichtkrull et al., arXiv 1703.06103). `StackedConvolution` takes a batch of
small graphs whose links all differ, such as a swarm's. `RelationalConvolution` takes a batch of states of one graph,
which may be large, such as a network's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

# On a graph with no more nodes than this, a dense product is faster than a sparse one.
MOST_DENSE_NODES = 48


class StackedConvolution(nn.Module):
    """One round of messages: a node gets a linear map of itself, and of the sum that it hears by each kind of link."""

    def __init__(self, inputs: int, outputs: int, kinds: int) -> None:
        super().__init__()
        self.own = nn.Linear(inputs, outputs)
        self.heard = nn.ModuleList(nn.Linear(inputs, outputs, bias=False) for _ in range(kinds))

    def forward(self, nodes: Tensor, links: Tensor) -> Tensor:
        """`nodes` is `[graphs, nodes, features]`, and `links` has weights as `[graphs, kinds, receivers, senders]`."""
        outputs: Tensor = self.own(nodes)
        for kind, heard in enumerate(self.heard):
            outputs = outputs + heard(links[:, kind] @ nodes)
        return outputs


def pool(nodes: Tensor) -> Tensor:
    """Return each stacked graph's mean and maximum over its nodes, side by side, as `[graphs, 2 * features]`."""
    return torch.cat([nodes.mean(dim=-2), nodes.amax(dim=-2)], dim=-1)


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
        places, shape = torch.stack([rows, columns]), (len(groups), len(by_node))
        members = torch.sparse_coo_tensor(places, torch.ones(len(rows)), shape, check_invariants=True).coalesce()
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
