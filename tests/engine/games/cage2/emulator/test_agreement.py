"""With no gap, the emulator plays the simulator's episodes, and the original's."""

import gzip
import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from ranges import HOST, OFFICIAL, require_namespaces

from watchfloor.engine.games.cage2 import EXPLOITS, Cage2, Scenario, load_scenario
from watchfloor.engine.games.cage2.emulator.env import EmulatedEnv
from watchfloor.engine.games.cage2.scenario import Host, Subnet
from watchfloor.engine.protocols import NOTHING

# It has what the official network lacks: a hardened listener, shared ports, a port among the clients' own, a host with
# no listener, and a gated host that green scans.
ODD = Scenario(
    "Desk",
    {"Office": Subnet(("Desk", "Web", "Mute", "Door")), "Plant": Subnet(("Server", "Kiosk"), gated=True)},
    {
        "Desk": Host("linux", "user", 0.2, ("80/web/user",)),
        "Web": Host(
            "linux", "user", 0.1, ("443/web/root/hardened", "80/other/user", "80/web/user", "50000/other/user")
        ),
        "Mute": Host("windows", "user", 0.1),
        "Door": Host("linux", "enterprise", 1, ("25/smtp/user", "22/ssh/user"), reveals=("Server",)),
        "Server": Host("linux", "operational", 1, ("21/ftp/user",), critical=True, outage_cost=5),
        "Kiosk": Host("windows", "user", 0.3, ("22/ssh/user", "139/smb/root"), weak_password=False),
    },
)


class Erratic:
    """An attacker that tries any move that it may, so that it meets rules which the built-in ones never do."""

    def reset(self, seeds):
        self._rng = np.random.default_rng(seeds)

    def choose(self, view):
        return (self._rng.random(view.action_mask.shape) * view.action_mask).argmax(axis=1)


def told(env, time_step):
    snapshot = env.snapshot()
    parts = time_step._asdict() | env.hosts(snapshot) | env.events(snapshot)
    parts |= {"costs": env.costs(snapshot), "attackers": env.attackers(snapshot)}
    return {name: np.asarray(part).tolist() for name, part in parts.items()}


def compare(game, red, seeds, steps, num_envs=1):
    """Play both worlds alike, with no draw forced. Return each kind of trace that red left."""
    require_namespaces()
    rng, traces = np.random.default_rng(0), set()
    simulated = game.make_env(num_envs, red() if callable(red) else red, steps)
    # Nearly all blocks are from hosts that red sends nothing from, so the actions that matter are drawn more often.
    choices = np.arange(len(game.actions)), game.useful_actions, [game.idle_action]
    with closing(EmulatedEnv(game, num_envs, red() if callable(red) else red, steps)) as emulated:
        for batch in np.reshape(seeds, (-1, num_envs)):
            assert told(emulated, emulated.reset(batch)) == told(simulated, simulated.reset(batch))
            for _ in range(steps):
                actions = rng.choice(choices[rng.integers(3)], num_envs)
                real = told(emulated, emulated.step(actions))
                assert real == told(simulated, simulated.step(actions))
                traces.update(real["trace"])
    return traces


@pytest.mark.parametrize("red", ["b_line", "meander", "switch", "opportunist"])
@pytest.mark.parametrize("rules", ["official", "thesis"])
def test_a_seed_gives_the_simulators_episode(rules, red):
    assert {"scan", "shell"} <= compare(Cage2(load_scenario(), rules), red, [1, 2], 80)


@pytest.mark.parametrize(("rules", "block"), [("official", False), ("thesis", False), ("thesis", True)])
def test_an_outside_attacker_on_an_odd_network_gets_the_simulators_episodes(rules, block):
    traces = compare(Cage2(ODD, rules, block, green=True), Erratic, range(3), 150)
    assert {"scan", "shell", "connection"} <= traces


def test_each_environment_of_a_batch_has_its_own_range():
    assert "scan" in compare(OFFICIAL, "mixed", [3, 4], 30, num_envs=2)


def test_a_hundred_hosts_play_as_in_the_simulator():
    assert "scan" in compare(Cage2(load_scenario("generated-100"), "thesis"), "b_line", [0], 20)


@pytest.mark.parametrize("red", ["b_line", "meander"])
def test_forced_draws_give_the_episodes_that_were_recorded_from_the_original(red):
    require_namespaces()
    with gzip.open(Path(__file__).parents[4] / "data" / "traces.jsonl.gz", "rt") as file:
        recordings = [recording["steps"] for recording in map(json.loads, file) if recording["red_agent"] == red]
    ranks = {exploit.name: rank for rank, exploit in enumerate(EXPLOITS)}
    with closing(EmulatedEnv(OFFICIAL, 1, red, 100)) as env:
        for steps in recordings[::70]:
            env.reset(np.array([0]))
            for step in steps:
                draws = HOST.get(step["target"], NOTHING), ranks.get(step.get("exploit"), NOTHING)
                env.simulator.force(*draws, step.get("detected", NOTHING))
                time_step = env.step(np.array([step["blue"]]))
                assert "".join(map(str, time_step.observation[0])) == step["obs"]
                assert time_step.reward[0] == step["reward"]
                ports = {
                    name: sorted(4444 if line.remote_port == 4444 else line.local_port for line in host.connections)
                    for name, host in env.evidence().items()
                    if host.connections
                }
                assert ports == {name: sorted(recorded) for name, recorded in step.get("conns", {}).items()}
