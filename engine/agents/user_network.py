"""The networks of a user's own that `policy.network` names."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from ...models.modules import UnfitModule, adapt
from ...models.networks import MakeNetwork, Network
from ...models.settings import NETWORKS
from ..config.footprint import MOST_WEIGHTS
from ..config.players import require_known_network
from ..config.spec import RunSpec
from ..errors import InputError
from ..protocols import Game
from ..user_code import blaming, import_attribute


def network_maker(spec: RunSpec, game: Game, feature_names: tuple[str, ...], device: str) -> MakeNetwork | None:
    """Return what makes the spec's networks, or None for the MLP. This runs the code that the spec names.

    That code is called with the numbers of inputs and outputs, and with each further keyword that it asks for.
    """
    name = spec.policy.network
    require_known_network(name)
    if name in NETWORKS:
        return None
    factory = import_attribute(name)
    if isinstance(factory, torch.nn.Module) or not callable(factory):
        raise InputError(f"policy.network: {name} must be a class or a function that takes (inputs, outputs).")
    offered: dict[str, Any] = {"game": game, "feature_names": feature_names, "hidden_sizes": spec.hidden}

    @contextmanager
    def guard_for(inputs: int, outputs: int) -> Iterator[None]:
        with blaming(f"The network {name} fails", f"It was asked for {inputs} inputs and {outputs} outputs."):
            try:
                yield
            except UnfitModule as error:
                raise InputError(f"policy.network: {name} cannot be used: {error}.") from None

    def make_module(inputs: int, outputs: int) -> Any:
        asked = inspect.signature(factory).parameters
        return factory(inputs, outputs, **{key: value for key, value in offered.items() if key in asked})

    def make(inputs: int, outputs: int, generator: torch.Generator) -> Network:
        guard = partial(guard_for, inputs, outputs)
        with guard():
            network = adapt(make_module, inputs, outputs, generator, device, guard)
        # An agent can have two networks.
        if 2 * sum(tensor.numel() for tensor in network.named_tensors().values()) > MOST_WEIGHTS:
            raise InputError(f"policy.network: {name} has more than the limit of {MOST_WEIGHTS // 2:,} weights.")
        return network

    return make
