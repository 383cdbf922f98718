"""CAGE 4's steps a second through Gymnasium and PettingZoo, against the original's. Blue plays at random; one core.

A step is one of all five agents, with their observations. Resets are timed too. The time is the process's CPU time.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import gymnasium
import numpy as np
from cage4_peer import CHECKOUT_HELP, make_original
from measure import rate, use_cores

import watchfloor
from watchfloor.engine.games.cage4 import SCORED_STEPS, Cage4
from watchfloor.engine.games.cage4.terms import ACTION_COUNTS

ID = "watchfloor/Cage4-v0"
RNG = np.random.default_rng(0)
cpu_rate = partial(rate, clock=time.process_time)


def random_actions(*shape: int) -> Any:
    return RNG.integers(ACTION_COUNTS, size=(*shape, len(ACTION_COUNTS)))


def batched(num_envs: int) -> float:
    envs, actions = gymnasium.make_vec(ID, num_envs), random_actions(SCORED_STEPS + 1, num_envs)
    envs.reset(seed=0)

    def episode() -> int:
        for row in actions:  # the last call only starts the next episode: it is timed, but not counted
            envs.step(row)
        return SCORED_STEPS * num_envs

    return cpu_rate(episode)


def one_episode(env: Any, actions: list[Any]) -> Callable[[], int]:
    def episode() -> int:
        env.reset()
        for row in actions:
            env.step(row)
        return len(actions)

    return episode


def by_agent() -> list[dict[str, int]]:
    return [dict(zip(Cage4.agents, row, strict=True)) for row in random_actions(SCORED_STEPS).tolist()]


def original(checkout: Path, episodes: int) -> float:
    rates = []
    for seed in range(episodes):
        episode, start = one_episode(make_original(checkout, seed)[1], by_agent()), time.process_time()
        rates.append(episode() / (time.process_time() - start))
    return median(rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cage4", type=Path, help=CHECKOUT_HELP)
    parser.add_argument("--episodes", type=int, default=3, help="of the original, whose median rate is taken")
    options = parser.parse_args()
    use_cores(1)
    theirs = original(options.cage4, options.episodes)
    print(f"The original, through BlueFlatWrapper: {theirs:.1f} steps/s")
    ours = {f"make_vec, {num_envs} environments": batched(num_envs) for num_envs in (8, 32, 64, 256, 1024)}
    ours["make"] = cpu_rate(one_episode(gymnasium.make(ID), list(random_actions(SCORED_STEPS))))
    ours["parallel_env"] = cpu_rate(one_episode(watchfloor.parallel_env("cage4"), by_agent()))
    for name, steps in ours.items():
        print(f"{name}: {steps:,.0f} steps/s, {steps / theirs:,.0f}x the original")


if __name__ == "__main__":
    main()
