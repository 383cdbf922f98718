"""The graph layers, against sums worked out by hand."""

import pytest
import torch

from watchfloor.models import graph_layers
from watchfloor.models.graph_layers import (
    GraphConvolution,
    GraphEncoder,
    Neighbourhoods,
    RelationalConvolution,
    mean_weights,
    pool,
    sparse_weights,
    symmetric_weights,
)

# A path of three nodes, and a fourth by itself.
PATH = torch.tensor([[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]], dtype=torch.bool)


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def test_the_weights_are_those_of_the_papers():
    link = 6**-0.5
    kipf = [[1 / 2, link, 0, 0], [link, 1 / 3, link, 0], [0, link, 1 / 2, 0], [0, 0, 0, 1]]
    assert torch.allclose(symmetric_weights(PATH), torch.tensor(kipf))
    assert mean_weights(PATH).tolist() == [[0, 1, 0, 0], [0.5, 0, 0.5, 0], [0, 1, 0, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize(("rounds", "messages", "reached"), [(1, True, [0, 1]), (2, True, [0, 1, 2]), (2, False, [0])])
def test_news_travels_one_link_in_each_round(rounds, messages, reached):
    encoder = GraphEncoder([3] + [32] * rounds, messages=messages)
    nodes = torch.rand(4, 3).repeat(2, 1, 1)
    nodes[1, 0] += 1
    before, after = encoder(nodes, mean_weights(PATH.expand(2, 4, 4)))
    assert ((before - after).abs().amax(dim=1) > 1e-5).nonzero().flatten().tolist() == reached


def test_stacked_graphs_give_what_they_do_laid_end_to_end():
    layer, nodes = GraphConvolution(3, 5), torch.rand(6, 7, 3)
    stacked = mean_weights(torch.rand(6, 7, 7) < 0.3)
    graphs, receivers, senders = stacked.nonzero().T
    joined = sparse_weights(7 * graphs + receivers, 7 * graphs + senders, stacked[stacked > 0], (42, 42))
    assert torch.allclose(layer(nodes, stacked).flatten(0, 1), layer(nodes.flatten(0, 1), joined), atol=1e-6)


def test_pooling_counts_only_the_nodes_that_are_present():
    nodes = torch.tensor([-1.0, -3.0, 9.0]).view(1, 3, 1).repeat(2, 1, 1)
    present = torch.tensor([[True, True, False], [False, False, False]])
    assert pool(nodes, present).tolist() == [[-2, -1], [0, 0]]
    assert pool(nodes)[0].tolist() == pytest.approx([5 / 3, 9])


def test_quiet_nodes_change_nothing_however_many_there_are():
    layer, few = RelationalConvolution(3, 4, kinds=2, message_size=16), torch.rand(2, 5, 3)

    def first_node(quiet, second_has_news=1):
        nodes = torch.cat([few, torch.rand(quiet, 5, 3)])
        has_news = torch.zeros(len(nodes), 5, 1)
        has_news[1] = second_has_news
        return layer(nodes, has_news, Neighbourhoods.of([range(len(nodes)), []], [[0, 1]] * len(nodes)))[0]

    assert torch.allclose(first_node(0), first_node(10 * graph_layers.MOST_DENSE_NODES), atol=1e-6)
    assert not torch.allclose(first_node(0), first_node(0, second_has_news=0), atol=1e-3)
