"""An agent in the original CAGE 3, beside its score in ours. The last step counts, as on the leaderboard.

The agent is given PettingZooParallelWrapper's observations, and each drone's own dictionary observation as its
evidence. What it broadcasts goes through the original's message channel. Unless the Retake bug is kept, each Retake
is a new action object, as in the wrappers of the best published entries.

No action can save a message that has no route, and those make most of the noise. So the score is also given without
them.
"""

import argparse
from copy import copy
from statistics import mean
from typing import Any

import numpy as np
from cage3_peer import CHECKOUT_HELP, make_original
from in_the_original import compare, load, make_parser

from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.experiments.evaluation import follow_play
from watchfloor.engine.games.cage3 import Cage3
from watchfloor.engine.games.cage3.terms import DRONES, SCORED_STEPS, Cause
from watchfloor.engine.protocols import Env
from watchfloor.models.settings import LLMSettings


def play_original(options: argparse.Namespace, seed: int) -> tuple[float, float]:
    """Return one episode's score, and its score without the messages that had no route."""
    agent = load("cage3", options.agent, *options.trust)
    cyborg, env = make_original(options.checkout, seed)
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


if __name__ == "__main__":
    parser = make_parser(__doc__, "cage3", CHECKOUT_HELP)
    parser.add_argument("--retake-bug", action="store_true", help="keep it, as the original's own wrapper does")
    parser.add_argument("--no-messages", action="store_true", help="broadcast nothing")
    compare(parser, play_original, play_ours, left_out="no_route")
