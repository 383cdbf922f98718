"""An agent in the original CAGE 3, beside its score in ours. The last step counts, as on the leaderboard.

The agent is given PettingZooParallelWrapper's observations, and each drone's own dictionary observation as its
evidence. What it broadcasts goes through the original's message channel. Unless the Retake bug is kept, each Retake
is a new action object, as in the wrappers of the best published entries.

No action can save a message that has no route, and those make most of the noise. So the score is also given without
them.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from copy import copy
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
from cage3_peer import CHECKOUT_HELP, make_original
from tqdm import tqdm

import watchfloor
from watchfloor.engine.agents.agent import Agent
from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.experiments.evaluation import follow_play
from watchfloor.engine.games.cage3 import Cage3
from watchfloor.engine.games.cage3.terms import DRONES, SCORED_STEPS, Cause
from watchfloor.engine.protocols import Env
from watchfloor.models.intervals import margin_of_mean
from watchfloor.models.settings import LLMSettings


@cache
def load(name: str, trusted: tuple[str, ...]) -> Agent:
    from watchfloor.models.networks import prepare_torch

    prepare_torch(threads=1)
    return watchfloor.load_agent(name, game="cage3", trust=trusted)


def play_original(options: argparse.Namespace, seed: int) -> tuple[float, float]:
    """Return one episode's score, and its score without the messages that had no route."""
    agent, (cyborg, env) = load(options.agent, tuple(options.trust)), make_original(options.cage3, seed)
    env.select_messages = lambda actions: (actions, {} if options.no_messages else agent.messages())
    agent.reset(seed)
    observations = env.reset()
    unused = {blue: dict(actions) for blue, actions in env.agent_actions.items()}
    score = no_route = 0.0
    for _ in range(SCORED_STEPS):
        held = {blue: observations[blue] for blue in env.agents}
        actions = agent.act(held, {blue: cyborg.get_observation(blue) for blue in held})
        if not options.retake_bug:
            for blue, action in actions.items():
                env.agent_actions[blue][action] = copy(unused[blue][action])
        observations, rewards, ended, _ = env.step(actions)
        score += mean(rewards.values())
        no_route += sum(action.agent.startswith("green") for action in cyborg.environment_controller.routeless_actions)
        if all(ended.values()):
            break
    return score, score + no_route


def play_ours(options: argparse.Namespace) -> Any:
    """Return the same two scores for each of the episodes that `evaluate` plays."""
    game = Cage3(options.retake_bug, not options.no_messages)
    agent, scores = make_agent(options.agent, game, LLMSettings(), trusted=options.trust), []

    def follow(env: Env, steps: Any) -> None:
        score = no_route = 0
        for _, time_step in steps:
            score += time_step.reward[::DRONES]
            no_route += env.costs(env.snapshot())[..., Cause.NO_ROUTE].sum(axis=1) * (time_step.reward[::DRONES] < 0)
        scores.append(np.c_[score, score + no_route])

    follow_play(agent, game.attackers[0], SCORED_STEPS, options.ours, options.seed, follow)
    return np.vstack(scores)


def summary(scores: Any) -> str:
    return f"{scores.mean():.1f} ± {margin_of_mean(scores):.1f} over {len(scores):,} episodes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cage3", type=Path, help=CHECKOUT_HELP)
    parser.add_argument("--agent", default="cage3-champion", help="any that load_agent takes")
    parser.add_argument("--trust", action="append", default=[], help="code or a server that the agent's file names")
    parser.add_argument("--retake-bug", action="store_true", help="keep it, as the original's own wrapper does")
    parser.add_argument("--no-messages", action="store_true", help="broadcast nothing")
    parser.add_argument("--episodes", type=int, default=10, help="in the original; each takes about 10 CPU seconds")
    parser.add_argument("--ours", type=int, default=1000, help="episodes in our simulator")
    parser.add_argument("--seed", type=int, default=0, help="that of the first episode")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--out", type=Path, help="add each of the original's episodes to this file, as a line of JSON")
    options = parser.parse_args()
    if min(options.episodes, options.ours) < 2:
        parser.error("an interval needs at least 2 episodes")
    seeds, theirs = range(options.seed, options.seed + options.episodes), []
    ours = play_ours(options)
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        played = pool.map(partial(play_original, options), seeds)
        for seed, scores in zip(tqdm(seeds, "The original", disable=None), played, strict=True):
            theirs.append(scores)
            if options.out:
                with options.out.open("a") as file:
                    print(json.dumps({"seed": seed, "score": scores[0], "with_a_route": scores[1]}), file=file)
    print(f"{options.agent}, with 95% intervals")
    for title, original, own in zip(("Score", "Without no_route"), np.transpose(theirs), ours.T, strict=True):
        print(f"{title}: the original {summary(original)}; ours {summary(own)}")


if __name__ == "__main__":
    main()
