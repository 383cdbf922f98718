"""Whether message passing helps the detector of compromised drones, and whether the detector helps a policy."""

import time

import click
import numpy as np

import watchfloor
from watchfloor.engine.agents.scripted import BuiltInAgent
from watchfloor.engine.experiments.detection.scoring import GCN, NO_MESSAGE_PASSING, STEP
from watchfloor.engine.experiments.detection.study import EARLY_STEPS, Plan, run_study
from watchfloor.engine.experiments.evaluation import play_cell
from watchfloor.engine.games.cage3 import Cage3
from watchfloor.engine.games.cage3.terms import DRONES, RETAKE, SCORED_STEPS, SLEEP
from watchfloor.models.intervals import margin_of_mean
from watchfloor.models.networks import prepare_torch


class Hunter(BuiltInAgent):
    """Plays as `react` does. Where that would sleep, it retakes the drone that `pick` names, if any."""

    def __init__(self, game):
        super().__init__(game, "react")
        self.needs_past = True

    def assess(self, view):
        assessment = super().assess(view)
        idle = (assessment.probabilities[:, SLEEP] == 1) & view.time_step.acting
        rows, drones = self.pick(view, idle)
        assessment.probabilities[rows] = self.game.certain_of(RETAKE + drones)
        return assessment


class Likeliest(Hunter):
    """Picks the likeliest drone, if the detector calls it red."""

    def __init__(self, game):
        super().__init__(game)
        self.detector = watchfloor.load_detector()
        self.idle, self.hunts = np.zeros((2, SCORED_STEPS))

    def pick(self, view, idle):
        red = self.detector.estimate(view).red
        rows = np.flatnonzero(idle & (red.max(axis=1) >= self.detector.threshold))
        self.idle[view.step] += idle.sum()
        self.hunts[view.step] += len(rows)
        return rows, red[rows].argmax(axis=1)


class Blind(Hunter):
    """The control: it picks any other drone, with a given chance at each step."""

    def __init__(self, game, chances):
        super().__init__(game)
        self.chances = np.broadcast_to(chances, SCORED_STEPS)

    def pick(self, view, idle):
        rows = np.flatnonzero(idle & (self.rng.random(len(view)) < self.chances[view.step]))
        return rows, (view.agents[rows] + self.rng.integers(1, DRONES, len(rows))) % DRONES


@click.group(help=__doc__)
def main():
    prepare_torch(1)


@main.command()
@click.option("--episodes", default=100, show_default=True)
def policy(episodes):
    """Score `react` with no messages, with and without the detector."""

    def report(name, agent):
        cell = play_cell(agent, "worm", SCORED_STEPS, episodes, seed=0)
        print(f"retake_bug={agent.game.retake_bug}, {name}: {cell.mean:.0f} ±{cell.margin:.0f}", flush=True)

    for retake_bug in (True, False):
        game = Cage3(retake_bug, messages=False)
        report("react", BuiltInAgent(game, "react"))
        report("retaking the likeliest", likeliest := Likeliest(game))
        rate = likeliest.hunts.sum() / likeliest.idle.sum()
        report(f"retaking any as often ({rate:.0%})", Blind(game, likeliest.hunts / likeliest.idle.clip(min=1)))
        for chance in (0.05, 0.15, 0.4):
            report(f"retaking any at {chance:.0%} of idle steps", Blind(game, chance))


@main.command()
@click.option("--seeds", "count", default=4, show_default=True)
@click.option("--episodes", default=600, show_default=True, help="To train on.")
def seeds(count, episodes):
    """Repeat the whole study on the first 200 steps under `react`, with new episodes and weights for each seed."""
    figures = []
    for seed in range(count):
        plan = Plan(episodes, test_episodes=150, epochs=1, steps=EARLY_STEPS, seed=seed)
        [section] = run_study({"react": BuiltInAgent(Cage3(), "react")}, {}, plan).report.sections
        scores = section.nodes.detectors
        figures.append(
            {name: scores[name].average_precision.value for name in (STEP, NO_MESSAGE_PASSING, GCN)}
            | {
                "ratio to the step": section.nodes.ratio_to_step.value,
                "gain from messages": section.nodes.gain_from_messages.value,
                "gain in ranking": scores[GCN].ranking.value - scores[NO_MESSAGE_PASSING].ranking.value,
                "gain for whole graphs": section.whole_graphs.gain_from_messages.value,
            }
        )
    for name in figures[0]:
        values = [each[name] for each in figures]
        print(f"{name}: {np.mean(values):.4f} ±{margin_of_mean(values) or np.nan:.4f}")


@main.command()
def speed():
    """Time the estimates of all 18 drones, for one swarm and for a batch."""
    detector = watchfloor.load_detector()
    for num_envs in (1, 32):
        env, actions = Cage3().make_env(num_envs, "worm", 50), np.full(num_envs * DRONES, SLEEP)
        detector.observe(env.reset(np.arange(num_envs)).observation)
        steps = [env.step(actions).observation for _ in range(50)]
        start = time.process_time()
        for observations in steps:
            detector.observe(observations, actions)
        print(f"{num_envs} swarms: {(time.process_time() - start) / 50 / num_envs * 1e3:.2f} ms a step for each")


if __name__ == "__main__":
    main()
