"""What a learner is given of blue's view, and the actions that it chooses among."""

from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, suggest
from ..protocols import Array, Game, View
from .given_evidence import require_evidence

ACTION_SETS = ("all", "no_decoys", "useful")


class Inputs(Protocol):
    """What a learner sees and may do, as a run's `policy` settings or an environment's keywords give it."""

    @property
    def memory(self) -> bool: ...

    @property
    def evidence(self) -> bool | str: ...

    @property
    def actions(self) -> str: ...


def require_inputs(game: Game, inputs: Inputs, prefix: str = "") -> None:
    """Refuse features that the game does not have. The error puts `prefix` before the name of the setting."""
    if inputs.memory and not game.has_memory:
        raise InputError(f"{prefix}memory: there are no features of blue's memory for {game.describe()}.")
    if inputs.evidence is True and not game.evidence_fields:
        raise InputError(f"{prefix}evidence: blue is given no raw evidence in {game.describe()}.")


def require_switches(**keywords: object) -> None:
    for keyword, value in keywords.items():
        if value not in (True, False, None):
            raise InputError(f"{keyword}: give True or False, not {value!r}.")


class InputKeywords(NamedTuple):
    """The keywords with which a user's program asks for what the `policy` settings of the same names give."""

    memory: bool = False
    evidence: bool = False
    actions: str = "all"

    def checked(self, game: Game) -> Self:
        require_switches(memory=self.memory, evidence=self.evidence)
        if self.actions not in ACTION_SETS:
            raise InputError(f"actions: there is no set {self.actions!r}. {suggest(self.actions, ACTION_SETS)}")
        inputs = self._replace(memory=bool(self.memory), evidence=bool(self.evidence))
        require_inputs(game, inputs)
        return inputs


class FeatureExtractor:
    """Turns a view into a network's inputs.

    Where actions can be ruled out, an input starts with a flag for each action, which is 1 if it is. Features follow.
    """

    # Whether it reads the view's past, which takes memory to keep.
    needs_past = False

    def __init__(self, game: Game, policy: Inputs) -> None:
        self.actions = game.action_set(policy.actions)
        self._memory, self._only_useful = policy.memory, policy.actions == "useful"
        self.reads_evidence = bool(policy.evidence and game.evidence_fields)
        self.flags = len(self.actions) if self._only_useful or game.masks_actions else 0
        self.remembers = policy.memory or self.reads_evidence or self._only_useful
        ruled_out = "cannot help" if self._only_useful else "is not allowed"
        flag_names = (f"{game.action_names[action]} {ruled_out}" for action in self.actions[: self.flags])
        evidence_names = game.evidence_feature_names() if self.reads_evidence else ()
        self.names = (*flag_names, *game.feature_names(policy.memory), *evidence_names)

    def read(self, view: View) -> Array:
        parts = [view.features(self._memory)]
        if self.reads_evidence:
            require_evidence(view, "This agent")
            parts.append(view.evidence_features())
        if self.flags:
            parts.insert(0, self._ruled_out(view))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1, dtype=np.float32)

    def features(self, inputs: Array) -> NDArray[np.float32]:
        """Return the inputs without their flags, as an outside learner is shown them."""
        return np.ascontiguousarray(inputs[:, self.flags :], np.float32)

    def allowed(self, inputs: Array) -> NDArray[np.bool_]:
        """Return which actions the inputs do not rule out."""
        return inputs[:, : self.flags] == 0 if self.flags else np.ones((len(inputs), len(self.actions)), np.bool_)

    def _ruled_out(self, view: View) -> Array:
        if self._only_useful:
            ruled_out = view.useless(self.reads_evidence)
        else:
            ruled_out = np.zeros((len(view), self.flags), np.float32)
        if (mask := view.time_step.action_mask) is not None:
            ruled_out = np.maximum(ruled_out, ~mask[:, self.actions])
        return ruled_out
