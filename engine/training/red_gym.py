"""Gymnasium environments in which the learner is red, and one of Watchfloor's agents defends."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from ...env_specs import requested_time_limit
from ..agents.loading import load_agent
from ..errors import InputError, speaking_python
from ..games.gym import episode_length, seed_each
from ..games.simulated import SEEDS, warn_of_unknown
from ..protocols import Array, View
from ..red_view import RedView

Info = dict[str, Any]


class _Learner:
    """Stands in the game for the learner, whose actions arrive before the game asks for them."""

    actions: NDArray[np.int64]

    def reset(self, seeds: Array) -> None:
        pass

    def choose(self, view: RedView) -> NDArray[np.int64]:
        return self.actions


class _Duels:
    """A batch of episodes between the learner and a defender, which all start and end together."""

    def __init__(
        self,
        num_envs: int,
        max_steps: int,
        blue: str | os.PathLike[str] = "champion",
        rules: str | None = None,
        scenario: str | os.PathLike[str] | None = None,
        trust: str | Iterable[str] = (),
        render_mode: None = None,
    ) -> None:
        """The defender plays the game that `load_agent` gives it for the same keywords."""
        if render_mode is not None:
            # Stable-Baselines3 first asks for `rgb_array`. If that raises a TypeError, it asks again without it.
            raise TypeError("render_mode: this environment draws nothing. Watch an attacker with `watchfloor play`.")
        if not isinstance(blue, str | os.PathLike):
            raise InputError(f"blue: give the name of an agent, such as champion, not {type(blue).__name__}.")
        trusted = [trust] if isinstance(trust, str) else list(trust)
        network = None if scenario is None else os.fspath(scenario)
        with speaking_python():
            self._blue = load_agent(os.fspath(blue), rules, network, trusted)
        self.game = game = self._blue.game
        self._learner = _Learner()
        self._env = game.make_env_against(self._learner, num_envs, max_steps)
        self.action_names, self.host_names = game.red_action_names, game.host_names
        self.feature_names = tuple(f"{host} {feature}" for feature in game.red_features for host in game.host_names)
        self._views: tuple[View, RedView] | None = None
        self._ended = False

    def _spaces(self) -> tuple[spaces.Box, spaces.Discrete[Any]]:
        """Return the observation space and the action space of one environment."""
        return spaces.Box(0, 1, (len(self.feature_names),), np.float32), spaces.Discrete(len(self.action_names))

    def _under_way(self) -> tuple[View, RedView]:
        if self._views is None:
            raise gymnasium.error.ResetNeeded("No episode has started. Call reset() first.")
        return self._views

    def _start(self, seeds: Array) -> Array:
        """Start an episode in each environment, and return red's observations."""
        self._blue.reset(int(seeds[0]))
        time_step = self._env.reset(seeds)
        self._views = self.game.make_view(time_step, self._blue.needs_past), self._env.red_view()
        self._ended = False
        return self._views[1].observations

    def _play(self, actions: ArrayLike) -> tuple[Array, Array, NDArray[np.bool_]]:
        """Play a step. Return red's observations and rewards, and which of its actions the mask allowed."""
        blues, reds = self._under_way()
        chosen = reds.as_actions(actions)
        self._learner.actions = reds.or_sleep(chosen)
        defence = self._blue.choose(self._blue.advise(blues))
        time_step = self._env.step(defence)
        self._views = blues.after(defence, time_step), self._env.red_view()
        self._ended = bool(time_step.truncated.all())
        return self._views[1].observations, 0.0 - time_step.reward, self._learner.actions == chosen

    def _masks(self) -> NDArray[np.bool_]:
        return self._under_way()[1].action_mask.copy()

    def _release(self) -> None:
        self._blue.close()
        self._env.close()


class RedEnv(_Duels, gymnasium.Env[Array, int]):
    """One environment. Without `max_steps` it leaves the end of an episode to Gymnasium's `TimeLimit`."""

    def __init__(self, max_steps: int | None = None, **settings: Any) -> None:
        super().__init__(1, episode_length(max_steps, None), **settings)
        self.observation_space, self.action_space = self._spaces()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        warn_of_unknown(options)
        return self._start(self.np_random.integers(SEEDS, size=1))[0], {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, Info]:
        if self._ended:
            raise gymnasium.error.ResetNeeded("The episode has ended. Call reset() first.")
        observations, rewards, allowed = self._play((action,))
        return observations[0], rewards.item(), False, self._ended, {"allowed": allowed.item()}

    def action_masks(self) -> NDArray[np.bool_]:
        """Return which actions red knows enough to try. sb3-contrib's MaskablePPO calls this."""
        return np.asarray(self._masks()[0])

    def close(self) -> None:
        self._release()


def make_env(max_steps: int | None = None, **settings: Any) -> RedEnv:
    """Make the environment for `gymnasium.make`, and refuse a time limit that disagrees with `max_steps`."""
    episode_length(max_steps, requested_time_limit(sys._getframe(1)))
    return RedEnv(max_steps, **settings)


class RedVectorEnv(_Duels, VectorEnv[Array, Array, Array]):
    """A batch of environments, in which the defender decides for all at once. It enforces its own time limit."""

    def __init__(
        self, num_envs: int = 1, max_steps: int | None = None, max_episode_steps: int | None = None, **settings: Any
    ) -> None:
        self.max_episode_steps = episode_length(max_steps, max_episode_steps)
        super().__init__(num_envs, self.max_episode_steps, **settings)
        self.metadata = {"render_modes": [], "autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = num_envs
        self.single_observation_space, self.single_action_space = self._spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Array, Info]:
        warn_of_unknown(options, known=("reset_mask",))
        if not np.all((options or {}).get("reset_mask", True)):
            raise InputError("reset_mask: the defender follows the whole batch, so all its environments reset at once.")
        if isinstance(seed, Sequence | np.ndarray):
            return self._start(seed_each(self, np.asarray(seed, object).tolist())), {}
        super().reset(seed=seed)
        return self._start(self.np_random.integers(SEEDS, size=self.num_envs)), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        never = np.zeros(self.num_envs, np.bool_)
        if self._ended:
            return self.reset()[0], np.zeros(self.num_envs), never, never.copy(), {}
        observations, rewards, allowed = self._play(actions)
        info = {"allowed": allowed, "_allowed": ~never}
        return observations, rewards, never, np.full(self.num_envs, self._ended), info

    def action_masks(self) -> NDArray[np.bool_]:
        """Return which actions red knows enough to try, as `[num_envs, actions]`."""
        return self._masks()

    def close_extras(self, **_: Any) -> None:
        self._release()
