"""What blue is given at each step, and what it knows so far."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .terms import Array

if TYPE_CHECKING:
    from .game import Game


class TimeStep(NamedTuple):
    """What an environment returns for each row. The caller may keep these arrays, and must not change them."""

    observation: Array
    reward: NDArray[np.float64]
    terminated: NDArray[np.bool_]  # the row's episode has come to an end of its own; it stays set until the next reset
    truncated: NDArray[np.bool_]  # the episode was cut off at its length
    acting: NDArray[np.bool_]  # the row's next action counts: it is neither busy nor out of the game
    action_mask: NDArray[np.bool_] | None = None  # `[rows, actions]`, true where allowed; None allows all
    evidence: Array | None = None  # blue's raw records of this step, as counts in `[rows, hosts, evidence_fields]`

    @classmethod
    def of(
        cls, observation: Array, action_mask: NDArray[np.bool_] | None = None, evidence: Array | None = None
    ) -> Self:
        """Return a time step in which every row acts, nothing has ended and there is no reward."""
        never = np.zeros(len(observation), np.bool_)
        return cls(observation, np.zeros(len(observation)), never, never, ~never, action_mask, evidence)

    def mapped(self, change: Callable[[Array], Array]) -> "TimeStep":
        """Return the time step with this change made to each of its arrays."""
        return TimeStep._make(None if part is None else change(part) for part in self)

    def only(self, rows: slice | Array) -> "TimeStep":
        """Return the time step of some of the rows."""
        return self.mapped(lambda part: part[rows])


class Past(NamedTuple):
    """An episode so far: for each step the moves of all rows, and the observations and evidence that followed them.

    `evidence` is empty if the time steps had none.
    """

    moves: Sequence[Array] = ()
    observations: Sequence[Array] = ()
    evidence: Sequence[Array] = ()


class Graph(NamedTuple):
    """A view as a graph: features as `[rows, hosts, features]`, and the links between hosts as `[links, 2]`."""

    nodes: Array
    links: NDArray[np.intp]


class View:
    """What blue knows so far, for a batch of rows. It is made only from blue's own time steps and moves.

    Agents, teachers and prompts are handed a view and nothing else. This class suits a game in which blue knows just
    its observations; a game whose defender remembers more extends it.
    """

    # The episode's first time step, once it lies in a past that is kept.
    start: TimeStep | None = None
    # Whether `after` sees for itself where a row's next episode starts, so that one view can follow a batch for good.
    restarts_rows = False

    def __init__(self, game: "Game", time_step: TimeStep, step: int = 0, past: Past | None = None) -> None:
        """`step` counts the steps played. The `past` grows with each step if it is made of lists."""
        self.game, self.time_step, self.step, self.past = game, time_step, step, past or Past()
        self.observations, self.evidence = time_step.observation, time_step.evidence

    def __len__(self) -> int:
        return len(self.observations)

    def after(self, actions: Array, time_step: TimeStep) -> Self:
        """Return the view once these actions have been played. This one must not be used afterwards."""
        for kept, latest in zip(self.past, (actions, time_step.observation, time_step.evidence), strict=True):
            if isinstance(kept, list) and latest is not None:
                kept.append(latest.copy())
                kept[-1].flags.writeable = False
        view = type(self)(self.game, time_step, self.step + 1, self.past)
        leaves_start = not self.step and isinstance(self.past.moves, list)
        view.start = self.time_step.mapped(np.copy) if leaves_start else self.start
        return view

    def _mapped(self, change: Callable[[Array], Array], past: Past | None) -> Self:
        view = type(self)(self.game, self.time_step.mapped(change), self.step, past)
        view.start = self.start.mapped(change) if self.start and past else None
        return view

    def only(self, rows: slice | Array) -> Self:
        """Return the view of some of the rows, which are given as a slice or as indices."""
        past = Past(*([step[rows] for step in steps] if steps != () else () for steps in self.past))
        return self._mapped(lambda part: part[rows], past)

    def repeated(self, rows: int, keeps_past: bool = True) -> Self:
        """Return a view of so many copies of the first row, each of which can then go its own way."""
        past = None
        if keeps_past:
            past = Past(*([np.broadcast_to(step[0], (rows, *step.shape[1:])) for step in steps] for steps in self.past))
        return self._mapped(lambda part: part[:1].repeat(rows, axis=0), past)

    def copy(self) -> Self:
        """Return a view that may be changed. The past is shared, and is read-only."""
        return self._mapped(np.copy, self.past)

    def transplanted(self, rows: Array, donors: Array) -> Self:
        """Return an imagined view of these rows, with no past, in which some hosts have another's records and memory.

        `donors` is `[len(rows), hosts]`. An entry is `row * hosts + host` in this view, or NOTHING for no change.
        """
        raise NotImplementedError

    def features(self, memory: bool = False) -> Array:
        """Return what a learner is shown, in the order of `Game.feature_names`."""
        return self.observations

    def evidence_features(self) -> Array:
        """Return what a learner is shown of the evidence, in the order of `Game.evidence_feature_names`.

        By default that is log(1 + count) for each of this step's counts.
        """
        assert self.evidence is not None
        return np.log1p(self.evidence.reshape(len(self), -1), dtype=np.float32)

    def useless(self, evidence: bool = False) -> Array:
        """Return which of the game's `useful` actions cannot help just now, as `[rows, actions]`.

        The answer draws on the raw evidence only if `evidence` is set.
        """
        raise NotImplementedError

    @property
    def agents(self) -> NDArray[np.intp]:
        """Which agent each row is. Only a game with `own_actions` or `parts` is asked."""
        raise NotImplementedError("only a team's view says which agent each row is")

    def part_flags(self, evidence: bool = True, only_useful: bool = False) -> NDArray[np.int64]:
        """Return the flags of each of the game's `parts`, as bits in `[rows, parts]`. An empty part has none.

        With `only_useful`, the flags also rule out the actions that cannot help just now.
        """
        raise NotImplementedError

    def gist(self) -> Array:
        """Return the observations without passing detail. Rows with the same gist call for the same action."""
        return self.observations

    def graph(self) -> Graph:
        """Return each host's part of the observation. By default the observation starts with equal parts."""
        hosts = self.game.hosts
        each = self.observations.shape[1] // hosts
        nodes = self.observations[:, : hosts * each].reshape(len(self), hosts, each)
        return Graph(nodes, np.array(self.game.topology.links, np.intp).reshape(-1, 2))

    def log_lines(self, row: int, steps: int = 8) -> dict[str, list[str]]:
        """Put each host's records of the latest `steps` steps into words, oldest first. Quiet hosts are left out."""
        recent = self.past.evidence[-steps:] or ([] if self.evidence is None else [self.evidence])
        lines: dict[str, list[str]] = {}
        for step, evidence in enumerate(recent, self.step - len(recent) + 1):
            for name, records in self.game.evidence_lines(evidence[row]).items():
                lines.setdefault(name, []).extend(f"step {step}: {record}" for record in records)
        return lines
