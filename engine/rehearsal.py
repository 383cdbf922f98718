"""Asks the teacher about states that have not come up yet, so that the agent is not lost when they do."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..models.actor_critic import ActorCritic
from ..models.guidance import Guidance
from ..models.imitation import Imitation
from ..models.learning import distinct
from ..models.random_state import generator_state, set_generator_state
from .rollout import Rollout
from .sim.senses import Senses
from .sim.view import BlueView, by_host, from_hosts
from .teachers import Teacher

MOST_HOSTS_CHANGED = 4


class Rehearser:
    """An imagined state is a played one in which a few hosts look as some host once did. It takes no simulator.

    It has no history either, so where the teacher or the agent has a memory, only played states are rehearsed.
    """

    def __init__(self, teacher: Teacher, model: ActorCritic, senses: Senses, seed: int) -> None:
        self._teacher, self._game = teacher, teacher.game
        self._imagines = not (teacher.remembers or senses.remembers)
        self._imitation, self._rng = Imitation(model, seed), np.random.default_rng(seed)
        self._looks = np.zeros((0, 4), np.float32)

    def rehearse(self, rollout: Rollout, guidance: Guidance) -> None:
        played = distinct(rollout.observations)[0]
        self._looks = distinct(np.vstack([self._looks, by_host(self._game, played).reshape(-1, 4)]))[0]
        for rehearsal, weight in guidance.rehearsals:
            if self._imagines:
                states = np.vstack([played, self.imagine(played, rehearsal.imagined)])
                advice = self._teacher.advise(BlueView(self._game, states))
                inputs = guidance.observe(states, advice.argmax(axis=1))
            else:
                inputs, advice = np.vstack(list(rollout.inputs[:-1])), np.vstack(list(rollout.advice[:-1]))
            self._imitation.remember(inputs, rehearsal.targets(advice, guidance.hosts))
            self._imitation.fit(round(rehearsal.steps * weight), rehearsal.batch, rehearsal.learning_rate)

    def imagine(self, played: NDArray[Any], count: int) -> NDArray[Any]:
        rng = self._rng
        hosts = by_host(self._game, played[rng.integers(len(played), size=count)])
        changes = rng.integers(1, MOST_HOSTS_CHANGED + 1, size=count)
        for change in range(MOST_HOSTS_CHANGED):
            rows = np.flatnonzero(changes > change)
            hosts[rows, rng.integers(self._game.hosts, size=len(rows))] = rng.choice(self._looks, len(rows))
        return from_hosts(self._game, hosts)

    def state(self) -> dict[str, torch.Tensor]:
        own = {"examples.looks": self._looks, "rng": generator_state(self._rng)}
        return self._imitation.state() | {name: torch.from_numpy(array) for name, array in own.items()}

    def restored(self, state: dict[str, torch.Tensor]) -> None:
        self._imitation.restored(state)
        self._looks = state["examples.looks"].numpy()
        set_generator_state(self._rng, state["rng"].numpy())
