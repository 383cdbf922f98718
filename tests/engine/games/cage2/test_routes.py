"""B-line on networks that are deeper, or shallower, than the official one."""

from itertools import pairwise

import numpy as np
import pytest
from msgspec import structs

from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage2 import Cage2, Scenario
from watchfloor.engine.games.cage2.scenario import Host, Subnet
from watchfloor.engine.games.cage2.simulator import Simulator
from watchfloor.engine.games.cage2.terms import Attacker, Move


def chain(depth, tier="enterprise"):
    """Return a network with so many subnets between the office and the gated plant. Each is entered at its `In`."""
    host = Host("linux", tier, 1, ("22/ssh/root",))
    entries = [*(f"In{number}" for number in range(depth)), "Pump"]
    hosts = {
        "Home": structs.replace(host, tier="user"),
        "Desk": structs.replace(host, tier="user", reveals=(entries[0],)),
    }
    subnets = {"Office": Subnet(("Home", "Desk")), "Plant": Subnet(("Pump",), gated=depth > 0)}
    for number, (entry, onward) in enumerate(pairwise(entries)):
        hosts |= {entry: host, f"Out{number}": structs.replace(host, reveals=(onward,))}
        subnets[f"Zone{number}"] = Subnet((entry, f"Out{number}"))
    hosts["Pump"] = structs.replace(host, tier="operational", critical=True, outage_cost=10)
    return Scenario("Home", subnets, hosts)


def start(scenario, red="b_line", num_envs=1):
    sim = Simulator(Cage2(scenario, "official"), num_envs, red, 1000)
    sim.reset(np.arange(num_envs))
    return sim


def moves(sim, *actions):
    played = []
    for action in actions:
        sim.step(np.full(sim.num_envs, sim.game.action_named(action)))
        episode = sim.state.episodes[0]
        played.append(f"{Move(episode['move']).name.lower()} {sim.game.host_names[episode['target']]}")
    return played


@pytest.mark.parametrize("depth", [0, 1, 3, 40])
def test_b_line_walks_a_chain_of_any_depth_without_a_wasted_move(depth):
    def take(host):
        return [f"scan {host}", f"exploit {host}", f"escalate {host}"]

    expected = ["sweep Home", *take("Desk")]
    for zone in range(depth):
        expected += [*take(f"In{zone}"), f"sweep In{zone}", *take(f"Out{zone}")]
    expected += [*take("Pump"), "impact Pump", "impact Pump"]
    sim = start(chain(depth))
    assert moves(sim, *["Sleep"] * len(expected)) == expected
    assert sim.state.hosts["down"][0, -1]


def test_deep_in_a_chain_b_line_falls_back_to_the_exploit_of_the_host_that_it_lost():
    sim = start(chain(3))
    assert moves(sim, *["Sleep"] * 20)[-1] == "exploit In2"
    assert moves(sim, "Restore In2", "Sleep", "Sleep") == ["escalate In2", "exploit In2", "escalate In2"]


def test_switch_carries_on_along_a_deep_route():
    sim = start(chain(6), "switch", 50)
    moves(sim, *["Sleep"] * 64)
    # It reaches the Pump in 50 steps. Starting again at a late switch would take it far longer than this.
    assert (sim.state.episodes["attacker"] == Attacker.B_LINE).all()
    assert sim.state.hosts["down"][:, -1].all()


def test_a_route_does_not_pass_a_gate_that_nothing_on_it_opens():
    with pytest.raises(InputError, match="nothing leads from Desk to Pump"):
        start(chain(2, tier="none"))
