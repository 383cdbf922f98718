"""One batch of episodes as it is played. The learner and the log both read from it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .sim.memory import Memory
from .sim.simulator import Simulator
from .sim.terms import NOTHING

AGENT, TEACHER, OPERATOR = range(3)
CHOOSERS = ("agent", "teacher", "operator")


class Rollout:
    """Arrays are `[steps, games, ...]`. Those that hold a state have one more row, for the end."""

    def __init__(self, simulator: Simulator, steps: int, first_episode: int, teacher_weight: float) -> None:
        self.simulator, self.steps, self.games = simulator, steps, simulator.games
        self.first_episode, self.teacher_weight = first_episode, teacher_weight
        self.played = 0
        first = simulator.observe()
        self._memory = Memory(simulator.game, first)
        self.view = self._memory.view
        self.observations = self.states_like(first)
        self.episodes, self.hosts, self.sight = map(self.states_like, simulator.state[:3])
        moves = steps, self.games
        self.probabilities, self.masked = np.zeros((2, *moves, len(simulator.game.actions)), np.float32)
        self.proposed, self.actions = np.full((2, *moves), NOTHING, np.int64)
        # The teacher's advice can be part of what the agent sees, so the last state may have some too.
        self.advice, self.advised = self.states_like(self.probabilities[0]), self.states_like(self.actions[0]) + NOTHING
        self.questions = self.states_like(self.actions[0])
        self.inputs: NDArray[Any] = self.observations  # what a learner is given
        self.values: NDArray[np.float32] | None = None  # if they came with the probabilities
        self.familiarity: NDArray[np.float64] | None = None  # of each step's outcome, if it is monitored
        self.paths: NDArray[np.uint8] | None = None  # `[steps, games, nodes]`, if a tree plays or advises
        self.chosen_by = np.full(moves, AGENT)
        self.steered = np.zeros(moves, np.bool_)
        self.rewards, self.shaped_rewards = np.zeros((2, *moves))
        self.is_masked = False
        # NumPy copies structured arrays field by field; as bytes they go at once.
        self._copies = [
            (kept.view(np.uint8), live.view(np.uint8))
            for kept, live in zip((self.episodes, self.hosts, self.sight), simulator.state, strict=False)
        ]
        self._keep_state()

    def states_like(self, array: NDArray[Any]) -> NDArray[Any]:
        return np.zeros((self.steps + 1, *array.shape), array.dtype)

    def play(self) -> None:
        """Play the actions chosen for the next step."""
        moves = self.actions[self.played]
        self.rewards[self.played] = self.simulator.step(moves)[0]
        self.played += 1
        self.view = self._memory.see(moves, self.simulator.observe())
        self._keep_state()

    def _keep_state(self) -> None:
        self.observations[self.played] = self.view.observations
        for kept, live in self._copies:
            kept[self.played] = live
