"""The Python side of the kernel: it holds the state of a batch of environments, and checks what it is given."""

from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ... import red_view
from ...errors import InputError, suggest
from ...protocols import NOTHING
from ...user_code import is_code
from ..batches import require_num_envs, with_seeds
from ..status import Access
from ..user_attacker import UserAttacker
from .game import MAX_STEPS, Cage2, Red
from .kernel import batch, observe, records
from .network import lay_out
from .outside_red import OutsideRed
from .state import EPISODE, SIGHT, SimState, Table
from .terms import EVIDENCE_FIELDS, Attacker, Cause
from .view import BlueView


class Simulator:
    """A batch of CAGE 2 environments that the kernel steps in one call. A single environment is a batch of one."""

    def __init__(self, game: Cage2, num_envs: int, red: str | red_view.Attacker, max_steps: int) -> None:
        """`red` is a built-in attacker's name, the user's `module:attribute`, or any other outside attacker."""
        if isinstance(red, str) and is_code(red):
            red = UserAttacker(red, game)
        if isinstance(red, str) and red not in get_args(Red):
            raise InputError(f"red: there is no attacker '{red}'. {suggest(red, get_args(Red))}")
        check_length("max_steps", max_steps)
        require_num_envs(num_envs)
        self.game = game
        self.num_envs = num_envs
        self.state = SimState.empty(num_envs, game.hosts, game.block)
        self.network = lay_out(game, Attacker[red.upper()] if isinstance(red, str) else Attacker.GIVEN, max_steps)
        self.outside = None if isinstance(red, str) else OutsideRed(game, red, num_envs)
        self.verbs = self.network[2]["verb"]

    @classmethod
    def endless(cls, game: Cage2) -> "Simulator":
        """Return a simulator for imagined states. It is given them by `load`, and cuts no episode off."""
        simulator = cls(game, 1, "mixed" if game.has_routes else "meander", MAX_STEPS)
        simulator.network[0]["max_steps"] = np.iinfo(EPISODE["step"]).max
        return simulator

    def load(self, state: SimState) -> None:
        """Play on from these states, however many they are."""
        self.state = state
        self.num_envs = len(state.episodes)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """Copy the arrays after unpickling. Dask and Ray give read-only views, and the kernel writes to its state."""
        vars(self).update(attributes)
        self.state = self.state.copy()
        settings, facts, actions, lists = self.network
        self.network = settings.copy(), facts.copy(), actions.copy(), lists.copy()

    def reset(self, seeds: ArrayLike, env_indices: ArrayLike | None = None) -> None:
        """Start an episode from each seed, in every environment or only in those that `env_indices` selects."""
        chosen, seeds = with_seeds(self.num_envs, env_indices, seeds)
        batch.reset(*self.network, *self.state, chosen, seeds)
        if self.outside:
            self.outside.learn(*self.network[:2], self.state, chosen)
            if len(chosen) == self.num_envs:
                self.outside.attacker.reset(seeds)

    def step(self, actions: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Play one action in each environment. Return the raw rewards, and which episodes have now ended.

        An environment whose episode had already ended ignores its action, and starts its next episode.
        """
        choices = np.asarray(actions)
        if choices.shape != (self.num_envs,) or choices.dtype.kind not in "iu":
            self.require_actions(choices)
        if self.outside:
            self.require_actions(choices)  # before the attacker is asked, since it may be keeping notes
            self.outside.choose(self.state)
        rewards = np.empty(self.num_envs)
        ended = np.empty(self.num_envs, np.bool_)
        if not batch.step(*self.network, *self.state, np.ascontiguousarray(choices, np.int64), rewards, ended):
            self.require_actions(choices)
        if self.outside:
            self.outside.learn(*self.network[:2], self.state)
        return rewards, ended

    def require_actions(self, choices: NDArray[Any]) -> None:
        """Refuse anything but one of the game's actions for each environment."""
        if choices.shape != (self.num_envs,) or choices.dtype.kind not in "iu":
            raise InputError(
                f"Give {self.num_envs} whole-number action(s), not {choices.dtype} of shape {choices.shape}."
            )
        count = len(self.game.actions)
        if len(wrong := choices[(choices < 0) | (choices >= count)]):
            raise InputError(f"There is no action {wrong[0]}: this game's actions run from 0 to {count - 1}.")

    def warm_up(self) -> None:
        """Compile the kernel, or load it from the cache, now rather than at the first step."""
        outside, self.outside = self.outside, None  # an attacker from outside is not asked about this episode
        self.reset(np.zeros(self.num_envs))
        self.step(np.zeros(self.num_envs, np.int64))
        self.outside = outside
        if outside:
            outside.learn(*self.network[:2], self.state)
        self.observe()
        self.evidence()
        self.itemise(*self.state[:3])

    def observe(self) -> NDArray[Any]:
        """Return blue's observations, which are bytes under the official rules and floats under the thesis's."""
        return encode(self.game, self.state.sight)

    def observe_floats(self) -> NDArray[np.float32]:
        """Return blue's observations as floats, under either rule set."""
        observations = np.empty((self.num_envs, self.game.observation_size), np.float32)
        write = observe.thesis_floats if self.game.rules == "thesis" else observe.official_floats
        write(self.state.sight, observations)
        return observations

    def evidence(self) -> NDArray[np.uint8]:
        """Return blue's raw records of the latest step, as counts in `[environments, hosts, fields]`."""
        _, facts, actions, _ = self.network
        evidence = np.zeros((*self.state.hosts.shape, len(EVIDENCE_FIELDS)), np.uint8)
        records.write_evidence(facts, actions, self.state.episodes, self.state.hosts, evidence)
        return evidence

    def force(self, target: ArrayLike, exploit: ArrayLike = NOTHING, detection: ArrayLike = NOTHING) -> None:
        """Fix the outcomes of red's draws from now on. An outcome that the rules do not allow is drawn as usual."""
        episodes = self.state.episodes
        episodes["forced_target"] = target
        episodes["forced_exploit"] = exploit
        episodes["forced_detection"] = detection

    def itemise(self, episodes: Table, hosts: Table, sight: Table) -> NDArray[np.int32]:
        """Return the cost of the step that led to each of these states, in tenths, as `[states, hosts, causes]`."""
        costs = np.zeros((*hosts.shape, len(Cause)), np.int32)
        batch.itemise(*self.network[:3], episodes, hosts, sight, costs)
        return costs


def check_length(keyword: str, steps: object, longest: int = MAX_STEPS) -> None:
    """Refuse an episode length that the kernel cannot play. The error names the `keyword` that gave it."""
    if isinstance(steps, bool) or not isinstance(steps, int | np.integer) or not 1 <= steps <= longest:
        raise InputError(f"{keyword}: give a whole number from 1 to {longest:,}, not {steps!r}.")


def encode(game: Cage2, sight: Table) -> NDArray[Any]:
    """Turn what blue sees of each host into observations."""
    shape = len(sight), game.observation_size
    observations: NDArray[Any]
    if game.rules == "thesis":
        observations = np.empty(shape, np.float32)
        observe.thesis_floats(sight, observations)
    else:
        observations = np.empty(shape, np.int8)
        observe.official_bits(sight, observations)
    return observations


def decode(game: Cage2, observations: NDArray[Any]) -> Table:
    """Turn observations back into what blue sees of each host. This is the inverse of `encode`."""
    view = BlueView.of(game, observations)
    return np.stack([getattr(view, name) for name in SIGHT.names or ()], axis=2).astype(np.uint8).view(SIGHT)[..., 0]


def access(hosts: Table) -> NDArray[np.uint8]:
    """Return red's true `Access` to each host."""
    has_session = hosts["removable_session"] | hosts["hidden_session"]
    return np.where(hosts["privileged"], Access.PRIVILEGED, has_session).astype(np.uint8)
