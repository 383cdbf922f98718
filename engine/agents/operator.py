"""The operator as a teacher: a run's overrides where they apply, and elsewhere the agent that was overridden."""

from collections.abc import Sequence

import numpy as np

from ..protocols import NOTHING, Game, View
from ..store.overrides import Overrides
from ..store.records import Reason
from .agent import Agent, Assessment
from .history import view_after


class OperatorAgent(Agent):
    """An override applies to the same observation. If it answered an alert, it applies to any with the same gist."""

    def __init__(self, game: Game, overrides: Overrides, otherwise: Agent) -> None:
        super().__init__(game)
        self._name, self._stand_in = overrides.name, overrides.otherwise.rpartition("/")[2]
        self._otherwise, self.remembers = otherwise, otherwise.remembers
        self.reads_evidence = otherwise.reads_evidence
        self.lessons = [(view_after(game, history, agent), action) for history, agent, action in overrides.examples]
        self._by_observation: dict[bytes, int] = {}
        self._by_gist: dict[bytes, int] = {}
        for view, action in self.lessons:
            [(observation, gist)] = _keys(view)
            self._by_observation[observation] = action
            if any(gist):
                self._by_gist[gist] = action

    def consults(self) -> Sequence[Agent]:
        return [self._otherwise]

    def _overrides(self, view: View) -> list[int]:
        """Return the override that applies to each row, or NOTHING."""
        return [self._by_observation.get(exact, self._by_gist.get(gist, NOTHING)) for exact, gist in _keys(view)]

    def assess(self, view: View) -> Assessment:
        actions = np.array(self._overrides(view))
        covered = (actions != NOTHING)[:, None]
        return Assessment(np.where(covered, self.game.certain_of(actions), self._otherwise.advise(view)))

    def explain(self, action: int, view: View) -> None:
        if self._overrides(view)[0] != NOTHING:
            text = f"The operator chose this in such a state, in {self._name}."
        else:
            text = f"No override in {self._name} covers this state, so this is the advice of {self._stand_in}."
        self._reason = Reason(text, done=True)


def _keys(view: View) -> list[tuple[bytes, bytes]]:
    observations, gists = view.observations.astype(np.float32), view.gist().astype(np.float32)
    return [(observation.tobytes(), gist.tobytes()) for observation, gist in zip(observations, gists, strict=True)]
