"""A user's own code as the attacker, in any game that has `red_actions`."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..protocols import Array, Game
from ..red_view import RED_SLEEPS, RedView
from ..user_code import blaming, import_attribute
from .sampling import draw_at


class UserAttacker:
    """Plays as the code that `module:attribute` names, and checks what it answers.

    That is a function of red's view, an object with a method `act(view)`, or a class of such objects.
    """

    def __init__(self, name: str, game: Game) -> None:
        self._name, self._game = name, game
        source = import_attribute(name)
        if isinstance(source, type):
            with blaming(f"The attacker {name} could not be made from the game"):
                source = source(game) if inspect.signature(source).parameters else source()
        if not callable(getattr(source, "act", source)):
            raise InputError(f"The attacker {name} is not a function of red's view, and has no method act(view).")
        self._source = source

    def reset(self, seeds: NDArray[Any]) -> None:
        if hasattr(self._source, "reset"):
            # An episode's own seed would tell it the simulator's draws.
            seed = int(np.random.SeedSequence(seeds[:1].tolist()).generate_state(1)[0])
            with blaming(f"The attacker {self._name} fails in reset(seed)"):
                self._source.reset(seed)

    def choose(self, view: RedView) -> NDArray[np.int64]:
        # Its answer is checked and drawn with the originals of these two.
        shown = replace(view, action_mask=view.action_mask.copy(), random=view.random.copy())
        with blaming(f"The attacker {self._name} fails on {self._game.describe()}"):
            answer = np.asarray(getattr(self._source, "act", self._source)(shown))
        if answer.shape == view.action_mask.shape and answer.dtype.kind in "biuf":
            return self._drawn(answer, view)
        try:
            actions = view.as_actions(answer)
        except InputError as error:
            shape = view.action_mask.shape
            raise InputError(f"The attacker {self._name}: {error} It may also give weights of shape {shape}.") from None
        if not (allowed := view.allows(actions)).all():
            row = int(allowed.argmin())
            raise InputError(
                f"The attacker {self._name} chose {self._game.red_action_names[actions[row]]} at step "
                f"{view.step[row] + 1}, in row {row}, and red cannot try that now. Keep to "
                "view.action_mask, or return view.or_sleep(actions) to lose the turn."
            )
        return actions

    def _drawn(self, answer: Array, view: RedView) -> NDArray[np.int64]:
        """Draw an allowed action in each row, in proportion to the weights."""
        if not (answer.min() >= 0 and answer.max() <= np.finfo(np.float32).max):
            raise InputError(f"The attacker {self._name} gave a weight that is negative or not finite.")
        weights = np.multiply(answer, view.action_mask, dtype=np.float32)
        actions = draw_at(weights, view.random)
        if not (weighed := weights[np.arange(len(view)), actions] > 0).all():
            row = int(weighed.argmin())
            raise InputError(
                f"The attacker {self._name} gave no weight to any allowed action at step {view.step[row] + 1}, in row "
                f"{row}. Sleep, which is action {RED_SLEEPS}, is always allowed."
            )
        return actions
