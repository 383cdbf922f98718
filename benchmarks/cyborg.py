"""An agent in the original simulator, beside its score in ours.

It plays through ChallengeWrapper, and its evidence is the original's own raw observation for blue.
"""

import argparse
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import watchfloor
from watchfloor.engine.experiments.evaluation import play_cell
from watchfloor.models.intervals import critical_value, margin_of_mean
from watchfloor.models.networks import prepare_torch

ATTACKERS = {"b_line": "B_lineAgent", "meander": "RedMeanderAgent", "sleep": "SleepAgent"}
LENGTHS = (30, 50, 100)
CHUNK = 50


def play(checkout: Path, name: str, red: str, first: int, episodes: int) -> list[list[float]]:
    """Each episode's return at 30, 50 and 100 steps. The agent is not told the length, so one episode gives all."""
    sys.path.insert(0, str(checkout / "CybORG"))
    from CybORG import Agents, CybORG
    from CybORG.Agents.SimpleAgents.Meander import RedMeanderAgent
    from CybORG.Agents.Wrappers import ChallengeWrapper

    prepare_torch(threads=1)
    random.seed(first)
    attacker = RedMeanderAgent if red == "meander" else getattr(Agents, ATTACKERS[red])
    scenario = checkout / "CybORG/CybORG/Shared/Scenarios/Scenario2.yaml"
    cyborg = CybORG(str(scenario), "sim", agents={"Red": attacker})
    env = ChallengeWrapper(env=cyborg, agent_name="Blue")
    agent, returns = watchfloor.load_agent(name), []
    for _ in range(episodes):
        agent.reset()
        observation, rewards = env.reset(), []
        for _ in range(max(LENGTHS)):
            observation, reward, *_ = env.step(agent.act(observation, cyborg.get_observation("Blue")))
            rewards.append(reward)
        returns.append([sum(rewards[:steps]) for steps in LENGTHS])
    return returns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cyborg", type=Path, help="a checkout of cage-challenge-2")
    parser.add_argument("--agent", default="champion", help="champion, forensic, or any other that load_agent takes")
    parser.add_argument("--episodes", type=int, default=1000, help="for each attacker")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    totals, variances = np.zeros(2), np.zeros(2)
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        for red in ATTACKERS:
            # Against Sleep nothing is random, so a few episodes stand for all.
            episodes = min(options.episodes, CHUNK) if red == "sleep" else options.episodes
            chunks = [(first, min(CHUNK, episodes - first)) for first in range(0, episodes, CHUNK)]
            jobs = [pool.submit(play, options.cyborg, options.agent, red, *chunk) for chunk in chunks]
            theirs = np.vstack([job.result() for job in jobs])
            variances[0] += theirs.sum(axis=1).var(ddof=1) / episodes
            for steps, returns in zip(LENGTHS, theirs.T, strict=True):
                ours = play_cell(watchfloor.load_agent(options.agent), red, steps, 10_000, 0)
                totals += returns.mean(), ours.mean
                variances[1] += ours.sd**2 / ours.n
                margin = margin_of_mean(returns)
                original = f"{returns.mean():.2f} ± {margin:.2f}"
                print(f"{red} {steps}: CybORG {original}, ours {ours.mean:.2f} ± {ours.margin:.2f}")
    print(
        "total: CybORG {:.2f} ± {:.2f}, ours {:.2f} ± {:.2f}".format(
            *np.c_[totals, critical_value(episodes - 1) * variances**0.5].ravel()
        )
    )


if __name__ == "__main__":
    main()
