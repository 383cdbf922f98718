"""CAGE 3's steps a second through Gymnasium and PettingZoo, against the original's. Blue plays at random; one core.

A step is one of all 18 drones, with their observations. Resets are timed too. The time is the process's CPU time.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cage3_peer
import gymnasium
import numpy as np
from measure import rate, timed, use_cores

import watchfloor
from watchfloor.engine.games.cage3 import SCORED_STEPS, Cage3

ID = "watchfloor/Cage3-v0"
RNG = np.random.default_rng(0)
cpu_rate = partial(rate, clock=time.process_time)


def random_actions(*shape: int) -> Any:
    return RNG.integers(len(Cage3.actions), size=(*shape, len(Cage3.agents)))


def batched(num_envs: int) -> float:
    envs, actions = gymnasium.make_vec(ID, num_envs), random_actions(SCORED_STEPS, num_envs)
    envs.reset(seed=0)

    def episode() -> int:
        """The call after an episode's end only starts the next. It is timed, but not counted."""
        restarts = 0
        for row in actions:
            _, _, terminated, truncated, _ = envs.step(row)
            restarts += np.count_nonzero(terminated) + np.count_nonzero(truncated)
        return SCORED_STEPS * num_envs - restarts

    return cpu_rate(episode)


def one_episode(env: Any, actions: list[Any], is_set: Callable[[Any], bool]) -> Callable[[], int]:
    def episode() -> int:
        env.reset()
        for steps, row in enumerate(actions, 1):
            if is_set(env.step(row)[2]):
                return steps
        return len(actions)

    return episode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cage3", type=Path, help=cage3_peer.CHECKOUT_HELP)
    parser.add_argument("--python", default=sys.executable, help="the interpreter that runs the original")
    parser.add_argument("--episodes", type=int, default=3, help="of the original")
    options = parser.parse_args()
    use_cores(1)
    theirs = timed(cage3_peer.__file__, options.cage3, "--episodes", options.episodes, python=options.python)
    original = theirs["steps_a_second"]
    print(f"The original, through PettingZooParallelWrapper: {original:.1f} steps/s")
    ours = {f"make_vec, {num_envs} environments": batched(num_envs) for num_envs in (8, 32, 64, 256, 1024)}
    ours["make"] = cpu_rate(one_episode(gymnasium.make(ID), list(random_actions(SCORED_STEPS)), bool))
    by_agent = [dict(zip(Cage3.agents, row, strict=True)) for row in random_actions(SCORED_STEPS).tolist()]
    parallel = watchfloor.parallel_env("cage3")
    ours["parallel_env"] = cpu_rate(one_episode(parallel, by_agent, lambda flags: flags["blue_agent_0"]))
    for name, steps in ours.items():
        print(f"{name}: {steps:,.0f} steps/s, {steps / original:,.0f}x the original")


if __name__ == "__main__":
    main()
