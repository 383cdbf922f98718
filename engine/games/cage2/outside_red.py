"""Red, when an attacker from outside the kernel chooses its moves."""

import numpy as np

from ...red_view import RED_SLEEPS, Attacker, RedView
from .game import Cage2
from .kernel import red_notes
from .state import SimState, Table
from .terms import Move

_STREAM = np.dtype([("rng", "u8"), ("drawn", "f8")])


class OutsideRed:
    """Keeps what red knows in a batch of environments, shows it to the attacker, and hands its moves to the kernel."""

    def __init__(self, game: Cage2, attacker: Attacker, num_envs: int) -> None:
        self.attacker, self._features = attacker, game.red_features
        self._moves = np.array([Move[action.kind.upper()] for action in game.red_actions], np.uint8)
        self._targets = np.array([max(action.host, 0) for action in game.red_actions], np.uint16)
        self._subnets = self._targets[self._moves == Move.SWEEP]
        self._notes = np.zeros((num_envs, len(game.red_features), game.hosts), np.bool_)
        self._masks = np.zeros((num_envs, len(game.red_actions)), np.bool_)
        self._streams = np.zeros(num_envs, _STREAM)
        self._actions = np.zeros(num_envs, np.int64)
        self._all = np.arange(num_envs)

    def __setstate__(self, attributes: dict[str, object]) -> None:
        """Copy the arrays after unpickling, as the simulator does."""
        vars(self).update({name: np.copy(a) if isinstance(a, np.ndarray) else a for name, a in attributes.items()})

    def view(self, state: SimState) -> RedView:
        step = state.episodes["step"].astype(np.int64)
        return RedView(
            features=self._features,
            hosts=self._notes.copy(),
            action_mask=self._masks.copy(),
            step=step,
            last_action=np.where(step == 0, RED_SLEEPS, self._actions),
            succeeded=state.episodes["success"].copy(),
            random=self._streams["drawn"].copy(),
            env=self._all.copy(),
            agent=np.zeros(len(step), np.int64),
            batch_shape=(len(step), 1),
        )

    def choose(self, state: SimState) -> None:
        """Ask the attacker for the moves that the kernel will play in the next step."""
        self._actions = self.attacker.choose(self.view(state))
        state.episodes["given_move"] = self._moves[self._actions]
        state.episodes["given_target"] = self._targets[self._actions]

    def latest_actions(self) -> Table:
        return self._actions.copy()

    def learn(self, settings: Table, facts: Table, state: SimState, env_indices: Table | None = None) -> None:
        """Take in a step of every environment, or a reset of the given ones."""
        chosen = self._all if env_indices is None else env_indices
        kept = self._notes, self._masks, self._streams
        red_notes.update(settings, facts, self._subnets, state.episodes, state.hosts, *kept, chosen)
