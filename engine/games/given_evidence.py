"""Checks the evidence that a user's program hands to an agent, and turns it into counts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError
from ..protocols import Game, View

# One row's evidence of one step: its counts as `[hosts, fields]`, or its records in a form that the game can count.
Evidence = Any

_MOST_RECORDS = np.iinfo(np.uint8).max


def require_evidence(view: View, reader: str) -> None:
    """Refuse a view that has no evidence. `reader` names what needs it, as the subject of a sentence."""
    if not view.game.evidence_fields:
        raise InputError(f"{reader} reads blue's raw evidence, and there is none in {view.game.describe()}.")
    if view.evidence is None:
        raise missing_evidence(reader)


def missing_evidence(reader: str) -> InputError:
    return InputError(
        f"{reader} reads blue's raw evidence, and was given none. Pass it at every step, as in "
        "act(observation, env.unwrapped.evidence()), or in CybORG pass blue's raw observation."
    )


def as_counts(
    game: Game, evidence: ArrayLike | Sequence[Evidence], rows: int, notes: defaultdict[int, dict[str, Any]]
) -> NDArray[np.uint8]:
    """Return a batch's evidence as counts in `[rows, hosts, fields]`. `notes` has what each row was told earlier."""
    if not game.evidence_fields:
        raise InputError(f"evidence: blue is given no raw evidence in {game.describe()}. Leave it out.")
    if isinstance(evidence, Mapping):
        raise InputError(
            "evidence: a batch takes an array of counts, or a list with a dictionary for each environment."
        )
    given: Any = evidence
    if isinstance(evidence, list | tuple):
        given = [
            game.count_evidence(each, notes[row]) if isinstance(each, Mapping) or is_dataclass(each) else each
            for row, each in enumerate(evidence)
        ]
    shape = game.hosts, len(game.evidence_fields)
    wanted = f"Give each environment's records as a dictionary by host, or as counts of shape {shape}."
    try:
        counts = np.asarray(given)
    except ValueError:
        raise InputError(f"evidence: its parts differ in shape. {wanted}") from None
    if counts.dtype.kind not in "biuf":
        raise InputError(f"evidence: it holds something other than numbers. {wanted}")
    if len(game.agents) > 1 and counts.shape[1:] == (len(game.agents), *shape):
        counts = counts.reshape(-1, *shape)
    if counts.shape[1:] != shape:
        raise InputError(f"evidence: it has the shape {counts.shape[1:]} for each environment. {wanted}")
    if len(counts) != rows:
        unit = "environment" if len(game.agents) == 1 else "agent"
        raise InputError(f"evidence: it is for {len(counts)} {unit}(s), and the observations are for {rows}.")
    if counts.dtype != np.uint8 and not ((counts >= 0) & (counts <= _MOST_RECORDS) & (counts == counts // 1)).all():
        raise InputError(f"evidence: a count is a whole number from 0 to {_MOST_RECORDS}.")
    return np.array(counts, np.uint8, order="C")
