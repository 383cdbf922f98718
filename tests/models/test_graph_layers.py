"""The graph layers, against sums worked out by hand."""

import pytest
import torch

from watchfloor.models import graph_layers
from watchfloor.models.graph_layers import Neighbourhoods, RelationalConvolution, StackedConvolution, pool

# A path of three nodes, and a fourth by itself.
PATH = torch.tensor([[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]], dtype=torch.bool)


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@pytest.mark.parametrize(("rounds", "kinds", "reached"), [(1, 1, [0, 1]), (2, 1, [0, 1, 2]), (2, 0, [0])])
def test_news_travels_one_link_in_each_round(rounds, kinds, reached):
    nodes = torch.rand(4, 3).repeat(2, 1, 1)
    nodes[1, 0] += 1
    for _ in range(rounds):
        nodes = StackedConvolution(3, 3, kinds)(nodes, PATH.float().expand(2, 1, 4, 4))
    assert ((nodes[0] - nodes[1]).abs().amax(dim=1) > 1e-5).nonzero().flatten().tolist() == reached


def test_a_link_is_heard_by_its_receiver_alone_through_the_weights_of_its_kind():
    layer, nodes, links = StackedConvolution(3, 5, kinds=2), torch.rand(1, 4, 3), torch.zeros(1, 2, 4, 4)
    links[0, 1, 2, 0] = 0.5
    expected = layer.own(nodes)
    expected[0, 2] += 0.5 * layer.heard[1].weight @ nodes[0, 0]
    assert torch.allclose(layer(nodes, links), expected)


def test_pooling_gives_the_mean_and_the_maximum():
    assert pool(torch.tensor([-1.0, -3.0, 9.0]).view(1, 3, 1))[0].tolist() == pytest.approx([5 / 3, 9])


def test_quiet_nodes_change_nothing_however_many_there_are():
    layer, few = RelationalConvolution(3, 4, kinds=2, message_size=16), torch.rand(2, 5, 3)

    def first_node(quiet, second_has_news=1):
        nodes = torch.cat([few, torch.rand(quiet, 5, 3)])
        has_news = torch.zeros(len(nodes), 5, 1)
        has_news[1] = second_has_news
        return layer(nodes, has_news, Neighbourhoods.of([range(len(nodes)), []], [[0, 1]] * len(nodes)))[0]

    assert torch.allclose(first_node(0), first_node(10 * graph_layers.MOST_DENSE_NODES), atol=1e-6)
    assert not torch.allclose(first_node(0), first_node(0, second_has_news=0), atol=1e-3)
