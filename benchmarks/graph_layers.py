"""Sets our graph layers beside PyTorch Geometric's, which must be installed, on batches of 18-node graphs.

Both are given the same weights. A training step starts from each graph's adjacency matrix for ours, and from a list of
links that was made beforehand for theirs.
"""

import time

import torch
from measure import rate

from watchfloor.models.graph_layers import GraphEncoder, symmetric_weights

GRAPHS, NODES, SIZES, LINK_CHANCE = 256, 18, (32, 64, 64), 0.2


def main() -> None:
    start = time.process_time()
    from torch_geometric.nn import DenseGCNConv, GCNConv

    print(f"Importing PyTorch Geometric takes {time.process_time() - start:.1f} CPU seconds beyond torch.")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    nodes = torch.rand(GRAPHS, NODES, SIZES[0])
    upper = (torch.rand(GRAPHS, NODES, NODES) < LINK_CHANCE).triu(1)
    adjacency = (upper | upper.mT).float()
    graphs, receivers, senders = adjacency.nonzero().T
    links = torch.stack([NODES * graphs + senders, NODES * graphs + receivers])
    ours = GraphEncoder(SIZES, keeps_own=False)

    def peer(kind: type, inputs: torch.Tensor, structure: torch.Tensor):
        layers = [kind(layer.heard.in_features, layer.heard.out_features) for layer in ours.layers]
        for theirs, layer in zip(layers, ours.layers, strict=True):
            theirs.lin.weight, theirs.bias = layer.heard.weight, layer.heard.bias

        def forward() -> torch.Tensor:
            hidden = inputs
            for layer in layers:
                hidden = layer(hidden, structure).relu()
            return hidden.view(GRAPHS, NODES, -1)

        return forward

    forwards = {
        "ours": lambda: ours(nodes, symmetric_weights(adjacency)),
        "GCNConv": peer(GCNConv, nodes.flatten(0, 1), links),
        "DenseGCNConv": peer(DenseGCNConv, nodes, adjacency),
    }
    for name, forward in forwards.items():

        def step(forward=forward) -> int:
            forward().sum().backward()
            return 1

        difference = (forward() - forwards["ours"]()).abs().max().item()
        milliseconds = 1000 / rate(step, seconds=0.3, clock=time.process_time)
        print(f"{name}: {milliseconds:.1f} ms a training step; outputs differ from ours by {difference:.0e} at most.")


if __name__ == "__main__":
    main()
