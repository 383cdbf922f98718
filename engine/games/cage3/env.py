"""CAGE 3's simulator as an `Env`."""

import numpy as np

from ...errors import InputError, suggest
from ...protocols import Array, Env, Snapshot, TimeStep
from ...red_view import Attacker, RedView
from ...user_code import is_code
from ..user_attacker import UserAttacker
from . import log_columns
from .game import Cage3
from .kernel import summary
from .outside_red import OutsideRed
from .simulator import Simulator
from .terms import ATTACKERS, DRONES, OBSERVATION_SIZE, SLEEP, Cause, Field


class Cage3Env(Env):
    """An agent whose drone red holds does not act, but it is still in the game: it may be retaken.

    Every row gets the team's reward. Only a wipe-out terminates, and it does so for all the rows at once.
    """

    def __init__(self, game: Cage3, num_envs: int, red: str | Attacker, steps: int) -> None:
        """`red` is the built-in attacker's name, the user's `module:attribute`, or any other outside attacker."""
        if isinstance(red, str) and is_code(red):
            red = UserAttacker(red, game)
        if isinstance(red, str) and red not in ATTACKERS:
            hint = suggest(red, ATTACKERS)
            raise InputError(f"red: CAGE 3 has no attacker '{red}'. {hint} Name your own as module:attribute.")
        self._game = game
        self.simulator = Simulator(num_envs, steps, game.retake_bug, heartbeats=game.messages)
        # Compile the kernel, or load it from the cache, now rather than at the first step.
        self.reset(np.zeros(num_envs))
        self.step(np.full(num_envs * DRONES, SLEEP))
        self.costs(self.snapshot())
        if not isinstance(red, str):  # it is not asked about that first episode
            self.simulator.outside = OutsideRed(red, self.simulator.worlds)

    def reset(self, seeds: Array) -> TimeStep:
        return self._time_step(self.simulator.reset(seeds), np.zeros(len(seeds)), np.zeros(len(seeds), np.bool_))

    def step(self, actions: Array) -> TimeStep:
        return self._time_step(*self.simulator.step(np.reshape(actions, (-1, DRONES)), restarts=False))

    def _time_step(self, observations: Array, rewards: Array, ended: Array) -> TimeStep:
        wiped_out = self.simulator.wiped_out()
        return TimeStep(
            observation=observations.reshape(-1, OBSERVATION_SIZE),
            reward=rewards.repeat(DRONES),
            terminated=wiped_out.repeat(DRONES),
            truncated=(ended & ~wiped_out).repeat(DRONES),
            acting=self.simulator.held().ravel(),
            evidence=self.simulator.evidence().reshape(-1, DRONES, len(Field)),
        )

    def snapshot(self) -> Snapshot:
        return (self.simulator.scenes,)

    def hosts(self, snapshot: Snapshot) -> dict[str, Array]:
        """Red has root on a drone that it holds, and a user's access to any other on which it has a shell."""
        columns = np.empty((len(summary.HOST_COLUMNS), len(snapshot[0]), DRONES), np.uint8)
        summary.describe_drones(snapshot[0], columns)
        return dict(zip(summary.HOST_COLUMNS, columns, strict=True))

    def costs(self, snapshot: Snapshot) -> Array:
        costs = np.zeros((len(snapshot[0]), DRONES, len(Cause)), np.int32)
        summary.itemise(snapshot[0], costs)
        return costs

    def events(self, snapshot: Snapshot) -> dict[str, Array]:
        return log_columns.events(snapshot[0])

    def situation(self, snapshot: Snapshot) -> dict[str, Array]:
        return log_columns.situation(snapshot[0])

    def jobs(self, snapshot: Snapshot) -> dict[str, Array]:
        return log_columns.jobs(snapshot[0])

    def red_view(self) -> RedView:
        assert self.simulator.outside
        return self.simulator.outside.view(self.simulator.worlds)

    def describe_host(self, host: int) -> dict[str, str]:
        world, names = self.simulator.worlds[0], self._game.host_names
        shells = (f"{count} from {names[worm]}" for worm, count in enumerate(world["shells"][:, host]) if count)
        jammed = (name for drone, name in enumerate(names) if world["jammed"][host] >> drone & 1)
        words = {"shells": ", ".join(shells) or "none"}
        return words | {"can no longer retake": ", ".join(jammed) or "none"} if self._game.retake_bug else words
