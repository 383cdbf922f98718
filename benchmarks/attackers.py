"""Trains an attacker against each shipped defender in Cage2Red-v0, and scores it as `game.red` beside the controls.

`speed` times batched NumPy attackers against the built-in ones, in CAGE 2 and CAGE 4. `cage4` scores the manual's
attacker for CAGE 4 beside `finite_state` and a random one.
"""

import argparse
import re
import time
from pathlib import Path

import gymnasium
import numpy as np
import torch
from measure import rate, use_cores
from torch import nn

import watchfloor
from watchfloor.engine.experiments.evaluation import play_cell

DEFENDERS = ("champion", "forensic")
STEPS, EPISODES = 100, 1000
CAGE4_STEPS, CAGE4_EPISODES = 498, 100
NUM_ENVS, WIDTH, UPDATES, EPOCHS, MINIBATCHES = 128, 128, 150, 2, 8
LEARNING_RATE, GAMMA, LAMBDA, CLIP, ENTROPY = 2e-3, 0.98, 0.9, 0.2, 0.01
policy = None  # the network that `trained` plays


def random_legal(view):
    return view.action_mask


def trained(view):
    with torch.no_grad():
        return policy(torch.from_numpy(view.observations), torch.from_numpy(view.action_mask))[0].exp().numpy()


class Scripted:
    """Takes the most advanced move that is allowed and not yet done, as a user's NumPy attacker might."""

    def __init__(self, game):
        self.rank = np.arange(1, len(game.red_actions) + 1, dtype=np.uint8)
        self.subnets = [action.host for action in game.red_actions if action.kind == "Sweep"]

    def act(self, view):
        always = np.ones((len(view), 1), np.bool_)
        session = view["session"]
        to_do = [always, ~view["swept"][:, self.subnets], ~view["scanned"], ~session, session & ~view["root"], always]
        return ((np.hstack(to_do) & view.action_mask) * self.rank).argmax(axis=1)


class Scripted4:
    """The same for CAGE 4, where it degrades a host on which it has root once it has nothing else to do."""

    def __init__(self, game):
        ranks = {"Sleep": 1, "Degrade": 2, "LoudScan": 3, "Sweep": 4, "Exploit": 5, "Escalate": 6}
        self.rank = np.array([ranks.get(action.kind, 0) for action in game.red_actions], np.uint8)
        self.subnets = [action.host for action in game.red_actions if action.kind == "Sweep"]

    def act(self, view):
        ranks = view.action_mask * self.rank
        ranks[:, 1:10] *= ~view["swept"][:, self.subnets]
        loud, _, _, exploit, escalate, _, _ = np.split(ranks[:, 10:], 7, axis=1)
        loud *= ~view["scanned"]
        exploit *= ~view["session"]
        escalate *= ~view["root"]
        return ranks.argmax(axis=1)


class Policy(nn.Module):
    def __init__(self, inputs: int, actions: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, actions + 1)
        )

    def forward(self, observations, masks):
        """Return the log-probabilities of the actions, and the values."""
        outputs = self.layers(observations)
        return outputs[:, 1:].masked_fill(~masks, -1e8).log_softmax(1), outputs[:, 0]


@torch.no_grad()
def collect(envs, model):
    """Play one episode in each environment, and return PPO's samples."""
    observations, steps = envs.reset()[0], []
    for _ in range(STEPS):
        seen, masks = torch.from_numpy(observations), torch.from_numpy(envs.action_masks())
        log_probs, values = model(seen, masks)
        actions = torch.multinomial(log_probs.exp(), 1)
        observations, rewards, *_ = envs.step(actions[:, 0].numpy())
        steps.append((seen, masks, actions, log_probs.gather(1, actions)[:, 0], values, torch.tensor(rewards).float()))
    *samples, values, rewards = map(torch.stack, zip(*steps, strict=True))
    following = model(torch.from_numpy(observations), torch.from_numpy(envs.action_masks()))[1]
    advantages, running = torch.zeros_like(values), 0
    for step in reversed(range(STEPS)):
        running = rewards[step] * (1 - GAMMA) + GAMMA * following - values[step] + GAMMA * LAMBDA * running
        advantages[step], following = running, values[step]
    normalised = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    return [part.flatten(0, 1) for part in (*samples, normalised, advantages + values)]


