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
from ..protocols import TimeStep
from . import GameSettings
from .adapter import METADATA, Adapter
from .cage2.env import Cage2Env
from .cage2.evidence import HostEvidence, gather
from .cage2.game import MAX_STEPS, Cage2, Rules
from .cage2.scenarios import load_scenario
from .cage2.simulator import check_length
from .features import require_switches

SEEDS = 1 << 63
# Gymnasium's `max_episode_steps` for an environment with no time limit.
NO_TIME_LIMIT = -1
_THE_ONE = np.ones(1, np.bool_)

Array = NDArray[Any]


def episode_length(max_steps: int | None, max_episode_steps: int | None) -> int:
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


class _SimulatedEnvs(Adapter):
    """The simulator, spaces and extra methods that the single and the vector environment share."""

    def __init__(
        self,
        num_envs: int,
        max_steps: int,
        rules: Rules,
        red: str = "b_line",
        scenario: str | os.PathLike[str] = "cage2",
        green: bool | None = None,
        block: bool = False,
        **keywords: Any,
    ) -> None:
        require_switches(green=green, block=block)
        settings = GameSettings("cage2", red, max_steps, rules, os.fspath(scenario), green, bool(block))
        network = load_scenario(settings.scenario)
        game = Cage2(network, rules, settings.block, green)
        env = Cage2Env(game, num_envs, red, max_steps)
        self.simulator = env.simulator
        super().__init__(env, game, settings, network, num_envs, **keywords)

    def _spaces(self) -> tuple[spaces.Space[Array], spaces.Space[Any]]:
        """Return the observation space and the action space of one environment."""
        game, actions = self.simulator.game, spaces.Discrete(len(self.game_actions))
        if self._gives_features:
            return self._feature_space(), actions
        shape = (game.observation_size,)
        return spaces.Box(0, 1, shape, np.float32) if game.rules == "thesis" else Bits(shape), actions

    def _time_step(self) -> TimeStep:
        """Return the part of a time step that a view reads."""
        evidence = self.simulator.evidence() if self._extractor.reads_evidence else None
        return TimeStep.of(self.simulator.observe(), evidence=evidence)

    def _start(self, seeds: Array, envs: NDArray[np.bool_]) -> Array:
        """Start an episode in each marked environment, and return the observations of all."""
        self.simulator.reset(seeds, envs)
        if self._journal:
            self._journal.start(seeds, np.flatnonzero(envs))
        if not self._follows:
            self._has_started = self._has_started | envs
            return self.simulator.observe_floats()
        time_step = self._time_step()
        self._started(time_step, envs)
        return self._features(time_step)

    def _follow(self, actions: Array) -> Array:
        """Follow a step, in which the kernel may have started some new episodes, and return the observations."""
        time_step, restarted = self._time_step(), self.simulator.state.episodes["step"] == 0
        self._stepped(actions, time_step)
        if restarted.any():
            self._started(time_step, restarted)
        return self._features(time_step)

    def evidence(self, env_index: int = 0) -> dict[str, HostEvidence]:
        """Return the raw evidence that the latest step left on each host."""
        self._require_started(env_index)
        return gather(self.simulator.game, self.simulator.state, env_index)


def warn_of_unknown(options: dict[str, Any] | None, known: tuple[str, ...] = ()) -> None:
    """Warn of a reset option that has no effect. It is not refused, since wrappers pass their own options down."""
    if unknown := [name for name in options or () if name not in known]:
        warnings.warn(f"This environment has no reset option {unknown[0]!r}, so it changes nothing.", stacklevel=3)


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


class CageEnv(_SimulatedEnvs, gymnasium.Env[Array, int]):
    """One environment. Without `max_steps` it leaves the end of an episode to Gymnasium's `TimeLimit`."""

    def __init__(self, max_steps: int | None = None, **settings: Any) -> None:
        super().__init__(1, episode_length(max_steps, None), **settings)
        self.observation_space, self.action_space = self._spaces()
        self.metadata = dict(METADATA)
        self._ended = True

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        warn_of_unknown(options)
        observations = self._start(self.np_random.integers(SEEDS, size=1), _THE_ONE)
        self._ended = False
        return observations[0], self._own_info()

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if self._ended:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset() first.")
        actions = self._to_game((action,)) if self._follows else (action,)
        rewards, ended = self.simulator.step(actions)
        reward, self._ended = rewards.item(), ended.item()
        if self._journal:
            self._journal.step(int(actions[0]), reward)
        if self._follows:
            return self._follow(np.asarray(actions))[0], reward, False, self._ended, self._own_info()
        return self.simulator.observe_floats()[0], reward, False, self._ended, {}

    def _own_info(self) -> dict[str, Array]:
        return {name: values[0] for name, values in self._info().items()}

    def action_masks(self) -> NDArray[np.bool_]:
        """Return which actions are worth choosing at the next step. sb3-contrib's MaskablePPO calls this."""
        return np.asarray(self._masks()[0])

    def render(self) -> Any:
        pictures = self._pictures()
        return pictures[0] if pictures else None

    def evidence_counts(self) -> NDArray[np.uint8]:
        """Return the raw evidence of the latest step, as counts in `[hosts, evidence_fields]`."""
        self._require_started()
        return np.asarray(self.simulator.evidence()[0])


def make_env(max_steps: int | None = None, **settings: Any) -> CageEnv:
    """Make the environment for `gymnasium.make`, and refuse a time limit that disagrees with `max_steps`."""
    episode_length(max_steps, requested_time_limit(sys._getframe(1)))
    return CageEnv(max_steps, **settings)


class CageVectorEnv(_SimulatedEnvs, VectorEnv[Array, Array, Array]):
    """A batch of environments that the kernel steps in one call. It enforces its own time limit."""

    def __init__(
        self, num_envs: int = 1, max_steps: int | None = None, max_episode_steps: int | None = None, **settings: Any
    ) -> None:
        self.max_episode_steps = episode_length(max_steps, max_episode_steps)
        super().__init__(num_envs, self.max_episode_steps, **settings)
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

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        if not self._all_started:
            raise gymnasium.error.ResetNeeded("Call reset() on all the environments before step().")
        if self._follows:
            actions = self._to_game(actions)
        rewards, ended = self.simulator.step(actions)
        if self._journal:
            self._journal.step(np.array(actions), rewards.copy())
            episodes = self.simulator.state.episodes
            if len(restarted := np.flatnonzero(episodes["step"] == 0)):
                self._journal.start(episodes["seed"][restarted], restarted)
        never = np.zeros(self.num_envs, np.bool_)
        if self._follows:
            return self._follow(actions), rewards, never, ended, self._batch_info()
        return self.simulator.observe_floats(), rewards, never, ended, {}

    def _batch_info(self) -> dict[str, Array]:
        """Gymnasium has a mask beside each entry, which says in which environments it is present."""
        info = self._info()
        return info | {f"_{name}": np.ones(self.num_envs, np.bool_) for name in info}

    def action_masks(self) -> NDArray[np.bool_]:
        """Return which actions are worth choosing at the next step, as `[num_envs, actions]`."""
        return self._masks()

    def render(self) -> Any:
        return self._pictures()

    def evidence_counts(self) -> NDArray[np.uint8]:
        """Return the raw evidence of the latest step, as counts in `[num_envs, hosts, evidence_fields]`."""
        if not self._all_started:
            raise gymnasium.error.ResetNeeded("Call reset() on all the environments before evidence_counts().")
        return self.simulator.evidence()
