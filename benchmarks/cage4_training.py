"""Trains `cage4-champion` from scratch, as a whole process on two cores with its log on.

It reports when the agent passes the best learned entry, its score, its steps a second and its memory. With --cage4, it
sets that speed against the original's stepping alone.
"""

import argparse
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from cage4_peer import CHECKOUT_HELP
from cage4_simulator import original
from measure import timed, use_cores

from watchfloor.engine.games.cage4 import SCORED_STEPS

KEEP = -193.7
# The agent has passed a score once the mean of so many training episodes in a row is above it.
WINDOW = 128


def train(path: Path, seed: int, changes: list[str]) -> tuple[float, float]:
    """Return the seconds that the whole command took, and the most bytes that its processes held together."""
    command = [sys.executable, "-m", "watchfloor", "train", "cage4-champion", "--headless", "--seed", str(seed)]
    start, most = time.perf_counter(), 0
    with psutil.Popen([*command, *(f"--set={each}" for each in changes), "--out", path], stdout=subprocess.PIPE) as run:
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess):
                most = max(most, sum(each.memory_info().rss for each in [run, *run.children(recursive=True)]))
            time.sleep(0.1)
    if run.returncode:
        raise SystemExit(run.returncode)
    return time.perf_counter() - start, most


def measure(folder: Path, seed: int, changes: list[str]) -> float:
    """Train and score one seed, and return its steps a second."""
    path = folder / f"{seed}.db"
    seconds, memory = train(path, seed, changes)
    with closing(sqlite3.connect(path)) as db:
        returns, times = np.array(db.execute("SELECT raw_return, seconds FROM episodes ORDER BY episode").fetchall()).T
    passed = WINDOW - 1 + np.flatnonzero(np.convolve(returns, np.ones(WINDOW) / WINDOW, "valid") > KEEP)
    # All the time outside the training loop counts as if it had come first.
    when = f"after {passed[0] + 1} episodes, {times[passed[0]] + seconds - times[-1]:.0f} s" if len(passed) else "never"
    score = timed("-m", "watchfloor", "evaluate", path, "--json")
    steps = len(returns) * SCORED_STEPS / seconds
    figures = f"{seconds:.0f} s in all, {steps:,.0f} steps/s, {memory / 1e9:.1f} GB"
    print(f"seed {seed}: passes {KEEP} {when}; {figures}; {score['total']:.1f} ± {score['margin']:.1f}", flush=True)
    return steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cage4", type=Path, help=CHECKOUT_HELP)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--set", action="append", default=[], dest="changes", metavar="KEY=VALUE", help="for a control")
    options = parser.parse_args()
    use_cores(2)
    timed("-m", "watchfloor", "evaluate", "cage4-champion", "--episodes", 1, "--json")  # this compiles the kernel
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WATCHFLOOR_HOME"] = folder
        ours = median(measure(Path(folder), seed, options.changes) for seed in range(options.seeds))
    if options.cage4:
        theirs = original(options.cage4, episodes=3)
        print(f"{ours:,.0f} steps/s against the original's {theirs:.1f}: {ours / theirs:,.0f}x")


if __name__ == "__main__":
    main()
