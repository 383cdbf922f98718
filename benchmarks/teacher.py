"""The LLM teacher's own score, and the wall time of `thesis-llm` with no cached answers; two cores."""

import os
import tempfile
from statistics import mean

from measure import timed, use_cores

from watchfloor.engine.store.catalogue import find_run

HEADLESS = "--headless", "--json", "--set", "llm.cache=false"


def main() -> None:
    use_cores(2)
    with tempfile.TemporaryDirectory() as os.environ["WATCHFLOOR_HOME"]:
        for agent in ("llm", "rules", "random", "sleep"):
            run = timed("-m", "watchfloor", "play", "thesis-baseline", "--agent", agent, "--episodes", 1000, *HEADLESS)
            returns = find_run(run["name"]).curve().normalised_return
            print(f"{agent} alone: {returns.mean():.2f} ± {returns.std(ddof=1) / len(returns) ** 0.5:.2f}")
        runs = [timed("-m", "watchfloor", "train", "thesis-llm", "--seed", seed, *HEADLESS) for seed in range(5)]
    seconds = [run["process"] for run in runs]
    print(f"thesis-llm, 500 episodes, whole process: mean {mean(seconds):.1f} s, slowest {max(seconds):.1f} s")


if __name__ == "__main__":
    main()
