"""CAGE 2 for Gymnasium: a single environment, and a vector environment that the kernel steps in one call."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from ...env_specs import requested_time_limit
from ...spaces import Bits
from ..errors import InputError
from .cage2 import evidence
from .cage2.game import MAX_STEPS, Cage2
from .cage2.scenarios import load_scenario
from .cage2.simulator import Simulator, check_length
from .events import name_costs

SEEDS = 1 << 63
# Gymnasium's `max_episode_steps` for an environment with no time limit.
NO_TIME_LIMIT = -1
NO_RENDERING = "Watchfloor's environments take no render_mode and draw nothing. Watch a game with `watchfloor play`."

Array = NDArray[Any]


def _episode_length(max_steps: int | None, max_episode_steps: int | None) -> int:
    """Return the length that the two keywords ask for, or the longest possible if neither is given."""
    if max_steps is not None:
        check_length("max_steps", max_steps)
    if max_episode_steps is None or max_episode_steps == NO_TIME_LIMIT:
        return max_steps or MAX_STEPS
    check_length("max_episode_steps", max_episode_steps)
    if max_steps not in (None, max_episode_steps):
        raise InputError(
            f"max_steps is {max_steps} but max_episode_steps is {max_episode_steps}, and both are the length of an "
            "episode. Give only one, or make them equal. A spec from another environment brings its own."
        )
    return max_episode_steps


class _SimulatedEnvs:
    """The simulator, spaces and extra methods that the single and the vector environment share."""

    def __init__(
        self,
        num_envs: int,
        max_steps: int,
        rules: str,
        red: str = "b_line",
        scenario: str | os.PathLike[str] = "cage2",
        green: bool | None = None,
        block: bool = False,
        render_mode: None = None,
    ) -> None:
        if render_mode is not None:
            # Stable-Baselines3 first asks for a render mode. If that raises a TypeError, it asks again without one.
            raise TypeError(NO_RENDERING)
        for keyword, value in (("green", green), ("block", block)):
            if value not in (True, False, None):
                raise InputError(f"{keyword}: give True or False, not {value!r}.")
        game = Cage2(load_scenario(os.fspath(scenario)), rules, bool(block), green)
        self.simulator = Simulator(game, num_envs, red, max_steps)
        self.action_names = game.action_names
        self.host_names = game.scenario.host_names
        self.evidence_fields = game.evidence_fields
        self._started = np.zeros(num_envs, np.bool_)

    def _spaces(self) -> tuple[spaces.Space[Array], spaces.Space[Any]]:
        """Return the observation space and the action space of one environment."""
        game = self.simulator.game
        shape = (game.observation_size,)
        observations = spaces.Box(0, 1, shape, np.float32) if game.rules == "thesis" else Bits(shape)
        return observations, spaces.Discrete(len(game.actions))

    def render(self) -> None:
        warnings.warn(NO_RENDERING, stacklevel=2)

    def evidence(self, env_index: int = 0) -> dict[str, evidence.HostEvidence]:
        """Return the raw evidence that the latest step left on each host."""
        self._check_started(env_index)
        return evidence.gather(self.simulator.game, self.simulator.state, env_index)

    def costs(self, env_index: int = 0) -> dict[str, dict[str, float]]:
        """Return the latest step's costs by host and cause. They are positive, and add up to minus the reward."""
        self._check_started(env_index)
        state = self.simulator.state.take(np.array([env_index]))
        [costs] = self.simulator.itemise(state.episodes, state.hosts, state.sight)
        return name_costs(self.simulator.game, costs)

    def _check_started(self, env_index: int) -> None:
        if not self._started[env_index]:
            raise gymnasium.error.ResetNeeded("No episode has started. Call reset() first.")


def _warn_of_unknown(options: dict[str, Any] | None, known: tuple[str, ...] = ()) -> None:
    """Warn of a reset option that has no effect. It is not refused, since wrappers pass their own options down."""
    if unknown := [name for name in options or () if name not in known]:
        warnings.warn(f"This environment has no reset option {unknown[0]!r}, so it changes nothing.", stacklevel=3)


