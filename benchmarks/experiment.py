"""Runs a minute of the whole `teacher-techniques` experiment, against Stable-Baselines3 on MiniCAGE; two cores.

Our time is the whole command, with its imports, its teacher and its report. The peer's is training alone, in two
processes at once, half of it before our run and half after.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import timed, use_cores
from training import PEER

RUNS_EACH = 2


def peer_runs_a_minute(checkout: Path) -> float:
    with ThreadPoolExecutor(2) as pool:
        workers = list(pool.map(lambda _: timed(PEER, checkout, "thesis-baseline", 500, *range(RUNS_EACH)), range(2)))
    return sum(60 * RUNS_EACH / worker["seconds"] for worker in workers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minicage", type=Path, required=True, help="a checkout of CybORG_plus_plus")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the experiment")
    options = parser.parse_args()
    options.out.mkdir()
    use_cores(2)
    before = peer_runs_a_minute(options.minicage)
    report = timed("-m", "watchfloor", "experiment", "teacher-techniques", "--jobs", 2, "--out", options.out, "--json")
    theirs = (before + peer_runs_a_minute(options.minicage)) / 2
    runs = sum(variant["seeds"] for variant in report["variants"])
    ours = 60 * runs / report["process"]
    print(f"{runs} runs in {report['process']:.0f} s: {ours:.1f} a minute against {theirs:.1f}, {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
