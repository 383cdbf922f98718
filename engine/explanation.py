"""Explains an agent's decision with LIME, at a logged step or across a run's checkpoints (thesis, 5.5.2)."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ..models.explain import lime
from .errors import InputError, suggest
from .rebuild import gives, rewind
from .records import Position, Sighting
from .sim.game import Game
from .sim.simulator import encode
from .sim.state import SIGHT
from .sim.terms import PATCH_UNIT, Activity, Belief
from .sim.view import BlueView
from .spec import names_code
from .store.catalogue import Checkpoint, find_checkpoint, find_run
from .trained import Trained

BACKGROUND_STEPS = 2000
# LIME holds a few thousand copies of the input in memory.
MAX_FEATURES = 8192
HOST_FEATURES = {
    "thesis": ("activity", "belief", "isolated", "patch"),
    "official": ("activity bit 1", "activity bit 2", "belief bit 1", "belief bit 2"),
}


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
        name = agent if Path(agent).is_absolute() else name
        self._saved = find_checkpoint(name)
        self._pinned = name.endswith(f"@{self._saved.episodes}")
        self._spec, self._game = self._saved.run.header.spec, self._run.header.game
        names = {name.casefold(): number for number, name in enumerate(self._game.action_names)}
        if action and action.casefold() not in names:
            raise InputError(f"There is no action '{action}'. {suggest(action, self._game.action_names)}")
        self._action = names[action.casefold()] if action else None
        if self._spec.guidance_after(0, self._game).inputs(self._game.observation_size) > MAX_FEATURES:
            raise InputError(f"{self._run.path}: this agent has more inputs than LIME's limit of {MAX_FEATURES:,}.")
        steps = self._run.sample_steps(min(BACKGROUND_STEPS, 100_000 // self._game.hosts))
        if not steps:
            raise InputError(f"{self._run.path}: no steps were logged, so there is nothing to perturb with.")
        self._background = _observe(self._game, [sightings for sightings, _ in steps])
        self._background_advice = np.array([advised or 0 for _, advised in steps])

    def checkpoints(self) -> list[Explanation]:
        """The thesis's critical state, under the named checkpoint or else under each."""
        observation = _observe(self._game, [_critical_state(self._game)])
        latest, advised = Trained(self._saved, self._teacher), None
        usable = self._teacher or not names_code(self._spec.teacher) or latest.guidance.shows_advice
        if usable and (self._teacher or self._spec.teacher) != "none":
            advised = int(latest.teacher.advise(BlueView.read(self._game, observation)).argmax())
        return [
            self._explain(
                Trained(Checkpoint(self._saved.run, episodes)), episodes, "checkpoint", observation, advised, None
            )
            for episodes in ([self._saved.episodes] if self._pinned else self._run.checkpoints())
        ]

    def step(self, position: Position) -> Explanation:
        """A logged step, under the named checkpoint or else under the policy that played it."""
        frame = self._run.frame(position)
        if frame is None or (decision := frame.decision) is None:
            raise InputError("{}: episode {}, step {} was not logged.".format(self._run.path, *position))
        observation, episode = _observe(self._game, [frame.sightings]), position.episode
        nearest = min(self._saved.run.checkpoints(), key=lambda episodes: abs(episodes - episode))
        trained = Trained(self._saved if self._pinned else Checkpoint(self._run, nearest), self._teacher)
        policy = f"checkpoint {trained.saved.episodes}"
        if not self._pinned:
            trained.guidance = self._spec.guidance_after(self._run.batch_start(episode), self._game)
            [inputs] = trained.guidance.observe(observation, np.array([decision.advised or 0]))
            if not gives(trained, inputs, decision):
                rewind(trained, episode)
                policy = "the run, repeated up to this step"
            if not gives(trained, inputs, decision):
                raise InputError(
                    f"{self._run.path}: no checkpoint holds this step's policy, and the run does not repeat exactly on "
                    f"this machine. Name a checkpoint to explain the step under, as in RUN@{nearest}."
                )
        return self._explain(trained, episode, policy, observation, decision.advised, decision.proposed)

    def _explain(
        self,
        trained: Trained,
        episode: int,
        policy: str,
        observation: NDArray[Any],
        advised: int | None,
        pick: int | None,
    ) -> Explanation:
        game, model = self._game, trained.model
        [inputs] = trained.guidance.observe(observation, np.array([advised or 0]))
        [probabilities] = model.probabilities(inputs[None])
        action = next(int(choice) for choice in (self._action, pick, probabilities.argmax()) if choice is not None)
        background = trained.guidance.observe(self._background, self._background_advice)
        weights = lime(lambda perturbed: model.probabilities(perturbed)[:, action], inputs, background)
        order = np.argsort(-abs(weights), kind="stable")
        names = _feature_names(game, len(inputs))
        influences = {
            int(feature): Influence(names[feature], round(float(inputs[feature]), 4), float(weights[feature]), rank)
            for rank, feature in enumerate(order, 1)
        }
        added = range(game.observation_size, len(inputs))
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


def _feature_names(game: Game, count: int) -> list[str]:
    names = [f"{host} {feature}" for host in game.scenario.hosts for feature in HOST_FEATURES[game.rules]]
    names += ["isolated share", "compromised share"][: game.observation_size - len(names)]
    return names + [f"teacher {place}" for place in range(count - len(names))]
