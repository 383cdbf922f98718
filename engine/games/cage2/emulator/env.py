"""CAGE 2's emulator as an `Env`."""

from typing import TypeVar

import msgspec
import numpy as np

from .... import red_view
from ....errors import InputError
from ....protocols import Array, TimeStep
from ..env import Cage2Env
from ..evidence import HostEvidence
from ..game import Cage2
from ..terms import COST_UNIT, EVIDENCE_FIELDS
from .episode import Episode
from .gap import Gap
from .inside.messages import Machine, Reset
from .layout import draw_up, require_fit
from .log_columns import as_columns
from .range import Range

T = TypeVar("T")

NO_GAP = Gap()


class EmulatedEnv(Cage2Env):
    """Plays each environment on a range of its own. Its snapshots are the simulator's, filled in by measuring."""

    repeatable = False

    def __init__(self, game: Cage2, num_envs: int, red: str | red_view.Attacker, steps: int, gap: Gap = NO_GAP) -> None:
        require_fit(game, num_envs)
        try:
            self.gap = msgspec.convert(msgspec.structs.asdict(gap), Gap)
        except msgspec.ValidationError as error:
            raise InputError(f"The emulator's gap: {error}.") from None
        super().__init__(game, num_envs, red, steps)
        self._steps = steps
        blueprint = draw_up(game.scenario)
        self.ranges = [Range(blueprint) for _ in range(num_envs)]
        self._episodes: list[Episode] = []

    def reset(self, seeds: Array) -> TimeStep:
        self.simulator.reset(seeds)
        for range_ in self.ranges:
            range_.do(Reset())
        self._episodes = [Episode(self.simulator, index, range_, self.gap) for index, range_ in enumerate(self.ranges)]
        return TimeStep.of(self.simulator.observe(), evidence=self._no_evidence())

    def step(self, actions: Array) -> TimeStep:
        simulator, choices = self.simulator, np.asarray(actions)
        state, outside = simulator.state, simulator.outside
        simulator.require_actions(choices)
        if not self._episodes:
            raise InputError("Reset the emulator before its first step.")
        if state.episodes["step"][0] == self._steps:
            rewards, evidence = np.zeros(len(choices)), self._no_evidence()
            return TimeStep(simulator.observe(), rewards, self._never, self._always, self._never, evidence=evidence)
        if outside:
            outside.choose(state)
        moves = zip(self._episodes, choices.tolist(), strict=True)
        evidence = np.stack([episode.step(action) for episode, action in moves])
        if outside:
            outside.learn(*simulator.network[:2], state)
        rewards = -self.costs(self.snapshot()).sum(axis=(1, 2)) / COST_UNIT
        ended = state.episodes["step"] == self._steps
        return TimeStep(simulator.observe(), rewards, self._never, ended, self._always, evidence=evidence)

    def _no_evidence(self) -> Array:
        return np.zeros((len(self.ranges), self._game.hosts, len(EVIDENCE_FIELDS)), np.uint8)

    def evidence(self, env_index: int = 0) -> dict[str, HostEvidence]:
        """Return the records that reached blue in the latest step, with their real addresses, ports and process ids."""
        return self._by_name(self._episodes[env_index].monitoring.delivered)

    def logged(self, env_index: int = 0) -> dict[str, HostEvidence]:
        """Return the records that the hosts made in the latest step, before any was lost or delayed."""
        return self._by_name(self._episodes[env_index].monitoring.logged)

    def machines(self, env_index: int = 0) -> dict[str, Machine]:
        """Return how each host really stood after the latest step. That is more than blue may know."""
        return self._by_name(self._episodes[env_index].machines)

    def measured(self) -> dict[str, str]:
        return as_columns(self.evidence(), self.logged(), self.machines())

    def _by_name(self, values: list[T]) -> dict[str, T]:
        return dict(zip(self._game.host_names, values, strict=True))

    def close(self) -> None:
        for range_ in self.ranges:
            range_.close()
