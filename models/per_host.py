"""A network that treats all of an agent's hosts alike, and the action space that goes with it.

An agent's world is a list of parts, such as its hosts, each of which has a few actions and is shown as a set of flags.
One small MLP turns a part's flags into the outputs of its actions, and into its share of each value. So the weights are
shared across hosts and across agents, and each distinct set of flags in a batch goes through them only once.

An input is the agent's number, then each part's 64 flags as four numbers of 16 bits, and then any advice.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .action_space import MASK_PENALTY, ActionSpace
from .networks import MLP, Network

WORDS_IN_A_PART = 4
# The last layer starts small, so that the first policy is nearly uniform and a sum over many parts is near zero.
OUTPUT_SCALE = 0.1


def pack(agents: NDArray[np.intp], flags: NDArray[np.int64]) -> NDArray[np.uint16]:
    """Return the inputs for these rows' agents, and their flags as `[rows, parts]`."""
    return np.concatenate([agents[:, None].astype(np.uint16), flags.view(np.uint16)], axis=1)


def unpack(inputs: NDArray[Any], parts: int) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """Return the agents and the flags that `pack` was given. The inputs may have changed their type since."""
    words = np.ascontiguousarray(inputs[:, 1 : 1 + WORDS_IN_A_PART * parts], np.uint16)
    return inputs[:, 0].astype(np.intp), words.view(np.int64)


class PerHostActions(ActionSpace):
    """An output for each action of each part. Which of the game's actions that is depends on the row's agent.

    A part's first flags say which of its actions are allowed, so the inputs need no mask.
    """

    def __init__(self, total: int, actions: NDArray[np.int64], table: NDArray[np.int64]) -> None:
        """`table` gives the game's action by agent, part and place in the part, and is negative where there is none."""
        super().__init__(total, actions, strict=True)
        agents, self.parts, self.actions_in_a_part = table.shape
        self.table = table.reshape(agents, -1)
        self.size = self.table.shape[1]
        self._is_whole = False
        self._columns = np.zeros((agents, total), np.int64)
        for agent, column in np.argwhere(self.table >= 0):
            self._columns[agent, self.table[agent, column]] = column
        # By a part's first flags, whether each of its actions is allowed.
        self._allows = np.arange(1 << self.actions_in_a_part)[:, None] >> np.arange(self.actions_in_a_part) & 1 == 1
        self._penalties = np.where(self._allows, 0, -MASK_PENALTY).astype(np.float32)

    def _by_first_flags(self, values: NDArray[Any], inputs: NDArray[Any]) -> NDArray[Any]:
        first_words = inputs[:, 1 : 1 + WORDS_IN_A_PART * self.parts : WORDS_IN_A_PART].astype(np.uint16)
        return values.take(first_words & len(values) - 1, axis=0).reshape(len(inputs), self.size)

    def mask(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        penalties = self._by_first_flags(self._penalties, inputs.numpy(force=True))
        return outputs + torch.from_numpy(penalties).to(outputs.device)

    def uniform(self, inputs: Tensor) -> Tensor:
        allowed = torch.from_numpy(self.allowed(inputs.numpy(force=True))).to(inputs.device)
        return allowed / allowed.sum(dim=1, keepdim=True)

    def allowed(self, inputs: NDArray[Any]) -> NDArray[np.bool_]:
        return self._by_first_flags(self._allows, inputs)

    _unmasked = allowed

    def columns(self, actions: NDArray[np.int64], inputs: NDArray[Any]) -> NDArray[np.int64]:
        columns = self._columns[inputs[:, 0].astype(np.intp), actions]
        part, place = np.divmod(columns, self.actions_in_a_part)
        first_words = inputs[np.arange(len(columns)), 1 + WORDS_IN_A_PART * part].astype(np.uint16)
        return np.where(first_words >> place & 1, columns, 0)

    def pick(self, values: NDArray[np.float32], inputs: NDArray[Any]) -> NDArray[np.float32]:
        picked = np.zeros((len(values), self.size), np.float32)
        for rows, columns, actions in self._by_agent(inputs):
            picked[rows[:, None], columns] = values[rows].take(actions, axis=1)
        return picked

    def widen(self, probabilities: NDArray[np.float32], inputs: NDArray[Any]) -> NDArray[np.float32]:
        wide = np.zeros((len(probabilities), self.total), np.float32)
        some = np.flatnonzero(probabilities > 0)
        rows, columns = np.divmod(some, self.size)
        wide[rows, self.table[inputs[:, 0].astype(np.intp)[rows], columns]] = probabilities.take(some)
        return wide

    def _by_agent(self, inputs: NDArray[Any]) -> list[tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.int64]]]:
        """Return each agent's rows, the outputs that it has, and the game's actions that those stand for."""
        return [
            (np.flatnonzero(inputs[:, 0] == agent), np.flatnonzero(actions >= 0), actions[actions >= 0])
            for agent, actions in enumerate(self.table)
        ]


class _Parts(NamedTuple):
    """The parts of a batch that are not empty."""

    rows: int
    places: NDArray[np.intp]  # each one's place among `rows * parts`
    kinds: NDArray[np.intp]  # each one's place among the distinct sets of flags
    flags: Tensor  # the distinct sets, as zeros and ones
    advice: NDArray[np.float32] | None  # how much each of its actions is advised


