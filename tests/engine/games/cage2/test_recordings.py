"""The kernel against the original simulator: its recorded episodes and its reference scores."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from watchfloor.engine.games.cage2 import EXPLOITS, Cage2, evidence, load_scenario
from watchfloor.engine.games.cage2.simulator import Simulator, access
from watchfloor.engine.games.cage2.terms import Move, Trace, Verb
from watchfloor.engine.protocols import NOTHING

DATA = Path(__file__).parents[3] / "data"
GAME = Cage2(load_scenario(), "official")
HOST = GAME.scenario.number
RANK = {exploit.name: rank for rank, exploit in enumerate(EXPLOITS)}


def digits(values):
    return "".join(map(str, values.astype(int)))


def as_recorded(sim, env_index, observation, reward):
    """Return one environment's latest step, in the recordings' own format."""
    episode, hosts = sim.state.episodes[env_index], sim.state.hosts[env_index]
    move, target = Move(episode["move"]), GAME.scenario.host_names[episode["target"]]
    action = GAME.actions[episode["action"]]
    step = {
        "blue": int(episode["action"]),
        "red": move.name.lower(),
        "target": GAME.scenario.subnet_of[target] if move == Move.SWEEP else target,
        "success": bool(episode["success"]),
        "obs": digits(observation),
        "reward": reward,
        "access": digits(access(hosts)),
        "impacted": digits(hosts["down"]),
    }
    if move == Move.EXPLOIT:
        step["exploit"] = None if episode["exploit"] == NOTHING else EXPLOITS[episode["exploit"]].name
        if episode["success"] and step["exploit"] != "SSHBruteForce":
            step["detected"] = episode["trace"] == Trace.SHELL
    if action.verb == Verb.DECOY:
        step["placed"] = bool(episode["placed"])
    found = evidence.gather(GAME, sim.state, env_index)
    if action.verb == Verb.ANALYSE:
        step["files"] = sorted(file.name for host in found.values() for file in host.files)
    conns = {
        name: [4444 if record.remote_port == 4444 else record.local_port for record in host.connections]
        for name, host in found.items()
        if host.connections
    }
    return step | ({"conns": conns} if conns else {})


def counted(step):
    """Return the evidence that can be worked out from what the original gave blue in a recorded step, and no more."""
    counts = [dict.fromkeys(GAME.evidence_fields, 0) for _ in HOST]
    for name, ports in step.get("conns", {}).items():
        for port in ports:
            field = "out_to_4444" if port == 4444 else f"port_{port}"
            counts[HOST[name]][field if field in GAME.evidence_fields else "other_ports"] += 1
        # The recordings leave out remote ports. Only a decoy logs two connections to one port and nothing else.
        counts[HOST[name]]["no_remote_port"] = int(len(ports) == 2 and ports[0] == ports[1] and step["red"] != "scan")
    acted_on = counts[GAME.actions[step["blue"]].host]
    acted_on["new_process"] = int(step.get("placed", False))
    for file in step.get("files", ()):
        acted_on[f"{file.partition('.')[0]}_file"] = 1
    return [list(host.values()) for host in counts]


@pytest.mark.parametrize("red", ["b_line", "meander"])
def test_every_recorded_step_matches(red):
    with gzip.open(DATA / "traces.jsonl.gz", "rt") as file:
        recordings = [json.loads(line) for line in file]
    assert len(recordings) == 400
    assert {recording["red_agent"] for recording in recordings} == {"b_line", "meander"}
    episodes = [recording["steps"] for recording in recordings if recording["red_agent"] == red]
    sim = Simulator(GAME, len(episodes), red, 100)
    sim.reset(np.arange(len(episodes)))
    for number, steps in enumerate(zip(*episodes, strict=True)):
        sim.force(
            [HOST.get(step["target"], NOTHING) for step in steps],
            [RANK.get(step.get("exploit"), NOTHING) for step in steps],
            [step.get("detected", NOTHING) for step in steps],
        )
        rewards, _ = sim.step([step["blue"] for step in steps])
        observations = sim.observe()
        assert sim.evidence().tolist() == [counted(step) for step in steps]
        for env_index, step in enumerate(steps):
            assert as_recorded(sim, env_index, observations[env_index], rewards[env_index]) == step, (
                f"episode {env_index}, step {number}"
            )


URGENCY = [HOST[name] for name in (
    "Op_Server0", "Enterprise2", "Enterprise1", "Enterprise0", "User4", "User3", "User2", "User1",
    "Op_Host2", "Op_Host1", "Op_Host0", "Defender", "User0",
)]  # fmt: skip
DECOY_PLAN = np.array([GAME.action_names.index(f"Decoy{name}") for name in (
    "HarakaSMPT Enterprise0", "Femitter Enterprise1", "Femitter Enterprise2", "Tomcat Enterprise0",
    "Apache Enterprise0", "HarakaSMPT Op_Server0", "Tomcat Op_Server0", "Apache Op_Server0",
    "Femitter User2", "Tomcat User2", "Tomcat User1", "SSHD User3",
)])  # fmt: skip
NUM_ENVS = 8000


def on_sight(kind, hosts=URGENCY):
    def act(observations):
        flagged = observations[:, 3::4][:, hosts]
        return np.where(flagged.any(axis=1), GAME.first_actions[kind] + np.array(hosts)[flagged.argmax(axis=1)], 0)

    return act


def uniform_random():
    rng = np.random.default_rng(0)
    return lambda observations: rng.integers(145, size=NUM_ENVS)


def decoys_then_restore():
    missing = np.ones((NUM_ENVS, len(DECOY_PLAN)), bool)
    restores_of_plan = [GAME.first_actions["Restore"] + GAME.actions[action].host for action in DECOY_PLAN]

    def act(observations):
        restore = on_sight("Restore", URGENCY[:4])(observations)
        missing[restore[:, None] == restores_of_plan] = True
        lays, place = missing.any(axis=1) & (restore == 0), missing.argmax(axis=1)
        missing[lays, place[lays]] = False
        return np.where(lays, DECOY_PLAN[place], restore)

    return act


POLICIES = {
    "sleep": lambda: lambda observations: np.zeros(NUM_ENVS, int),
    "random": uniform_random,
    "restore_on_sight": lambda: on_sight("Restore"),
    "remove_on_sight": lambda: on_sight("Remove"),
    "decoys_then_restore": decoys_then_restore,
}


@pytest.mark.parametrize("red", ["b_line", "meander"])
@pytest.mark.parametrize("policy", POLICIES)
def test_reference_policies_score_as_in_the_original(policy, red):
    expected = json.loads((DATA / "scores.json").read_text())[policy][red]
    sim = Simulator(GAME, NUM_ENVS, red, 100)
    sim.reset(np.arange(NUM_ENVS))
    act = POLICIES[policy]()
    returns, bits, ours = np.zeros(NUM_ENVS), np.zeros(NUM_ENVS), {}
    for step in range(1, 101):
        returns = returns + sim.step(act(sim.observe()))[0]
        bits += sim.observe().sum(axis=1) / 100
        ours[str(step)] = returns
    ours["bits"] = bits
    for figure in ("30", "50", "100", "bits"):
        error = np.sqrt(expected[figure]["sd"] ** 2 / expected["n"] + ours[figure].var(ddof=1) / NUM_ENVS)
        assert abs(ours[figure].mean() - expected[figure]["mean"]) < 4 * error, figure
