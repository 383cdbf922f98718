"""What every environment for outside learners offers, whatever its game and whether it is Gymnasium's or PettingZoo's.

A subclass plays the game. It passes each choice through `_to_game`, tells `_started` and `_stepped` what came of it,
and hands out `_features` and `_info`. All of these work on rows, as an `Env` does.
"""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError
from ..protocols import Array, Env, Game, TimeStep, View
from . import GameSettings, Scenario
from .events import name_costs
from .features import FeatureExtractor, InputKeywords, require_switches
from .journal import Episode, Journal
from .rendering import draw_step

METADATA = {"render_modes": ["ansi"], "render_fps": 4}
HOW_TO_RENDER = "Pass render_mode='ansi' for text, or watch a game in the console with `watchfloor play`."


class Played(NamedTuple):
    """What an environment plays, as the log of a run needs to know it."""

    settings: GameSettings
    scenario: Scenario | None
    inputs: InputKeywords
    num_envs: int
    # For each agent, the game's action that each of its choices stands for.
    game_actions: tuple[tuple[int, ...], ...] = ()


class Adapter:
    """Gives an environment the features, masks, costs and pictures that its keywords ask for, and a journal."""

    def __init__(
        self,
        played_by: Env,
        game: Game,
        settings: GameSettings,
        scenario: Scenario | None,
        num_envs: int,
        *,
        memory: bool = False,
        evidence: bool = False,
        actions: str = "all",
        costs: bool = False,
        render_mode: str | None = None,
    ) -> None:
        """`played_by` is the batch of `num_envs` environments that the subclass steps. The keywords are the user's."""
        if render_mode not in (None, "ansi"):
            # Stable-Baselines3 first asks for `rgb_array`. If that raises a TypeError, it asks again without it.
            raise TypeError(f"render_mode: there is no mode {render_mode!r}. {HOW_TO_RENDER}")
        require_switches(costs=costs)
        inputs = InputKeywords(memory, evidence, actions).checked(game)
        self.game, self.render_mode = game, render_mode
        self._env, self._played = played_by, Played(settings, scenario, inputs, num_envs)
        self._extractor = FeatureExtractor(game, inputs)
        self.game_actions = self._extractor.actions
        self.action_names: Any = tuple(game.action_names[action] for action in self.game_actions)
        self.feature_names = self._extractor.names[self._extractor.flags :]
        self.host_names = game.host_names
        self.evidence_fields = game.evidence_fields
        self.cost_causes = game.causes
        self._gives_features = memory or evidence
        self._gives_costs = costs
        # If the original numbers each agent's actions apart, those indices stay, and a smaller set only masks some.
        self._own_indices = game.own_actions is not None
        self._translates = len(self.game_actions) < len(game.actions) and not self._own_indices
        self._keeps_views = bool(self._extractor.remembers or (self._extractor.flags and not self._own_indices))
        # Whether any keyword needs the time steps. If none does, a subclass may leave them unmade.
        self._follows = self._keeps_views or self._translates or costs or render_mode is not None
        self._journal: Journal | None = None
        rows = num_envs * len(game.agents)
        # A view counts steps once for all its rows, so rows whose episodes began together share one.
        self._views: list[tuple[Array, View]] = []
        self._inputs = np.zeros((rows, len(self._extractor.names)), np.float32) if self._keeps_views else None
        self._latest_actions = np.zeros(rows, np.int64)
        self._steps = np.zeros(num_envs, np.int64)
        self._has_started = np.zeros(num_envs, np.bool_)

    def _feature_space(self, rows: tuple[int, ...] = ()) -> spaces.Box:
        """Return the space of one row's features, or of an array of rows that has this shape."""
        return spaces.Box(*self.game.feature_bounds, (*rows, len(self.feature_names)), np.float32)

    def _to_game(self, choices: ArrayLike) -> Array:
        """Return the game's action for each choice from this environment's own action space."""
        given, count = np.asarray(choices), len(self.game_actions)
        if not self._translates:
            return given
        if given.dtype.kind not in "iu" or not ((given >= 0) & (given < count)).all():
            raise InputError(f"An action is a whole number from 0 to {count - 1} here, with these `actions`.")
        return np.asarray(self.game_actions[given])

    def _started(self, time_step: TimeStep, envs: NDArray[np.bool_] | None = None) -> None:
        """Follow the start of an episode in every environment, or in the marked ones. `time_step` has all the rows."""
        envs = np.ones_like(self._has_started) if envs is None else envs
        self._has_started = self._has_started | envs
        self._steps = np.where(envs, 0, self._steps)
        if not self._keeps_views or not envs.any():
            return
        fresh = envs.repeat(len(self.game.agents))
        older = [(rows, view, np.flatnonzero(~fresh[rows])) for rows, view in self._views]
        self._views = [(rows[kept], view.only(kept)) for rows, view, kept in older if len(kept)]
        rows = np.flatnonzero(fresh)
        self._views.append((rows, self.game.make_view(time_step.only(rows), keeps_past=False)))
        self._read_views()

    def _stepped(self, actions: Array, time_step: TimeStep) -> None:
        """Follow a step in which each row played one of the game's `actions`."""
        self._latest_actions = np.array(actions)
        self._steps = self._steps + 1
        if len(self._views) == 1:
            [(rows, view)] = self._views
            self._views = [(rows, view.after(actions, time_step))]
        else:
            self._views = [(rows, view.after(actions[rows], time_step.only(rows))) for rows, view in self._views]
        self._read_views()

    def _read_views(self) -> None:
        """Put the inputs in a new array, since the user may still hold the last one."""
        if self._inputs is None:
            return
        if len(self._views[0][0]) == len(self._inputs):
            self._inputs = self._extractor.read(self._views[0][1])
            return
        self._inputs = np.zeros_like(self._inputs)
        for rows, view in self._views:
            self._inputs[rows] = self._extractor.read(view)

    def _features(self) -> NDArray[np.float32]:
        """Return what each row is shown in place of its observation, if features were asked for."""
        assert self._inputs is not None
        return self._extractor.features(self._inputs)

    def _masks(self) -> NDArray[np.bool_]:
        """Return, as `[rows, actions]`, which actions the game allows and, with `useful`, which can help."""
        self._require_started()
        if self._inputs is None:
            return np.ones((len(self._latest_actions), len(self.game_actions)), np.bool_)
        return self._extractor.allowed(self._inputs)

    def _info(self) -> dict[str, Array]:
        """Return what the keywords add to `info`, with an entry for each environment."""
        return {"costs": self._env.costs(self._env.snapshot()) / self.game.cost_unit} if self._gives_costs else {}

    def costs(self, env_index: int = 0) -> dict[str, dict[str, float]]:
        """Return the latest step's costs by host and cause. They are positive, and add up to minus the reward."""
        self._require_started(env_index)
        [costs] = self._env.costs(tuple(part[[env_index]] for part in self._env.snapshot()))
        return name_costs(self.game, costs)

    def _pictures(self) -> tuple[str, ...] | None:
        """Return each environment as text, or warn that there is no render mode."""
        if self.render_mode is None:
            warnings.warn(f"This environment has no render mode. {HOW_TO_RENDER}", stacklevel=3)
            return None
        self._require_started()
        snapshot, actions = self._env.snapshot(), self._latest_actions.reshape(len(self._steps), -1)
        return tuple(
            draw_step(self.game, self._env, tuple(part[[index]] for part in snapshot), step, actions[index])
            for index, step in enumerate(self._steps.tolist())
        )

    def _require_started(self, env_index: int | slice = slice(None)) -> None:
        if not self._has_started[env_index].all():
            raise gymnasium.error.ResetNeeded("No episode has started. Call reset() first.")

    # `watchfloor.record` calls these by name, so that they are reached through wrappers and in other processes.

    def open_journal(self, resets_at_once: bool) -> Played:
        """Start to note each episode's seed and actions. A subclass feeds `_journal` for as long as there is one."""
        if self._journal is not None:
            raise InputError("This environment is being recorded already. Close that recording first.")
        self._journal = Journal(self.game, self._played.num_envs, resets_at_once)
        own = self.game.own_actions
        by_agent = np.tile(self.game_actions, (len(self.game.agents), 1)) if own is None else own
        return self._played._replace(game_actions=tuple(map(tuple, by_agent.tolist())))

    def read_journal(self, env_indices: Sequence[int] = (0,), under_way: bool = False) -> list[Episode | None]:
        """Return the episode that has just ended in each of these environments, or else the one that is `under_way`."""
        assert self._journal is not None
        return self._journal.under_way(env_indices) if under_way else self._journal.ended(env_indices)

    def close_journal(self) -> None:
        self._journal = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy is not being recorded."""
        return vars(self) | {"_journal": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """Copy the views after unpickling. Dask and Ray give read-only arrays, and a view writes to its memory."""
        vars(self).update(attributes)
        self._views = [(rows, view.copy()) for rows, view in self._views]
