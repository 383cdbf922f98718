"""Draws the network and the attacker of each batch, for a run that trains on many networks."""

import math

import numpy as np
from msgspec import structs

from ..config.spec import RunSpec
from ..games import GameSettings

# Networks are drawn with seeds from this one up, so that any lower seed names a network that no run has trained on.
FIRST_SEED = 1_000_000
LAST_SEED = 10**12


def settings_of_batch(spec: RunSpec, episodes_done: int, seed: int) -> GameSettings:
    """Return what the batch after so many episodes is played on. That is `spec.game` itself for the run's own network.

    The number of hosts is uniform in its logarithm, so that small networks, which cost least, come up most often.
    """
    scenarios = spec.scenarios
    if not spec.varies_scenario or episodes_done // spec.max_envs % scenarios.own_every == 0:
        return spec.game
    rng = np.random.default_rng(seed)
    fewest, most = scenarios.hosts
    hosts = min(most, int(fewest * math.exp(rng.uniform(0, math.log((most + 1) / fewest)))))
    name = f"{rng.choice(scenarios.families)}-{hosts}-{rng.integers(FIRST_SEED, LAST_SEED)}"
    return structs.replace(spec.game, scenario=name, red=str(rng.choice(scenarios.reds or (spec.game.red,))))
