"""The reward that a learner is given, before a teacher adds to it."""

from functools import cached_property, lru_cache

import numpy as np

from ..config.spec import RewardSettings
from ..errors import InputError, suggest
from ..protocols import Array, Game
from ..user_code import blaming, import_attribute
from .rollout import Rollout


class _ByName(dict[str, Array]):
    """Arrays by name. A name that is missing is answered with the closest one."""

    def __missing__(self, name: str) -> Array:
        raise KeyError(f"There is no {name!r}. {suggest(name, self)}")


class Step:
    """The step that was just played in each environment, as `reward.function` is shown it.

    It holds the truth, and not only what blue sees. Each array is a copy, and is made when it is first read.
    """

    def __init__(self, rollout: Rollout) -> None:
        self._rollout = rollout
        self.game: Game = rollout.game
        self.number = rollout.played  # an episode's first step is number 1
        self.num_envs = rollout.num_envs

    def _by_agent(self, rows: Array) -> Array:
        return rows.reshape(self.num_envs, -1).copy()

    @cached_property
    def costs(self) -> dict[str, Array]:
        """What the step cost by cause, in points of raw reward, each as `[environments, hosts]`."""
        costs = self._rollout.env.costs(self._rollout.snapshot(self.number)) / self.game.cost_unit
        return _ByName({cause: costs[..., place] for place, cause in enumerate(self.game.causes)})

    @cached_property
    def reward(self) -> Array:
        """The raw reward, as `[environments]`. It is the mean over the agents that were in the game."""
        rewards = self._by_agent(self._rollout.rewards[self.number - 1])
        return np.asarray(rewards.sum(axis=1, where=self.live) / np.maximum(self.live.sum(axis=1), 1))

    @cached_property
    def hosts(self) -> dict[str, Array]:
        """Each host's status after the step, as `[environments, hosts]`, under the names that the log has for it."""
        return self._hosts_after(self.number)

    @cached_property
    def hosts_before(self) -> dict[str, Array]:
        """Each host's status before the step."""
        return self._hosts_after(self.number - 1)

    def _hosts_after(self, steps: int) -> dict[str, Array]:
        # Signed numbers, so that a difference or a negation does not wrap around.
        columns = self._rollout.env.hosts(self._rollout.snapshot(steps))
        return _ByName({name: column.astype(np.int64) for name, column in columns.items()})

    @cached_property
    def actions(self) -> Array:
        """Each agent's action, or the one that it was busy with, as `[environments, agents]`."""
        return self._by_agent(self._rollout.actions[self.number - 1])

    @cached_property
    def acting(self) -> Array:
        """Whether each agent chose its action at this step, as `[environments, agents]`."""
        return self._by_agent(self._rollout.time_steps[self.number - 1].acting)

    @cached_property
    def live(self) -> Array:
        """Whether each agent was still in the game when the step began, as `[environments, agents]`."""
        return ~self._ended_after(self.number - 1)

    @cached_property
    def ended(self) -> Array:
        """Whether each episode is over after this step, as `[environments]`."""
        return np.asarray(self._ended_after(self.number).all(axis=1))

    def _ended_after(self, steps: int) -> Array:
        time_step = self._rollout.time_steps[steps]
        return self._by_agent(time_step.terminated | time_step.truncated)


def _charged_rewards(rollout: Rollout, settings: RewardSettings) -> Array:
    """Return minus those of the latest step's costs for which each row answers."""
    game = rollout.game
    costs = rollout.env.costs(rollout.env.snapshot()).reshape(rollout.num_envs, -1)
    shares = _shares(game, settings.credit, settings.without)
    return np.asarray(costs.astype(np.float32) @ shares, np.float64).ravel() / -game.cost_unit


@lru_cache(maxsize=4)
def _shares(game: Game, credit: str, without: tuple[str, ...]) -> Array:
    """Return which agents answer for each host and cause, as `[hosts * causes, agents]`.

    With their `own` credit, none answers for an undefended host.
    """
    shares = np.ones((game.hosts, len(game.causes), len(game.agents)), np.float32)
    shares[:, np.isin(game.causes, without)] = 0
    if credit == "own":
        assert game.defenders is not None
        shares *= game.defenders[:, None, None] == np.arange(len(game.agents))
    return shares.reshape(-1, len(game.agents))


class Reward:
    """Applies a spec's `[reward]` table: `function`, or `credit` and `without`; then `floor`, `base` and `scale`."""

    def __init__(self, settings: RewardSettings) -> None:
        """This runs the code that the settings name."""
        self._settings = settings
        self._function = import_attribute(settings.function) if settings.function else None
        if settings.function and (isinstance(self._function, type) or not callable(self._function)):
            raise InputError(f"reward.function: {settings.function} must be a function that takes the step.")

    def of_latest_step(self, rollout: Rollout) -> Array:
        """Return each row's reward for the step that was just played."""
        settings = self._settings
        if self._function:
            reward = self._call(Step(rollout))
        elif settings.credit == "own" or settings.without:
            reward = _charged_rewards(rollout, settings)
        else:
            reward = rollout.rewards[rollout.played - 1]
        if settings.floor is not None:
            reward = np.maximum(reward, settings.floor)
        return settings.scale * (rollout.game.normalise(reward) if settings.base == "normalised" else reward)

    def _call(self, step: Step) -> Array:
        """Return what the user's function gives each row. A row that has left its episode gets nothing."""
        assert self._function
        name, live = self._settings.function, step.live.copy()
        envs, agents = live.shape
        with blaming(f"The reward function {name} fails"):
            result = self._function(step)
            given = np.asarray(result)
        if given.dtype.kind not in "biuf":
            raise InputError(f"reward.function: {name} must return an array of numbers, not {type(result).__name__}.")
        if given.shape not in ((envs,), (envs, agents), (envs * agents,)):
            raise InputError(
                f"reward.function: {name} must return a reward for each environment, in the shape [{envs}], or for "
                f"each agent in each, in the shape [{envs}, {agents}]. It returned the shape {list(given.shape)}."
            )
        rewards = np.where(live, given.reshape(envs, -1), 0).astype(np.float64).ravel()
        # Networks learn in 32 bits, where a larger number is infinite.
        if len(wrong := np.flatnonzero(~(abs(rewards) <= np.finfo(np.float32).max))):
            raise InputError(
                f"reward.function: {name} returned {rewards[wrong[0]]} at step {step.number}, for environment "
                f"{wrong[0] // agents}. A reward must be finite."
            )
        return rewards
