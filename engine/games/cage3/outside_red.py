"""Red, when an attacker from outside the kernel chooses the worms' moves. The trojan fires as it always does."""

import numpy as np

from ...red_view import RED_SLEEPS, Attacker, RedView
from .kernel.outside import show
from .state import Table
from .terms import DRONES, RED, RED_FEATURES, Move

_ACTIONS = 1 + (len(Move) - 1) * DRONES
# With `rng` first, Numba would take the other kernels' records for subtypes of this one, and warn of that.
_STREAM = np.dtype([("share", "f8"), ("rng", "u8")])


class OutsideRed:
    """Shows the attacker what each worm that holds its drone knows, and hands its moves to the kernel."""

    def __init__(self, attacker: Attacker, worlds: Table) -> None:
        self.attacker = attacker
        worlds["red_is_outside"] = True
        self.view(worlds[:0])  # compile its part of the kernel, or load that, now rather than at the first step

    def view(self, worlds: Table) -> RedView:
        """Return a row for each drone that red holds, in the episodes that have not ended."""
        scenes = worlds["scene"]
        awake = np.where(scenes["over"], 0, scenes["red"])[:, None] >> np.arange(DRONES) & 1
        envs, worms = map(np.ascontiguousarray, np.nonzero(awake))
        hosts, streams = np.zeros((len(envs), len(RED_FEATURES), DRONES), np.bool_), np.zeros(len(envs), _STREAM)
        show(worlds, envs, worms, hosts, streams)
        return RedView(
            features=RED_FEATURES,
            hosts=hosts,
            action_mask=np.ones((len(envs), _ACTIONS), np.bool_),
            step=scenes["step"][envs].astype(np.int64),
            last_action=latest_actions(scenes)[envs, worms],
            succeeded=scenes["won"][envs] >> worms & 1 > 0,
            random=streams["share"].copy(),
            env=envs,
            agent=worms,
            batch_shape=(len(worlds), DRONES),
        )

    def choose(self, worlds: Table) -> None:
        """Ask the attacker for the next step's moves. It is not asked while red holds no drone."""
        scenes, view = worlds["scene"], self.view(worlds)
        actions = np.full((len(worlds), DRONES), RED_SLEEPS)
        envs, worms = view.env.copy(), view.agent.copy()
        if len(view):
            actions[envs, worms] = self.attacker.choose(view)
        scenes["moves"] = (actions + DRONES - 1) // DRONES
        scenes["traffic"]["target"][:, RED : RED + DRONES] = (actions - 1) % DRONES


def latest_actions(scenes: Table) -> Table:
    """Return each worm's latest move among the game's `red_actions`, as `[environments, worms]`."""
    moves = scenes["moves"].astype(np.int64)
    aimed = 1 + (moves - 1) * DRONES + scenes["traffic"]["target"][:, RED : RED + DRONES]
    return np.where(moves == Move.SLEEP, RED_SLEEPS, aimed)