class CageEnv(_SimulatedEnvs, gymnasium.Env[Array, int]):
    """One environment. Without `max_steps` it leaves the end of an episode to Gymnasium's `TimeLimit`."""

    def __init__(self, max_steps: int | None = None, **settings: Any) -> None:
        super().__init__(1, _episode_length(max_steps, None), **settings)
        self.observation_space, self.action_space = self._spaces()
        self._ended = True

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        _warn_of_unknown(options)
        self.simulator.reset([self.np_random.integers(SEEDS)])
        self._started = np.ones(1, np.bool_)
        self._ended = False
        return self.simulator.observe_floats()[0], {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if self._ended:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset() first.")
        rewards, ended = self.simulator.step((action,))
        self._ended = ended.item()
        return self.simulator.observe_floats()[0], rewards.item(), False, self._ended, {}

    def evidence_counts(self) -> NDArray[np.uint8]:
        """Return the raw evidence of the latest step, as counts in `[hosts, evidence_fields]`."""
        self._check_started(0)
        return np.asarray(self.simulator.evidence()[0])


def make_env(max_steps: int | None = None, **settings: Any) -> CageEnv:
    """Make the environment for `gymnasium.make`, and refuse a time limit that disagrees with `max_steps`."""
    _episode_length(max_steps, requested_time_limit(sys._getframe(1)))
    return CageEnv(max_steps, **settings)


class CageVectorEnv(_SimulatedEnvs, VectorEnv[Array, Array, Array]):
    """A batch of environments that the kernel steps in one call. It enforces its own time limit."""

    def __init__(
        self, num_envs: int = 1, max_steps: int | None = None, max_episode_steps: int | None = None, **settings: Any
    ) -> None:
        self.max_episode_steps = _episode_length(max_steps, max_episode_steps)
        super().__init__(num_envs, self.max_episode_steps, **settings)
        self.metadata = {"render_modes": [], "autoreset_mode": AutoresetMode.NEXT_STEP}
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
        _warn_of_unknown(options, known=("reset_mask",))
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, np.bool_)))
        if mask.shape != (self.num_envs,) or mask.dtype != np.bool_:
            raise InputError(f"reset_mask must be an array of {self.num_envs} booleans.")
        if isinstance(seed, Sequence | np.ndarray):
            episode_seeds = self._seed_each(np.asarray(seed, object).tolist())[mask]
        else:
            super().reset(seed=seed)
            episode_seeds = self.np_random.integers(SEEDS, size=mask.sum())
        self.simulator.reset(episode_seeds, mask)
        self._started = self._started | mask
        self._all_started = bool(self._started.all())
        return self.simulator.observe_floats(), {}

    def _seed_each(self, seeds: list[int | None]) -> Array:
        """Return an episode seed for each environment.

        The given seeds also seed this batch's generator, which fills in for each None and serves later resets.
        """
        if len(seeds) != self.num_envs:
            raise InputError(f"Give one seed, or a list of {self.num_envs} with one for each environment.")
        given = {index: seed for index, seed in enumerate(seeds) if seed is not None}
        own = {index: seeding.np_random(seed)[0].integers(SEEDS) for index, seed in given.items()}
        if own:
            self.np_random = np.random.default_rng(list(own.values()))
        episode_seeds = self.np_random.integers(SEEDS, size=self.num_envs)
        episode_seeds[list(own)] = list(own.values())
        return episode_seeds

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        if not self._all_started:
            raise gymnasium.error.ResetNeeded("Call reset() on all the environments before step().")
        rewards, ended = self.simulator.step(actions)
        return self.simulator.observe_floats(), rewards, np.zeros(self.num_envs, np.bool_), ended, {}

    def evidence_counts(self) -> NDArray[np.uint8]:
        """Return the raw evidence of the latest step, as counts in `[num_envs, hosts, evidence_fields]`."""
        if not self._all_started:
            raise gymnasium.error.ResetNeeded("Call reset() on all the environments before evidence_counts().")
        return self.simulator.evidence()
