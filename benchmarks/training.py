"""`thesis-baseline` with logging on, against Stable-Baselines3 on MiniCAGE with the same settings; one core.

Each run is a process of its own. The two sides take turns, so that a change in the machine's load hits both.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path
from statistics import mean, stdev

from measure import timed, use_cores

from watchfloor.engine.spec import load_spec

SPEC = load_spec("thesis-baseline")


def train_peer(checkout: Path, seed: int) -> None:
    """MiniCAGE steps its 8 games as one batch, which is its fastest way."""
    import numpy as np
    import torch
    from gymnasium import spaces
    from measure import MiniCage
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecEnv

    ppo, steps = SPEC.ppo, SPEC.game.steps

    class Games(VecEnv):
        get_attr = set_attr = env_method = env_is_wrapped = lambda *_, **__: [None] * ppo.games

        def __init__(self) -> None:
            self.games = MiniCage(checkout, ppo.games, "b_line")
            observations = spaces.Box(-np.inf, np.inf, self.games.reset().shape[1:])
            super().__init__(ppo.games, observations, spaces.Discrete(self.games.actions))

        def reset(self) -> np.ndarray:
            self.played = 0
            return self.games.reset()

        def step_async(self, actions: np.ndarray) -> None:
            self.actions = actions

        def step_wait(self) -> tuple:
            observations, rewards = self.games.step(self.actions)
            self.played += 1
            over = self.played == steps
            return self.reset() if over else observations, rewards, np.full(ppo.games, over), [{}] * ppo.games

        def close(self) -> None:
            pass

    torch.set_num_threads(1)
    model = PPO(
        "MlpPolicy", Games(), ppo.actor_lr, steps, steps * ppo.games, ppo.epochs, ppo.gamma, ppo.gae_lambda, ppo.clip,
        normalize_advantage=False, ent_coef=ppo.entropy, vf_coef=ppo.critic_weight, max_grad_norm=ppo.actor_max_norm,
        policy_kwargs={"net_arch": list(ppo.hidden), "activation_fn": torch.nn.ReLU}, seed=seed, device="cpu",
    )  # fmt: skip
    start = time.perf_counter()
    model.learn(SPEC.episodes * steps)
    print(json.dumps({"seconds": time.perf_counter() - start}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minicage", type=Path, required=True, help="a checkout of CybORG_plus_plus")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--peer-seed", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer_seed is not None:
        return train_peer(options.minicage, options.peer_seed)
    use_cores(1)
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as os.environ["WATCHFLOOR_HOME"]:
        train = "-m", "watchfloor", "train", "thesis-baseline", "--headless", "--json"
        timed(*train, "--episodes", 8)  # compiles the kernel, if need be
        for seed in range(options.seeds):
            ours.append(timed(*train, "--seed", seed))
            theirs.append(timed(__file__, "--minicage", options.minicage, "--peer-seed", seed))
    for key, what in (("seconds", "training alone"), ("process", "whole process")):
        us, them = (mean(run[key] for run in runs) for runs in (ours, theirs))
        print(f"{what}: {us:.2f} s against {them:.2f} s, {them / us:.2f}x")
    returns = [run["normalised_return"] for run in ours]
    print(f"last 30 episodes: {mean(returns):.1f} ± {stdev(returns) / len(returns) ** 0.5:.1f}")
    return None


if __name__ == "__main__":
    main()
