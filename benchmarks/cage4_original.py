"""An agent in the original CAGE 4, beside its score in ours.

As in the official evaluation, an episode's score is the sum of the rewards before the step that ends it. The agent is
given BlueFlatWrapper's observations and masks, and each blue agent's own dictionary observation as its evidence.

Blue cannot prevent the impacts in the contractor's subnet, and they make much of the noise. So the score is also given
without them.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from statistics import mean
from typing import Any

import gymnasium
import numpy as np
from cage4_peer import CHECKOUT_HELP, LENGTH, make_original
from tqdm import tqdm

import watchfloor
from watchfloor.engine.agents.agent import Agent
from watchfloor.engine.games.cage4 import SCORED_STEPS
from watchfloor.engine.games.cage4.terms import Cause
from watchfloor.models.intervals import margin_of_mean

CONTRACTOR, CONTRACTOR_IMPACT_COST = "contractor_network_subnet", 5
BATCH = 100


@cache
def load(name: str, trusted: tuple[str, ...]) -> Agent:
    from watchfloor.models.networks import prepare_torch

    prepare_torch(threads=1)
    return watchfloor.load_agent(name, game="cage4", trust=trusted)


def contractors_cost(cyborg: Any) -> int:
    """Return what the latest step's impacts in the contractor's subnet cost. This is for the report alone."""
    controller = cyborg.environment_controller
    if controller.state.mission_phase > 0:
        return 0
    impacts = [
        action
        for name, actions in controller.action.items()
        for action in actions
        if type(action).__name__ == "Impact" and controller.state.sessions[name]
    ]
    return CONTRACTOR_IMPACT_COST * sum(impact.hostname.startswith(CONTRACTOR) for impact in impacts)


def play_original(checkout: Path, name: str, trusted: tuple[str, ...], seed: int) -> tuple[float, float]:
    """Return one episode's score, and its score without the contractor's impacts."""
    agent, (cyborg, env) = load(name, trusted), make_original(checkout, seed)
    agent.reset(seed)
    observations, infos = env.reset()
    score = beyond_reach = 0
    for _ in range(LENGTH):
        evidence = {blue: cyborg.get_observation(blue) for blue in observations}
        masks = {blue: infos[blue]["action_mask"] for blue in observations}
        observations, rewards, terminated, truncated, infos = env.step(agent.act(observations, evidence, masks))
        if all(terminated[blue] or truncated[blue] for blue in observations):
            break
        score += mean(rewards.values())
        beyond_reach += contractors_cost(cyborg)
    return score, score + beyond_reach


def play_ours(agent: Agent, episodes: int, seed: int) -> Any:
    """Return the same two scores for each of so many episodes in our simulator."""
    scores, batch = [], min(BATCH, agent.max_envs)
    for first in range(0, episodes, batch):
        envs = gymnasium.make_vec("watchfloor/Cage4-v0", min(batch, episodes - first), costs=True)
        contractors = np.char.startswith(envs.host_names, "CON")
        agent.reset(seed + first)
        observations, info = envs.reset(seed=seed + first)
        score, beyond_reach = np.zeros((2, envs.num_envs))
        for _ in range(SCORED_STEPS):
            actions = agent.act_batch(observations, envs.evidence_counts(), info["action_mask"])
            observations, rewards, _, _, info = envs.step(actions)
            score += rewards
            beyond_reach += info["costs"][:, contractors, Cause.IMPACT].sum(axis=1)
        scores.append(np.c_[score, score + beyond_reach])
    return np.vstack(scores)


def summary(scores: Any) -> str:
    return f"{scores.mean():.1f} ± {margin_of_mean(scores):.1f} over {len(scores):,} episodes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cage4", type=Path, help=CHECKOUT_HELP)
    parser.add_argument("--agent", default="cage4-champion", help="any that load_agent takes")
    parser.add_argument("--trust", action="append", default=[], help="code or a server that the agent's file names")
    parser.add_argument("--episodes", type=int, default=100, help="in the original; each takes 10 to 20 CPU seconds")
    parser.add_argument("--ours", type=int, default=1000, help="episodes in our simulator")
    parser.add_argument("--seed", type=int, default=0, help="that of the first episode")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--out", type=Path, help="add each of the original's episodes to this file, as a line of JSON")
    options = parser.parse_args()
    if min(options.episodes, options.ours) < 2:
        parser.error("an interval needs at least 2 episodes")
    trusted, seeds, theirs = tuple(options.trust), range(options.seed, options.seed + options.episodes), []
    ours = play_ours(load(options.agent, trusted), options.ours, options.seed)
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        played = pool.map(partial(play_original, options.cage4, options.agent, trusted), seeds)
        for seed, scores in zip(tqdm(seeds, "The original", disable=None), played, strict=True):
            theirs.append(scores)
            if options.out:
                with options.out.open("a") as file:
                    print(json.dumps({"seed": seed, "score": scores[0], "without_contractor": scores[1]}), file=file)
    print(f"{options.agent}, with 95% intervals")
    for title, original, own in zip(("Score", "Without the contractor"), np.transpose(theirs), ours.T, strict=True):
        print(f"{title}: the original {summary(original)}; ours {summary(own)}")


if __name__ == "__main__":
    main()
