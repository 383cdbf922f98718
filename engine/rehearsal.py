"""Asks the teacher about states that have not come up yet, so that the agent is not lost when they do."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..models.guidance import Guidance
from ..models.imitation import Imitation
from ..models.learning import distinct
from ..models.networks import Network
from .sim.view import BlueView, by_host, from_hosts
from .teachers import Teacher

MOST_HOSTS_CHANGED = 4


class Rehearser:
    """An imagined state is a played one in which a few hosts look as some host once did. It takes no simulator."""

    def __init__(self, teacher: Teacher, actor: Network, seed: int) -> None:
        self._teacher, self._game = teacher, teacher.game
        self._imitation, self._rng = Imitation(actor, seed), np.random.default_rng(seed)
        self._looks = np.zeros((0, 4), np.float32)

    def rehearse(self, observations: NDArray[Any], guidance: Guidance) -> None:
        played = distinct(observations)[0]
        self._looks = distinct(np.vstack([self._looks, by_host(self._game, played).reshape(-1, 4)]))[0]
        for rehearsal, weight in guidance.rehearsals:
            states = np.vstack([played, self.imagine(played, rehearsal.imagined)])
            advice = self._teacher.advise(BlueView.read(self._game, states))
            inputs = guidance.observe(states, advice.argmax(axis=1))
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
