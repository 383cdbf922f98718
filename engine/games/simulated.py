"""What the Gymnasium and PettingZoo environments share: they play any game's `Simulation` through the `Adapter`."""

import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from ..errors import InputError
from ..protocols import Array
from ..user_code import name_of
from . import GameSettings, find_game, require_own_settings
from .adapter import Adapter
from .cage2.simulation import Cage2Simulation
from .cage3.simulation import Cage3Simulation
from .cage4.simulation import Cage4Simulation
from .features import require_switches
from .own_terms import own_masks
from .simulation import Simulation

SEEDS = 1 << 63
THE_ONE = np.ones(1, np.bool_)
_NONE = np.zeros(0, np.bool_)
# By the name in a game's settings.
SIMULATIONS: dict[str, type[Simulation]] = {
    "cage2": Cage2Simulation,
    "cage3": Cage3Simulation,
    "cage4": Cage4Simulation,
}


def simulation_of(game: str) -> type[Simulation]:
    if (name := find_game(game).settings["name"]) not in SIMULATIONS:
        raise InputError(f"The game '{game}' has no Simulation, so Gymnasium and PettingZoo cannot play it.")
    return SIMULATIONS[name]


def warn_of_unknown(options: dict[str, Any] | None, known: tuple[str, ...] = ()) -> None:
    """Warn of a reset option that has no effect. It is not refused, since wrappers pass their own options down."""
    if unknown := [name for name in options or () if name not in known]:
        warnings.warn(f"This environment has no reset option {unknown[0]!r}, so it changes nothing.", stacklevel=3)


class SimulatedEnvs(Adapter):
    """A batch of environments of the game that `--game` would name.

    Its arrays have an axis for the agents, after that for the environments, only if the game has several agents.
    """

    def __init__(
        self,
        num_envs: int,
        max_steps: int,
        game: str = "cage2",
        rules: str | None = None,
        red: str | Callable[..., Any] | None = None,
        scenario: str | os.PathLike[str] | None = None,
        green: bool | None = None,
        block: bool | None = None,
        retake_bug: bool | None = None,
        messages: bool | None = None,
        **keywords: Any,
    ) -> None:
        switches = {"green": green, "block": block, "retake_bug": retake_bug, "messages": messages}
        require_switches(**switches)
        red = red if isinstance(red, str | None) else name_of(red)
        own: dict[str, Any] = {"rules": rules, "scenario": None if scenario is None else os.fspath(scenario)}
        own |= {name: bool(value) for name, value in switches.items() if value is not None}
        require_own_settings(game, own)
        given = own | {"red": red, "steps": max_steps}
        settings = GameSettings(
            **{**find_game(game).settings, **{name: value for name, value in given.items() if value is not None}}
        )
        network = settings.load_scenario()
        played = settings.on(network)
        self._simulation = simulation_of(game)(played, num_envs, settings.red, max_steps)
        self.simulator = self._simulation.simulator
        super().__init__(self._simulation.env, played, settings, network, num_envs, **keywords)
        agents = len(played.agents)
        self._shape = (num_envs, agents) if agents > 1 else (num_envs,)
        self._agents = np.tile(np.arange(agents), num_envs)
        self._may_restart = True
        self._has_info = bool(self._gives_costs or agents > 1)
        self._all_allowed = np.broadcast_to(True, (*self._shape, len(self.game_actions)))
        self._narrows = len(self.game_actions) < len(played.actions)
        if played.own_actions is not None:
            names = [tuple(played.action_names[action] for action in own) for own in played.own_actions]
            self.action_names = dict(zip(played.agents, names, strict=True))

    def _spaces(self) -> tuple[spaces.Space[Array], spaces.Space[Any]]:
        """Return the observation space and the action space of one environment."""
        own, team = self.game.own_actions, self._shape[1:]
        count = len(self.game_actions) if own is None else own.shape[1]
        observations = self._feature_space(team) if self._gives_features else self._simulation.observation_space()
        return observations, spaces.MultiDiscrete(np.full(team, count)) if team else spaces.Discrete(count)

    def _start(self, seeds: Array, envs: NDArray[np.bool_]) -> Array:
        """Start an episode in each marked environment, and return the observations of all."""
        self._simulation.reset(seeds, envs)
        if self._journal:
            self._journal.start(seeds, np.flatnonzero(envs))
        if self._follows:
            self._started(self._simulation.time_step(self._extractor.reads_evidence), envs)
        else:
            self._has_started = self._has_started | envs
        return self._shown()

    def _play(self, choices: Any, messages: Any) -> tuple[Array, NDArray[np.float64], NDArray[np.bool_]]:
        """Play a step, which may start some new episodes. Return the observations, the rewards and which have ended."""
        simulation = self._simulation
        if messages is not None and self._extractor.reads_evidence and not self.game.evidence_is_by_host:
            raise InputError("messages: evidence=True gives features of the heartbeats, so it cannot go with your own.")
        actions = self._to_game(choices) if self._translates else choices
        rewards, ended = simulation.step(actions) if messages is None else simulation.step_with(actions, messages)
        if not (self._follows or self._journal):
            self._may_restart = True
            return simulation.observations(), rewards, ended
        # Only an episode that has ended starts anew, so most steps need not look.
        starting = simulation.starting() if self._may_restart else _NONE
        self._may_restart = b"\1" in ended.tobytes()  # for a small batch, this is several times faster than `any`
        restarts = starting is not _NONE and starting.any()
        if self._journal:
            self._journal.step(actions, rewards, simulation.red_moves())
            if restarts:
                self._journal.start(simulation.seeds()[starting], np.flatnonzero(starting))
        if self._follows:
            time_step = simulation.time_step(self._extractor.reads_evidence)
            own, rows = self.game.own_actions, np.array(actions).ravel()
            self._stepped(rows if own is None else own[self._agents, rows], time_step)
            if restarts and self._views and self._views[0][1].restarts_rows:
                self._steps = np.where(starting, 0, self._steps)
            elif restarts:
                self._started(time_step, starting)
        return self._shown(), rewards, ended

    def _shown(self) -> Array:
        return self._features().reshape(*self._shape, -1) if self._gives_features else self._simulation.observations()

    def _choice_masks(self) -> NDArray[np.bool_]:
        """Return which choices from the action space are allowed and, with `useful`, can help."""
        allowed = self._simulation.action_masks()
        if allowed is None and self._inputs is None and len(self._shape) > 1:
            return self._all_allowed
        if allowed is None:
            return self._masks().reshape(*self._shape, -1)
        if not self._narrows:
            return allowed
        return allowed & own_masks(self.game, self._agents, self.game_actions, self._masks()).reshape(allowed.shape)

    def _info(self) -> dict[str, Array]:
        """A game of several agents always gives their action masks."""
        info = super()._info()
        if len(self.game.agents) > 1:
            info["action_mask"] = self._choice_masks()
        if (acting := self._simulation.acting()) is not None:
            info["acting"] = acting
        return info

    def _endings(self, ended: NDArray[np.bool_]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Return which of the episodes that have just ended were terminated, and which were truncated."""
        if not np.count_nonzero(ended):
            return ended.copy(), ended
        terminated = ended & self._simulation.terminated()
        return terminated, ended & ~terminated

    def evidence(self, env_index: int = 0) -> dict[str, Any]:
        """Return the raw evidence of the latest step. It is by agent if there are several, and otherwise by host."""
        self._require_started(env_index)
        return self._simulation.evidence(env_index)

    def _evidence_counts(self) -> NDArray[np.uint8]:
        self._require_started()
        return np.asarray(self.simulator.evidence())
