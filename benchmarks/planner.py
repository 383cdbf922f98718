"""The planner: python benchmarks/planner.py [what-if] [on-top] [returns] [calibration] [--seed N] [--states N]

`what-if` sets the console's forecast for an agent's own pick beside what that agent then paid, and times the answer.
`on-top` plays `planner@AGENT` beside AGENT. `returns` plays `planner` beside `rules`. `calibration` checks the chances
that the planner gives each host.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import watchfloor
from watchfloor.engine.agents.history import batch_views
from watchfloor.engine.analysis.messages import Successor, WhatIf
from watchfloor.engine.analysis.worker import Analyst
from watchfloor.engine.config.players import CAGE2_PRETRAINED
from watchfloor.engine.experiments.evaluation import play, play_cell
from watchfloor.engine.experiments.questions import Careless
from watchfloor.engine.games.cage2.planner.belief import Filter
from watchfloor.engine.store import review
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Position
from watchfloor.engine.training.callbacks import Batches
from watchfloor.engine.training.rollout import Rollout
from watchfloor.models.intervals import margin_of_mean

PARTS = ("what-if", "on-top", "returns", "calibration")
EPISODES, CALIBRATION_EPISODES, WHAT_IF_STEPS = 60, 1000, 50
# The search changes no forecast, so it is asked for only in the states that are timed.
TIMED = 200
EDGES = (0, 1e-9, 0.1, 0.3, 0.7, 1 - 1e-9, 1.1)


def mean(values: list[float]) -> str:
    return f"{np.mean(values):.2f} ± {margin_of_mean(values):.2f}"


def what_if(agent: str, states: int, seed: int, folder: Path) -> None:
    """Ask what `w` asks, at one random step of each episode of a logged run. The control lets `rules` play on."""
    path = folder / f"{agent}.db"
    settings = [
        "--game",
        "cage2",
        "--set",
        "game.red=mixed",
        "--set",
        f"game.steps={WHAT_IF_STEPS}",
        "--teacher",
        "none",
    ]
    options = ["--agent", agent, "--episodes", str(states), "--seed", str(seed), "--out", str(path), "--headless"]
    subprocess.run([sys.executable, "-m", "watchfloor", "play", *settings, *options], check=True, capture_output=True)
    run = RunReader(path)
    analyst = Analyst(run)
    analyst.warm_up()
    said, control, paid, seconds, processor_seconds = [], [], [], [], []
    for episode, step in enumerate(np.random.default_rng(seed).integers(WHAT_IF_STEPS, size=states).tolist(), 1):
        position = Position(episode, step + 1)
        logged = review.episode(run, episode)
        pick = (logged.outcomes[0][step].action,)
        start, processor_start = time.perf_counter(), time.process_time()
        own = analyst.answer(WhatIf(position, pick, search=episode <= TIMED))
        seconds.append(time.perf_counter() - start)
        processor_seconds.append(time.process_time() - processor_start)
        ruled = analyst.answer(WhatIf(position, pick, successor=Successor("rules")))
        said.append(own.forecasts[0].cost)
        control.append(ruled.forecasts[0].cost)
        paid.append(-sum(logged.rewards[step : step + own.horizon]))
    errors = np.subtract(said, paid) / np.mean(paid)
    print(f"{agent}: paid {mean(paid)}; what-if {np.mean(said):.2f}, off by {errors.mean():+.1%}", end=" ")
    print(f"± {margin_of_mean(errors):.1%}; with rules playing on {np.mean(control):.2f}")
    for clock, times in (("wall-clock", seconds), ("processor", processor_seconds)):
        median, p95, most = 1000 * np.percentile(times[:TIMED], [50, 95, 100])
        print(f"  an answer, in {clock} time: median {median:.0f} ms, p95 {p95:.0f} ms, at most {most:.0f} ms")


def beside(planner: str, base: str, rules: str, steps: int, episodes: int, seed: int) -> None:
    """Play a planner, and the agent under it on the same episodes and on many more."""
    for red in ("b_line", "meander"):
        agent, start = watchfloor.load_agent(planner, rules=rules), time.process_time()
        ours = play_cell(agent, red, steps, episodes, seed)
        each = 1000 * (time.process_time() - start) / episodes / steps
        same, many = (
            play_cell(watchfloor.load_agent(base, rules=rules), red, steps, n, seed) for n in (episodes, 1000)
        )
        print(
            f"{rules}, {red}: {planner} {ours.mean:.2f} ± {ours.margin:.2f}, {each:.0f} ms a step; "
            f"{base} {same.mean:.2f} ± {same.margin:.2f}, and over 1,000 episodes {many.mean:.2f} ± {many.margin:.2f}",
            flush=True,
        )


def calibrate(rollout: Rollout, with_evidence: bool) -> None:
    beliefs, chances, mended = Filter(rollout.game), [], 0
    evidence = rollout.evidence()
    for row in range(rollout.num_envs):
        known = None
        records = evidence[:, [row]] if with_evidence else None
        for view in batch_views(rollout.game, rollout.actions[:, [row]], rollout.observations[:, [row]], records):
            known = beliefs.of_view(view, known)
            chances.append(known.compromised)
        mended += bool(known.mended)
    access = rollout.env.hosts(rollout.snapshot(slice(None)))["access"]
    chances, truth = np.ravel(chances), access.swapaxes(0, 1).ravel() > 0
    bins = np.digitize(chances, EDGES)
    print(f"{rollout.game.rules}, {'with' if with_evidence else 'without'} evidence:")
    for said, true in ((chances[bins == place], truth[bins == place]) for place in np.unique(bins)):
        print(f"  said {said.mean():.3f}, true {true.mean():.3f}, of {len(said):,}")
    error = sum(abs((chances - truth)[bins == place].sum()) for place in np.unique(bins)) / len(bins)
    print(f"  expected calibration error {error:.4f}; {mended} of {rollout.num_envs} episodes were mended", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="by default all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--states", type=int, default=200)
    parser.add_argument("--episodes", type=int, help="by default 60, and 1,000 for calibration")
    parser.add_argument("--agent", action="append", help="for what-if and on-top; by default the shipped ones")
    options = parser.parse_args()
    if unknown := set(parts := options.parts or PARTS) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    if "what-if" in parts:
        with tempfile.TemporaryDirectory() as folder:
            for agent in options.agent or (*CAGE2_PRETRAINED, "tree", "rules"):
                what_if(agent, options.states, options.seed, Path(folder))
    if "on-top" in parts:
        for agent in options.agent or CAGE2_PRETRAINED:
            beside(f"planner@{agent}", agent, "official", 30, options.episodes or EPISODES, options.seed)
    for rules, steps in (("official", 30), ("thesis", 32)):
        if "returns" in parts:
            beside("planner", "rules", rules, steps, options.episodes or EPISODES, options.seed)
        if "calibration" in parts:
            rollouts: list[Rollout] = []
            careless = Careless(watchfloor.load_agent("rules", rules=rules).game)
            episodes = options.episodes or CALIBRATION_EPISODES
            play(careless, "mixed", steps, episodes, options.seed, Batches(rollouts.append))
            for with_evidence in (True, False):
                calibrate(rollouts[0], with_evidence)


if __name__ == "__main__":
    main()
