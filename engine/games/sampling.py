"""Draws an action for each row, in compiled code."""

import numpy as np
from numpy.typing import NDArray

from .jit import entry_point


def draw(weights: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw one index from each row, in proportion to its weights."""
    return draw_at(weights, rng.random(len(weights)))


def draw_at(weights: NDArray[np.float32], shares: NDArray[np.float64]) -> NDArray[np.intp]:
    """Draw as `draw` does, given a uniform random number for each row."""
    drawn = np.zeros(len(weights), np.intp)
    draw_rows(np.ascontiguousarray(weights, np.float32), shares, drawn)
    return drawn


@entry_point
def draw_rows(weights: NDArray[np.float32], shares: NDArray[np.float64], drawn: NDArray[np.intp]) -> None:
    """Find, for each row, the first column at which the running total passes that row's share of the whole."""
    for row in range(len(weights)):
        total = running = 0.0
        for weight in weights[row]:
            total += weight
        for column in range(weights.shape[1]):
            running += weights[row, column]
            if running > shares[row] * total:
                drawn[row] = column
                break
