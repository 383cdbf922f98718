"""What `watchfloor.record` and its callback add to Stable-Baselines3's training. The target is under 10%.

Each learner trains with and without them in turn, and the fastest round of each counts. The time includes closing the
run. The processor's time is of all threads, so it is what a machine with no idle core would see.
"""

import argparse
import os
import tempfile
import time

import torch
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


def train(case: str, recorded: bool) -> tuple[float, float]:
    """Return the seconds that one training takes, on the clock and on the processor."""
    algorithm, num_envs, keywords, settings, steps = CASES[case]
    envs = make_vec_env(
        "watchfloor/Cage4-v0" if "CAGE 4" in case else "watchfloor/Cage2-v0", num_envs, env_kwargs=keywords
    )
    clock, processor = time.perf_counter(), time.process_time()
    if recorded:
        envs = watchfloor.record(envs)
    model = algorithm("MlpPolicy", envs, seed=0, device="cpu", **settings)
    model.learn(steps, callback=RecordCallback() if recorded else None)
    envs.close()
    return time.perf_counter() - clock, time.process_time() - processor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="Run only the cases whose name holds this.")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(f"{'':38}{'steps/s':>9}{'clock':>9}{'processor':>11}")
    with tempfile.TemporaryDirectory() as home:
        os.environ["WATCHFLOOR_HOME"] = home
        for case in (name for name in CASES if options.only in name):
            rounds = [(train(case, False), train(case, True)) for _ in range(options.rounds)]
            plain, recorded = ([min(each[side][kind] for each in rounds) for kind in (0, 1)] for side in (0, 1))
            added = [after / before - 1 for before, after in zip(plain, recorded, strict=True)]
            print(f"{case:38}{CASES[case][-1] / plain[1]:9,.0f}{added[0]:+9.1%}{added[1]:+11.1%}", flush=True)


if __name__ == "__main__":
    main()
