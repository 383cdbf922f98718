"""The networks that a spec trains, and the agents that checkpoints and agent files hold."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from ...models import checkpoint
from ...models.action_space import ActionSpace
from ...models.actor_critic import ActorCritic
from ...models.dqn import QNetwork
from ...models.networks import MakeNetwork
from ...models.per_host import PerHostActions
from ...models.recurrence import Recurrence
from ...models.settings import NETWORKS
from ..config.footprint import require_storable
from ..config.spec import RunSpec
from ..errors import InputError
from ..games.features import FeatureExtractor
from ..protocols import Array, Game, View
from ..store.records import NO_ATTACHMENTS, Attachments
from ..store.saved import Saved
from .agent import Agent, Assessment
from .estimate_features import EstimateExtractor, PerHostEstimateExtractor
from .graph import GraphExtractor, graph_maker
from .history import views_before
from .per_host import PerHostExtractor, per_host_maker
from .user_network import network_maker


def make_extractor(spec: RunSpec, game: Game, attachments: Attachments = NO_ATTACHMENTS) -> FeatureExtractor:
    """Return what turns a view into the inputs of the spec's network."""
    if spec.policy.detector:
        estimating = PerHostEstimateExtractor if spec.policy.network == "per-host" else EstimateExtractor
        return estimating(game, spec.policy, attachments)
    extractors = {"per-host": PerHostExtractor, "graph": GraphExtractor}
    return extractors.get(spec.policy.network, FeatureExtractor)(game, spec.policy)


def new_model(
    spec: RunSpec, game: Game, seed: int, device: str, attachments: Attachments = NO_ATTACHMENTS
) -> tuple[FeatureExtractor, ActorCritic | QNetwork]:
    """Make the untrained networks that a spec asks for, and what turns a view into their inputs."""
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("device: this torch finds no CUDA device. Leave --device out to use the CPU.")
    extractor = make_extractor(spec, game, attachments)
    action_space: ActionSpace
    make_network: MakeNetwork | None
    if isinstance(extractor, PerHostExtractor):
        action_space = PerHostActions(len(game.actions), extractor.actions, extractor.table)
        make_network = per_host_maker(spec, extractor, action_space, device)
    elif isinstance(extractor, GraphExtractor):
        action_space, make_network = extractor.action_space(), graph_maker(spec, extractor, device)
    else:
        action_space = ActionSpace(
            len(game.actions), extractor.actions, extractor.flags, strict=game.masks_actions, idle=game.idle_action
        )
        make_network = network_maker(spec, game, extractor.names[extractor.flags :], device)
    inputs = spec.guidance_after(0, game).inputs(len(extractor.names))
    if spec.agent == "dqn":
        return extractor, QNetwork(inputs, action_space, spec.dqn, seed, device, make_network)
    return extractor, ActorCritic(inputs, action_space, spec.ppo, seed, device, make_network, len(game.agents))


class _Followed(NamedTuple):
    """The latest view that a recurrent network was shown, the state that this left it in, and its answer."""

    moves: Sequence[Array]
    step: int
    recurrence: Recurrence
    assessment: Assessment


class TrainedAgent(Agent):
    """A saved agent at play. One that was shown its teacher's advice as a feature goes on asking that teacher."""

    def __init__(
        self, saved: Saved, make_teacher: Callable[[], Agent], device: str = "cpu", with_values: bool = False
    ) -> None:
        """`make_teacher` is called only if the teacher is needed. A separate critic runs only `with_values`."""
        super().__init__(saved.game)
        spec = saved.header.spec
        require_storable(spec, self.game)
        self.saved, self._make_teacher, self._with_values = saved, make_teacher, with_values
        self.extractor, self.model = new_model(spec, self.game, 0, device, saved.attachments)
        try:
            checkpoint.load(self.model.networks, saved.weights, saved.sha256)
        except ValueError as error:
            fault = (
                "is damaged" if spec.policy.network in NETWORKS else f"does not fit {spec.policy.network} as it is now"
            )
            raise InputError(f"{saved.name}: the agent {fault}: {error}.") from error
        self.guidance = spec.guidance_after(saved.episodes, self.game)
        self.remembers = self.extractor.remembers or self.model.recurrent
        self.needs_past = self.guidance.shows_advice or self.model.recurrent or self.extractor.needs_past
        # Hosts that look alike tie under the per-host network, so its likeliest action would always be on the first.
        self.explores = spec.policy.network == "per-host" and spec.agent == "ppo"
        self._followed: _Followed | None = None
        self.reads_evidence = self.extractor.reads_evidence

    @cached_property
    def teacher(self) -> Agent:
        return self._make_teacher()

    def consults(self) -> Sequence[Agent]:
        return [self.teacher] if self.guidance.shows_advice else []

    def inputs(self, view: View) -> Array:
        shown = self.guidance.shows_advice
        advised = self.teacher.advise(view).argmax(axis=1) if shown else np.zeros(len(view), np.int64)
        return self.guidance.observe(self.extractor.read(view), advised)

    def assess(self, view: View) -> Assessment:
        if self.model.recurrent:
            return self._follow(view)
        inputs = self.inputs(view)
        # Episodes that have all gone alike, as against Sleep or at the start, need the network only once.
        alike = len(inputs) > 1 and np.array_equal(inputs[0], inputs[-1]) and bool((inputs == inputs[0]).all())
        distinct, copies = (inputs[:1], len(inputs)) if alike else (inputs, 1)
        probabilities, values = self.model.assess(distinct)
        if values is None and self._with_values and not len(view) % self.model.team_size:
            values = self.model.values(distinct)
        if copies == 1:
            return Assessment(probabilities, values)
        return Assessment(probabilities.repeat(copies, axis=0), None if values is None else values.repeat(copies))

    def _follow(self, view: View) -> Assessment:
        """Bring a recurrent network to this view: by one step if it saw the one before, or else from the start.

        So it may be asked about any rows at any step, as a teacher is once it has handed over.
        """
        last = self._followed
        if last and last.moves is view.past.moves and view.step == last.step:
            return last.assessment
        if last and last.moves is view.past.moves and view.step == last.step + 1:
            recurrence, earlier = last.recurrence, []
        elif len(view.past.moves) == view.step:
            recurrence, earlier = Recurrence(self.model), [self.inputs(each) for each in views_before(view)]
        else:
            raise InputError(f"{self.saved.name} has a recurrent network, so it needs the episode so far.")
        assessment = Assessment(*recurrence.assess(np.stack([*earlier, self.inputs(view)])))
        # The views of one batch share the list of their moves, which tells them from those of any other.
        moves = view.past.moves
        self._followed = _Followed(moves, view.step, recurrence, assessment) if isinstance(moves, list) else None
        return assessment

    def require_feedforward(self, task: str) -> None:
        if self.model.recurrent:
            network = self.saved.header.spec.policy.network
            raise InputError(f"{task} takes each state by itself, so it cannot use the recurrent network {network}.")

    def close(self) -> None:
        if "teacher" in vars(self):
            self.teacher.close()
