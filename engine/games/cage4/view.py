"""What each blue agent can know in CAGE 4. It is read from that agent's own moves, observations and evidence."""

from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from ...protocols import NOTHING, Array, Graph, Past, TimeStep
from ..flag_view import FlagView, FlatFeatures
from .memory import FIRST_FROM_EVIDENCE, FIRST_HOST, FIRST_LINK, MEMORY, NOT_SCANNED, OWN_HOSTS, PARTS, Flag
from .terms import CONNECTION_ALERTS_AT, DEFENDER, PROCESS_ALERTS_AT, SLOTS, SUBNETS, ZONE_BITS, Field

if TYPE_CHECKING:
    from .game import Cage4

_NO_EVIDENCE = np.zeros((0, 0, 0), np.uint8)
_HOSTS, _LINKS = range(FIRST_HOST, FIRST_LINK), range(FIRST_LINK, PARTS)

MEMORY_FEATURES = FlatFeatures.of(
    Flag,
    ("agent", range(1), range(Flag.OPERATIONAL_ZONE, FIRST_FROM_EVIDENCE)),
    ("own host {}", _HOSTS, [Flag.HOST, *range(Flag.DECOYS_1, Flag.LINK)]),
    ("link {}", _LINKS, [Flag.BLOCKED]),
)
EVIDENCE_FEATURES = FlatFeatures.of(
    Flag,
    ("agent", range(1), range(FIRST_FROM_EVIDENCE, Flag.SHELL)),
    ("own host {}", _HOSTS, range(Flag.SHELL, len(Flag))),
)


class TeamView(FlagView):
    """It follows each agent's job itself, so it knows when the agent is busy even if its time steps do not say so."""

    game: "Cage4"
    memory_features, features_of_evidence = MEMORY_FEATURES, EVIDENCE_FEATURES

    @classmethod
    def at_start(cls, game: "Cage4", time_step: TimeStep, past: Past | None) -> Self:
        """Return the view at the start of an episode.

        The hosts that exist are those that the mask allows, or else those that the evidence lists. With neither, the
        agent cannot tell, and takes every slot to be filled.
        """
        memory = np.zeros(len(time_step.observation), MEMORY)
        agents = memory["agent"] = DEFENDER[time_step.observation[:, 1 : 1 + SUBNETS].argmax(axis=1)].clip(min=0)
        analyses, rows = game.parts.actions[agents, FIRST_HOST:FIRST_LINK, 0], np.arange(len(memory))[:, None]
        present = analyses != NOTHING
        if time_step.action_mask is not None:
            present &= time_step.action_mask[rows, analyses]
        elif time_step.evidence is not None:
            listed = time_step.evidence[rows, game.action_hosts[analyses], Field.LISTED] > 0
            present &= listed | ~listed.any(axis=1, keepdims=True)
        memory["hosts"]["present"] = present
        memory["hosts"]["scanned_by"] = NOT_SCANNED
        view = cls(game, time_step, past=past)
        view.memory = memory
        if time_step.action_mask is None:
            view.time_step = time_step._replace(action_mask=view._allowed(evidence=False, only_useful=False))
        return view

    def after(self, actions: Array, time_step: TimeStep) -> Self:
        from .kernel.recall import remember

        view = super().after(actions, time_step)
        view.memory = self.memory
        evidence = _NO_EVIDENCE if time_step.evidence is None else np.ascontiguousarray(time_step.evidence, np.uint8)
        moves = np.ascontiguousarray(actions, np.int64)
        remember(view.memory, self.game.orders, moves, view._observed(), evidence, view.step)
        mask = self.time_step.action_mask if time_step.action_mask is None else time_step.action_mask
        view.time_step = time_step._replace(
            acting=time_step.acting & (view.memory["steps_left"] == 0), action_mask=mask
        )
        return view

    @property
    def agents(self) -> NDArray[np.intp]:
        return self.memory["agent"].astype(np.intp)

    def part_flags(self, evidence: bool = True, only_useful: bool = False) -> NDArray[np.int64]:
        from .kernel.recall import write_flags

        flags = np.zeros((len(self), PARTS), np.int64)
        write_flags(self.memory, self._observed(), self.step, evidence, only_useful, flags)
        return flags

    def graph(self) -> Graph:
        """A host's features are whether the agent knows that it exists, and its process and connection alerts."""
        own = np.arange(OWN_HOSTS)
        alerts = 1 + ZONE_BITS * (own // SLOTS) + own % SLOTS
        present = self.memory["hosts"]["present"]
        seen = [present, *(self.observations[:, alerts + at] for at in (PROCESS_ALERTS_AT, CONNECTION_ALERTS_AT))]
        hosts = self.game.action_hosts[self.game.parts.actions[self.agents, FIRST_HOST:FIRST_LINK, 0]]
        nodes = np.zeros((len(self), self.game.hosts, len(seen)), np.int8)
        nodes[np.nonzero(present)[0], hosts[present]] = np.stack(seen, axis=2)[present]
        return Graph(nodes, np.array(self.game.topology.links, np.intp))
