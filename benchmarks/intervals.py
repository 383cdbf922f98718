"""How often `evaluate`'s 95% interval holds an agent's true mean, by the number of episodes."""

import numpy as np

import watchfloor
from watchfloor.engine.experiments.evaluation import play
from watchfloor.engine.training.callbacks import Batches
from watchfloor.models.intervals import margin_of_mean

EPISODES = 200_000
COUNTS = (2, 5, 10, 30, 100, 1000)
SAMPLES = 4000


def coverage(name, red):
    returns = []
    keep = Batches(lambda rollout: returns.extend(rollout.returns()))
    play(watchfloor.load_agent(name), red, 30, EPISODES, 0, keep)
    truth, rng = np.mean(returns), np.random.default_rng(0)
    for count in COUNTS:
        samples = rng.choice(returns, (SAMPLES, count))
        errors = abs(samples.mean(axis=1) - truth)
        ours = np.mean(errors <= [margin_of_mean(sample) for sample in samples])
        normal = np.mean(errors <= 1.96 * samples.std(axis=1, ddof=1) / count**0.5)
        print(f"{name} against {red}, {count} episodes: {ours:.0%} (with 1.96 in place of t, {normal:.0%})")


if __name__ == "__main__":
    for agent, attacker in (("rules", "meander"), ("random", "meander"), ("champion", "b_line")):
        coverage(agent, attacker)
