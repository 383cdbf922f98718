"""The Gymnasium ids. Importing this module registers them.

In these ids `max_steps` is another name for `max_episode_steps`. `gymnasium.make` hands `max_steps` to the environment,
and separately wraps it in a `TimeLimit` of `max_episode_steps` or of the spec's length. If the two differed, the
shorter would silently win. Gymnasium has no hook at which to compare them, so this module reads the arguments of the
call from its stack frame.
"""

import sys
from dataclasses import asdict
from numbers import Integral
from types import FrameType
from typing import Any

from gymnasium.envs.registration import EnvSpec, registry


def _arguments(caller: FrameType) -> dict[str, Any]:
    """Return the arguments of `gymnasium.make` or `gymnasium.make_vec`, or nothing if the caller is neither."""
    if caller.f_globals.get("__name__") == EnvSpec.__module__ and caller.f_code.co_name in ("make", "make_vec"):
        return dict(caller.f_locals)
    return {}


class Spec(EnvSpec):
    """The spec of one of our ids. A `max_steps` in its keywords, or in the call to `make`, overrides its length."""

    @property
    def max_episode_steps(self) -> int | None:
        keywords = self.kwargs | _arguments(sys._getframe(1)).get("kwargs", {})
        max_steps = keywords.get("max_steps")
        return int(max_steps) if isinstance(max_steps, Integral) else self._length

    @max_episode_steps.setter
    def max_episode_steps(self, length: int | None) -> None:
        self._length = length

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EnvSpec) and asdict(self) == asdict(other)


def requested_time_limit(caller: FrameType) -> int | None:
    """Return the length that `gymnasium.make` was given, as `max_episode_steps` or in another environment's spec."""
    arguments = _arguments(caller)
    length: int | None = arguments.get("max_episode_steps")
    spec = arguments.get("id")
    if length is None and isinstance(spec, EnvSpec) and not isinstance(spec, Spec):
        return spec.max_episode_steps
    return length


for _name, _keywords, _steps in (
    ("Cage2-v0", {"rules": "official"}, 100),
    ("Cage2Thesis-v0", {"rules": "thesis"}, 32),
    ("Cage3-v0", {"game": "cage3"}, 500),
    ("Cage4-v0", {"game": "cage4"}, 498),
):
    registry[f"watchfloor/{_name}"] = Spec(
        f"watchfloor/{_name}",
        entry_point="watchfloor.engine.games.gym:make_env",
        vector_entry_point="watchfloor.engine.games.gym:CageVectorEnv",
        max_episode_steps=_steps,
        kwargs=_keywords,
    )

registry["watchfloor/Cage2Red-v0"] = Spec(
    "watchfloor/Cage2Red-v0",
    entry_point="watchfloor.engine.training.red_gym:make_env",
    vector_entry_point="watchfloor.engine.training.red_gym:RedVectorEnv",
    max_episode_steps=100,
)
