"""The log's columns for a swarm, whose hosts move. Each holds a number for each drone, as four base-36 digits.

In a set of drones, bit i stands for drone i. Two numbers that share one, such as x and y, have two digits each.
"""

import numpy as np

from ..protocols import Array
from .status import DIGITS

# How the swarm truly stands: its positions in tenths, and by drone the sets of its neighbours, of the worms that have
# a shell on it, and of the sources that it refuses.
TRUE_COLUMNS = ("positions", "links", "shells", "blocked")
# What the drones that blue holds were told by the step before: the positions, and by drone the sets of those whose
# position it was shown, whose message it heard, whose traffic it flagged, and whose traffic it refuses.
SEEN_COLUMNS = ("seen_positions", "sees", "heard", "flagged", "seen_blocked")

BASE, WIDTH = len(DIGITS), 4
PAIR = BASE**2

_PAIRS = np.array([high + low for high in DIGITS for low in DIGITS])


def as_text(numbers: Array) -> Array:
    """Return a text for each row of `[rows, drones]`."""
    pairs: Array = _PAIRS[np.stack(np.divmod(numbers, PAIR), axis=2)]
    return pairs.reshape(len(numbers), 2 * numbers.shape[1]).view(f"U{WIDTH * numbers.shape[1]}")[:, 0]


def from_text(text: str, drones: int) -> list[int]:
    if len(text) != WIDTH * drones or not (text.isascii() and text.isalnum()):
        raise ValueError("it holds a swarm that does not have four digits for each drone")
    return [int(text[start : start + WIDTH], BASE) for start in range(0, len(text), WIDTH)]
