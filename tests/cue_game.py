"""A game that only a defender with a memory can win. Importing this module registers it as `cue`.

At the start, and only then, the observation shows which of two hosts red is on. Some steps later an alarm rings, and
the defender must Remove on that host, or lose a point. The episode ends there, so most end early. Restore does nothing
but keep the defender busy for a further step.
"""

import numpy as np

from watchfloor.engine.games import GAMES, Registration
from watchfloor.engine.protocols import Action, Env, Game, TimeStep, Topology

STEPS = 6
FIRST_REMOVE, RESTORE = 1, 3


class CueEnv(Env):
    def reset(self, seeds):
        self._host, self._alarm = (seeds % 2).astype(int), 2 + seeds // 2 % 3
        self._step = 0
        self._over, self._busy, self._lost = np.zeros((3, len(seeds)), bool)
        return self._time_step()

    def step(self, actions):
        acting = ~self._over & ~self._busy
        answers = acting & (self._step >= self._alarm)
        self._lost = answers & (actions != FIRST_REMOVE + self._host)
        self._over = self._over | answers
        self._busy = acting & ~answers & (actions == RESTORE)
        self._step += 1
        return self._time_step()

    def _time_step(self):
        cue = (self._host[:, None] == np.arange(2)) & (self._step == 0)
        observation = np.column_stack([cue, self._step >= self._alarm]).astype(np.float32)
        never = np.zeros_like(self._over)
        return TimeStep(observation, -1.0 * self._lost, self._over, never, ~self._over & ~self._busy)

    def snapshot(self):
        return (self._lost[:, None] & (self._host[:, None] == np.arange(2)),)

    def hosts(self, snapshot):
        return {"access": snapshot[0].astype(np.uint8)}

    def costs(self, snapshot):
        return 10 * snapshot[0][..., None].astype(np.int64)


class CueRules:
    """Restores until the alarm rings, and then removes on the host of the first observation."""

    remembers, max_envs = True, 4096

    def __init__(self, game):
        self._game = game

    def advise(self, view):
        host = (view.start or view.time_step).observation[:, 1].astype(int)
        return self._game.certain_of(np.where(view.observations[:, 2], FIRST_REMOVE + host, RESTORE))


class Cue(Game):
    id = "cue-v0"
    host_names = ("Left", "Right")
    actions = (Action("Sleep"), Action("Remove", 0), Action("Remove", 1), Action("Restore", 0, duration=2))
    observation_size = 3
    topology = Topology({"Office": [0, 1]})
    attackers = ("lurker",)
    causes = ("missed",)
    evaluation_cells = (("lurker", STEPS),)

    def make_env(self, num_envs, red, steps):
        return CueEnv()

    @property
    def teachers(self):
        return {"rules": lambda: CueRules(self)}


GAMES["cue"] = Registration(lambda settings, scenario: Cue(), {"name": "cue", "red": "lurker", "steps": STEPS})
