"""Translates between a game's one list of actions and the indices that its original gives each agent.

These serve a game that has `own_actions`. `agents` says which agent each row is.
"""

import numpy as np
from numpy.typing import NDArray

from ..protocols import Array, Game


def action_counts(game: Game) -> list[int]:
    """Return how many actions the original gives each agent, without the padding."""
    return [int(count) for count in game.own_indices.max(axis=1) + 1]


def game_masks(game: Game, agents: Array, masks: Array) -> NDArray[np.bool_]:
    """Turn masks of the agents' own indices into masks of the game's actions."""
    assert game.own_actions is not None
    rows, indices = np.nonzero(masks)
    allowed = np.zeros((len(agents), len(game.actions)), np.bool_)
    allowed[rows, game.own_actions[agents[rows], indices]] = True
    return allowed


def own_masks(game: Game, agents: Array, actions: Array, allowed: Array) -> NDArray[np.bool_]:
    """Turn `allowed`, which has a column for each of these `actions` of the game, into masks of the own indices."""
    assert game.own_actions is not None
    widened = np.zeros((len(agents), len(game.actions)), np.bool_)
    widened[:, actions] = allowed
    unpadded = np.arange(game.own_actions.shape[1]) < np.array(action_counts(game))[:, None]
    return np.asarray(np.take_along_axis(widened, game.own_actions[agents], axis=1) & unpadded[agents])
