"""One batch of episodes as it is played. The learner and the log both read from it."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..games import GameSettings
from ..protocols import NOTHING, Array, Env, Game, Snapshot

AGENT, TEACHER, OPERATOR = range(3)
CHOOSERS = ("agent", "teacher", "operator")

# The arrays with an entry for each step, and those with one more, for the state at the end.
_BY_STEP = (
    "probabilities",
    "masked",
    "proposed",
    "actions",
    "values",
    "familiarity",
    "chosen_by",
    "steered",
    "rewards",
    "shaped_rewards",
)
_BY_STATE = ("observations", "inputs", "advice", "advised", "questions", "subjects", "paths")


class Rollout:
    """Holds everything that was seen, weighed and played, in arrays of `[steps, rows, ...]`.

    Arrays that describe a state have one more step, for the end. If every episode ends early, all are cut to length.
    """

    def __init__(
        self, game: Game, env: Env, settings: GameSettings, seeds: Array, first_episode: int, teacher_weight: float
    ) -> None:
        """Start an episode from each seed."""
        self.game, self.env, self.seeds = game, env, seeds
        self.red, self.steps = settings.red, settings.steps
        self.first_episode, self.teacher_weight = first_episode, teacher_weight
        self.num_envs, self.agents = len(seeds), len(game.agents)
        self.rows = self.num_envs * self.agents
        self.played, self.over = 0, False
        self.other_scenario: str | None = None  # the name of its network, if that is not the run's own
        self.watched = 0  # the environment that the operator sees and steers: the first, until a breakpoint picks one
        self.time_steps = [env.reset(seeds)]
        self.view = game.make_view(self.time_steps[0])
        self.observations = self.states_like(self.view.observations)
        self._record_types = [live.dtype for live in env.snapshot()]
        self._snapshots = tuple(self.states_like(_as_bytes(live)) for live in env.snapshot())
        self._acting, self._terminated, self._ended = np.zeros((3, self.steps + 1, self.rows), np.bool_)
        moves = self.steps, self.rows
        self.probabilities = np.zeros((*moves, len(game.actions)), np.float32)
        self.masked: NDArray[np.float32] | None = None  # the probabilities under guidance's masks, if it has any
        self.proposed, self.actions = np.full((2, *moves), NOTHING, np.int64)
        self.advised = self.states_like(self.actions[0]) + NOTHING
        self.questions = self.states_like(self.actions[0])
        self.subjects = self.states_like(self.actions[0]) + NOTHING  # the host that each question was about
        self.inputs: Array = self.observations  # what a learner is given
        self.values: NDArray[np.float32] | None = None  # if they came with the probabilities
        self.familiarity: NDArray[np.float64] | None = None  # of each step's outcome, if there is an OOD detector
        self.paths: NDArray[np.uint8] | None = None  # `[steps, rows, nodes]`, if a tree plays or advises
        self.chosen_by = np.full(moves, AGENT)
        self.steered = np.zeros(moves, np.bool_)
        self.rewards, self.shaped_rewards = np.zeros((2, *moves))
        self.measured: list[dict[str, str]] = []  # for each state, if the environment is emulated
        self.always_acting = True  # whether every row has acted at every step so far
        self._keep_state()

    @cached_property
    def advice(self) -> NDArray[np.float32]:
        """The teacher's probabilities. They can be part of what the agent sees, so the last state may have some too."""
        return self.states_like(self.probabilities[0])

    def states_like(self, array: Array) -> Array:
        """Return zeros for one such array at each state."""
        return np.zeros((self.steps + 1, *array.shape), array.dtype)

    def play(self, while_busy: Array | None = None) -> None:
        """Play the actions that have been chosen for the next step.

        `while_busy` has what each row that cannot act submits all the same. The game ignores it, but may charge for it.
        """
        step, acting = self.played, self.time_steps[-1].acting
        if np.count_nonzero(acting) < self.rows:
            self.always_acting = False
            under_way = self.game.while_waiting[self.actions[step - 1]] if step else self.game.idle_action
            self.actions[step] = np.where(acting, self.actions[step], under_way)
            self.chosen_by[step, ~acting] = AGENT
        if while_busy is None:
            time_step = self.env.step(self.actions[step])
        else:
            time_step = self.env.step_as_submitted(np.where(acting, self.actions[step], while_busy))
        self.rewards[step] = time_step.reward
        self.time_steps.append(time_step)
        self.view = self.view.after(self.actions[step], time_step)
        self.played += 1
        self._keep_state()
        self.over = self.played == self.steps or int(np.count_nonzero(self._ended[self.played])) == self.rows
        if self.over and self.played < self.steps:
            self._cut_to_length()

    def _keep_state(self) -> None:
        state, time_step = self.played, self.time_steps[-1]
        self.observations[state] = self.view.observations
        self._acting[state] = time_step.acting
        self._terminated[state] = time_step.terminated
        self._ended[state] = time_step.terminated | time_step.truncated
        for kept, live in zip(self._snapshots, self.env.snapshot(), strict=True):
            kept[state] = live.view(kept.dtype)
        if measured := self.env.measured():
            self.measured.append(measured)

    def _cut_to_length(self) -> None:
        self.steps = self.played
        for names, length in ((_BY_STEP, self.steps), (_BY_STATE, self.steps + 1)):
            for name in names:
                if (array := vars(self).get(name)) is not None:
                    setattr(self, name, array[:length])
        self._snapshots = tuple(kept[: self.steps + 1] for kept in self._snapshots)

    def snapshot(self, steps: Array | int | slice, envs: Array | slice = slice(None)) -> Snapshot:
        """Return the true state of these environments after so many steps. Arrays of indices go together in pairs."""
        parts = zip(self._snapshots, self._record_types, strict=True)
        return tuple(kept[steps, envs].view(record_type) for kept, record_type in parts)

    def evidence(self) -> Array | None:
        """Return each row's raw evidence at each state so far, if the game gives any."""
        records = [time_step.evidence for time_step in self.time_steps if time_step.evidence is not None]
        return np.array(records) if records else None

    def acting(self) -> NDArray[np.bool_]:
        """Return whether each row's action counts, at each state so far."""
        return self._acting[: self.played + 1]

    def terminated(self) -> NDArray[np.bool_]:
        """Return whether each row's episode has come to an end of its own, at each state so far."""
        return self._terminated[: self.played + 1]

    def live(self) -> NDArray[np.bool_]:
        """Return whether each row is still in its episode, at each state so far."""
        return ~self._ended[: self.played + 1]

    def rows_of(self, env_index: int) -> slice:
        """Return the rows of one environment's agents."""
        return slice(env_index * self.agents, (env_index + 1) * self.agents)

    def by_env(self, array: Array) -> Array:
        """Return an array of `[steps, rows]` as `[steps, environments, agents]`."""
        return array.reshape(len(array), self.num_envs, self.agents)

    def lengths(self) -> NDArray[np.int64]:
        """Return how many steps each environment has played."""
        return np.asarray(self.by_env(self.live()[: self.played]).any(axis=2).sum(axis=0))

    def team_rewards(self, rewards: Array) -> Array:
        """Return, as `[steps, environments]`, the mean of these rewards over the agents that were in the game."""
        if self.agents == 1 and self.always_acting:
            return rewards[: self.played]
        live = self.by_env(self.live()[: self.played])
        total = (self.by_env(rewards[: self.played]) * live).sum(axis=2)
        return np.asarray(total / np.maximum(live.sum(axis=2), 1))

    def returns(self) -> NDArray[np.float64]:
        """Return each episode's raw return."""
        return np.asarray(self.team_rewards(self.rewards).sum(axis=0))


def _as_bytes(array: Array) -> Array:
    """Return a view in which each record is one item, since NumPy would copy a structured array field by field."""
    return array.view(f"V{array.itemsize}") if array.dtype.names else array
