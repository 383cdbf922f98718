"""The peer for training: Stable-Baselines3's PPO on MiniCAGE, with a preset's settings."""

import argparse
import json
import math
import time
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces
from measure import MiniCage
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv

from watchfloor.engine.config.loading import load_spec

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("minicage", type=Path, help="a checkout of CybORG_plus_plus")
parser.add_argument("preset")
parser.add_argument("episodes", type=int)
parser.add_argument("seeds", type=int, nargs="*")
parser.add_argument("--threads", type=int, default=1, help="torch's")
OPTIONS = parser.parse_args()
SPEC = load_spec(OPTIONS.preset, {"episodes": OPTIONS.episodes})


class Games(VecEnv):
    """MiniCAGE steps its games as one batch, which is its fastest way."""

    get_attr = set_attr = env_method = env_is_wrapped = lambda *_, **__: [None] * SPEC.ppo.games

    def __init__(self, checkout: Path) -> None:
        self.games = MiniCage(checkout, SPEC.ppo.games, "b_line")
        observations = spaces.Box(-np.inf, np.inf, self.games.reset().shape[1:])
        super().__init__(SPEC.ppo.games, observations, spaces.Discrete(self.games.actions))

    def reset(self) -> np.ndarray:
        self.played = 0
        return self.games.reset()

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> tuple:
        observations, rewards = self.games.step(self.actions)
        self.played += 1
        over = self.played == SPEC.game.steps
        return self.reset() if over else observations, rewards, np.full(self.num_envs, over), [{}] * self.num_envs

    def close(self) -> None:
        pass


def train(checkout: Path, seed: int) -> float:
    """The seconds of training alone."""
    ppo, steps = SPEC.ppo, SPEC.game.steps
    torch.set_num_threads(OPTIONS.threads)
    model = PPO(
        "MlpPolicy", Games(checkout), ppo.actor_lr, steps, math.ceil(steps * ppo.games / ppo.minibatches), ppo.epochs,
        ppo.gamma, ppo.gae_lambda, ppo.clip,
        normalize_advantage=ppo.normalise_advantages, ent_coef=ppo.entropy, vf_coef=ppo.critic_weight,
        seed=seed, device="cpu",
        max_grad_norm=ppo.actor_max_norm, policy_kwargs={"net_arch": list(ppo.hidden), "activation_fn": torch.nn.ReLU},
    )  # fmt: skip
    start = time.perf_counter()
    model.learn(SPEC.episodes * steps)
    return time.perf_counter() - start


if __name__ == "__main__":
    print(json.dumps({"seconds": sum(train(OPTIONS.minicage, seed) for seed in OPTIONS.seeds)}))
