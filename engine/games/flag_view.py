"""The view of a game whose agents keep a record each, and show it as the flags of the game's `parts`."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..protocols import Array, Past, View


class FlatFeatures(NamedTuple):
    """Flags as one list of features, for a network that takes a plain vector: each one's part, bit and name."""

    parts: NDArray[np.intp]
    bits: NDArray[np.intp]
    names: tuple[str, ...]

    @classmethod
    def of(cls, kind: type[IntEnum], *groups: tuple[str, range, Iterable[int]]) -> Self:
        """A group is what its parts are called, the parts, and the flags of this `kind` that each of them has."""
        chosen = [
            (part, flag, f"{title.format(part - parts.start)} {kind(flag).name.lower().replace('_', ' ')}")
            for title, parts, flags in groups
            for part in parts
            for flag in flags
        ]
        parts, bits, names = zip(*chosen, strict=True)
        return cls(np.array(parts), np.array(bits), names)

    def read(self, flags: NDArray[np.int64]) -> NDArray[np.uint8]:
        flag_bytes = flags.view(np.uint8).take(flags.itemsize * self.parts + self.bits // 8, axis=1)
        return np.asarray(flag_bytes >> (self.bits % 8).astype(np.uint8) & 1)


def describe_by_scales(scales: Iterable[dict[int, str]], flags: int) -> str:
    """Describe a part by its flags. Each scale gives the words of its first flag that is set."""
    highest = (next((words for flag, words in scale.items() if flags >> flag & 1), "") for scale in scales)
    return ", ".join(filter(None, highest)) or "nothing of note"


class FlagView(View):
    """A batch of rows, and what each row's agent remembers. No row knows what another has seen.

    A subclass keeps `memory` up to date, and gives `agents` and `part_flags`.
    """

    memory: Array  # a record for each row
    memory_features: FlatFeatures
    features_of_evidence: FlatFeatures

    def _mapped(self, change: Callable[[Array], Array], past: Past | None) -> Self:
        view = super()._mapped(change, past)
        as_bytes = self.memory.view(np.uint8).reshape(len(self), self.memory.itemsize)
        view.memory = np.ascontiguousarray(change(as_bytes)).view(self.memory.dtype)[:, 0]
        return view

    def _observed(self) -> NDArray[np.int8]:
        return np.ascontiguousarray(self.observations, np.int8)

    def _allowed(self, evidence: bool, only_useful: bool) -> NDArray[np.bool_]:
        """Return the actions that the parts allow, as `[rows, actions]`."""
        assert self.game.parts
        actions = self.game.parts.actions[self.agents]
        allows = self.part_flags(evidence, only_useful)[..., None] >> np.arange(actions.shape[2]) & 1
        allowed = np.zeros((len(self), len(self.game.actions)), np.bool_)
        allowed[np.nonzero(allows)[0], actions[allows == 1]] = True
        return allowed

    def features(self, memory: bool = False) -> Array:
        return self.memory_features.read(self.part_flags(evidence=False)) if memory else self.observations

    def evidence_features(self) -> Array:
        return self.features_of_evidence.read(self.part_flags())

    def useless(self, evidence: bool = False) -> Array:
        return ~self._allowed(evidence, only_useful=True)[:, self.game.action_set("useful")]
