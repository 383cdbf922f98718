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
    found = [_first_named(text, blank) for blank in blanks]
    # A host's name would draw the rest of the text towards whichever meaning speaks of hosts.
    rest = text
    for _, match in filter(None, found):
        rest = rest.replace(match, "")
    chosen = []
    for blank, named in zip(blanks, found, strict=True):
        scores = np.zeros(1) if named or not rest.strip() else nearness(rest, blank.meanings)
        if not named and scores.max() < LEAST_NEARNESS:
            return None, "failed"
        chosen.append(named[0] if named else int(scores.argmax()))
    return chosen, "pattern" if all(found) else "meaning"


def _first_named(text: str, blank: Blank) -> tuple[int, str] | None:
    """The word's number, and its spelling. Case does not matter, nor a gap before a number: `Host 10` is host10."""
    matches = []
    for place, word in enumerate(blank.words):
        pattern = re.sub(r"(?<=[^\W\d])(?=\d)", r"[ _-]?", re.escape(word.strip()))
        if found := re.search(rf"(?<![^\W_]){pattern}(?![^\W_])", text, re.IGNORECASE):
            matches.append((found.start(), -found.end(), place, found[0]))
    return min(matches)[2:] if matches else None
