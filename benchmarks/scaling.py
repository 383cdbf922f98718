"""How time and memory grow with the hosts and the steps, through the command line; and how soon --help answers."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import use_cores


def cost(*arguments: object) -> str:
    start = time.perf_counter()
    command = [sys.executable, "-m", "watchfloor", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert not status, command
    return f"{time.perf_counter() - start:5.2f} s {usage.ru_maxrss / 1e3:5.0f} MB"


def main() -> None:
    use_cores(2)
    print("--help:", *sorted(cost("--help") for _ in range(5))[2::2], sep="  ")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WATCHFLOOR_HOME"] = folder
        for hosts in (13, 130, 1300):
            network, run = ("--scenario", f"generated-{hosts}"), Path(folder, f"{hosts}.db")
            costs = {
                "train": cost("train", "thesis-baseline", *network, "--episodes", 32, "--headless", "--out", run),
                "evaluate": cost("evaluate", "rules", *network, "--episodes", 100),
                "planner": cost(
                    "play", "thesis-baseline", *network, "--agent", "planner", "--episodes", 1, "--headless"
                ),
                "export": cost("export", run, "steps", "--out", run.with_suffix(".csv")),
            }
            print(f"{hosts} hosts:", *(f"{name} {spent}" for name, spent in costs.items()), sep="  ")
        for episodes in (100, 1000, 10_000):
            run = Path(folder, f"long{episodes}.db")
            played = cost("play", "thesis-baseline", "--episodes", episodes, "--headless", "--out", run)
            exported = cost("export", run, "steps", "--out", run.with_suffix(".csv"))
            print(f"{32 * episodes} steps:  play {played}  export {exported}")


if __name__ == "__main__":
    main()
