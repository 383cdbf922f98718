"""Behaviour cloning: fits the actor to the teacher's advice, also on states that have not come up yet."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from ...models.actor_critic import ActorCritic
from ...models.behaviour_cloning import BehaviourCloner, EpisodeCloner
from ...models.guidance import Guidance
from ...models.guidance.techniques import BehaviourCloning
from ...models.learning import distinct
from ...models.random_state import generator_state, set_generator_state
from ..agents.agent import Agent
from ..agents.history import batch_views
from ..games.features import FeatureExtractor
from ..protocols import NOTHING, Array, TimeStep, View
from .rollout import Rollout

MOST_HOSTS_CHANGED = 4


class Cloner:
    """Asks the teacher about imagined states too, so that the agent is not lost when its own mistakes lead there.

    An imagined state is a played one in which a few hosts look as some host once did, so it takes no simulator. It has
    no history, so only played states are used if the teacher or the agent has a memory, or the game cannot mix hosts.
    The exception is the evidence: for a teacher or an agent that reads it, a host's memory moves along with its looks.
    A recurrent network is fitted to the episodes that were played, each as a whole.
    """

    def __init__(self, teacher: Agent, model: ActorCritic, extractor: FeatureExtractor, seed: int, steps: int) -> None:
        """No episode has more than so many `steps`."""
        self._teacher, self._game, self._extractor = teacher, teacher.game, extractor
        self._cloner = EpisodeCloner(model, seed, steps) if model.recurrent else BehaviourCloner(model, seed)
        self._rng = np.random.default_rng(seed)
        hosts = self._game.by_host(np.zeros((0, self._game.observation_size)))
        self._imagines = hosts is not None and not (teacher.remembers or extractor.remembers or extractor.flags)
        self._transplants = hosts is not None and (
            teacher.judges_each_host or (extractor.reads_evidence and not teacher.remembers)
        )
        # Each way in which some host has looked so far.
        self._looks: Array = np.zeros((0, 0 if hosts is None else hosts.shape[2]), np.float32)

    def clone(self, rollout: Rollout, guidance: Guidance, progress: Callable[[float], None]) -> None:
        """Add a batch's advice to the examples, and fit the actor to all of them."""
        played = distinct(rollout.observations)[0]
        if (hosts := self._game.by_host(played)) is not None:
            self._looks = distinct(np.vstack([self._looks, hosts.reshape(-1, hosts.shape[2])]))[0]
        for settings, weight in guidance.clonings:
            self._add_examples(rollout, played, guidance, settings)
            self._cloner.fit(round(settings.steps * weight), settings.batch, settings.learning_rate, progress)

    def _add_examples(self, rollout: Rollout, played: Array, guidance: Guidance, settings: BehaviourCloning) -> None:
        """`played` holds the batch's distinct observations."""
        acting, subjects = rollout.acting()[:-1], None
        if isinstance(self._cloner, EpisodeCloner):
            targets = settings.targets(rollout.advice[:-1][acting], guidance.hosts)
            self._cloner.remember_episodes(rollout.inputs[:-1], acting, targets)
            return
        if self._transplants:
            inputs, advice, subjects = self._ask_along(rollout, guidance, settings.imagined)
        elif self._imagines:
            states = np.vstack([played, self.imagine(played, settings.imagined)])
            advice = self._teacher.advise(self._game.make_view(TimeStep.of(states), keeps_past=False))
            inputs = guidance.observe(states, advice.argmax(axis=1))
        else:
            inputs, advice = rollout.inputs[:-1][acting], rollout.advice[:-1][acting]
        self._cloner.remember(inputs, settings.targets(advice, guidance.hosts, subjects))

    def _ask_along(self, rollout: Rollout, guidance: Guidance, imagined: int) -> tuple[Array, Array, Array]:
        """Return the inputs, the advice and its subjects, for the played states and so many imagined ones."""
        views = batch_views(self._game, rollout.actions[:-1], rollout.observations, rollout.evidence())
        examples = []
        for view, count in zip(views, map(len, np.array_split(range(imagined), rollout.played)), strict=True):
            both = self._with_imagined(view, count)
            said = self._teacher.assess(both)
            advised = said.probabilities.argmax(axis=1)
            inputs = guidance.observe(self._extractor.read(both), advised)
            subjects = guidance.hosts[advised] if said.subjects is None else said.subjects
            examples.append((inputs, said.probabilities, subjects))
        inputs, advice, subjects = map(np.concatenate, zip(*examples, strict=True))
        return inputs, advice, subjects

    def _with_imagined(self, view: View, count: int) -> View:
        """Add rows to a view, in each of which a few hosts stand as some host that shows anything does in this step."""
        rng = self._rng
        rows = np.concatenate([np.arange(len(view)), rng.integers(len(view), size=count)])
        donors = np.full((len(rows), self._game.hosts), NOTHING)
        if len(showing := np.flatnonzero(view.graph().nodes.any(axis=2))):
            for changed in self._rounds(count):
                donors[len(view) + changed, rng.integers(self._game.hosts, size=len(changed))] = rng.choice(
                    showing, len(changed)
                )
        return view.transplanted(rows, donors)

    def _rounds(self, count: int) -> Iterator[Array]:
        """Yield, for each round of changes to so many states, those in which one more host changes."""
        changes = self._rng.integers(1, MOST_HOSTS_CHANGED + 1, size=count)
        for change in range(MOST_HOSTS_CHANGED):
            yield np.flatnonzero(changes > change)

    def imagine(self, played: Array, count: int) -> Array:
        """Return so many observations, each made from a played one by changing how a few of its hosts look."""
        rng = self._rng
        hosts = self._game.by_host(played[rng.integers(len(played), size=count)])
        assert hosts is not None
        for rows in self._rounds(count):
            hosts[rows, rng.integers(self._game.hosts, size=len(rows))] = rng.choice(self._looks, len(rows))
        return self._game.from_hosts(hosts)

    def forget(self) -> None:
        self._cloner.forget()

    def state(self) -> dict[str, torch.Tensor]:
        own = {"examples.looks": self._looks, "rng": generator_state(self._rng)}
        return self._cloner.state() | {name: torch.from_numpy(array) for name, array in own.items()}

    def restored(self, state: dict[str, torch.Tensor]) -> None:
        self._cloner.restored(state)
        self._looks = state["examples.looks"].numpy()
        set_generator_state(self._rng, state["rng"].numpy())
