"""What the benchmarks share: fair timing, and the peers behind one small interface."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np


def use_cores(count: int) -> None:
    """Hold this process and its children to `count` cores."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def rate(
    work: Callable[[], int], seconds: float = 0.6, rounds: int = 5, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The median steps a second of `work`, which returns how many steps it played."""
    work()
    rates = []
    for _ in range(rounds):
        steps, start = 0, clock()
        while (elapsed := clock() - start) < seconds:
            steps += work()
        rates.append(steps / elapsed)
    return median(rates)


class MiniCage:
    """A batch of MiniCAGE games from blue's side, with one of its own attackers playing red."""

    def __init__(self, checkout: Path, games: int, red: str) -> None:
        sys.path.insert(0, str(checkout))
        import mini_CAGE

        self._simulator = mini_CAGE.SimplifiedCAGE(num_envs=games)
        self._attacker = {"b_line": mini_CAGE.B_line_minimal, "meander": mini_CAGE.Meander_minimal, "sleep": None}[red]
        self.actions = len(self._simulator.action_mapping["Blue"])

    def reset(self) -> Any:
        self._red = self._attacker() if self._attacker else None
        self._seen, _ = self._simulator.reset()
        return self._seen["Blue"]

    def step(self, actions: Any) -> tuple[Any, Any]:
        blue = actions.reshape(-1, 1)
        red = self._red.get_action(observation=self._seen["Red"]) if self._red else np.zeros_like(blue)
        self._seen, rewards, _, _ = self._simulator.step(red_action=red, blue_action=blue)
        return self._seen["Blue"], rewards["Blue"].ravel()


def timed(*arguments: object, python: str = sys.executable) -> dict:
    """Run Python with these arguments; the JSON that it prints, and the seconds that the whole process took."""
    start = time.perf_counter()
    printed = subprocess.run([python, *map(str, arguments)], check=True, stdout=subprocess.PIPE).stdout
    return json.loads(printed) | {"process": time.perf_counter() - start}
