"""The agents that need no file: the two baselines, and the teachers that come with a game."""

import numpy as np

from ..errors import InputError
from ..protocols import Game, View
from ..store.records import Reason
from .agent import Agent, Assessment


class SleepAgent(Agent):
    """Does nothing. The thesis's game has no Sleep, so there it unisolates a host that is not isolated."""

    needs_past = False

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        kinds = [action.kind for action in game.actions]
        self._action = kinds.index("Unisolate") if "Sleep" not in kinds and "Unisolate" in kinds else game.idle_action

    def assess(self, view: View) -> Assessment:
        return Assessment(self.game.certain_of(np.full(len(view), self._action)))


class RandomAgent(Agent):
    """Draws each action evenly."""

    explores = True
    needs_past = False

    def assess(self, view: View) -> Assessment:
        count = len(self.game.actions)
        return Assessment(np.full((len(view), count), 1 / count, np.float32))


class BuiltInAgent(Agent):
    """One of the game's own teachers, such as `rules` or `planner`."""

    def __init__(self, game: Game, name: str) -> None:
        if name not in game.teachers:
            raise InputError(f"There is no {name} for {game.describe()}.")
        super().__init__(game)
        self._policy = game.teachers[name]()
        self.remembers, self.max_envs = self._policy.remembers, self._policy.max_envs
        self.deliberates = name == "planner"
        self.reads_evidence = self.deliberates or getattr(self._policy, "reads_evidence", False)
        self.needs_past = getattr(self._policy, "needs_past", True)
        self.explores = getattr(self._policy, "explores", False)

    def assess(self, view: View) -> Assessment:
        return Assessment(self._policy.advise(view))

    def explain(self, action: int, view: View) -> None:
        self._reason = Reason(self._policy.explain(action, view), done=True)
