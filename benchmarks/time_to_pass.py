"""The time from scratch to an agent that passes CAGE Challenge 2's winner, against another release's `champion`.

Each side trains as a whole process on two cores, with its imports and its log, and the two take turns. This release's
`evaluate` then scores both, which is not timed. An agent passes if the whole of its 95% interval lies above the
winner's total. A side's time is all its seconds over the number of seeds that passed, so a miss is paid for.
"""

import argparse
import math
import os
import sys
import tempfile
from pathlib import Path

from measure import timed, use_cores

WINNER = -54.57


def train(python: str, *arguments: object) -> dict:
    return timed("-P", "-m", "watchfloor", "train", *arguments, "--headless", "--json", python=python)


def attempt(label: str, python: str, arguments: list[object], seed: int) -> tuple[float, float, bool]:
    """Return the seconds of the whole process and of its training loop, and whether the agent passed."""
    run = train(python, *arguments, "--seed", seed)
    score = timed("-m", "watchfloor", "evaluate", run["path"], "--json")
    passed = score["total"] - score["margin"] > WINNER
    result = f"total {score['total']:.2f} ± {score['margin']:.2f}, {'passed' if passed else 'MISSED'}"
    print(
        f"{label}, seed {seed}: {run['process']:.1f} s, of which {run['seconds']:.1f} s training; {result}", flush=True
    )
    return run["process"], run["seconds"], passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the interpreter of an environment in which the other release is installed")
    parser.add_argument("--preset", default="sprint", help="this release's")
    parser.add_argument("--their-episodes", type=int, help="cut the other release's schedule to this length")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    use_cores(2)
    length = ["--episodes", options.their_episodes] if options.their_episodes else []
    sides = {
        options.preset: (sys.executable, [options.preset]),
        "the other release's champion": (str(Path(options.python).absolute()), ["champion", *length]),
    }
    with tempfile.TemporaryDirectory() as os.environ["WATCHFLOOR_HOME"]:
        for python, arguments in sides.values():
            train(python, arguments[0], "--episodes", 8)  # compiles the kernel, if need be
        by_seed = [[attempt(label, *side, seed) for label, side in sides.items()] for seed in range(options.seeds)]
    each = []
    for label, attempts in zip(sides, zip(*by_seed, strict=True), strict=True):
        whole, training, passes = map(sum, zip(*attempts, strict=True))
        each.append((whole / passes, training / passes) if passes else (math.inf, math.inf))
        print(f"{label}: {passes} of {options.seeds} passed, at {each[-1][0]:.1f} s each")
    for what, ours, theirs in zip(("whole process", "training alone"), *each, strict=True):
        print(f"{what}: {ours / theirs:.2f} of the time")


if __name__ == "__main__":
    main()
