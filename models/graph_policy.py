"""A policy whose weights fit any network of hosts, and the action space that goes with it.

Each host goes through the same layers, and hears other hosts along the links that blue knows. A host has one output for
each family of actions, such as Restore or Decoy. An input is each host's features in turn, and then the overall ones.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .action_space import ActionSpace
from .graph_layers import Neighbourhoods, RelationalConvolution

MESSAGE_SIZE = 12
# The last layer starts small, so that the first policy is nearly uniform and a sum over many hosts is near zero.
OUTPUT_SCALE = 0.1
# A value is made of three of each host's outputs: a sum over the hosts with news, a mean, and the foothold's own.
PARTS_OF_A_VALUE = 3


class Layout(NamedTuple):
    """One network of hosts, as the policy needs it. Nothing in it is learned."""

    facts: Tensor  # `[hosts, facts]`: what never changes about each host
    neighbourhoods: Neighbourhoods
    foothold: int
    slots: Tensor  # for each of the policy's actions, its host times the number of families, plus its family


class Widths(NamedTuple):
    """The sizes that are the same on every network."""

    host_features: int  # the first is 1 if the host has news, and otherwise 0
    overall_features: int
    families: int


class GraphPolicy(nn.Module):
    """Gives a logit or a value for each action if it `acts`, and so many `values` of the state."""

    def __init__(
        self,
        layout: Layout,
        widths: Widths,
        hidden: Sequence[int],
        *,
        acts: bool,
        values: int,
        values_first: bool = False,
        messages: bool = True,
    ) -> None:
        """Each of the `hidden` layers after the first is a round of messages, or without `messages` a plain layer."""
        super().__init__()
        self.layout, self._widths, self.values, self._values_first = layout, widths, values, values_first
        self._families = widths.families if acts else 0
        self._messages = messages
        self.host = nn.Linear(widths.host_features, hidden[0], bias=False)
        self.facts = nn.Linear(layout.facts.shape[1], hidden[0])
        self.overall = nn.Linear(widths.overall_features, hidden[0], bias=False)
        kinds = layout.neighbourhoods.heard.shape[1]
        self.rounds = nn.ModuleList(
            RelationalConvolution(inputs, outputs, kinds, MESSAGE_SIZE) if messages else nn.Linear(inputs, outputs)
            for inputs, outputs in pairwise(hidden)
        )
        self.head = nn.Linear(hidden[-1], self._families + PARTS_OF_A_VALUE * values)
        with torch.no_grad():
            for parameter in self.head.parameters():
                parameter.mul_(OUTPUT_SCALE)

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers of inputs and outputs on the present layout."""
        inputs = len(self.layout.facts) * self._widths.host_features + self._widths.overall_features
        return inputs, self.values + (len(self.layout.slots) if self._families else 0)

    def forward(self, inputs: Tensor) -> Tensor:
        layout, widths = self.layout, self._widths
        of_hosts, overall = inputs.tensor_split([len(layout.facts) * widths.host_features], dim=1)
        features = of_hosts.reshape(len(inputs), len(layout.facts), widths.host_features).transpose(0, 1).contiguous()
        has_news = features[..., :1]
        hosts = self.host(features).add_(self.facts(layout.facts)[:, None]).add_(self.overall(overall)).relu_()
        for layer in self.rounds:
            hosts = (layer(hosts, has_news, layout.neighbourhoods) if self._messages else layer(hosts)).relu_()
        of_actions, of_values = self.head(hosts).tensor_split([self._families], dim=2)
        summed, averaged, own = of_values.tensor_split(PARTS_OF_A_VALUE, dim=2)
        values = (summed * has_news).sum(dim=0) + averaged.mean(dim=0) + own[layout.foothold]
        if not self._families:
            return values  # type: ignore[no-any-return]
        actions = of_actions.transpose(1, 2).flatten(0, 1).index_select(0, layout.slots).T
        return torch.cat([values, actions] if self._values_first else [actions, values], dim=1)


class GraphActions(ActionSpace):
    """Actions of one family on one host share an output, and the mask leaves at most one of them.

    That one stands in for the others, so a teacher or an operator who picks another decoy teaches the host's next one.
    """

    def __init__(self, actions: NDArray[np.int64], slots: NDArray[np.int64]) -> None:
        """`slots` says which output each of the game's actions comes from."""
        super().__init__(len(slots), actions, len(actions))
        self._slots = slots
        self._order = np.argsort(slots, kind="stable")
        distinct, self._starts = np.unique(slots[self._order], return_index=True)
        self._places = np.searchsorted(distinct, slots[actions])

    def columns(self, actions: NDArray[np.int64], inputs: NDArray[Any]) -> NDArray[np.int64]:
        columns = super().columns(actions, inputs)
        lost = np.flatnonzero((self.actions[columns] != actions) & (actions >= 0))
        alike = self._slots[actions[lost], None] == self._slots[self.actions]
        columns[lost] = (alike & (inputs[lost, : self.mask_size] == 0)).argmax(axis=1)
        return columns

    def narrow(self, probabilities: NDArray[np.float32], inputs: NDArray[Any]) -> NDArray[np.float32]:
        by_slot = np.add.reduceat(probabilities[:, self._order], self._starts, axis=1)
        narrow = by_slot[:, self._places] * self._unmasked(inputs)
        narrow[:, 0] += np.maximum(probabilities.sum(axis=1) - narrow.sum(axis=1), 0)
        return np.asarray(narrow, np.float32)
