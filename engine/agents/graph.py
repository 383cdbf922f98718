"""What the `graph` network is given of blue's view, and how that network is made for a game or moved to another."""

from functools import cached_property
from typing import cast

import numpy as np
import torch

from ...models.actor_critic import ActorCritic
from ...models.graph_layers import Neighbourhoods
from ...models.graph_policy import GraphActions, GraphPolicy, Layout, Widths
from ...models.modules import ModuleNetwork, adapt
from ...models.networks import MakeNetwork, Network
from ..config.spec import RunSpec
from ..games.cage2 import BlueView, as_cage2
from ..games.cage2.host_graph import HostGraph
from ..games.features import FeatureExtractor, Inputs
from ..games.given_evidence import require_evidence
from ..protocols import NOTHING, Array, Game, View


class GraphExtractor(FeatureExtractor):
    """Gives the action mask, each host's features and the overall ones. They always draw on blue's memory.

    Of a host's decoys, the mask leaves only the free one that red would rank highest.
    """

    def __init__(self, game: Game, policy: Inputs) -> None:
        self._game = as_cage2(game, "The graph network")
        self._graph = HostGraph(self._game)
        self.actions = game.action_set(policy.actions)
        self._only_useful = policy.actions == "useful"
        self.reads_evidence, self.remembers, self.flags = bool(policy.evidence), True, len(self.actions)
        self._host_names, self._overall_names = self._graph.feature_names(self.reads_evidence)
        families = {family: place for place, family in enumerate(dict.fromkeys(each.family for each in game.actions))}
        self.widths = Widths(len(self._host_names), len(self._overall_names), len(families))
        # An action that is aimed at no host takes its output from the foothold, which every network has.
        hosts = np.where(game.action_hosts == NOTHING, game.topology.foothold, game.action_hosts)
        self._slots = hosts * len(families) + [families[action.family] for action in game.actions]
        self._decoys = np.flatnonzero([game.actions[action].family == "Decoy" for action in self.actions])
        self._decoy_hosts = hosts[self.actions[self._decoys]]

    @cached_property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        flags = (f"{self._game.action_names[action]} is ruled out" for action in self.actions)
        by_host = (f"{host} {name}" for host in self._game.host_names for name in self._host_names)
        return (*flags, *by_host, *self._overall_names)

    def read(self, view: View) -> Array:
        if self.reads_evidence:
            require_evidence(view, "This agent")
        seen = cast(BlueView, view)
        ruled_out = self._ruled_out(view)
        ruled_out[:, self._decoys] = self._graph.next_decoys(seen)[:, self._decoy_hosts] != self.actions[self._decoys]
        by_host, overall = self._graph.features(seen, self.reads_evidence)
        return np.hstack([ruled_out, by_host.reshape(len(view), by_host.shape[1] * by_host.shape[2]), overall])

    def action_space(self) -> GraphActions:
        return GraphActions(self.actions, self._slots)

    def layout(self, device: str) -> Layout:
        graph = self._graph
        return Layout(
            facts=torch.from_numpy(graph.facts).to(device),
            neighbourhoods=Neighbourhoods.of(graph.groups, graph.heard, device),
            foothold=self._game.topology.foothold,
            slots=torch.from_numpy(self._slots[self.actions]).to(device),
        )


def graph_maker(spec: RunSpec, extractor: GraphExtractor, device: str) -> MakeNetwork:
    """Return what makes the spec's networks. A dueling network's value comes before its advantages."""
    layout = extractor.layout(device)

    def make_module(inputs: int, outputs: int) -> GraphPolicy:
        acts = outputs >= len(layout.slots)
        return GraphPolicy(
            layout,
            extractor.widths,
            spec.hidden,
            acts=acts,
            values=outputs - len(layout.slots) if acts else outputs,
            values_first=spec.agent == "dqn",
            messages=spec.policy.message_passing,
        )

    def make(inputs: int, outputs: int, generator: torch.Generator) -> Network:
        return adapt(make_module, inputs, outputs, generator, device)

    return make


def move_to(model: ActorCritic, extractor: GraphExtractor) -> None:
    """Let a model of graph networks take another network's inputs, and give its actions. The weights stay."""
    model.action_space = extractor.action_space()
    layout = extractor.layout(model.actor.device)
    for network in model.networks.values():
        assert isinstance(network, ModuleNetwork)
        assert isinstance(network.module, GraphPolicy)
        network.module.layout = layout
        network.sizes = network.module.sizes
