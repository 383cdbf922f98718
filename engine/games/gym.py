"""Any game for Gymnasium: a single environment, and a vector environment that the kernel steps in one call."""

import sys
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from ...env_specs import requested_time_limit
from ..errors import InputError
from ..protocols import Array
from . import MAX_STEPS, find_game
from .adapter import METADATA
from .cage2.simulator import check_length
from .simulated import SEEDS, THE_ONE, SimulatedEnvs, simulation_of, warn_of_unknown

# Gymnasium's `max_episode_steps` for an environment with no time limit.
NO_TIME_LIMIT = -1


def episode_length(max_steps: int | None, max_episode_steps: int | None, game: str = "cage2") -> int:
    """Return the length that the two keywords ask for. If neither is given, it is the game's own or the longest."""
    longest = find_game(game).most_steps
    if max_steps is not None:
        check_length("max_steps", max_steps, longest)
    if max_episode_steps is None or max_episode_steps == NO_TIME_LIMIT:
        return max_steps or int(find_game(game).settings.get("steps", MAX_STEPS))
    check_length("max_episode_steps", max_episode_steps, longest)
    if max_steps not in (None, max_episode_steps):
        raise InputError(
            f"max_steps is {max_steps} but max_episode_steps is {max_episode_steps}, and both are the length of an "
            "episode. Give only one, or make them equal. A spec from another environment brings its own."
        )
    return max_episode_steps


def seed_each(envs: VectorEnv[Any, Any, Any], seeds: list[int | None]) -> Array:
    """Return an episode seed for each environment.

    The given seeds also seed the batch's generator, which fills in for each None and serves later resets.
    """
    if len(seeds) != envs.num_envs:
        raise InputError(f"Give one seed, or a list of {envs.num_envs} with one for each environment.")
    given = {index: seed for index, seed in enumerate(seeds) if seed is not None}
    own = {index: seeding.np_random(seed)[0].integers(SEEDS) for index, seed in given.items()}
    if own:
        envs.np_random = np.random.default_rng(list(own.values()))
    episode_seeds = envs.np_random.integers(SEEDS, size=envs.num_envs)
    episode_seeds[list(own)] = list(own.values())
    return episode_seeds


class CageEnv(SimulatedEnvs, gymnasium.Env[Array, Any]):
    """One environment. Without `max_steps`, a game with no length of its own leaves the end to `TimeLimit`."""

    def __init__(self, max_steps: int | None = None, game: str = "cage2", **settings: Any) -> None:
        super().__init__(1, episode_length(max_steps, None, game), game, **settings)
        self.observation_space, self.action_space = self._spaces()
        self.metadata = dict(METADATA)
        self._ended = True

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        warn_of_unknown(options)
        observations = self._start(self.np_random.integers(SEEDS, size=1), THE_ONE)
        self._ended = False
        return observations[0], self._own_info()

    def step(self, action: Any, messages: ArrayLike | None = None) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if self._ended:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset() first.")
        observations, rewards, ended = self._play((action,), None if messages is None else (messages,))
        self._ended = ended.item()
        terminated = self._ended and self._endings(ended)[0].item()
        info = self._own_info() if self._has_info else {}
        return observations[0], rewards.item(), terminated, self._ended and not terminated, info

    def _own_info(self) -> dict[str, Array]:
        return {name: values[0].copy() for name, values in self._info().items()}

    def action_masks(self) -> NDArray[np.bool_]:
        """Return which actions are worth choosing at the next step. sb3-contrib's MaskablePPO calls this."""
        self._require_started()
        return np.array(self._choice_masks()[0])

    def render(self) -> Any:
        pictures = self._pictures()
        return pictures[0] if pictures else None

    def evidence_counts(self) -> NDArray[np.uint8]:
        """Return the raw evidence of the latest step, as counts in `[hosts, evidence_fields]` for each agent."""
        return np.asarray(self._evidence_counts()[0])


def make_env(max_steps: int | None = None, game: str = "cage2", **settings: Any) -> CageEnv:
    """Make the environment for `gymnasium.make`, and refuse a time limit that disagrees with `max_steps`."""
    length = episode_length(max_steps, requested_time_limit(sys._getframe(1)), game)
    return CageEnv(max_steps if simulation_of(game).endless else length, game, **settings)


class CageVectorEnv(SimulatedEnvs, VectorEnv[Array, Array, Array]):
    """A batch of environments that the kernel steps in one call. It enforces its own time limit."""

    def __init__(
        self,
        num_envs: int = 1,
        max_steps: int | None = None,
        max_episode_steps: int | None = None,
        game: str = "cage2",
        **settings: Any,
    ) -> None:
        self.max_episode_steps = episode_length(max_steps, max_episode_steps, game)
        super().__init__(num_envs, self.max_episode_steps, game, **settings)
        self.metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = num_envs
        self.single_observation_space, self.single_action_space = self._spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._all_started = False

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Reset every environment, or those marked in `options["reset_mask"]`.

        Given a list of seeds, each environment plays the episode that a single environment would play from its seed.
        """
        warn_of_unknown(options, known=("reset_mask",))
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, np.bool_)))
        if mask.shape != (self.num_envs,) or mask.dtype != np.bool_:
            raise InputError(f"reset_mask must be an array of {self.num_envs} booleans.")
        if isinstance(seed, Sequence | np.ndarray):
            episode_seeds = seed_each(self, np.asarray(seed, object).tolist())[mask]
        else:
            super().reset(seed=seed)
            episode_seeds = self.np_random.integers(SEEDS, size=mask.sum())
        observations = self._start(episode_seeds, mask)
        self._all_started = bool(self._has_started.all())
        return observations, self._batch_info()

    def step(
        self, actions: Array, messages: ArrayLike | None = None
    ) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Play a step. In a game that has them, `messages` is `[num_envs, agents, bits]`."""
        if not self._all_started:
            raise gymnasium.error.ResetNeeded("Call reset() on all the environments before step().")
        observations, rewards, ended = self._play(actions, messages)
        return observations, rewards, *self._endings(ended), self._batch_info() if self._has_info else {}

    def _batch_info(self) -> dict[str, Array]:
        """Gymnasium has a mask beside each entry, which says in which environments it is present."""
        info = self._info()
        return info | {f"_{name}": ~np.zeros(self.num_envs, np.bool_) for name in info}

    def action_masks(self) -> NDArray[np.bool_]:
        """Return which actions are worth choosing at the next step, with an entry for each environment."""
        self._require_started()
        return self._choice_masks()

    def render(self) -> Any:
        return self._pictures()

    def evidence_counts(self) -> NDArray[np.uint8]:
        """Return the raw evidence of the latest step, as `[hosts, evidence_fields]` for each environment and agent."""
        if not self._all_started:
            raise gymnasium.error.ResetNeeded("Call reset() on all the environments before evidence_counts().")
        return self._evidence_counts()
