"""One batch of episodes as it is played. The learner and the log both read from it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..models.guidance import Guidance
from .sim.simulator import Simulator
from .sim.terms import NOTHING

AGENT, TEACHER, OPERATOR = range(3)
CHOOSERS = ("agent", "teacher", "operator")


class Rollout:
    """Arrays are `[steps, games, ...]`. Those that hold a state have one more row, for the end."""

    def __init__(self, simulator: Simulator, steps: int, first_episode: int, guidance: Guidance) -> None:
        self.simulator, self.steps, self.games = simulator, steps, simulator.games
        self.first_episode, self.teacher_weight = first_episode, guidance.weight
        self.played = 0

        def states(array: NDArray[Any]) -> NDArray[Any]:
            return np.zeros((steps + 1, *array.shape), array.dtype)

        self.observations = states(simulator.observe())
        self.episodes, self.hosts, self.sight = map(states, simulator.state[:3])
        moves = steps, self.games
        self.probabilities, self.masked = np.zeros((2, *moves, len(simulator.game.actions)), np.float32)
        self.proposed, self.actions = np.full((2, *moves), NOTHING, np.int64)
        # The teacher's advice can be part of what the agent sees, so the last state may have some too.
        self.advice, self.advised = states(self.probabilities[0]), states(self.actions[0]) + NOTHING
        self.inputs = states(guidance.observe(self.observations[0], self.advised[0]))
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

    def play(self) -> None:
        """Play the actions chosen for the next step."""
        self.rewards[self.played] = self.simulator.step(self.actions[self.played])[0]
        self.played += 1
        self._keep_state()

    def _keep_state(self) -> None:
        self.observations[self.played] = self.simulator.observe()
        for kept, live in self._copies:
            kept[self.played] = live
