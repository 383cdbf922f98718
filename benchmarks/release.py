"""This checkout's speed against another installed release's: the simulator, training, play and evaluation.

The two take turns, so that a change in the machine's load hits both. Each figure is the median of the rounds.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from measure import use_cores

SIMULATIONS = {
    "Cage2-v0, 4,096 against b_line": "ours_batched('watchfloor/Cage2-v0', 4096, 'b_line')",
    "Cage2-v0, 4,096 against meander": "ours_batched('watchfloor/Cage2-v0', 4096, 'meander')",
    **{
        f"Cage2Thesis-v0, 4,096 against {red}": f"ours_batched('watchfloor/Cage2Thesis-v0', 4096, '{red}')"
        for red in ("b_line", "meander", "mixed", "sleep")
    },
    "Cage2-v0, one environment": "one_game(gymnasium.make('watchfloor/Cage2-v0'), 145)",
}
COMMANDS = (
    "train thesis-baseline --headless --set ppo.bootstrap=true",
    "train guided --teacher rules --headless",
    "train champion --episodes 16384 --headless",
    "train double-dqn --episodes 400 --headless",
    "play --teacher rules --episodes 5000 --headless",
    "evaluate champion",
)


def seconds_a_step(call: str, python: str) -> float:
    code = f"from simulator import *; use_cores(1); print({call})"
    return 1 / float(subprocess.check_output([python, "-c", code], cwd=Path(__file__).parent))


def seconds_a_command(command: str, python: str) -> float:
    start = time.perf_counter()
    subprocess.run([python, "-P", "-m", "watchfloor", *command.split()], check=True, capture_output=True)
    return time.perf_counter() - start


def compare(label: str, seconds: Callable[[str], float], other: str, rounds: int) -> None:
    times = [(seconds(sys.executable), seconds(other)) for _ in range(rounds)]
    ours, theirs = map(median, zip(*times, strict=True))
    print(f"{label}: {ours:.3g} s against {theirs:.3g} s, or {ours / theirs:.3f} of the time", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the interpreter of an environment in which the other release is installed")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    use_cores(2)
    other = str(Path(options.python).absolute())
    with tempfile.TemporaryDirectory() as os.environ["WATCHFLOOR_HOME"]:
        for label, call in SIMULATIONS.items():
            compare(label, partial(seconds_a_step, call), other, options.rounds)
        for command in COMMANDS:
            compare(command, partial(seconds_a_command, command), other, options.rounds)


if __name__ == "__main__":
    main()
