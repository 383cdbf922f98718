"""How the log stores a number for each action: the probabilities, and the action mask.

Most games store every action's. One that `logs_sparsely` keeps only the probabilities that are not zero, each after
its action, wherever that is shorter. Where each agent has `own_actions`, it also packs the mask into bits.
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
    if not game.logs_sparsely:
        return _blobs(probabilities.astype(PROBABILITY))
    sparse = PAIR.itemsize * np.count_nonzero(probabilities, axis=1) < _whole_size(game)
    blobs = np.empty(len(probabilities), object)
    blobs[~sparse] = _blobs(probabilities[~sparse].astype(PROBABILITY))
    blobs[sparse] = _pairs(game, probabilities if sparse.all() else probabilities[sparse])
    return blobs


def _whole_size(game: Game) -> int:
    return np.dtype(PROBABILITY).itemsize * len(game.actions)


def _pairs(game: Game, probabilities: Array) -> Array:
    rows, actions = np.divmod(np.flatnonzero(probabilities != 0), len(game.actions))
    pairs = np.empty(len(rows), PAIR)
    pairs["action"] = actions
    pairs["probability"] = probabilities[rows, actions]
    whole, starts = pairs.tobytes(), PAIR.itemsize * np.searchsorted(rows, np.arange(len(probabilities) + 1))
    return np.array([whole[start:end] for start, end in pairwise(starts.tolist())], object)


def unpack_probabilities(game: Game, blob: bytes) -> NDArray[np.float32]:
    if not game.logs_sparsely or len(blob) == _whole_size(game):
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
