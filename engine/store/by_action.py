"""How the log stores a number for each action: the probabilities, and the action mask.

Most games store every action's. Where each agent has `own_actions`, nearly all of those would be zero. The log then
keeps only the probabilities that are not, each after its action, and packs the mask into bits.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ..protocols import Array, Game

PROBABILITY = "<f4"
PAIR = np.dtype([("action", "<u2"), ("probability", PROBABILITY)])


def _blobs(values: Array) -> Array:
    return values.view(f"V{values.shape[1] * values.itemsize}")[:, 0].astype(object)


def pack_probabilities(game: Game, probabilities: Array) -> Array:
    """Return a blob for each row of `[rows, actions]`."""
    if game.own_actions is None:
        return _blobs(probabilities.astype(PROBABILITY))
    rows, actions = np.divmod(np.flatnonzero(probabilities != 0), len(game.actions))
    pairs = np.empty(len(rows), PAIR)
    pairs["action"] = actions
    pairs["probability"] = probabilities[rows, actions]
    whole, starts = pairs.tobytes(), PAIR.itemsize * np.searchsorted(rows, np.arange(len(probabilities) + 1))
    return np.array([whole[start:end] for start, end in pairwise(starts.tolist())], object)


def unpack_probabilities(game: Game, blob: bytes) -> NDArray[np.float32]:
    if game.own_actions is None:
        return np.frombuffer(blob, PROBABILITY).reshape(len(game.actions))
    pairs, probabilities = np.frombuffer(blob, PAIR), np.zeros(len(game.actions), np.float32)
    probabilities[pairs["action"]] = pairs["probability"]
    return probabilities


def pack_masks(game: Game, masks: Array) -> Array:
    """Return a blob for each row of `[rows, actions]`."""
    return _blobs(masks if game.own_actions is None else np.packbits(masks, axis=1))


def unpack_mask(game: Game, blob: bytes) -> NDArray[np.bool_]:
    flags = np.frombuffer(blob, np.uint8)
    if game.own_actions is not None:
        flags = np.unpackbits(flags)[: len(game.actions)]
    return flags.reshape(len(game.actions)) > 0
