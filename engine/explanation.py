"""Explains an agent's decision with LIME, at a logged step or across a run's checkpoints (thesis, 5.5.2)."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ..models.explain import lime
from .errors import InputError
from .rebuild import gives, rewind
from .recollection import view_at, views_up_to
from .records import Position, Sighting
from .sim.game import Game
from .sim.senses import Senses
from .sim.simulator import encode
from .sim.state import SIGHT
from .sim.terms import PATCH_UNIT, Activity, Belief
from .sim.view import BlueView
from .spec import is_saved
from .store.catalogue import find_run
from .store.saved import Saved, find_saved
from .trained import Trained
from .trust import needs_naming

BACKGROUND_STEPS = 2000
BACKGROUND_EPISODES = 64  # where a step's features take its whole past
# LIME holds a few thousand copies of the input in memory.
MAX_FEATURES = 8192


class Influence(Struct, frozen=True):
    """A positive weight pushes the agent towards the action."""

    feature: str
    value: float
    weight: float
    rank: int


class Explanation(Struct, frozen=True):
    episode: int
    policy: str  # where the weights came from
    action: str
    probability: float
    features: list[Influence]  # the strongest first
    teacher_features: list[Influence]  # of a one-hot encoding, only the one that is lit
    recommendation: str | None
    recommendation_rank: int | None  # among the agent's actions


class Explainer:
    def __init__(self, name: str, teacher: str | None = None, action: str | None = None) -> None:
        self._run, self._teacher = find_run(re.sub(r"@\d+$", "", name)), teacher
        # A run that only played is explained by the checkpoint that played it.
        agent = self._run.header.spec.agent
        self._saved = find_saved(agent if is_saved(agent) else name, self._run.header.game)
        self._pinned = is_saved(agent) or name.endswith(f"@{self._saved.episodes}")
        self._spec, self._game = self._saved.header.spec, self._run.header.game
        self._senses = Senses(self._saved.header.game, self._spec.policy.memory, self._spec.policy.actions)
        self._action = self._game.action_named(action) if action else None
        if self._spec.guidance_after(0, self._game).inputs(len(self._senses.names)) > MAX_FEATURES:
            raise InputError(f"{self._run.path}: this agent has more inputs than LIME's limit of {MAX_FEATURES:,}.")
        steps = self._run.sample_steps(min(BACKGROUND_STEPS, 100_000 // self._game.hosts))
        if not steps:
            raise InputError(f"{self._run.path}: no steps were logged, so there is nothing to perturb with.")
        if self._senses.remembers:
            views = (view for position, *_ in steps[:BACKGROUND_EPISODES] for view in views_up_to(self._run, position))
            self._background = np.vstack([self._senses.read(view) for view in views])
        else:
            self._background = _observe(self._game, [sightings for _, sightings, _ in steps])
        self._background_advice = np.resize([advised or 0 for *_, advised in steps], len(self._background))

    def checkpoints(self) -> list[Explanation]:
        """The thesis's critical state, under the named checkpoint or else under each."""
        view = BlueView(self._game, _observe(self._game, [_critical_state(self._game)]))
        latest, advised = Trained(self._saved, self._teacher), None
        usable = self._teacher or not needs_naming(self._spec.teacher, self._spec) or latest.guidance.shows_advice
        if usable and (self._teacher or self._spec.teacher) != "none":
            advised = int(latest.teacher.advise(view).argmax())
        kept = [self._saved] if self._pinned else [Saved.in_run(self._run, n) for n in self._run.checkpoints()]
        return [self._explain(Trained(saved), saved.episodes, "checkpoint", view, advised, None) for saved in kept]

    def step(self, position: Position) -> Explanation:
        """A logged step, under the named checkpoint or else under the policy that played it."""
        frame = self._run.frame(position)
        if frame is None or (decision := frame.decision) is None:
            raise InputError("{}: episode {}, step {} was not logged.".format(self._run.path, *position))
        view, episode = view_at(self._run, position), position.episode
        nearest = min(self._run.checkpoints(), key=lambda episodes: abs(episodes - episode), default=0)
        trained = Trained(self._saved if self._pinned else Saved.in_run(self._run, nearest), self._teacher)
        policy = f"checkpoint {trained.saved.episodes}"
        if not self._pinned:
            done = self._run.batch_start(episode)
            trained.guidance = self._spec.guidance_after(done, self._game, self._run.script().weight_after(done))
            [inputs] = trained.guidance.observe(self._senses.read(view), np.array([decision.advised or 0]))
            if not gives(trained, inputs, decision):
                rewind(trained, self._run, episode)
                policy = "the run, repeated up to this step"
            if not gives(trained, inputs, decision):
                raise InputError(
                    f"{self._run.path}: no checkpoint holds this step's policy, and the run does not repeat exactly on "
                    f"this machine. Name a checkpoint to explain the step under, as in RUN@{nearest}."
                )
        return self._explain(trained, episode, policy, view, decision.advised, decision.proposed)

    def _explain(
        self,
        trained: Trained,
        episode: int,
        policy: str,
        view: BlueView,
        advised: int | None,
        pick: int | None,
    ) -> Explanation:
        game, model = self._game, trained.model
        [inputs] = trained.guidance.observe(self._senses.read(view), np.array([advised or 0]))
        [probabilities] = model.assess(inputs[None])[0]
        action = next(int(choice) for choice in (self._action, pick, probabilities.argmax()) if choice is not None)
        background = trained.guidance.observe(self._background, self._background_advice)
        weights = lime(lambda perturbed: model.assess(perturbed)[0][:, action], inputs, background)
        order = np.argsort(-abs(weights), kind="stable")
        added = range(len(self._senses.names), len(inputs))
        names = [*self._senses.names, *(f"teacher {place}" for place in range(len(added)))]
        influences = {
            int(feature): Influence(names[feature], round(float(inputs[feature]), 4), float(weights[feature]), rank)
            for rank, feature in enumerate(order, 1)
        }
        one_hot = len(added) >= len(game.actions)
        return Explanation(
            *(episode, policy, game.action_names[action], float(probabilities[action]), list(influences.values())),
            [influences[feature] for feature in added if inputs[feature] or not one_hot],
            None if advised is None else game.action_names[advised],
            None if advised is None else 1 + int((probabilities > probabilities[advised]).sum()),
        )


def _observe(game: Game, states: Sequence[Sequence[Sighting]]) -> NDArray[Any]:
    sight = [[(*host[:3], round(host.patch * PATCH_UNIT)) for host in state] for state in states]
    return encode(game, np.array(sight, SIGHT))


def _critical_state(game: Game) -> list[Sighting]:
    """Red is privileged on the hosts of B-line's first route, and has just scanned the server (Figure 4.20)."""
    held, server = game.scenario.routes()[0], game.scenario.number[game.scenario.critical]
    return [
        Sighting(
            Activity.SCAN if host == server else Activity.NONE,
            Belief.PRIVILEGED if host in held else Belief.NO,
            False,
            0,
            0,
        )
        for host in range(game.hosts)
    ]
