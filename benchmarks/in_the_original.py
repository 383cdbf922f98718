"""What the benchmarks that play an agent in a team game's original share: their options, workers and report."""

import argparse
import json
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

import watchfloor
from watchfloor.engine.agents.agent import Agent
from watchfloor.models.intervals import margin_of_mean


def make_parser(description: str, game: str, checkout_help: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("checkout", type=Path, help=checkout_help)
    parser.add_argument("--agent", default=f"{game}-champion", help="any that load_agent takes")
    parser.add_argument("--trust", action="append", default=[], help="code or a server that the agent's file names")
    parser.add_argument("--episodes", type=int, default=100, help="in the original; each takes 5 to 20 CPU seconds")
    parser.add_argument("--ours", type=int, default=1000, help="episodes in our simulator")
    parser.add_argument("--seed", type=int, default=0, help="that of the first episode")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--out", type=Path, help="add each of the original's episodes to this file, as a line of JSON")
    return parser


@cache
def load(game: str, name: str, *trusted: str) -> Agent:
    from watchfloor.models.networks import prepare_torch

    prepare_torch(threads=1)
    return watchfloor.load_agent(name, game=game, trust=trusted)


def summary(scores: Any) -> str:
    return f"{scores.mean():.1f} ± {margin_of_mean(scores):.1f} over {len(scores):,} episodes"


def compare(parser: argparse.ArgumentParser, play_original: Callable, play_ours: Callable, left_out: str) -> None:
    """Print the agent's score in both simulators, and its score without the cost that is `left_out`.

    `play_original(options, seed)` returns those two for one episode, and `play_ours(options)` for all of ours.
    """
    options = parser.parse_args()
    if min(options.episodes, options.ours) < 2:
        parser.error("an interval needs at least 2 episodes")
    titles = "score", f"without_{left_out}"
    seeds = range(options.seed, options.seed + options.episodes)
    ours, theirs = play_ours(options), []
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        played = pool.map(partial(play_original, options), seeds)
        for seed, scores in zip(tqdm(seeds, "The original", disable=None), played, strict=True):
            theirs.append(scores)
            if options.out:
                with options.out.open("a") as file:
                    print(json.dumps({"seed": seed, **dict(zip(titles, scores, strict=True))}), file=file)
    print(f"{options.agent}, with 95% intervals")
    for title, original, own in zip(titles, np.transpose(theirs), ours.T, strict=True):
        print(f"{title}: the original {summary(original)}; ours {summary(own)}")
