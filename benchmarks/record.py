"""What `watchfloor.record` and its callback add to Stable-Baselines3's training. The target is under 10%.

A shared machine's speed drifts by more than that. So the training with them and the one without take turns on one core,
as two processes at once, and their processor times are compared. That counts all threads, and closing the run. A third
process, also without them, is the control: what it seems to add is the error of the method.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from statistics import median

import torch
from measure import use_cores
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env

import watchfloor
from watchfloor.sb3 import RecordCallback

FORENSIC = {"evidence": True, "actions": "useful"}
# The algorithm, its environments, their keywords, its settings and its steps. All else is its default.
CASES = {
    "PPO, 1 environment": (PPO, 1, {}, {}, 20_480),
    "PPO, 16 environments": (PPO, 16, {}, {}, 32_768),
    "PPO, 64 environments, large batches": (PPO, 64, {}, {"n_steps": 128, "batch_size": 2048, "n_epochs": 4}, 163_840),
    "MaskablePPO, 8 environments": (MaskablePPO, 8, FORENSIC, {}, 16_384),
    "DQN, 1 environment": (DQN, 1, {}, {"buffer_size": 10_000}, 10_000),
    "PPO on CAGE 4, 4 environments": (PPO, 4, {}, {"n_steps": 2048, "batch_size": 512}, 24_576),
}


def train(case: str, recorded: bool) -> float:
    """Return the seconds of processor time that one training takes."""
    torch.set_num_threads(1)
    algorithm, num_envs, keywords, settings, steps = CASES[case]
    envs = make_vec_env(
        "watchfloor/Cage4-v0" if "CAGE 4" in case else "watchfloor/Cage2-v0", num_envs, env_kwargs=keywords
    )
    start = time.process_time()
    if recorded:
        envs = watchfloor.record(envs)
    model = algorithm("MlpPolicy", envs, seed=0, device="cpu", **settings)
    model.learn(steps, callback=RecordCallback() if recorded else None)
    envs.close()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="Run only the cases whose name holds this.")
    options = parser.parse_args()
    use_cores(1)
    print(f"{'':38}{'steps/s':>9}{'added':>9}{'control':>9}")
    with tempfile.TemporaryDirectory() as home:
        os.environ["WATCHFLOOR_HOME"] = home
        for case in (name for name in CASES if options.only in name):
            sides = [(case, False), (case, True), (case, False)]
            # Each process trains once as it starts, which pays for what is loaded on first use.
            with multiprocessing.get_context("spawn").Pool(len(sides), train, (case, True)) as pool:
                rounds = [pool.starmap(train, sides, chunksize=1) for _ in range(options.rounds)]
            speed = CASES[case][-1] / median(times[0] for times in rounds)
            added, control = (median(times[side] / times[0] - 1 for times in rounds) for side in (1, 2))
            print(f"{case:38}{speed:9,.0f}{added:+9.1%}{control:+9.1%}", flush=True)


if __name__ == "__main__":
    main()
