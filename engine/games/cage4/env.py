"""CAGE 4's simulator as an `Env`."""

import numpy as np

from ...errors import InputError
from ...protocols import NOTHING, Array, Env, Snapshot, TimeStep
from ...red_view import Attacker, RedView
from ...user_code import is_code
from ..own_terms import game_masks
from ..status import Access
from ..user_attacker import UserAttacker
from . import log_columns
from .game import Cage4
from .kernel.summary import sum_up
from .outside_red import OutsideRed
from .simulator import Simulator, itemise
from .terms import ATTACKERS, BLUE_AGENTS, DECOYS, OBSERVATION_SIZE, SLOTS, Service


class Cage4Env(Env):
    """Actions are the game's own, of which each agent may play a part. No messages are sent.

    A busy agent submits Sleep whatever its row's action is, so it never pays for a Restore that is ignored.
    """

    def __init__(self, game: Cage4, num_envs: int, red: str | Attacker, steps: int) -> None:
        """`red` is a built-in attacker's name, the user's `module:attribute`, or any other outside attacker."""
        if isinstance(red, str) and is_code(red):
            red = UserAttacker(red, game)
        self._game, self._steps = game, steps
        self.simulator = Simulator(num_envs, red if isinstance(red, str) else ATTACKERS[0], steps)
        self._agents = np.tile(np.arange(BLUE_AGENTS), num_envs)
        self._never = np.zeros(len(self._agents), np.bool_)
        # Compile the kernel, or load it from the cache, now rather than at the first step.
        self.reset(np.zeros(num_envs))
        self.step(np.zeros(len(self._agents), np.int64))
        self.costs(self.snapshot())
        if not isinstance(red, str):  # it is not asked about that first episode
            self.simulator.outside = OutsideRed(red, self.simulator.worlds)

    def reset(self, seeds: Array) -> TimeStep:
        observations = self.simulator.reset(seeds)
        self._mask = game_masks(self._game, self._agents, self.simulator.action_masks().reshape(len(self._agents), -1))
        self._over = False
        return self._time_step(observations, np.zeros(len(seeds)))

    def step(self, actions: Array) -> TimeStep:
        return self.step_as_submitted(np.where(self._latest.acting, actions, self._game.idle_action))

    def step_as_submitted(self, actions: Array) -> TimeStep:
        if self._over:
            return self._latest._replace(reward=np.zeros(len(self._agents)))
        indices = self._game.own_indices[self._agents, actions]
        if indices.min() == NOTHING:
            row = int(indices.argmin())
            agent, action = self._game.agents[self._agents[row]], self._game.action_names[actions[row]]
            raise InputError(f"{agent} may not play {action}. If it is learning, lower its learning rate.")
        observations, rewards, ended = self.simulator.step(indices.reshape(-1, BLUE_AGENTS))
        self._over = bool(ended[0])
        return self._time_step(observations, rewards)

    def _time_step(self, observations: Array, rewards: Array) -> TimeStep:
        sum_up(self.simulator.worlds)
        evidence = self.simulator.evidence()
        self._latest = TimeStep(
            observation=observations.reshape(-1, OBSERVATION_SIZE),
            reward=rewards.repeat(BLUE_AGENTS),
            terminated=self._never,
            truncated=~self._never if self._over else self._never,
            acting=(self.simulator.scenes["blue_jobs"]["steps_left"] == 0).ravel(),
            action_mask=self._mask,
            evidence=evidence.reshape(-1, *evidence.shape[2:]),
        )
        return self._latest

    def snapshot(self) -> Snapshot:
        return (self.simulator.scenes,)

    def hosts(self, snapshot: Snapshot) -> dict[str, Array]:
        """A host is `down` if it has been degraded, so that its user's work can fail."""
        [scenes] = snapshot
        hosts = scenes["hosts"]
        return {
            "activity": hosts["activity"],
            "belief": hosts["belief"],
            "decoys": np.bitwise_count(hosts["services"] & DECOYS),
            "access": np.where(hosts["roots"], Access.PRIVILEGED, hosts["sessions"] > 0).astype(np.uint8),
            "down": (scenes["degraded"][..., None] >> np.arange(SLOTS) & 1).reshape(hosts.shape),
            "absent": (hosts["services"] == 0).view(np.uint8),
        }

    def costs(self, snapshot: Snapshot) -> Array:
        return itemise(snapshot[0])

    def events(self, snapshot: Snapshot) -> dict[str, Array]:
        return log_columns.events(snapshot[0])

    def situation(self, snapshot: Snapshot) -> dict[str, Array]:
        return log_columns.situation(snapshot[0], self._steps)

    def jobs(self, snapshot: Snapshot) -> dict[str, Array]:
        return log_columns.jobs(snapshot[0])

    def red_view(self) -> RedView:
        assert self.simulator.outside
        return self.simulator.outside.view(self.simulator.worlds)

    def describe_host(self, host: int) -> dict[str, str]:
        """Each service is given with its reliability, which is the chance that work on it succeeds."""
        world = self.simulator.worlds[0]
        state, reliability = world["scene"]["hosts"][host], world["systems"][host]["reliability"]

        def listed(services: int) -> str:
            running = (service for service in Service if services >> service & 1)
            return ", ".join(f"{service.name.lower()} {reliability[service]}%" for service in running) or "none"

        return {
            "sessions": f"{state['sessions']} of red's, {state['roots']} of them root",
            "services": listed(int(state["services"]) & ~DECOYS),
            "decoys": listed(int(state["services"]) & DECOYS),
        }
