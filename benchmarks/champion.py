"""A preset from scratch: wall time, CPU time, memory and score by seed, and the time that `evaluate`
takes. With --minicage, also its steps a second against Stable-Baselines3 on MiniCAGE with the same network, batch and
epochs. Both have two cores, and the peer is timed on one of torch's threads and on two."""

import argparse
import os
import resource
import tempfile
from pathlib import Path
from statistics import median

from measure import timed, use_cores

from watchfloor.engine.config.loading import load_spec
from watchfloor.engine.config.players import PRETRAINED

PEER = Path(__file__).with_name("sb3_peer.py")
PEER_EPISODES = 5120


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def train(agent: str, seed: int, changes: list[str]) -> float:
    """Train and score one seed, and return the seconds that its training loop took."""
    before = cpu_seconds()
    settings = [f"--set={change}" for change in changes]
    run = timed("-m", "watchfloor", "train", agent, "--seed", seed, *settings, "--headless", "--json")
    times = f"{run['process']:.1f} s in all, {cpu_seconds() - before:.1f} s of CPU"
    score = timed("-m", "watchfloor", "evaluate", run["name"], "--episodes", 2000, "--json")
    print(f"{agent}, seed {seed}: {times}, total {score['total']:.2f} ± {score['margin']:.2f}", flush=True)
    return run["seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", nargs="+", default=["champion"], help="presets, which take turns")
    parser.add_argument("--set", action="append", default=[], dest="changes", metavar="KEY=VALUE", help="for a control")
    parser.add_argument("--minicage", type=Path, help="a checkout of CybORG_plus_plus")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    if options.minicage and options.changes:
        parser.error("the peer trains the preset as it is, so --minicage does not go with --set")
    use_cores(2)
    with tempfile.TemporaryDirectory() as os.environ["WATCHFLOOR_HOME"]:
        for agent in (agent for agent in options.agent if agent in PRETRAINED):
            seconds = [timed("-m", "watchfloor", "evaluate", agent, "--json")["process"] for _ in range(4)][1:]
            print(f"evaluate {agent}, whole process: median {median(seconds):.1f} s, slowest {max(seconds):.1f} s")
        by_seed = [[train(agent, seed, options.changes) for agent in options.agent] for seed in range(options.seeds)]
    print(f"most memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3:.0f} MB")
    if not options.minicage:
        return
    for agent, seconds in zip(options.agent, zip(*by_seed, strict=True), strict=True):
        spec = load_spec(agent)
        ours = spec.episodes * spec.game.steps / median(seconds)
        for threads in (1, 2):
            peer = timed(PEER, options.minicage, agent, PEER_EPISODES, 0, "--threads", threads)
            theirs = PEER_EPISODES * spec.game.steps / peer["seconds"]
            ratio = f"{ours:,.0f} against {theirs:,.0f}, {ours / theirs:.1f}x"
            print(f"{agent}, steps a second, with the peer on {threads} of torch's threads: {ratio}")


if __name__ == "__main__":
    main()
