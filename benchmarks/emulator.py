"""The emulator: python benchmarks/emulator.py [agreement] [speed] [--steps N] [--hosts N ...]

`agreement` plays the same seeds and random actions on the emulator and on the simulator, and counts the steps at which
they differ. Its control does the same with a tenth of the records lost. `speed` times a range's start, its resets and
its steps, and measures its memory.
"""

import argparse
import time
from collections import Counter
from contextlib import closing

import numpy as np
import psutil

from watchfloor.engine.games.cage2 import Cage2, load_scenario
from watchfloor.engine.games.cage2.emulator import Gap, why_unavailable
from watchfloor.engine.games.cage2.emulator.env import EmulatedEnv

PARTS = ("agreement", "speed")
ATTACKERS = ("b_line", "meander", "switch", "opportunist")
EPISODE_STEPS = 100
COMPARED = ("observation", "evidence", "reward")
SECONDS_TIMED = 4


def random_action(game: Cage2, rng: np.random.Generator) -> np.ndarray:
    """Draw any action, a useful one or the idle one, each a third of the time, so that red gets deep."""
    choices = np.arange(len(game.actions)), game.useful_actions, [game.idle_action]
    return rng.choice(choices[rng.integers(len(choices))], 1)


def differences(game: Cage2, steps: int, gap: Gap) -> Counter:
    """Count the steps played, and those at which each part of the time step differs between the two worlds."""
    rng, counts = np.random.default_rng(0), Counter()
    for red in ATTACKERS:
        simulated = game.make_env(1, red, EPISODE_STEPS)
        with closing(EmulatedEnv(game, 1, red, EPISODE_STEPS, gap)) as emulated:
            for _ in range(max(1, steps // EPISODE_STEPS // len(ATTACKERS))):
                seeds = rng.integers(1 << 32, size=1)
                emulated.reset(seeds)
                simulated.reset(seeds)
                for _ in range(EPISODE_STEPS):
                    action = random_action(game, rng)
                    ours, theirs = emulated.step(action), simulated.step(action)
                    counts["steps"] += 1
                    counts.update(part for part in COMPARED if (getattr(ours, part) != getattr(theirs, part)).any())
    return counts


def agreement(steps: int) -> None:
    scenario = load_scenario()
    cases = {
        "official": (Cage2(scenario, "official"), Gap()),
        "thesis": (Cage2(scenario, "thesis"), Gap()),
        "thesis with Block": (Cage2(scenario, "thesis", block=True), Gap()),
        "control: official, a tenth of the records lost": (Cage2(scenario, "official"), Gap(lost_records=0.1)),
    }
    print("| Game | Steps | Observation differs | Evidence differs | Reward differs |\n|---|---|---|---|---|")
    for name, (game, gap) in cases.items():
        counts = differences(game, steps, gap)
        print(f"| {name} | {' | '.join(f'{counts[part]:,}' for part in ('steps', *COMPARED))} |", flush=True)


def megabytes(processes: list[psutil.Process]) -> float:
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def cpu_seconds(processes: list[psutil.Process]) -> float:
    """Return the processor time of this process, of these, and of the children that they have waited for."""
    return time.process_time() + sum(sum(process.cpu_times()[:4]) for process in processes)


def measure(game: Cage2) -> str:
    """Play random actions against Meander. The rates include resets, and the memory is the most at an episode's end."""
    rng = np.random.default_rng(0)
    start = time.perf_counter()
    with closing(EmulatedEnv(game, 1, "meander", EPISODE_STEPS)) as env:
        env.reset(np.array([0]))
        started = time.perf_counter() - start
        keeper = psutil.Process(env.ranges[0].keeper.pid)
        steps, resets, seconds, used, memory = 0, [], 0.0, 0.0, 0.0
        while seconds < SECONDS_TIMED:
            used -= cpu_seconds(keeper.children(recursive=True))
            start = time.perf_counter()
            env.reset(np.array([steps]))
            resets.append(time.perf_counter() - start)
            for _ in range(EPISODE_STEPS):
                env.step(random_action(game, rng))
            seconds += time.perf_counter() - start
            steps += EPISODE_STEPS
            processes = keeper.children(recursive=True)
            used += cpu_seconds(processes)
            memory = max(memory, megabytes([keeper, *processes]))
    rates = f"{steps / seconds:,.0f} | {steps / used:,.0f}"
    memories = f"{memory:,.0f} MB | {megabytes([psutil.Process()]):,.0f} MB"
    return f"{started:.2f} s | {np.median(resets) * 1000:,.0f} ms | {rates} | {memories}"


def speed(sizes: list[int]) -> None:
    with closing(EmulatedEnv(Cage2(load_scenario(), "official"), 1, "meander", 5)) as env:  # this loads the kernel
        env.reset(np.array([0]))
        for _ in range(5):
            env.step(np.array([0]))
    print("| Hosts | Rules | Start | Reset | Steps/s | Steps per CPU second | Range's PSS | This process's PSS |")
    print("|---|---|---|---|---|---|---|---|")
    for hosts in sizes:
        scenario = load_scenario("cage2" if hosts == 13 else f"generated-{hosts}")
        for rules in ("official", "thesis"):
            print(f"| {hosts} | {rules} | {measure(Cage2(scenario, rules))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=" or ".join(PARTS))
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--hosts", type=int, nargs="+", default=[13, 100])
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    if reason := why_unavailable():
        parser.exit(1, f"{reason}\n")
    parts = arguments.parts or PARTS
    if "agreement" in parts:
        agreement(arguments.steps)
    if "speed" in parts:
        speed(arguments.hosts)


if __name__ == "__main__":
    main()
