"""Sets the detector's graph layer beside PyTorch Geometric's `RGCNConv`, which must be installed.

Both are given the same weights, and a batch of 18-node graphs. Their list of links is made beforehand.
"""

import time
from functools import partial

import torch
from measure import rate

from watchfloor.models.graph_layers import StackedConvolution

GRAPHS, NODES, KINDS, FEATURES, LINK_CHANCE = 256, 18, 4, 32, 0.1


def training_step(forward) -> int:
    forward().sum().backward()
    return 1


def main() -> None:
    start = time.process_time()
    from torch_geometric.nn import RGCNConv

    print(f"Importing PyTorch Geometric takes {time.process_time() - start:.1f} CPU seconds beyond torch.")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    nodes = torch.rand(GRAPHS, NODES, FEATURES, requires_grad=True)
    links = (torch.rand(GRAPHS, KINDS, NODES, NODES) < LINK_CHANCE).float()
    graphs, kinds, receivers, senders = links.nonzero().T
    listed = torch.stack([NODES * graphs + senders, NODES * graphs + receivers])
    ours, theirs = StackedConvolution(FEATURES, FEATURES, KINDS), RGCNConv(FEATURES, FEATURES, KINDS, aggr="add")
    heard = torch.stack([each.weight.T for each in ours.heard])
    theirs.load_state_dict({"weight": heard, "root": ours.own.weight.T, "bias": ours.own.bias})
    forwards = {
        "ours": lambda: ours(nodes, links),
        "RGCNConv": lambda: theirs(nodes.flatten(0, 1), listed, kinds).view_as(nodes),
    }
    for name, forward in forwards.items():
        difference = (forward() - forwards["ours"]()).abs().max().item()
        milliseconds = 1000 / rate(partial(training_step, forward), seconds=0.3, clock=time.process_time)
        print(f"{name}: {milliseconds:.1f} ms a training step; outputs differ from ours by {difference:.0e} at most.")


if __name__ == "__main__":
    main()