class PerHostNetwork(Network):
    """Gives an output for each action, if there is room for those. Each further output is a sum over the parts.

    Advice, which is a number for each of the game's actions, is added to an action's output in a learned proportion.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        generator: torch.Generator,
        *,
        action_space: PerHostActions,
        flags: int,
        hidden: Sequence[int],
        device: str = "cpu",
        sums_first: bool = False,
    ) -> None:
        """A part has so many `flags`. The sums follow the actions' outputs, unless `sums_first` is set."""
        self.sizes = inputs, *hidden, outputs
        self.device = device
        self._space, self._flags, self._sums_first = action_space, flags, sums_first
        self._actions = action_space.actions_in_a_part if outputs >= action_space.size else 0
        self._sums = outputs % action_space.size
        self._advice_starts = 1 + WORDS_IN_A_PART * action_space.parts
        self._gains = self._actions if inputs > self._advice_starts else 0
        self._mlp = MLP((flags, *hidden, self._actions + self._gains + self._sums), generator, device)
        self._mlp.blocks(self._mlp.weights)[-1].mul_(OUTPUT_SCALE)
        self.weights, self.gradient = self._mlp.weights, self._mlp.gradient
        self._latest: _Parts | None = None

    def train_in(self, precision: torch.dtype) -> None:
        self.precision = precision
        self._mlp.train_in(precision)

    def inputs(self, array: NDArray[Any]) -> Tensor:
        """Words stay as they are, but for their sign, since torch cannot index unsigned ones."""
        return self.tensor(array.view(np.int16), np.int16) if array.dtype == np.uint16 else self.tensor(array)

    def blocks(self, flat: Tensor) -> list[Tensor]:
        return self._mlp.blocks(flat)

    def named_tensors(self) -> dict[str, Tensor]:
        return self._mlp.named_tensors()

    def copy(self) -> "PerHostNetwork":
        inputs, *hidden, outputs = self.sizes
        settings: dict[str, Any] = {"flags": self._flags, "device": self.device, "sums_first": self._sums_first}
        twin = PerHostNetwork(inputs, outputs, torch.Generator(), action_space=self._space, hidden=hidden, **settings)
        twin.weights.copy_(self.weights)
        return twin

    def _parts_of(self, inputs: Tensor) -> _Parts:
        given = inputs.flatten(0, -2).numpy(force=True)
        flags = unpack(given, self._space.parts)[1].ravel()
        places = np.flatnonzero(flags != 0)
        distinct, kinds = np.unique(flags[places], return_inverse=True)
        bits = np.unpackbits(distinct.view(np.uint8).reshape(-1, 8), axis=1, count=self._flags, bitorder="little")
        advice = None
        if self._gains:
            advice = self._space.pick(given[:, self._advice_starts :], given).reshape(-1, self._actions)[places]
        return _Parts(len(given), places, kinds, self.tensor(bits), advice)

    def _assemble(self, parts: _Parts, by_kind: Tensor) -> Tensor:
        """Return each row's outputs, given the MLP's for each distinct set of flags."""
        by_part, count = by_kind.numpy(force=True).take(parts.kinds, axis=0), self._actions
        pieces = []
        if count:
            chosen = by_part[:, :count]
            if parts.advice is not None:
                chosen = chosen + parts.advice * by_part[:, count : 2 * count]
            # Each part's outputs move as one item, which is several times faster.
            item = f"V{4 * count}"
            of_actions = np.zeros(parts.rows * self._space.parts, item)
            of_actions[parts.places] = np.ascontiguousarray(chosen).view(item)[:, 0]
            pieces.append(of_actions.view(np.float32).reshape(parts.rows, self._space.size))
        if self._sums:
            pieces.append(_sum_by(parts.places // self._space.parts, by_part[:, -self._sums :], parts.rows))
        return self.tensor(pieces[0] if len(pieces) == 1 else np.hstack(pieces[:: -1 if self._sums_first else 1]))

    def __call__(self, inputs: Tensor) -> Tensor:
        parts = self._parts_of(inputs)
        return self._assemble(parts, self._mlp(parts.flags))

    def forward(self, inputs: Tensor) -> Tensor:
        self._latest = self._parts_of(inputs)
        return self._assemble(self._latest, self._mlp.forward(self._latest.flags)).requires_grad_()

    def backward(self, gradient: Tensor) -> None:
        parts, given = self._latest, gradient.numpy(force=True)
        assert parts
        if self._sums_first:
            of_sums, of_actions = np.hsplit(given, [self._sums])
        else:
            of_actions, of_sums = np.hsplit(given, [given.shape[1] - self._sums])
        pieces = []
        if self._actions:
            pieces.append(of_actions.reshape(-1, self._actions).take(parts.places, axis=0))
        if parts.advice is not None:
            pieces.append(pieces[0] * parts.advice)
        if self._sums:
            pieces.append(of_sums.take(parts.places // self._space.parts, axis=0))
        self._mlp.backward(self.tensor(_sum_by(parts.kinds, np.hstack(pieces), len(parts.flags))))


def _sum_by(groups: NDArray[np.intp], values: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """Return, for each of so many groups, the sum of its rows of `values`."""
    return np.stack([np.bincount(groups, column, count) for column in values.T], axis=1, dtype=np.float32)
