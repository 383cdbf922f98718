"""Red, when an attacker from outside the kernel chooses the moves of its six agents."""

import numpy as np

from ...red_view import Attacker, RedView
from .kernel import outside
from .state import KNOWABLE, Table
from .terms import FIRST_RED_ACTION, HOSTS, RED_AGENTS, RED_FEATURES

# What each red agent has noted, beyond what the rules keep for it. `swept` is a set of subnets.
_NOTES = np.dtype(
    [("step", "i8"), ("last_action", "i8"), ("rng", "u8"), ("random", "f8"), ("swept", "i2"), ("succeeded", "?")],
    align=True,
)


class OutsideRed:
    """Shows the attacker what each free red agent knows, and hands its moves to the kernel."""

    def __init__(self, attacker: Attacker, worlds: Table) -> None:
        self.attacker = attacker
        self._notes = np.zeros(len(worlds) * RED_AGENTS, _NOTES)
        worlds["red_is_outside"] = True
        # Compile its part of the kernel, or load that from the cache, now rather than at the first step.
        nobody = self._free_rows(worlds[:0])
        self._view_of(worlds, nobody)
        outside.start_jobs(worlds, self._notes, nobody, nobody)

    def __setstate__(self, attributes: dict[str, object]) -> None:
        """Copy the notes after unpickling, as the simulator does with its state."""
        vars(self).update(attributes)
        self._notes = self._notes.copy()

    def view(self, worlds: Table) -> RedView:
        """Return a row for each agent that has a session and is not busy, in the episodes that have not ended."""
        return self._view_of(worlds, self._free_rows(worlds))

    def choose(self, worlds: Table) -> None:
        """Ask the attacker for the jobs that start in the next step. It is not asked if no agent is free."""
        if len(rows := self._free_rows(worlds)):
            actions = self.attacker.choose(self._view_of(worlds, rows))
            outside.start_jobs(worlds, self._notes, rows, np.ascontiguousarray(actions, np.int64))

    def latest_actions(self) -> Table:
        """Return the action that each agent was last given, as `[environments, agents]`."""
        return self._notes["last_action"].reshape(-1, RED_AGENTS).copy()

    def _free_rows(self, worlds: Table) -> Table:
        rows = np.empty(len(self._notes), np.int64)
        return rows[: outside.list_free(worlds, self._notes, rows)]

    def _view_of(self, worlds: Table, rows: Table) -> RedView:
        hosts = np.zeros((len(rows), len(RED_FEATURES), HOSTS), np.bool_)
        masks = np.zeros((len(rows), FIRST_RED_ACTION[-1] + HOSTS), np.bool_)
        outside.show(worlds, self._notes, rows, hosts, masks, np.empty(KNOWABLE, np.uint8))
        return RedView(
            features=RED_FEATURES,
            hosts=hosts,
            action_mask=masks,
            step=self._notes["step"][rows],
            last_action=self._notes["last_action"][rows],
            succeeded=self._notes["succeeded"][rows],
            random=self._notes["random"][rows],
            env=rows // RED_AGENTS,
            agent=rows % RED_AGENTS,
            batch_shape=(len(worlds), RED_AGENTS),
        )
