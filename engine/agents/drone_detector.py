"""The detector of compromised drones. It says which drones red holds, as far as one blue drone's own history tells."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ...models.node_classifier import GraphShape, NodeClassifier
from ..errors import InputError
from ..games.cage3 import Cage3, as_cage3
from ..games.cage3.graphs import GRAPH_FEATURES, LINK_KINDS, NODE_FEATURES, graphs_of
from ..games.cage3.terms import ACTIONS, DRONES, OBSERVATION_SIZE, SIDE, SLEEP
from ..games.cage3.traces import Traces
from ..protocols import Array, View
from ..store.records import NO_ATTACHMENTS, Attachments
from ..store.tensor_file import pack
from .detector_file import KIND, DetectorCard, read_detector

SHAPE = GraphShape(DRONES, len(NODE_FEATURES), len(LINK_KINDS), len(GRAPH_FEATURES))


class Estimates(NamedTuple):
    """For each observer, the probability that red holds each drone, and that it holds any.

    An observer's own drone has 0. An observer that red holds sees nothing, and has 0 throughout.
    """

    red: NDArray[np.float32]
    any_red: NDArray[np.float32]


class DroneDetector:
    """A trained network, with the history of the drones that it follows. Use either `estimate` or `observe`."""

    def __init__(self, card: DetectorCard, network: NodeClassifier) -> None:
        self.card, self.network = card, network
        self.threshold, self.graph_threshold = card.threshold, card.graph_threshold
        self._traces = Traces(0)
        # The moves of the views that the traces follow, and how many of those steps they have taken in.
        self._moves: Sequence[Array] | None = None
        self._step = 0

    def estimate(self, view: View) -> Estimates:
        """Return the estimates of each row of a view. Whatever has happened since the last call is caught up on."""
        as_cage3(view.game, "The detector of compromised drones")
        moves, observations, _ = view.past
        if len(moves) != view.step:
            raise InputError("The detector of compromised drones needs the episode so far, and this view has no past.")
        # The views of one batch share the list of their moves, which tells them from those of any other.
        if moves is not self._moves or view.step < self._step or not view.step:
            self._traces, self._moves, self._step = Traces(len(view)), moves, 0
            first = view.start.observation if view.start else view.observations
            self._traces.add(np.full(len(view), SLEEP), first)
        for step in range(self._step, view.step):
            self._traces.add(moves[step], observations[step])
        self._step = view.step
        return self.judge(self._traces)

    def observe(self, observations: Any, actions: Any = None) -> Any:
        """Take in the observations that followed these actions, and return their `Estimates`.

        Call this at every step, with no actions after a reset. Observations are `[..., 108]` and actions `[...]`. If
        both are dictionaries by agent, so is the result, and a drone that is left out counts as lost.
        """
        if isinstance(observations, Mapping):
            return self._observe_by_agent(observations, actions)
        seen = _numbers("observations", observations, SIDE)
        if seen.shape[-1:] != (OBSERVATION_SIZE,) or not seen.size:
            raise InputError(f"observations: each of CAGE 3's is {OBSERVATION_SIZE} numbers, not {seen.shape}.")
        shape, rows = seen.shape[:-1], seen.reshape(-1, OBSERVATION_SIZE)
        moves = np.full(shape, SLEEP) if actions is None else _numbers("actions", actions, ACTIONS - 1)
        if moves.shape != shape:
            raise InputError(f"actions: give one for each observation, in the shape {shape}, not {moves.shape}.")
        if actions is not None and (self._moves is not None or len(rows) != len(self._traces.steps)):
            raise InputError("The detector has not followed these drones. Start with observe(first_observations).")
        traces = Traces(len(rows)) if actions is None else self._traces
        traces.add(moves.ravel(), rows)
        if actions is None and not traces.latest.starting.all():
            raise InputError("actions: these observations are not those of a reset, so give the actions before them.")
        self._traces, self._moves = traces, None
        red, any_red = self.judge(traces)
        return Estimates(red.reshape(*shape, DRONES), any_red.reshape(shape))

    def _observe_by_agent(self, observations: Mapping[str, Any], actions: Any) -> dict[str, Estimates]:
        agents = Cage3.agents
        if actions is not None and not isinstance(actions, Mapping):
            raise InputError("actions: the observations are a dictionary by agent, so give one of actions too.")
        if unknown := [name for name in (*observations, *(actions or ())) if name not in agents]:
            raise InputError(f"There is no agent {unknown[0]!r}. CAGE 3's are {agents[0]} to {agents[-1]}.")
        rows = [observations.get(name, np.zeros(OBSERVATION_SIZE, np.int8)) for name in agents]
        red, any_red = self.observe(rows, None if actions is None else [actions.get(name, SLEEP) for name in agents])
        return {name: Estimates(red[row], any_red[row]) for row, name in enumerate(agents) if name in observations}

    def judge(self, traces: Traces) -> Estimates:
        """Return the estimates for each row of these traces."""
        rows = len(traces.steps)
        red, any_red = np.zeros((rows, DRONES), np.float32), np.zeros(rows, np.float32)
        if len(held := np.flatnonzero(traces.latest.held)):
            red[held], any_red[held] = self.network.probabilities(graphs_of(traces, held))
        red[traces.latest.observer] = 0
        return Estimates(red, any_red)

    def as_file(self) -> bytes:
        return pack(
            KIND, self.card, {name: tensor.numpy().copy() for name, tensor in self.network.state_dict().items()}
        )


def load_drone_detector(name: str, attachments: Attachments = NO_ATTACHMENTS) -> DroneDetector:
    """Load the shipped detector by its name, or a file by its path."""
    card, tensors = read_detector(name, attachments)
    network = NodeClassifier(SHAPE, card.hidden)
    shapes = {key: tensor.shape for key, tensor in network.state_dict().items()}
    if shapes != {key: tensor.shape for key, tensor in tensors.items()} or tensors["spread"].min() <= 0:
        raise InputError(f"The detector {name} is damaged: its weights do not fit its layers.")
    network.load_state_dict({key: torch.tensor(tensor) for key, tensor in tensors.items()})
    return DroneDetector(card, network)


def _numbers(keyword: str, given: Any, most: int) -> Array:
    try:
        numbers = np.asarray(given)
    except ValueError:
        raise InputError(f"{keyword}: they are not all of one size.") from None
    if numbers.dtype.kind not in "iuf" or not ((numbers >= 0) & (numbers <= most) & (numbers % 1 == 0)).all():
        raise InputError(f"{keyword}: give only whole numbers from 0 to {most}.")
    return numbers
