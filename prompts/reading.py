"""Finds the answer in free text: by pattern, and failing that by nearest meaning (thesis, 4.5.2)."""

import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from .advice import Blank

# Text that is less near than this to every choice has made none.
LEAST_NEARNESS = 0.2

Nearness = Callable[[str, Sequence[str]], NDArray[np.float64]]


def read_text(text: str, blanks: Sequence[Blank], nearness: Nearness) -> tuple[list[int] | None, str]:
    """The word chosen for each blank, and how the answer was read: `pattern`, `meaning` or `failed`."""
    chosen, how = [], "pattern"
    for blank in blanks:
        if (word := _first_named(text, blank)) is None:
            scores = nearness(text, blank.meanings) if text.strip() else np.zeros(1)
            if scores.max() < LEAST_NEARNESS:
                return None, "failed"
            word, how = int(scores.argmax()), "meaning"
        chosen.append(word)
    return chosen, how


def _first_named(text: str, blank: Blank) -> int | None:
    """Letter case does not matter, nor a gap before a number: `Host 10` is host10, and not host1."""
    starts = {}
    for place, word in enumerate(blank.words):
        pattern = re.sub(r"(?<=[^\W\d])(?=\d)", r"[ _-]?", re.escape(word.strip()))
        if found := re.search(rf"(?<![^\W_]){pattern}(?![^\W_])", text, re.IGNORECASE):
            starts[place] = found.start(), -found.end()
    return min(starts, key=starts.__getitem__, default=None)
