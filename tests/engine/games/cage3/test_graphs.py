"""One drone's graph of the swarm, from observations that are written out here."""

import numpy as np
import pytest

from watchfloor.engine.games.cage3.graphs import GRAPH_FEATURES, graphs_of
from watchfloor.engine.games.cage3.traces import Traces

TRUE, UNKNOWN, FALSE, SLEEP = 0, 1, 2, 55
# Drone 2 reaches drone 9 through either 4 or 5. Drone 11 is exactly 30 from drone 9, which is too far for a link.
PLACES = {2: (10, 50), 4: (30, 60), 5: (30, 40), 9: (50, 50), 11: (80, 50)}
LOST = np.zeros(108, np.int8)


def observation(own=4, result=UNKNOWN, flagged=(), alert=False):
    flags = [drone in flagged for drone in range(18)]
    others = [number for drone in range(18) if drone != own for number in (drone, *PLACES.get(drone, (0, 0)), 0)]
    return np.array([result, *[0] * 18, alert, *flags, *PLACES[own], *others], np.int8)


def graph_after(*steps, own=4):
    traces = Traces(1)
    for action, seen in ((SLEEP, observation(own, alert=True)), *steps):
        traces.add(np.array([action]), seen[None])
    return graphs_of(traces, np.array([0]))


def count(graph, name, drone):
    return np.expm1(graph.node_feature(name)[0, drone])


@pytest.mark.parametrize("own", PLACES)
def test_links_join_the_drones_in_sight_that_are_less_than_30_apart(own):
    graph = graph_after(own=own)
    assert np.argwhere(np.triu(graph.links[0, 0])).tolist() == [[2, 4], [2, 5], [4, 5], [4, 9], [5, 9]]
    assert np.flatnonzero(graph.node_feature("is the observer")).tolist() == [own]
    assert np.flatnonzero(graph.node_feature("is in sight")).tolist() == list(PLACES)


def test_routes_that_tie_are_shared_out():
    graph = graph_after()
    assert graph.node_feature("hops from the observer")[0, [2, 4, 5, 9]].tolist() == [1, 0, 1, 1]
    # Drone 2's route to 4 ends at the observer, and one of its two routes to 9 passes it.
    assert graph.node_feature("share of its routes through the observer")[0, [2, 5]] * 18 == pytest.approx([1.5, 1])


def test_links_lead_to_a_drones_farthest_and_to_those_that_relay_it():
    _, to_farthest, from_farthest, to_relays = graph_after(own=2).links[0]
    assert np.argwhere(to_farthest.T).tolist() == [[2, 11], [4, 11], [5, 11], [9, 2], [11, 2]]
    np.testing.assert_array_equal(from_farthest, to_farthest.T)
    assert np.argwhere(to_relays.T).tolist() == [[9, 4], [9, 5]]


def test_a_flag_fades_by_its_half_life():
    graph = graph_after((SLEEP, observation(flagged=[9])), *[(SLEEP, observation())] * 4)
    counts = [count(graph, f"flagged, {age}", 9) for age in ("now", "half-life 1", "half-life 4")]
    assert counts == pytest.approx([0, 1 / 16, 1 / 2])
    assert count(graph, "flagged, half-life 4", 5) == 0


def test_a_retake_that_works_clears_the_failures_before_it():
    failures = [(9, observation(result=FALSE))] * 2
    assert count(graph_after(*failures), "not retaken since retaken, in all", 9) == pytest.approx(2)
    graph = graph_after(*failures, (9, observation(result=TRUE)))
    assert [count(graph, name, 9) for name in ("not retaken since retaken, in all", "retaken, now")] == [0, 1]


def test_an_action_that_is_passed_for_a_lost_drone_does_not_count():
    graph = graph_after((SLEEP, LOST), (9, LOST), (9, observation()), (9, LOST), (SLEEP, observation()))
    assert count(graph, "not retaken, half-life 32", 9) == 0
    assert count(graph_after((SLEEP, LOST), (9, LOST), (9, observation())), "retaken, half-life 32", 9) == 0
    assert graph.context[0, GRAPH_FEATURES.index("observer lost, half-life 128")] > 1


def test_a_reset_starts_the_history_afresh():
    again = graph_after((9, observation(result=FALSE, flagged=[2], alert=True)), (3, observation(alert=True)))
    for ours, fresh in zip(again, graph_after(), strict=True):
        np.testing.assert_array_equal(ours, fresh)
