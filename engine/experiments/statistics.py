"""What a variant's learning curves come to. Returns are `[seeds, episodes]`."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct
from scipy.special import stdtrit

from ..curve import SMOOTHING, Array, running_mean

EARLY, WINDOW = 50, 50
# A running mean this close to the teacher's return has reached its level.
LEVEL_MARGIN = 1.0
# A dip counts until this many episodes after the teacher has gone.
DIP_EPISODES = 200
RESAMPLES = 1000


class Estimate(Struct, frozen=True):
    """With its 95% confidence interval. One seed gives none, and an end that was never reached is open."""

    value: float | None
    low: float | None = None
    high: float | None = None


def mean_of(samples: Array) -> Estimate:
    """Student's interval, over one figure a seed."""
    mean = float(samples.mean())
    if len(samples) < 2:
        return Estimate(mean)
    margin = float(stdtrit(len(samples) - 1, 0.975) * samples.std(ddof=1) / len(samples) ** 0.5)
    return Estimate(mean, mean - margin, mean + margin)


def _of_mean_curve(returns: Array, measure: Callable[[Array], float]) -> Estimate:
    """A figure read off the mean curve, with an interval from resampling the seeds."""
    seeds = len(returns)
    figures = [measure(returns.mean(axis=0))]
    if seeds > 1:
        shares = np.random.default_rng(0).multinomial(seeds, [1 / seeds] * seeds, RESAMPLES) / seeds
        figures += np.quantile(
            [measure(share @ returns) for share in shares], (0.025, 0.975), method="nearest"
        ).tolist()
    return Estimate(*(float(figure) if np.isfinite(figure) else None for figure in figures))


def episodes_to_level(returns: Array, level: float) -> Estimate:
    def measure(curve: Array) -> float:
        reached = np.flatnonzero(running_mean(curve)[SMOOTHING - 1 :] >= level - LEVEL_MARGIN)
        return float(reached[0] + SMOOTHING) if len(reached) else np.inf

    return _of_mean_curve(returns, measure)


def dip(returns: Array, fade_starts: int, alone_from: int) -> Estimate:
    """How far the running mean falls below where it stood when the teacher's weight first dropped."""

    def measure(curve: Array) -> float:
        smooth = running_mean(curve)[fade_starts - 1 : alone_from + DIP_EPISODES]
        return float(smooth[0] - smooth.min())

    return _of_mean_curve(returns, measure)


def worst_window(returns: Array) -> Estimate:
    window = min(WINDOW, returns.shape[1])
    return _of_mean_curve(returns, lambda curve: float(running_mean(curve, window)[window - 1 :].min()))
