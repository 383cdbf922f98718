"""The operator as a teacher: a run's overrides where they apply, and elsewhere the agent that was overridden."""

import numpy as np

from ..errors import InputError
from ..recollection import view_at
from ..sim.game import Game
from ..sim.terms import Activity
from ..sim.view import BlueView
from ..store import review
from ..store.reader import RunReader
from .teacher import Advice, Reason, Teacher


class OperatorTeacher(Teacher):
    """An override applies to the same observation and, if it answered an alert, to any that differs only in scans."""

    def __init__(self, game: Game, run: RunReader, otherwise: Teacher) -> None:
        super().__init__(game)
        self._name, self._otherwise, self.remembers = run.header.name, otherwise, otherwise.remembers
        self._labels: dict[bytes, int] = {}
        self.lessons = [(view_at(run, position), action) for position, action in review.overrides(run).items()]
        for view, action in self.lessons:
            [(exact, loose)] = _keys(view)
            self._labels[exact] = action
            if any(loose):
                self._labels[loose] = action
        if not self._labels:
            raise InputError(f"The run {run.name} has no overrides. Make some with o or b in the console.")

    def _label(self, keys: tuple[bytes, bytes]) -> int:
        return self._labels.get(keys[0], self._labels.get(keys[1], -1))

    def advise(self, view: BlueView) -> Advice:
        labels = np.array(list(map(self._label, _keys(view))))
        return np.where(labels[:, None] < 0, self._otherwise.advise(view), self.certain_of(labels))

    def explain(self, action: int, view: BlueView) -> None:
        known = self._label(_keys(view)[0]) >= 0
        text = "The operator chose this in such a state, in {}." if known else "No override in {} covers this state."
        self._reason = Reason(text.format(self._name), done=True)


def _keys(view: BlueView) -> list[tuple[bytes, bytes]]:
    exact = np.hstack([view.activity, view.belief, view.isolated, view.patch]).astype(np.uint8)
    loose = np.hstack([view.activity == Activity.EXPLOIT, view.belief, view.isolated]).astype(np.uint8)
    return [(one.tobytes(), other.tobytes()) for one, other in zip(exact, loose, strict=True)]
