"""Steps a second through Gymnasium, against MiniCAGE and CybORG. Blue plays at random; one core."""

import argparse
import sys
from pathlib import Path

import gymnasium
import numpy as np
from measure import MiniCage, rate, use_cores

import watchfloor  # noqa: F401

STEPS = 100
RNG = np.random.default_rng(0)


def ours_batched(name: str, games: int, red: str) -> float:
    env = gymnasium.make_vec(name, games, red=red, max_steps=STEPS)
    actions = RNG.integers(env.single_action_space.n, size=(STEPS + 1, games))
    env.reset(seed=0)

    def episode() -> int:
        for row in actions:  # the last call only starts the next episode: it is timed, but not counted
            env.step(row)
        return STEPS * games

    return rate(episode)


def one_game(env: gymnasium.Env, actions: int) -> float:
    def episode() -> int:
        env.reset()
        for action in RNG.integers(actions, size=STEPS).tolist():
            env.step(action)
        return STEPS

    return rate(episode)


def minicage(checkout: Path, games: int, red: str) -> float:
    env = MiniCage(checkout, games, red)
    actions = RNG.integers(env.actions, size=(STEPS, games))

    def episode() -> int:
        env.reset()
        for row in actions:
            env.step(row)
        return STEPS * games

    return rate(episode, rounds=3)


def cyborg(checkout: Path, red: str) -> float:
    sys.path.insert(0, str(checkout / "CybORG"))
    from CybORG import Agents, CybORG
    from CybORG.Agents.Wrappers import ChallengeWrapper

    attacker = {"b_line": Agents.B_lineAgent, "meander": Agents.RedMeanderAgent}[red]
    scenario = checkout / "CybORG/CybORG/Shared/Scenarios/Scenario2.yaml"
    return one_game(
        ChallengeWrapper(env=CybORG(str(scenario), "sim", agents={"Red": attacker}), agent_name="Blue"), 145
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minicage", type=Path, required=True, help="a checkout of CybORG_plus_plus")
    parser.add_argument("--cyborg", type=Path, required=True, help="a checkout of cage-challenge-2")
    peers = parser.parse_args()
    use_cores(1)

    best = {}
    for red in ("b_line", "meander", "sleep"):
        best[red], games = max((minicage(peers.minicage, games, red), games) for games in (250, 500, 1000, 2000))
        print(f"MiniCAGE {red}: {best[red]:,.0f} steps/s at its best batch, {games}")
    best["mixed"] = max(best["b_line"], best["meander"])
    for name in ("watchfloor/Cage2-v0", "watchfloor/Cage2Thesis-v0"):
        for red, theirs in best.items():
            ours = ours_batched(name, 4096, red)
            print(f"make_vec {name} {red}: {ours:,.0f} steps/s, {ours / theirs:.0f}x MiniCAGE")
    for games in (8, 256, 65_536):
        print(f"make_vec {games} games, meander: {ours_batched('watchfloor/Cage2-v0', games, 'meander'):,.0f} steps/s")
    for red in ("b_line", "meander"):
        ours, theirs = one_game(gymnasium.make("watchfloor/Cage2-v0", red=red), 145), cyborg(peers.cyborg, red)
        print(f"make {red}: {ours:,.0f} steps/s, {ours / theirs:.0f}x CybORG's {theirs:,.0f}")


if __name__ == "__main__":
    main()
