"""The post-mortem's charges and the searches in CAGE 4, on episodes whose story is known."""

import json

import numpy as np
import pytest
from support import finished_run, query

from watchfloor.engine.games.cage4 import Cage4
from watchfloor.engine.store import losses, review, search
from watchfloor.engine.store.losses import Loss
from watchfloor.engine.store.records import Outcome, Position

GAME = Cage4()
STEPS = 30


def story(held=(), costs=None, moves=None, blocks=(), phase=0):
    """Make an episode from spans of red's access and of blocks, and from costs and moves by step."""
    access = np.zeros((STEPS, GAME.hosts), np.uint8)
    for host, first, last in held:
        access[first - 1 : last, GAME.host_numbers[host]] = 2
    outcomes = [
        Outcome(step, GAME.action_named(name), "agent", False, 0, None, None, False, None, None, None, None)
        for step, name in (moves or {}).items()
    ]
    steps = range(1, STEPS + 1)
    return review.Episode(
        number=1,
        outcomes=[outcomes],
        rewards=[],
        **dict.fromkeys(("activity", "belief", "isolated", "down", "absent"), np.zeros_like(access)),
        access=access,
        costs={},
        step_costs=[(costs or {}).get(step, {}) for step in steps],
        phases=[phase] * STEPS,
        firewalls=[frozenset(block for block, first in blocks if step >= first) for step in steps],
    )


def test_a_breach_is_charged_until_the_next_one_and_a_restore_takes_five_steps():
    host = "OPA-User1"
    costs = {
        6: {host: {"work": 10}},
        8: {host: {"restore": 1}},
        10: {host: {"work": 10}},  # the Restore is not due yet
        14: {host: {"impact": 10}},  # red is out, but its Impact is charged all the same
        22: {host: {"impact": 3}},
        25: {"RZA-User0": {"restore": 1}, "CON-User2": {"impact": 5}},
    }
    held = [(host, 3, 11), (host, 20, 30), ("CON-User2", 5, 30)]
    episode = story(held, costs, {8: f"Restore {host}", 25: "Restore RZA-User0"})
    assert losses.losses(GAME, episode) == [
        Loss(3, host, True, 31),
        Loss(20, host, True, 3),
        Loss(25, "RZA-User0", False, 1),
    ]
    totals = losses.by_subnet(GAME, episode, lambda _, cause: cause)
    assert (totals["OPA", "work"], totals["OPA", "impact"], totals[None, "impact"]) == (20, 13, 5)


def test_a_failed_access_is_charged_to_the_blocks_that_can_have_stopped_it():
    blocks = [(("RZA", "CON"), 2), (("PUB", "CON"), 10), (("OPA", "CON"), 1), (("RZB", "RZA"), 1)]
    episode = story(costs={5: {"CON-User0": {"access": 5}}, 12: {"CON-User1": {"access": 5}}}, blocks=blocks)
    assert losses.losses(GAME, episode) == [Loss(2, "RZA", False, 7.5), Loss(10, "PUB", False, 2.5)]
    assert losses.by_subnet(GAME, episode, lambda phase, _: phase) == {("CON", 0): 10}


@pytest.fixture
def run():
    return finished_run("thesis-baseline", {"game": "cage4", "game.steps": 150, "agent": "random", "episodes": 1})


def test_what_is_charged_and_what_is_beyond_reach_add_up_to_the_return(run):
    episode = review.episode(run, 1)
    charged = losses.losses(GAME, episode)
    beyond = sum(cost for (host, cause), cost in episode.costs.items() if (host[:3], cause) == ("CON", "impact"))
    [(raw_return,)] = query(run, "SELECT raw_return FROM episodes")
    assert sum(loss.cost for loss in charged) + beyond == pytest.approx(-raw_return, abs=0.05 * len(charged))
    block = next(loss for loss in charged if loss.host in GAME.topology.subnets)
    assert GAME.action_names[losses.block_behind(GAME, episode, block)].split()[::3] == ["Block", block.host]


def found(run, kind):
    steps, position = [], Position(1, 0)
    while position := search.next_notable(run, kind, position, forward=True):
        steps.append(position.step)
    return steps


def test_the_searches_find_every_such_step_and_pass_over_the_contractor(run):
    rows = query(run, "SELECT step, red_moves, phished FROM events ORDER BY step")
    impacts, phishes = [], []
    for step, moves, phished in rows:
        due = [move for move in json.loads(moves).values() if "steps_left" not in move]
        if any(move["move"] == "impact" and move["target"][:3] != "CON" for move in due):
            impacts.append(step)
        if any(host[:3] != "CON" for host in json.loads(phished or "[]")):
            phishes.append(step)
    assert impacts
    assert phishes
    assert found(run, "impact") == impacts
    assert found(run, "breach that blue missed") == phishes  # In this episode every exploit was detected.
    assert found(run, "new phase") == [52, 103]
    beliefs = review.episode(run, 1).belief >= 2
    assert found(run, "flagged host") == (np.flatnonzero((beliefs[1:] & ~beliefs[:-1]).any(axis=1)) + 3).tolist()