def train(blue: str, seed: int, updates: int) -> Policy:
    """Train by PPO with action masks."""
    torch.manual_seed(seed)
    envs = gymnasium.make_vec("watchfloor/Cage2Red-v0", NUM_ENVS, blue=blue, max_steps=STEPS)
    envs.reset(seed=seed)
    model = Policy(envs.single_observation_space.shape[0], int(envs.single_action_space.n))
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    for update in range(updates):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - update / updates)
        samples = collect(envs, model)
        for _ in range(EPOCHS):
            for rows in torch.randperm(STEPS * NUM_ENVS).chunk(MINIBATCHES):
                seen, masks, actions, before, advantages, returns = (part[rows] for part in samples)
                log_probs, values = model(seen, masks)
                ratio = (log_probs.gather(1, actions)[:, 0] - before).exp()
                gain = torch.min(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
                entropy = -(log_probs.exp() * log_probs).sum(1)
                optimiser.zero_grad()
                (-gain - ENTROPY * entropy + (values - returns) ** 2).mean().backward()
                nn.utils.clip_grad_norm_(model.parameters(), 0.5)
                optimiser.step()
    return model


def report(label: str, red: str, seed: int) -> None:
    """Print each defender's mean return, its 95% margin, and the share of its loss that it paid for Restore."""
    cells = [play_cell(watchfloor.load_agent(blue), red, STEPS, EPISODES, seed) for blue in DEFENDERS]
    texts = [f"{cell.mean:.1f} ± {cell.margin:.1f} ({cell.costs['restore'] / -cell.mean:.0%})" for cell in cells]
    print(f"| {label} |", " | ".join(texts), "|", flush=True)


def scores(seeds: list[int], updates: int) -> None:
    global policy
    torch.set_num_threads(1)
    print("| Red |", " | ".join(DEFENDERS), "|")
    for red in ("b_line", "meander", "opportunist", "__main__:random_legal"):
        report(red.removeprefix("__main__:"), red, seeds[0])
    for blue in DEFENDERS:
        for seed in seeds:
            start = time.process_time()
            policy = train(blue, seed, updates)
            report(
                f"trained against {blue}, seed {seed}, {time.process_time() - start:.0f} s", "__main__:trained", seed
            )


def scores_in_cage4(seed: int) -> None:
    """Print the mean return of `rules`, and that of a blue team that sleeps, with their 95% margins."""
    manual = (Path(__file__).parents[1] / "docs" / "your-attacker.md").read_text()
    exec(re.findall(r"```python\n(# saboteur.py.*?)```", manual, re.DOTALL)[0], globals())
    blues = [watchfloor.load_agent(blue, game="cage4") for blue in ("rules", "sleep")]
    print("| Red | rules | sleep |")
    for red in ("finite_state", "__main__:random_legal", "__main__:Saboteur"):
        cells = [play_cell(blue, red, CAGE4_STEPS, CAGE4_EPISODES, seed) for blue in blues]
        texts = [f"{cell.mean:,.0f} ± {cell.margin:,.0f}" for cell in cells]
        print(f"| {red.removeprefix('__main__:')} |", " | ".join(texts), "|", flush=True)


def steps_a_second(name: str, red: str, num_envs: int, steps: int) -> float:
    envs = gymnasium.make_vec(name, num_envs, red=red, max_steps=steps)
    space = envs.single_action_space
    limits = space.n if isinstance(space, gymnasium.spaces.Discrete) else space.nvec
    actions = np.random.default_rng(0).integers(limits, size=(steps + 1, num_envs, *space.shape))
    envs.reset(seed=0)

    def episode() -> int:
        for row in actions:
            envs.step(row)
        return steps * num_envs

    return rate(episode, rounds=3)


def speed() -> None:
    use_cores(1)
    for name, own, scripted, *size in (
        ("watchfloor/Cage2-v0", "b_line", "Scripted", 4096, STEPS),
        ("watchfloor/Cage2Thesis-v0", "b_line", "Scripted", 4096, STEPS),
        ("watchfloor/Cage4-v0", "finite_state", "Scripted4", 256, CAGE4_STEPS),
    ):
        built_in = steps_a_second(name, own, *size)
        print(f"{name} {own}: {built_in:,.0f} steps/s")
        for red in (scripted, "random_legal"):
            ours = steps_a_second(name, f"__main__:{red}", *size)
            print(f"{name} {red}: {ours:,.0f} steps/s, {ours / built_in:.2f} of {own}'s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=("scores", "speed", "cage4"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--updates", type=int, default=UPDATES)
    options = parser.parse_args()
    if options.work == "speed":
        speed()
    elif options.work == "cage4":
        scores_in_cage4(options.seeds[0])
    else:
        scores(options.seeds, options.updates)
