"""Puts each of PPO's updates off by a batch, so that another core can make it while the next batch is played.

Which weights play a batch never depends on where or when an update is made. So a run is the same on one core as on two.
"""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from ...models.guidance import Guidance
from ...models.learning import Experience, UpdateReport, prefixed, require_finite, tensors_of
from ...models.ppo import PPO
from ...models.subprocesses import Died
from .learner_process import LearnerProcess


@dataclass
class _Update:
    episodes: int  # how many were over once its batch had been played
    experience: Experience
    guidance: Guidance
    sent: bool = False


class Overlap:
    """Keeps the model on weights that are one update old. The newest are in the making, or are held here."""

    def __init__(self, learner: PPO, process: LearnerProcess | None) -> None:
        """With no `process`, each update is made in this one, when its weights are needed."""
        self._learner, self._process = learner, process
        self._playing = {name: network.weights for name, network in learner.model.networks.items()}
        self._open: deque[_Update] = deque()
        self._newest = {name: torch.zeros_like(weights) for name, weights in self._playing.items()}
        self._holds_newest = torch.zeros((), dtype=torch.bool)
        # The reports of the updates that have been made, by their episodes, until someone takes them.
        self.reports: dict[int, UpdateReport] = {}

    @property
    def is_behind(self) -> bool:
        """Whether the model's weights lack an update."""
        return bool(self._open or self._holds_newest)

    def put_off(self, episodes: int, experience: Experience, guidance: Guidance) -> None:
        """Start an update, and give the model the weights of the one before it."""
        follows_on = bool(self._open) and self._open[-1].sent
        if not follows_on:
            self.catch_up()
        update = _Update(episodes, experience, guidance)
        self._open.append(update)
        with self._outliving_the_process():
            if self._process and self._process.is_ready():
                state = None if follows_on else save_state(self._learner)
                self._process.send((state, experience, guidance))
                update.sent = True
        if follows_on:
            self._finish_oldest()

    def catch_up(self) -> None:
        """Give the model the newest weights."""
        if self._holds_newest:
            self._swap()
        while self._open:
            self._finish_oldest()

    def settle(self) -> None:
        """Finish the update that is under way, so that there is a state to save. The model keeps its weights."""
        if self._open:
            for name, weights in self._playing.items():
                self._newest[name].copy_(weights)
            self._finish_oldest()
            self._swap()

    def _swap(self) -> None:
        for name, weights in self._playing.items():
            held = self._newest[name].clone()
            self._newest[name].copy_(weights)
            weights.copy_(held)
        self._holds_newest.logical_not_()

    def _finish_oldest(self) -> None:
        update = self._open.popleft()
        report = self._result_of(update)
        require_finite(self._learner.model)
        if report:
            self.reports[update.episodes] = report

    def _result_of(self, update: _Update) -> UpdateReport | None:
        with self._outliving_the_process():
            if self._process and update.sent:
                answer: tuple[dict[str, NDArray[Any]], UpdateReport | None] = self._process.receive()
                state, report = answer
                load_state(self._learner, state)
                return report
        return self._learner.update(update.experience, update.guidance)

    @contextmanager
    def _outliving_the_process(self) -> Iterator[None]:
        """Carry on here if the process ends. If an update was what ended it, that update then raises its own error."""
        try:
            yield
        except Died as error:
            assert self._process
            self._process.close()
            self._process = None
            message = "The learner's process %s. The run goes on with the same results, but on one core."
            logging.getLogger(__name__).warning(message, str(error).rstrip("."))

    def state(self) -> dict[str, Tensor]:
        """Call `settle` first."""
        return prefixed("newest", self._newest) | {"holds_newest": self._holds_newest}

    def restored(self, state: dict[str, Tensor]) -> None:
        """All of the state is filled in place."""


def _tensors(learner: PPO) -> dict[str, Tensor]:
    # The other process makes its modules from another seed, so it needs what they hold beside their weights too.
    return tensors_of(learner.model) | learner.state()


def save_state(learner: PPO) -> dict[str, NDArray[Any]]:
    """Return views of all that an update depends on or changes."""
    return {name: tensor.numpy() for name, tensor in _tensors(learner).items()}


def load_state(learner: PPO, state: dict[str, NDArray[Any]]) -> None:
    """Copy in what `save_state` gave of another learner."""
    tensors = _tensors(learner)
    for name, tensor in tensors.items():
        tensor.numpy()[...] = state[name]
    learner.restored(tensors)
