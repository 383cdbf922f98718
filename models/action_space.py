"""The actions that a network has outputs for, among all of a game's, and the mask over them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

# This is taken off the logit, or the value, of a masked action.
MASK_PENALTY = 1e4


class ActionSpace:
    """Translates between a game's actions and a network's outputs, and applies the action mask.

    The mask travels in the first `mask_size` columns of each input, where 1 marks a masked action. The network is not
    shown it. The `idle` action does nothing and is never masked, so it stands in for any action that is masked or that
    has no output.
    """

    def __init__(
        self,
        total: int,
        actions: NDArray[np.int64] | None = None,
        mask_size: int = 0,
        *,
        strict: bool = False,
        idle: int = 0,
    ) -> None:
        """The game has `total` actions, and by default each has an output. A mask has a column for each output.

        If `strict` is set, the game forbids a masked action, so that not even exploration may pick it. Otherwise a
        masked action is merely useless.
        """
        self.total = total
        self.actions = np.arange(total) if actions is None else actions
        self.size = len(self.actions)
        self.mask_size = mask_size
        self.strict = strict
        self._is_whole = self.size == total and not mask_size
        self._idle_column = int(np.searchsorted(self.actions, idle))
        self._columns = np.full(total, self._idle_column, np.int64)
        self._columns[self.actions] = np.arange(self.size)

    def features(self, inputs: Tensor) -> Tensor:
        """Return what the network is shown, which is the inputs without the mask."""
        return inputs[..., self.mask_size :] if self.mask_size else inputs

    def mask(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        """Return the logits or action values, with those of masked actions too low ever to be chosen."""
        if not self.mask_size:
            return outputs
        return outputs.add(inputs[..., : self.mask_size].flatten(0, -2), alpha=-MASK_PENALTY)

    def uniform(self, inputs: Tensor) -> Tensor:
        """Return, for each input, the uniform distribution over the actions that are not masked."""
        inputs = inputs.flatten(0, -2)
        unmasked = 1 - inputs[:, : self.mask_size] if self.mask_size else inputs.new_ones(len(inputs), self.size)
        return unmasked.div_(unmasked.sum(dim=1, keepdim=True))

    def allowed(self, inputs: NDArray[Any]) -> NDArray[np.bool_] | None:
        """Return which outputs the game allows for each input, or None if it forbids nothing."""
        return np.asarray(inputs[:, : self.mask_size] == 0) if self.strict and self.mask_size else None

    def _unmasked(self, inputs: NDArray[Any]) -> NDArray[Any] | int:
        return 1 - inputs[:, : self.mask_size] if self.mask_size else 1

    def columns(self, actions: NDArray[np.int64], inputs: NDArray[Any]) -> NDArray[np.int64]:
        """Return the output that stands for each of these actions of the game."""
        columns = self._columns[actions]
        if not self.mask_size:
            return columns
        is_masked = inputs[np.arange(len(columns)), columns]
        return np.where(is_masked, self._idle_column, columns)

    def pick(self, values: NDArray[np.float32], inputs: NDArray[Any]) -> NDArray[np.float32]:
        """Given a value for each of the game's actions, return one for each output."""
        return values[:, self.actions]

    def widen(self, probabilities: NDArray[np.float32], inputs: NDArray[Any]) -> NDArray[np.float32]:
        """Turn distributions over the outputs into distributions over the game's actions."""
        if self._is_whole:
            return probabilities
        wide = np.zeros((len(probabilities), self.total), np.float32)
        wide[:, self.actions] = probabilities
        return wide

    def narrow(self, probabilities: NDArray[np.float32], inputs: NDArray[Any]) -> NDArray[np.float32]:
        """Turn distributions over the game's actions into distributions over the outputs."""
        if self._is_whole:
            return probabilities
        narrow = self.pick(probabilities, inputs) * self._unmasked(inputs)
        narrow[:, self._idle_column] += np.maximum(probabilities.sum(axis=1) - narrow.sum(axis=1), 0)
        return np.asarray(narrow, np.float32)
