"""The one type for whatever turns blue's view into action probabilities, whether it then plays or only advises."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError
from ..games.given_evidence import Evidence, as_counts, missing_evidence
from ..games.own_terms import game_masks
from ..games.sampling import draw
from ..protocols import Array, Game, TimeStep, View
from ..store.records import LLMCall, Outline, Reason, misread
from . import by_agent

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
    ood_detector: OODDetector | None = None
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

    def decide(self, view: View) -> NDArray[np.intp]:
        """Choose among the actions that are allowed. If each row's likeliest is, the mask need not be applied."""
        probabilities, mask = self.assess(view).probabilities, view.time_step.action_mask
        if mask is not None and not self.explores:
            likeliest = self.choose(probabilities)
            if mask[np.arange(len(view)), likeliest].all():
                return likeliest
        return self.choose(allowed_only(probabilities, view))

    def reset(self, seed: int | None = None) -> None:
        """Forget the episode so far, and seed the agent's draws. Call this before each episode."""
        self.rng = np.random.default_rng(seed)
        self._so_far: tuple[View, NDArray[np.intp]] | None = None
        self._notes: defaultdict[int, dict[str, Any]] = defaultdict(dict)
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

    def act(self, observation: Any, evidence: Evidence | None = None, action_mask: Any = None) -> Any:
        """Choose an action in a single environment.

        `evidence` is blue's raw evidence of the step that led to this observation. It may be the counts, what an
        environment's `evidence()` returns, or CybORG's raw observation for blue. In a game of several agents each
        argument is a dictionary by agent, and so is the result. Arrays from `gymnasium.make` give an array.
        In CAGE 3, the drones that red holds may be left out.
        """
        game = self.game
        if not isinstance(observation, Mapping):
            mask = None if action_mask is None else np.asarray(action_mask)[None]
            [actions] = self.act_batch(np.asarray(observation)[None], None if evidence is None else [evidence], mask)
            return actions if actions.ndim else int(actions)
        names = asked = by_agent.named_agents(game, observation)
        if game.loses_agents:
            names = game.agents
            observation, evidence, action_mask = by_agent.with_lost_agents(game, observation, evidence, action_mask)
        chosen = self._choose_for_rows(
            by_agent.padded_observations(game, observation, names),
            None if evidence is None else by_agent.entries("evidence", evidence, names),
            None if action_mask is None else by_agent.padded_masks(game, action_mask, names),
            np.array([game.agents.index(name) for name in names]),
        )
        return {name: action for name, action in zip(names, chosen.tolist(), strict=True) if name in asked}

    def messages(self) -> dict[str, list[int]]:
        """Return the bits that each agent broadcasts along with the action that `act` has just chosen for it."""
        if not self._so_far or len(self._so_far[1]) > len(self.game.agents):
            raise InputError("The messages go with the actions of one environment. Call act() first.")
        return self.game.broadcasts(*self._so_far)

    def act_batch(
        self,
        observations: ArrayLike,
        evidence: ArrayLike | Sequence[Evidence] | None = None,
        action_mask: ArrayLike | None = None,
    ) -> NDArray[np.intp]:
        """Choose an action in each environment. The agent assumes that its previous actions were the ones played.

        `evidence` has an entry for each, in any form that `act` takes. A batch of another size starts new episodes.
        In a game of several agents, each array has an axis for them after that for the environments.
        """
        batch, agents = np.atleast_1d(observations), self.game.agents
        mask = None if action_mask is None else np.asarray(action_mask)
        if len(agents) == 1 or (batch.ndim == 2 and self.game.own_actions is None):
            return self._choose_for_rows(batch, evidence, mask, np.arange(len(batch)) % len(agents))
        if batch.shape[1:-1] != (len(agents),):
            raise InputError(
                f"This agent plays {self.game.describe()}, so each environment's observations are a dictionary by "
                f"agent for act, or have the shape {len(agents), self.game.observation_size}, not {batch.shape[1:]}."
            )
        if isinstance(evidence, list | tuple) and all(isinstance(each, Mapping) for each in evidence):
            evidence = [entry for each in evidence for entry in by_agent.entries("evidence", each, agents)]
        if mask is not None and mask.ndim == batch.ndim:
            mask = mask.reshape(-1, mask.shape[-1])
        rows = batch.reshape(-1, batch.shape[-1])
        return self._choose_for_rows(rows, evidence, mask, np.arange(len(rows)) % len(agents)).reshape(batch.shape[:-1])

    def _choose_for_rows(
        self, batch: Array, evidence: Evidence | None, mask: Array | None, agents: Array
    ) -> NDArray[np.intp]:
        """Choose for each row, in the terms of the game's original. `agents` says which agent each row is."""
        game = self.game
        time_step = TimeStep.of(
            self._checked(batch),
            None if mask is None else self._checked_mask(mask, agents),
            None if evidence is None else as_counts(game, evidence, len(batch), self._notes),
        )
        starting = game.starts_episode(time_step)
        if self._so_far and len(self._so_far[1]) == len(batch) and (starting is None or not starting.all()):
            before, actions = self._so_far
            # These are refused before the view moves on, so that the caller can try the step again.
            if self.reads_evidence and evidence is None and before.evidence is not None:
                raise missing_evidence("This agent")
            if starting is not None and starting.any():
                raise InputError("Only some of these episodes have started anew. Those of one agent start together.")
            self._require_agents(before, agents)
            view = before.after(actions, time_step)
        else:
            view = game.make_view(time_step, self.needs_past)
            self._require_agents(view, agents)
            if self._so_far and starting is not None:
                self.start_batch(int(self.rng.integers(1 << 31)))
        chosen = np.where(view.time_step.acting, self.decide(view), game.idle_action)
        self._so_far = view, chosen
        return chosen.copy() if game.own_actions is None else game.own_indices[agents, chosen]

    def _require_agents(self, view: View, agents: Array) -> None:
        if self.game.own_actions is not None and (view.agents != agents).any():
            wrong = int((view.agents != agents).argmax())
            given, known = self.game.agents[agents[wrong]], self.game.agents[view.agents[wrong]]
            raise InputError(
                f"The observation of {given} stands where {known} has been playing. Give each agent its own, and "
                "keep to the same agents for a whole episode. To ask for each apart, load one agent for each."
            )

    def _checked_mask(self, mask: Array, agents: Array) -> NDArray[np.bool_]:
        own = self.game.own_actions
        size = len(self.game.actions) if own is None else own.shape[1]
        if mask.shape != (len(agents), size):
            raise InputError(f"action_mask: give {size} flags with each observation, not the shape {mask.shape}.")
        return mask.astype(np.bool_) if own is None else game_masks(self.game, agents, mask)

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
        return {"rng": self.rng, "_so_far": self._so_far, "_notes": self._notes, "explores": self.explores}

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return (self.remake, (), self.episode_state()) if self.remake else super().__reduce_ex__(protocol)


def allowed_only(probabilities: Probabilities, view: View) -> Probabilities:
    """Share each row's probability among the actions that are allowed. If none of them has any, do nothing."""
    if (mask := view.time_step.action_mask) is None:
        return probabilities
    kept = probabilities * mask
    kept[~kept.any(axis=1), view.game.idle_action] = 1
    return np.asarray(kept / kept.sum(axis=1, keepdims=True))
