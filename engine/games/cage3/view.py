"""What each blue drone can know in CAGE 3. It is read from that drone's own moves, observations and inbox."""

from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from ...protocols import NOTHING, Array, Graph, Past, TimeStep
from ..flag_view import FlagView, FlatFeatures
from ..status import Belief
from .memory import FIRST_DRONE, FIRST_FROM_EVIDENCE, MEMORY, PARTS, Flag
from .terms import ALLOW, BLOCK, DRONES, REMOVE, RETAKE, SLEEP, Field

if TYPE_CHECKING:
    from .game import Cage3

_DRONES = range(FIRST_DRONE, PARTS)
# By part, the actions that its first flags allow. Every drone has the same.
PART_ACTIONS = np.array([(SLEEP, REMOVE, NOTHING), *(np.arange(DRONES)[:, None] + (RETAKE, BLOCK, ALLOW))])
MEMORY_FEATURES = FlatFeatures.of(
    Flag,
    ("own drone", range(1), range(Flag.LOST, FIRST_FROM_EVIDENCE)),
    ("drone_{}", _DRONES, range(Flag.ITSELF, Flag.LOST)),
)
EVIDENCE_FEATURES = FlatFeatures.of(
    Flag,
    ("own drone", range(1), range(FIRST_FROM_EVIDENCE, Flag.MISSING)),
    ("drone_{}", _DRONES, range(Flag.MISSING, len(Flag))),
)


class SwarmView(FlagView):
    """A drone that red holds knows nothing and sends nothing. Once it is retaken, it starts from a blank memory."""

    game: "Cage3"
    restarts_rows = True
    memory_features, features_of_evidence = MEMORY_FEATURES, EVIDENCE_FEATURES

    @classmethod
    def at_start(cls, game: "Cage3", time_step: TimeStep, past: Past | None) -> Self:
        view = cls(game, time_step, past=past)
        view._remember(np.zeros(len(view), MEMORY), np.full(len(view), SLEEP))
        return view

    def after(self, actions: Array, time_step: TimeStep) -> Self:
        view = super().after(actions, time_step)
        view._remember(self.memory, actions)
        return view

    def _remember(self, memory: Array, actions: Array) -> None:
        """Take over a memory, and add the step that led here. The observations tell which rows can act."""
        from .kernel.recall import remember

        inboxes = np.zeros((len(self), 0, len(Field))) if self.evidence is None else self.evidence
        moves = np.ascontiguousarray(actions, np.int64)
        remember(memory, moves, self._observed(), np.ascontiguousarray(inboxes, np.uint8))
        self.memory = memory
        self.time_step = self.time_step._replace(acting=self.time_step.acting & self.held)

    @property
    def agents(self) -> NDArray[np.intp]:
        return self.memory["drone"].astype(np.intp)

    @property
    def held(self) -> NDArray[np.bool_]:
        """Whether blue holds each row's drone."""
        return np.array(self.memory["held"])

    def part_flags(self, evidence: bool = True, only_useful: bool = False) -> NDArray[np.int64]:
        from .kernel.recall import write_flags

        flags = np.zeros((len(self), PARTS), np.int64)
        write_flags(self.memory, evidence, only_useful, flags)
        return flags

    def members(self, name: str) -> NDArray[np.bool_]:
        """Return one of the memory's sets of drones, as `[rows, drones]`."""
        bits = (self.memory[name][:, None] >> np.arange(DRONES)) & 1
        return np.asarray(bits, np.bool_)

    def beliefs(self) -> NDArray[np.uint8]:
        """Return what each row makes of each drone, as a `Belief`: NO if heard, PRIVILEGED if missing, or UNKNOWN."""
        step, retaken_at = self.memory["step"][:, None], self.memory["drones"]["retaken_at"]
        itself = self.held[:, None] & (self.agents[:, None] == np.arange(DRONES))
        blue = self.members("heard") | itself | ((retaken_at == step) & (step > 0))
        beliefs = np.select([blue, self.members("missing")], [Belief.NO, Belief.PRIVILEGED], Belief.UNKNOWN)
        return beliefs.astype(np.uint8)

    def graph(self) -> Graph:
        """A drone's features are whether it is connected, flagged and blocked, and where it was last seen.

        There are no links, since each row sees other ones. Two drones are linked while they are less than 30 apart.
        """
        drones = self.memory["drones"]
        features = [*map(self.members, ("connected", "flagged", "blocked")), drones["x"], drones["y"]]
        return Graph(np.stack(features, axis=2), np.zeros((0, 2), np.intp))
