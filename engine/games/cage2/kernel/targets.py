"""The draw of red's next target, which a recording or an observation can force."""

import numpy as np

from ....protocols import NOTHING
from ...jit import rule
from ...rng import random_below
from ..state import Record, Table


@rule
def pick_place(episode: Record, hosts: Table, start: int, size: int) -> int:
    """Draw red's next target from `hosts[start : start + size]`, and return its index in `hosts`.

    If a target is forced and is among those candidates, it is taken without a draw.
    """
    first = np.int64(start)
    if episode.forced_target != NOTHING:
        for place in range(first, first + size):
            if hosts[place] == episode.forced_target:
                return place
    return int(first + random_below(episode, size))
