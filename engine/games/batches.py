"""What the simulators share: the checks on what a batch is given, and the state of a team's environments."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError
from ..protocols import Array


def require_num_envs(num_envs: object) -> None:
    if not isinstance(num_envs, int | np.integer) or num_envs < 1:
        raise InputError(f"The number of environments must be a whole number from 1 up, not {num_envs!r}.")


def with_seeds(num_envs: int, env_indices: ArrayLike | None, seeds: ArrayLike) -> tuple[Array, NDArray[np.uint64]]:
    """Return the environments that are to be reset, which by default are all, and a seed for each."""
    chosen = np.arange(num_envs)
    if env_indices is not None:
        chosen = chosen[np.asarray(env_indices)]
    given = np.array(seeds, np.uint64)
    if given.shape != chosen.shape:
        raise InputError(f"Give {len(chosen)} seeds, one for each environment, not {given.size}.")
    return chosen, given


def team_actions(actions: ArrayLike, shape: tuple[int, int]) -> Array:
    """Return an action for each environment and agent. The kernel checks their range."""
    choices = np.asarray(actions)
    if choices.shape != shape or choices.dtype.kind not in "iu":
        raise InputError(f"Give whole-number actions of shape {shape}, not {choices.dtype} of {choices.shape}.")
    return choices


def require_known(choices: Array, count: int) -> None:
    if len(wrong := choices[(choices < 0) | (choices >= count)]):
        raise InputError(f"There is no action {wrong[0]}: this game's actions run from 0 to {count - 1}.")


class Worlds:
    """A batch of environments, each of which is one record with the fields `max_steps` and `scene`."""

    def __init__(self, title: str, record: np.dtype[np.void], num_envs: int, max_steps: int, limit: int) -> None:
        """An episode of the game with this `title` can have up to `limit` steps."""
        if isinstance(max_steps, bool) or not isinstance(max_steps, int | np.integer) or not 0 < max_steps <= limit:
            raise InputError(f"An episode of {title} has from 1 to {limit:,} steps, not {max_steps!r}.")
        require_num_envs(num_envs)
        self.num_envs = num_envs
        self.worlds: Array = np.zeros(num_envs, record)
        self.worlds["max_steps"] = max_steps

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """Copy the state after unpickling. Dask and Ray give read-only views, and the kernel writes to it."""
        vars(self).update(attributes)
        self.worlds = self.worlds.copy()

    @property
    def scenes(self) -> Array:
        """How each environment stands, and what happened in its latest step. The next step overwrites this."""
        return self.worlds["scene"]
