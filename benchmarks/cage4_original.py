"""An agent in the original CAGE 4, beside its score in ours.

As in the official evaluation, an episode's score is the sum of the rewards before the step that ends it. The agent is
given BlueFlatWrapper's observations and masks, and each blue agent's own dictionary observation as its evidence.

Blue cannot prevent the impacts in the contractor's subnet, and they make much of the noise. So the score is also given
without them.
"""

import argparse
from statistics import mean
from typing import Any

import gymnasium
import numpy as np
from cage4_peer import CHECKOUT_HELP, LENGTH, make_original
from in_the_original import compare, load, make_parser

from watchfloor.engine.games.cage4 import SCORED_STEPS
from watchfloor.engine.games.cage4.terms import Cause

CONTRACTOR, CONTRACTOR_IMPACT_COST = "contractor_network_subnet", 5
BATCH = 100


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


def play_original(options: argparse.Namespace, seed: int) -> tuple[float, float]:
    """Return one episode's score, and its score without the contractor's impacts."""
    agent = load("cage4", options.agent, *options.trust)
    cyborg, env = make_original(options.checkout, seed)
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


def play_ours(options: argparse.Namespace) -> Any:
    """Return the same two scores for each episode in our simulator."""
    agent = load("cage4", options.agent, *options.trust)
    episodes, seed = options.ours, options.seed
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


if __name__ == "__main__":
    compare(make_parser(__doc__, "cage4", CHECKOUT_HELP), play_original, play_ours, left_out="contractor")
