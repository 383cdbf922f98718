"""The original CAGE 3 simulator, set up as its official evaluation does it.

As a script it prints the original's steps a CPU second, as JSON. It imports nothing of Watchfloor's, so it can be run
by an interpreter that has only the original's own requirements.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

CHECKOUT_HELP = "a checkout of CybORG at dd586a39; gym 0.23, networkx, prettytable and paramiko must be importable"
LENGTH, ACTIONS = 500, 56


def make_original(checkout: Path, seed: int) -> tuple[Any, Any]:
    """Return the original's `CybORG`, and the `PettingZooParallelWrapper` around it."""
    if not (checkout / "CybORG" / "Simulator" / "Drone.py").exists():
        raise SystemExit(f"{checkout} is not a checkout of CybORG 3.")
    if "CybORG" not in sys.modules:
        vars(np).setdefault("int", int)  # NumPy 1.24 took this name away
        sys.path.insert(0, str(checkout))
    from CybORG import CybORG
    from CybORG.Agents.Wrappers.PettingZooParallelWrapper import PettingZooParallelWrapper
    from CybORG.Simulator.Scenarios import DroneSwarmScenarioGenerator

    cyborg = CybORG(DroneSwarmScenarioGenerator(), "sim", seed=seed)
    return cyborg, PettingZooParallelWrapper(cyborg)


def steps_a_second(checkout: Path, episodes: int) -> float:
    """Time random play, with its resets. Only the drones that blue holds are given an action."""
    env, rng, steps = make_original(checkout, 0)[1], np.random.default_rng(0), 0
    start = time.process_time()
    for _ in range(episodes):
        env.reset()
        for actions in rng.integers(ACTIONS, size=(LENGTH, len(env.possible_agents))).tolist():
            ended = env.step(dict(zip(env.agents, actions, strict=False)))[2]
            steps += 1
            if any(ended.values()):
                break
    return steps / (time.process_time() - start)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cage3", type=Path, help=CHECKOUT_HELP)
    parser.add_argument("--episodes", type=int, default=3)
    options = parser.parse_args()
    print(json.dumps({"steps_a_second": steps_a_second(options.cage3, options.episodes)}))
