"""Scores `generalist` beside `rules` on networks of each size that no run has trained on, and times a step of each.

A total is the sum over B-line and Meander at 30, 50 and 100 steps, as on the leaderboard, and the mean over networks.
Neither agent knows an episode's length, so the three lengths are read from the same episodes.
"""

import argparse
import time

import numpy as np

from watchfloor.console.reports.printing import print_table
from watchfloor.engine.agents.agent import Agent
from watchfloor.engine.agents.loading import load_agent
from watchfloor.models.networks import prepare_torch

LENGTHS = (30, 50, 100)
# Larger networks play fewer episodes, so that each size takes about as long.
HOST_EPISODES = 640
FEWEST_EPISODES = 4


def play(agent: Agent, red: str, seeds: np.ndarray) -> tuple[float, float]:
    """Return the sum of the mean returns at each of `LENGTHS`, and the CPU seconds of a step in one environment."""
    env = agent.game.make_env(len(seeds), red, max(LENGTHS))
    view = agent.game.make_view(env.reset(seeds), agent.needs_past)
    rewards, start = [], time.process_time()
    for _ in range(max(LENGTHS)):
        actions = agent.decide(view)
        view = view.after(actions, env.step(actions))
        rewards.append(view.time_step.reward.mean())
    seconds = (time.process_time() - start) / (max(LENGTHS) * len(seeds))
    return sum(sum(rewards[:length]) for length in LENGTHS), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", nargs="+", default=["generalist"], help="Shipped agents, runs or files.")
    parser.add_argument("--family", nargs="+", default=["generated", "varied"])
    parser.add_argument("--hosts", nargs="+", type=int, default=[8, 13, 25, 50, 100, 200, 1000])
    parser.add_argument("--networks", type=int, default=10, help="How many of each family and size.")
    parser.add_argument("--seed", type=int, default=0, help="The first network's seed.")
    options = parser.parse_args()
    prepare_torch(1)
    play(load_agent(options.agent[0], "official", None), "sleep", np.zeros(1))  # this loads the kernel
    rows = []
    for family in options.family:
        for hosts in options.hosts:
            episodes = max(FEWEST_EPISODES, HOST_EPISODES // hosts)
            results = {name: [] for name in ("rules", *options.agent)}
            for seed in range(options.seed, options.seed + options.networks):
                seeds = np.random.default_rng(seed).integers(1 << 63, size=episodes)
                for name, played in results.items():
                    agent = load_agent(name, "official", f"{family}-{hosts}-{seed}")
                    played.append([play(agent, red, seeds) for red in ("b_line", "meander")])
            control = np.array(results["rules"])[..., 0].sum(axis=1)
            for name in options.agent:
                scores, seconds = np.moveaxis(np.array(results[name]), 2, 0)
                totals = scores.sum(axis=1)
                rows.append(
                    [
                        f"{family}-{hosts}",
                        name,
                        *(f"{score:.1f}" for score in (*scores.mean(axis=0), totals.mean(), control.mean())),
                        f"{totals.mean() / control.mean():.2f}",
                        f"{np.count_nonzero(totals >= control / 2)} of {len(totals)}",
                        f"{seconds.mean() * 1e6:,.0f}",
                        f"{seconds.mean() * 1e6 / hosts:.2f}",
                    ]
                )
    scores = ("B-line", "Meander", "Total", "rules", "Share of its loss", "Networks at half")
    print_table(("Networks", "Agent", *scores, "µs a step", "µs a host"), rows)


if __name__ == "__main__":
    main()
