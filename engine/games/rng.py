"""The kernels' random number generator, SplitMix64. Each environment keeps its own state, in `episode.rng`."""

from typing import Any

import numpy as np

from .jit import rule

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
MIX_1 = np.uint64(0xBF58476D1CE4E5B9)
MIX_2 = np.uint64(0x94D049BB133111EB)


@rule
def random_bits(episode: Any) -> Any:
    """Advance the episode's random stream, and return 64 random bits."""
    episode.rng += GOLDEN_GAMMA
    mixed = episode.rng
    mixed = (mixed ^ (mixed >> np.uint64(30))) * MIX_1
    mixed = (mixed ^ (mixed >> np.uint64(27))) * MIX_2
    return mixed ^ (mixed >> np.uint64(31))


@rule
def random_below(episode: Any, limit: int) -> int:
    """Draw a whole number from 0 to `limit - 1`."""
    return int(np.int64(random_bits(episode) >> np.uint64(32)) * np.int64(limit) >> 32)


@rule
def happens(episode: Any, probability: float) -> bool:
    """Return True with this probability."""
    return bool(np.int64(random_bits(episode) >> np.uint64(32)) < np.int64(probability * 2.0**32))
