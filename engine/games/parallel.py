"""Any game for PettingZoo: one environment, in which each agent has its original's name, observation and actions."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import seeding
from numpy.typing import ArrayLike, NDArray
from pettingzoo import ParallelEnv

from ..errors import InputError
from ..protocols import Array
from . import find_game
from .adapter import METADATA
from .features import require_switches
from .gym import episode_length
from .own_terms import action_counts
from .simulated import SEEDS, THE_ONE, SimulatedEnvs, warn_of_unknown

# The columns of each host's true status that `state()` holds, where the game has them.
STATE_COLUMNS = ("access", "down", "decoys", "absent")

Infos = dict[str, dict[str, Any]]


def _unpadded(array: Array, sizes: list[int]) -> Iterable[Array]:
    """Return each agent's part of an array, cut to that agent's size."""
    rows = array.reshape(len(sizes), -1)
    return rows if rows.size == sum(sizes) else [rows[place, :size] for place, size in enumerate(sizes)]


class CageParallelEnv(SimulatedEnvs, ParallelEnv):  # type: ignore[misc]
    """All agents get the team's reward. An agent that is left out of the actions does nothing."""

    def __init__(self, game: str, max_steps: int | None = None, pad_spaces: bool = False, **settings: Any) -> None:
        require_switches(pad_spaces=pad_spaces)
        steps = find_game(game).usual_steps if max_steps is None else episode_length(max_steps, None, game)
        super().__init__(1, steps, game, **settings)
        self.metadata = METADATA | {"name": self.game.id.replace("-", "_"), "is_parallelizable": True}
        self.possible_agents = list(self.game.agents)
        self.agents: list[str] = []
        self.np_random = seeding.np_random()[0]
        self._places = {name: place for place, name in enumerate(self.possible_agents)}
        self._not_ended = dict.fromkeys(self._places, False)
        self._counts, self._idle = self._own_actions(pad_spaces)
        self.action_spaces = {name: spaces.Discrete(self._counts[place]) for name, place in self._places.items()}
        self.observation_spaces: dict[str, Any] = {
            name: self._feature_space() if self._gives_features else self._simulation.own_space(place, pad_spaces)
            for name, place in self._places.items()
        }
        self._sizes = [space.shape[0] for space in self.observation_spaces.values()]
        self._type = self.observation_spaces[self.possible_agents[0]].dtype
        if self.game.own_actions is not None:
            self.action_names = {name: self.action_names[name][: self._counts[at]] for name, at in self._places.items()}
        size = len(self._places) * self.game.observation_size + self._true_hosts().size
        self.state_space = spaces.Box(0, np.inf, (size,), np.float32)

    def _own_actions(self, padded: bool) -> tuple[list[int], list[int]]:
        """Return how many actions each agent has, and which of them does nothing."""
        game, agents = self.game, len(self.game.agents)
        if game.own_actions is None:
            return [len(self.game_actions)] * agents, [int((self.game_actions == game.idle_action).argmax())] * agents
        counts = action_counts(game)
        return [max(counts)] * agents if padded else counts, game.own_indices[:, game.idle_action].tolist()

    def observation_space(self, agent: str) -> spaces.Space[Array]:
        space: spaces.Space[Array] = self.observation_spaces[agent]
        return space

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict[str, Array], Infos]:
        """Start an episode. It is the one that the game's Gymnasium environment plays from the same seed."""
        warn_of_unknown(options, known=("options",))  # PettingZoo's own test passes that one
        if seed is not None:
            self.np_random = seeding.np_random(seed)[0]
        observations = self._start(self.np_random.integers(SEEDS, size=1), THE_ONE)
        self.agents = list(self.possible_agents)
        return self._by_agent(observations), self._infos()

    def step(
        self, actions: Mapping[str, Any], messages: Mapping[str, ArrayLike] | None = None
    ) -> tuple[dict[str, Array], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Play a step. In a game that has messages, an agent that is left out of them sends zeros or nothing."""
        if not self.agents:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset() first.")
        given = self._in_order("actions", actions, self._idle)
        try:
            choices = list(map(operator.index, given))
        except TypeError:
            raise InputError("actions: each agent's action is one whole number.") from None
        if min(choices) < 0 or any(map(operator.ge, choices, self._counts)):
            for name, choice, count in zip(self.possible_agents, choices, self._counts, strict=True):
                if not 0 <= choice < count:
                    raise InputError(f"There is no action {choice}: those of {name} run from 0 to {count - 1}.")
        observations, rewards, ended = self._play(np.array(choices).reshape(self._shape), self._messages(messages))
        terminated, truncated = self._not_ended.copy(), self._not_ended.copy()
        if ended.item():
            self.agents = []
            terminated, truncated = (dict.fromkeys(self._places, ending.item()) for ending in self._endings(ended))
        shared = dict.fromkeys(self._places, rewards.item())
        return self._by_agent(observations), shared, terminated, truncated, self._infos()

    def _in_order(self, keyword: str, given: Mapping[str, Any], defaults: list[Any]) -> list[Any]:
        """Return each agent's entry, or its default if it has none."""
        if not isinstance(given, Mapping) or not given.keys() <= self._places.keys():
            raise InputError(f"{keyword}: give a dictionary whose keys are among {', '.join(self._places)}.")
        return list(map(given.get, self.possible_agents, defaults))

    def _messages(self, messages: Mapping[str, ArrayLike] | None) -> Array | None:
        if messages is None:
            return None
        sent = self._in_order("messages", messages, [None] * len(self._places))
        shapes = {np.shape(message) for message in sent if message is not None}
        if len(shapes) > 1:
            raise InputError("messages: each has the same number of bits, and these differ.")
        if not shapes and not self._simulation.no_message:
            return None
        unsent = np.full(shapes.pop() if shapes else (), self._simulation.no_message)
        return np.array([[unsent if message is None else message for message in sent]])

    def _by_agent(self, observations: Array) -> dict[str, Array]:
        return dict(zip(self._places, _unpadded(observations.astype(self._type), self._sizes), strict=True))

    def _infos(self) -> Infos:
        """The masks are bytes, which is what `Discrete.sample` takes."""
        masks = _unpadded(self._choice_masks().astype(np.int8), self._counts)
        infos: Infos = {name: {"action_mask": mask} for name, mask in zip(self._places, masks, strict=True)}
        if (acting := self._simulation.acting()) is not None:
            for info, acts in zip(infos.values(), acting[0].tolist(), strict=True):
                info["acting"] = acts
        if self._gives_costs:
            [costs] = self._info()["costs"]
            for info in infos.values():
                info["costs"] = costs
        return infos

    def state(self) -> NDArray[np.float32]:
        """Return all the agents' padded observations, and then `STATE_COLUMNS` for each host.

        It holds the truth, so it is for a central critic and never for a policy.
        """
        self._require_started()
        return np.concatenate([self._simulation.observations().ravel(), self._true_hosts().ravel()], dtype=np.float32)

    def _true_hosts(self) -> Array:
        hosts = self._env.hosts(self._env.snapshot())
        return np.stack([hosts[name][0] for name in STATE_COLUMNS if name in hosts], axis=1)

    def evidence(self, env_index: int = 0) -> dict[str, Any]:
        """Return each agent's raw evidence of the latest step."""
        evidence = super().evidence(env_index)
        return evidence if len(self._places) > 1 else {self.possible_agents[0]: evidence}

    def evidence_counts(self) -> dict[str, NDArray[np.uint8]]:
        """Return each agent's raw evidence of the latest step, as counts in `[hosts, evidence_fields]`."""
        counts = self._evidence_counts().reshape(len(self._places), self.game.hosts, -1)
        return dict(zip(self.possible_agents, counts, strict=True))

    def render(self) -> str | None:
        pictures = self._pictures()
        return pictures[0] if pictures else None
