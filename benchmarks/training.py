"""`thesis-baseline` with logging on, against Stable-Baselines3 on MiniCAGE with the same settings; one core.

Each run is a process of its own. The two sides take turns, so that a change in the machine's load hits both.
"""

import argparse
import os
import tempfile
from pathlib import Path
from statistics import mean, stdev

from measure import timed, use_cores

PEER = Path(__file__).with_name("sb3_peer.py")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minicage", type=Path, required=True, help="a checkout of CybORG_plus_plus")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    use_cores(1)
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as os.environ["WATCHFLOOR_HOME"]:
        train = "-m", "watchfloor", "train", "thesis-baseline", "--headless", "--json"
        timed(*train, "--episodes", 8)  # compiles the kernel, if need be
        for seed in range(options.seeds):
            ours.append(timed(*train, "--seed", seed))
            theirs.append(timed(PEER, options.minicage, "thesis-baseline", 500, seed))
    for key, what in (("seconds", "training alone"), ("process", "whole process")):
        us, them = (mean(run[key] for run in runs) for runs in (ours, theirs))
        print(f"{what}: {us:.2f} s against {them:.2f} s, {them / us:.2f}x")
    returns = [run["normalised_return"] for run in ours]
    print(f"last 30 episodes: {mean(returns):.1f} ± {stdev(returns) / len(returns) ** 0.5:.1f}")


if __name__ == "__main__":
    main()
