"""The two families of generated networks."""

import hashlib

import numpy as np
import pytest
from support import cli, official

from watchfloor.engine.games.cage2 import load_scenario
from watchfloor.engine.games.cage2.scenarios.generator import as_yaml
from watchfloor.engine.games.cage2.simulator import Simulator


@pytest.mark.parametrize(("name", "digest"), [("generated-40-7", "b623d4b1e6fe"), ("varied-40-7", "8f3381223b44")])
def test_a_name_always_stands_for_the_same_network(name, digest):
    assert hashlib.sha256(as_yaml(load_scenario(name)).encode()).hexdigest()[:12] == digest


def test_varied_networks_differ_and_b_line_can_stop_the_server_of_each():
    subnets, depths, services = set(), set(), set()
    for seed, hosts in enumerate([4, 5, 6, 7, 9, 13, 16, 20, 30, 40] * 8):
        game = official(f"varied-{hosts}-{seed}")
        assert game.hosts == hosts
        subnets.add(len(game.scenario.subnets))
        depths.update(map(len, game.routes))
        services.update(host.listeners for host in game.scenario.hosts.values())
        simulator = Simulator(game, 16, "b_line", 150)
        simulator.reset(np.arange(16))
        for _ in range(150):
            simulator.step(np.zeros(16, np.int64))
        assert simulator.state.hosts["down"].any(), game.scenario.name
    assert subnets == set(range(2, 9))
    assert depths >= set(range(2, 9))
    assert len(services) > 100


def test_the_command_writes_the_network_that_the_name_stands_for(tmp_path):
    cli("scenario", "generate", "--family", "varied", "--hosts", 30, "--seed", 4, "--out", tmp_path / "net.yaml")
    assert load_scenario(str(tmp_path / "net.yaml")) == load_scenario("varied-30-4")
    assert "from 4 to 4,096 hosts" in cli("scenario", "generate", "--family", "varied", "--hosts", -3).stderr
