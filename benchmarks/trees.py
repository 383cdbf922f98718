"""The monitor's speed, evolution's, and whether the LLM's proposals help it; two cores."""

import argparse
import os
import tempfile
import time

import numpy as np
from measure import timed, use_cores

import watchfloor
from watchfloor.engine.agents.ood import OODDetector
from watchfloor.engine.experiments.evaluation import play
from watchfloor.engine.experiments.fitting import flat_transitions, patterns_of
from watchfloor.engine.training.callbacks import Batches
from watchfloor.models.novelty import Patterns


def speed() -> None:
    agent, rollouts = watchfloor.load_agent("champion"), []
    play(agent, "meander", 100, 10_000, 0, Batches(rollouts.append))
    start = time.perf_counter()
    monitor = OODDetector(agent.game, Patterns(*map(np.concatenate, zip(*map(patterns_of, rollouts), strict=True))), 0)
    print(f"fitting on a million transitions: {time.perf_counter() - start:.2f} s")
    for red in ("meander", "opportunist"):
        play(agent, red, 100, 100, 1, Batches(rollouts.append))
        before, actions, after = flat_transitions(rollouts[-1])
        start = time.perf_counter()
        for row in (slice(step, step + 1) for step in range(len(actions))):
            monitor.familiarity(before[row], actions[row], after[row])
        print(f"scoring a live step against {red}: {(time.perf_counter() - start) / len(actions) * 1000:.3f} ms")
    run = timed("-m", "watchfloor", "evolve", "--json")
    print(f"evolve: {run['process']:.0f} s, {run['fresh']['mean']:.1f} against {run['rules']['mean']:.1f} for rules")


def proposals(seeds: int, model: str) -> None:
    for llm in ("none", "both"):
        command = "-m", "watchfloor", "evolve", "--generations", 8, "--population", 24, "--llm", llm, "--json"
        if llm != "none":
            command += "--model", model
        runs = [timed(*command, "--seed", seed) for seed in range(seeds)]
        first, last = (
            f"{np.mean(values):.1f} ± {np.std(values, ddof=1) / seeds**0.5:.1f}"
            for values in (
                [run["generations"][0]["best_return"] for run in runs],
                [run["fresh"]["mean"] for run in runs],
            )
        )
        print(
            f"--llm {llm}: first generation {first}, at the end {last}; {np.mean([r['process'] for r in runs]):.0f} s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed", "proposals"])
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="the one that proposes")
    options = parser.parse_args()
    use_cores(2)
    with tempfile.TemporaryDirectory() as os.environ["WATCHFLOOR_HOME"]:
        for part in options.parts:
            speed() if part == "speed" else proposals(options.seeds, options.model)


if __name__ == "__main__":
    main()
