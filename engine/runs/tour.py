"""The pace of a newcomer's first run: slow where there is something to read, and fast in between."""

import time
from collections.abc import Hashable

from ..config.spec import RunSpec
from ..protocols import Game
from .controller import Controller

# Three episodes are played step by step: the teacher's first, the agent's first on its own, and one of its last.
# In each, a step that brings something new stays on screen longer than one that repeats an earlier step.
NEW_STEP_SECONDS = 4.0
OLD_STEP_SECONDS = 0.5
# Each of the three has room for so many new steps, and so many seconds of the others.
MOST_NEW_STEPS = {"opening": 9, "handover": 3, "finale": 5}
MOST_OLD_SECONDS = 16
# The episodes between them are spread over so long, unless they take longer anyway.
TEACHING_SECONDS = 12
LEARNING_SECONDS = 30


class Tour:
    """Sets the pace of each batch and of each step that is shown, until the operator sets one."""

    def __init__(self, spec: RunSpec, game: Game, controller: Controller) -> None:
        self._spec = spec
        self._controller = controller
        self._handover = spec.planned_handover(game) or 0
        self._handed_over = not self._handover
        self._batch_due = 0.0  # when the batch under way should end
        self._quick = max(1 / OLD_STEP_SECONDS, spec.game.steps / MOST_OLD_SECONDS)
        self._room = 0  # for new steps in the episode on screen
        self._met: set[Hashable] = set()

    def pace_batch(self, done: int, batch: int) -> None:
        """Wait until the last batch has had its time, and set the pace of the next `batch` episodes after `done`."""
        controller = self._controller
        controller.linger(self._batch_due)
        if not controller.status.touring:
            return
        stage = self._stage(done, batch)
        controller.publish(speed=self._quick if stage else None)
        self._room = MOST_NEW_STEPS.get(stage, 0)
        self._met.clear()
        if self._handed_over:
            seconds_each = LEARNING_SECONDS / (self._spec.episodes - self._handover)
        else:
            seconds_each = TEACHING_SECONDS / self._handover
        self._batch_due = time.monotonic() + batch * seconds_each

    def pace_step(self, gist: Hashable) -> None:
        """Set the pace of the step that is about to be shown. Steps with the same `gist` are alike."""
        status = self._controller.status
        if status.touring and status.speed is not None:
            is_new = gist not in self._met and len(self._met) < self._room
            self._met.add(gist)
            self._controller.publish(speed=1 / NEW_STEP_SECONDS if is_new else self._quick)

    def _stage(self, done: int, batch: int) -> str:
        """Return which of the three episodes this batch holds, or else an empty string."""
        if not done:
            return "opening"
        if not self._handed_over and done >= self._handover:
            self._handed_over = True
            return "handover"
        return "finale" if done + batch >= self._spec.episodes else ""
