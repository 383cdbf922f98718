"""Teachers that are not built in: a trained agent, and a user's own code."""

import importlib
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ..errors import InputError
from ..records import Sighting
from ..sim.game import Game
from ..sim.view import BlueView
from .teacher import Advice, Reason, Teacher


class PolicyTeacher(Teacher):
    """`source` has `advise(view)`, which gives a distribution or an action for each game, or `act(observation)`."""

    def __init__(self, game: Game, name: str, source: Any) -> None:
        super().__init__(game)
        self._name, self._source = name, source

    def reset(self, seed: int) -> None:
        if hasattr(self._source, "reset"):
            self._source.reset(seed)

    def advise(self, view: BlueView) -> Advice:
        games, actions = len(view.observations), len(self.game.actions)
        # A copy, so that the user's code cannot change what the agent sees.
        view = view._replace(observations=view.observations.copy())
        source = self._source
        given = np.asarray(
            source.advise(view) if hasattr(source, "advise") else list(map(source.act, view.observations))
        )
        if given.shape == (games,) and given.dtype.kind in "iu":
            given = given[:, None] == np.arange(actions)
        if given.shape == (games, actions) and given.dtype.kind in "biuf":
            totals = given.sum(axis=1, keepdims=True, dtype=np.float64)
            if (given >= 0).all() and (totals > 0).all() and np.isfinite(totals).all():
                return np.asarray(given / totals, np.float32)
        raise InputError(
            f"The teacher {self._name} must give, for each of {games} game(s), an action from 0 to {actions - 1} "
            f"or {actions} finite weights that are not negative and not all zero."
        )

    def explain(self, action: int, host: Sighting) -> None:
        self._reason = Reason("This teacher gives advice, but no reasons.", done=True)


def _import(name: str) -> tuple[ModuleType, Any]:
    module, _, attribute = name.partition(":")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        imported = importlib.import_module(module)
        return imported, getattr(imported, attribute)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise InputError(f"The teacher {name} cannot be imported: {error}.") from error


def source_of(name: str) -> bytes:
    """The file of the module that `module:attribute` names."""
    file = _import(name)[0].__file__
    return Path(file).read_bytes() if file else b""


def import_teacher(name: str, game: Game) -> Teacher:
    """`module:attribute` names a teacher, or a class or function that makes one, from the `Game` if it takes it."""
    _, source = _import(name)
    if isinstance(source, type) or (callable(source) and not _teaches(source)):
        try:
            source = source(game) if inspect.signature(source).parameters else source()
        except Exception as error:
            raise InputError(
                f"The teacher {name} could not be made from the game: {error!r}. It must be, or return, an object "
                "with advise(view) or act(observation)."
            ) from error
    if not _teaches(source):
        raise InputError(f"The teacher {name} has neither advise(view) nor act(observation). Add one.")
    return source if isinstance(source, Teacher) else PolicyTeacher(game, name, source)


def _teaches(source: object) -> bool:
    return hasattr(source, "advise") or hasattr(source, "act")
