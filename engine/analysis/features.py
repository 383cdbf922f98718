"""The features among which LIME shares out a decision, and how changed ones become a network's inputs again."""

import numpy as np

from ...models.per_host import WORDS_IN_A_PART, pack, unpack
from ..agents.per_host import PerHostExtractor
from ..protocols import Array, Game


class PlainFeatures:
    """Each input is a feature."""

    def __init__(self, names: tuple[str, ...], inputs: Array, background: Array) -> None:
        """`inputs` is the explained state. Any inputs beyond those with `names` show the teacher's advice."""
        self.names, self.instance, self.background = names, inputs, background
        self.values: list[float | None] = [round(value, 4) for value in inputs.tolist()]

    def to_inputs(self, features: Array) -> Array:
        return features


class PerHostFeatures(PlainFeatures):
    """A feature is all that the `per-host` network is shown of one host or link, or of the agent as a whole.

    Which hosts exist and which actions are allowed is never changed.
    """

    def __init__(self, game: Game, extractor: PerHostExtractor, inputs: Array, background: Array) -> None:
        assert game.parts
        self._extractor = extractor
        _, self._parts, self._actions = game.parts.actions.shape
        self._advice_starts = 1 + WORDS_IN_A_PART * self._parts
        [self._agent], [self._flags] = unpack(inputs[None], self._parts)
        self._filled = np.flatnonzero(self._flags)
        others = unpack(background, self._parts)[1][:, self._filled]
        both = np.vstack([self._flags[self._filled], np.where(others, others, self._flags[self._filled])])
        # Every part repeats the flags of the first, which is the agent itself.
        both[:, 1:] &= ~both[:, :1]
        both >>= self._actions
        advice = np.vstack([inputs, background])[:, self._advice_starts :]
        features = np.hstack([both, advice], dtype=np.float64)
        names = tuple(
            self._describe(game, part, flags) for part, flags in zip(self._filled.tolist(), both[0], strict=True)
        )
        super().__init__(names, features[0], features[1:])
        self.values = [*(None for _ in names), *advice[0].tolist()]

    def _describe(self, game: Game, part: int, flags: int) -> str:
        assert game.parts
        first_action = game.action_names[game.parts.actions[self._agent, part, 0]]
        subject = first_action.partition(" ")[2] or game.agents[self._agent]
        return f"{subject}: {self._extractor.describe(flags << self._actions)}"

    def to_inputs(self, features: Array) -> Array:
        own = features[:, : len(self._filled)].astype(np.int64) << self._actions
        flags = np.zeros((len(features), self._parts), np.int64)
        flags[:, self._filled] = own | own[:, :1] | self._flags[self._filled] & (1 << self._actions) - 1
        packed = pack(np.full(len(features), self._agent), flags)
        return np.hstack([packed, features[:, len(self._filled) :]], dtype=np.float32)
