"""The one type for whatever turns blue's view into action probabilities, whether it then plays or only advises."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError
from ..games.given_evidence import Evidence, as_counts, missing_evidence
from ..games.sampling import draw
from ..protocols import Array, Game, TimeStep, View
from ..store.records import LLMCall, Outline, Reason, misread

if TYPE_CHECKING:
    from .ood import OODDetector

# A distribution over the game's actions for each row.
Probabilities = NDArray[np.float32]


class Assessment(NamedTuple):
    """All that an agent has to say of a view, with an entry for each row."""

    probabilities: Probabilities
    values: NDArray[np.float32] | None = None  # if it has a critic
    questions: NDArray[np.int64] | None = None  # if it is a language model: the call behind each row's answer
    paths: NDArray[np.uint8] | None = None  # if it is a tree: how each of its nodes fared
    subjects: NDArray[np.int64] | None = None  # the host that each row's question was about, if it was about one


class Agent(ABC):
    """A player. As a run's agent its choice is played, and as a run's teacher its assessment is the advice.

    A subclass gives `assess`. It plays its likeliest action, unless it `explores`; then it draws one.
    """

    explores = False
    # Whether its answer depends on how an observation came about, so that it cannot be asked about an imagined one.
    remembers = False
    # Whether it judges each host by what blue remembers of that host alone, so that hosts' memories can be exchanged.
    judges_each_host = False
    # Whether it reads the view's past, which takes memory to keep.
    needs_past = True
    # Whether it reads the raw evidence, as well as the observations.
    reads_evidence = False
    # The most environments that it cares to follow side by side.
    max_envs = 4096
    # Whether it takes milliseconds or more for each row, and so is too slow to play on in the planner's futures.
    deliberates = False
    # The name and the SHA-256 of its language model, if it has one, and the hash that format 2 had for that model.
    llm_identity: tuple[str, str] | None = None
    former_sha256: str | None = None
    # If it is a tree: the depth and text of each node, and the OOD detector that it asks.
    outline: Outline = ()
    detector: OODDetector | None = None
    # Views of one row, each with its right action. A learner is taught these even if its own play never meets them.
    lessons: Sequence[tuple[View, int]] = ()
    # Makes this agent again. A model's process and a compiled tree cannot be pickled, so this is sent instead.
    remake: Callable[[], Agent] | None = None

    def __init__(self, game: Game) -> None:
        self.game = game
        self.calls: list[LLMCall] = []  # those to a language model that no log has taken yet
        self._reason: Reason | None = None
        self.reset(0)

    @abstractmethod
    def assess(self, view: View) -> Assessment:
        """Say how likely each action should be in each row."""

    def advise(self, view: View) -> Probabilities:
        """Return just the probabilities, with none for an action that is not allowed."""
        return allowed_only(self.assess(view).probabilities, view)

    def choose(self, probabilities: Probabilities) -> NDArray[np.intp]:
        return draw(probabilities, self.rng) if self.explores else np.argmax(probabilities, axis=1)

    def reset(self, seed: int | None = None) -> None:
        """Forget the episode so far, and seed the agent's draws. Call this before each episode."""
        self.rng = np.random.default_rng(seed)
        self._so_far: tuple[View, NDArray[np.intp]] | None = None
        self.start_batch(int(np.random.default_rng(seed).integers(1 << 31)))

    def start_batch(self, seed: int) -> None:  # noqa: B027 - most agents keep nothing but the view
        """Get ready for a new batch of episodes."""

    def consults(self) -> Sequence[Agent]:
        """Return the other agents that it asks about each view."""
        return ()

    def catch_up(self, view: View) -> None:
        """Get ready to play on from a view in mid-episode, whose rows all have the same past."""
        for other in self.consults():
            other.catch_up(view)

    def act(self, observation: ArrayLike, evidence: Evidence | None = None) -> int:
        """Choose an action in a single environment.

        `evidence` is blue's raw evidence of the step that led to this observation. It may be the counts, what a
        Gymnasium environment's `evidence()` returns, or CybORG's raw observation for blue.
        """
        if isinstance(observation, Mapping):
            raise InputError("The observation is an array of numbers. A raw dictionary goes second, as the evidence.")
        return int(self.act_batch(np.asarray(observation)[None], None if evidence is None else [evidence])[0])

    def act_batch(
        self,
        observations: ArrayLike,
        evidence: ArrayLike | Sequence[Evidence] | None = None,
        action_mask: ArrayLike | None = None,
    ) -> NDArray[np.intp]:
        """Choose an action for each row. The agent assumes that its previous actions were the ones played.

        `evidence` has an entry for each row, in any form that `act` takes. A batch of another size starts new episodes.
        """
        batch = self._checked(np.asarray(observations))
        mask = None if action_mask is None else np.asarray(action_mask, np.bool_)
        time_step = TimeStep.of(batch, mask, None if evidence is None else as_counts(self.game, evidence, len(batch)))
        if self._so_far and len(self._so_far[1]) == len(batch):
            before, actions = self._so_far
            # This is refused before the view moves on, so that the caller can try the step again.
            if self.reads_evidence and evidence is None and before.evidence is not None:
                raise missing_evidence("This agent")
            view = before.after(actions, time_step)
        else:
            view = self.game.make_view(time_step, self.needs_past)
        self._so_far = view, self.choose(self.advise(view))
        return self._so_far[1].copy()

    def _checked(self, batch: Array) -> Array:
        game, size, limit = self.game, self.game.observation_size, self.game.observation_limit
        if batch.shape[1:] != (size,):
            raise InputError(f"This agent plays {game.describe()}: it takes {size} numbers, not {batch.shape[1:]}.")
        if batch.dtype.kind not in "biuf" or not (batch.min(initial=0) >= 0 and batch.max(initial=0) <= limit):
            raise InputError(f"An observation holds only numbers from 0 to {limit}.")
        return batch

    def get_ready(self) -> None:  # noqa: B027 - most agents explain at once
        """Prepare for being asked for a rationale soon. This never waits."""

    def explain(self, action: int, view: View) -> None:
        """Start on the rationale for having advised an action, in a view of one row. This waits for no model."""
        self._reason = Reason("This teacher gives advice, but no reasons.", done=True)

    def reason(self) -> Reason | None:
        """Return the rationale so far, if it has grown since the last call. This never waits."""
        news, self._reason = self._reason, None
        return news

    @property
    def misread(self) -> str:
        """A sentence on a language model's answers that lacked the form asked for, if there were any."""
        return misread(Counter(call.read_by for call in self.calls if call.read_by))

    def close(self) -> None:  # noqa: B027 - most agents hold nothing
        """Release whatever the agent holds, such as a language model."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def episode_state(self) -> dict[str, Any]:
        """Return the attributes that a copy needs to carry on in mid-episode."""
        return {"rng": self.rng, "_so_far": self._so_far, "explores": self.explores}

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return (self.remake, (), self.episode_state()) if self.remake else super().__reduce_ex__(protocol)


def allowed_only(probabilities: Probabilities, view: View) -> Probabilities:
    """Share each row's probability among the actions that are allowed. If none of them has any, do nothing."""
    if (mask := view.time_step.action_mask) is None:
        return probabilities
    kept = probabilities * mask
    kept[~kept.any(axis=1), view.game.idle_action] = 1
    return np.asarray(kept / kept.sum(axis=1, keepdims=True))
