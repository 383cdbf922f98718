"""Explains an agent's decision with LIME, at a logged step or across a run's checkpoints (thesis, 5.5.2)."""

from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np
from msgspec import Struct, structs

from ...models.dqn import QNetwork
from ...models.lime import lime
from ..agents.agent import Agent
from ..agents.fingerprints import edited_code
from ..agents.history import view_at, views_along
from ..agents.loading import load_trained, make_agent
from ..agents.per_host import PerHostExtractor
from ..agents.trained import TrainedAgent, make_extractor
from ..config.loading import change_spec
from ..config.players import base_of, kind_of
from ..config.trust import code_in, needs_naming, require_among_named
from ..errors import InputError
from ..games.cage2 import Cage2, as_cage2
from ..games.cage2.terms import ESCALATE_FOUND, OTHER_PORTS, RANK_OF_PORT
from ..games.status import SIGHT_COLUMNS, Activity, Belief
from ..protocols import Array, TimeStep, View
from ..store.catalogue import find_run
from ..store.decisions import decision_at
from ..store.records import Decision, Position
from ..store.saved import Saved, find_saved, split_checkpoint
from .features import PerHostFeatures, PlainFeatures
from .rebuild import gives, rewind

BACKGROUND_STEPS = 2000
BACKGROUND_EPISODES = 64  # where a step's features take its whole past
BACKGROUND_VIEWS = 100 * BACKGROUND_EPISODES  # and of those episodes' steps, where they are long
# LIME holds a few thousand copies of the input in memory.
MAX_FEATURES = 8192
EXPLORED = "The agent was exploring: it drew {} at random, and no feature led to that."
UNMOVED = "No feature makes {} any more or less likely here."


class Influence(Struct, frozen=True):
    """One feature's part in a decision. A positive weight pushes the agent towards the action."""

    feature: str
    value: float | None  # a host or a link as a whole has none
    weight: float
    rank: int

    @property
    def label(self) -> str:
        return self.feature if self.value is None else f"{self.feature} = {self.value:g}"


class Explanation(Struct, frozen=True):
    """Why a policy gives one action its probability in one state."""

    episode: int
    policy: str  # where the weights came from
    action: str
    probability: float
    features: list[Influence]  # the strongest first
    teacher_features: list[Influence]  # of a one-hot encoding, only the one that is lit
    recommendation: str | None
    recommendation_rank: int | None  # among the agent's actions
    note: str  # what the reader must know to read the weights rightly, if anything
    agent: str = ""  # which of the game's agents decided
    step: int | None = None  # the critical state is no step of the run


class Explainer:
    """Explains the agent of a run, named as `RUN` or `RUN@EPISODES`."""

    def __init__(
        self,
        name: str,
        teacher: str | None = None,
        action: str | None = None,
        agent: str | None = None,
        trusted: Collection[str] = (),
    ) -> None:
        """`teacher` is asked in place of the run's own. It is also how the run's is named again, if that is code.

        `agent` names one of the game's agents, and is by default the first. `trusted` holds the code that the user
        has named, such as the agent's network.
        """
        run_name, episodes = split_checkpoint(name)
        self._run = run = find_run(run_name)
        spec, self._game = run.header.spec, run.header.game
        self._agent = self._game.agent_named(agent) if agent else 0
        self._named_teacher = teacher and change_spec(spec, {"teacher": teacher}, "--teacher", Path.cwd()).teacher
        self._trusted = [*trusted, self._named_teacher or ""]
        self._only_played = kind_of(spec.agent) == "trained"
        if self._only_played and episodes is not None:
            raise InputError(f"{name}: this run only played, so it has no checkpoints. Leave out @{episodes}.")
        # A run that only played is explained by the checkpoint that played it.
        self._saved = find_saved(spec.agent if self._only_played else name, self._game, run.attachments())
        self._pinned = self._only_played or episodes is not None
        self._spec = self._saved.header.spec
        self._extractor = make_extractor(self._spec, self._saved.game, self._saved.attachments)
        self._action = self._game.action_named(action) if action else None
        if self._spec.guidance_after(0, self._game).inputs(len(self._extractor.names)) > MAX_FEATURES:
            raise InputError(f"{self._run.path}: this agent has more inputs than LIME's limit of {MAX_FEATURES:,}.")
        self._background, self._background_advice = self._sample_background()

    def _sample_background(self) -> tuple[Array, Array]:
        """Return features and advice from all over the run. LIME perturbs a state by mixing these into it."""
        game, run = self._game, self._run
        steps = run.sample_steps(min(BACKGROUND_STEPS, 100_000 // game.hosts), self._agent)
        if not steps:
            raise InputError(f"{run.path}: no steps were logged, so there is nothing to perturb with.")
        positions, sight, advice = zip(*steps, strict=True)
        needs_views = self._extractor.remembers or self._extractor.flags
        if needs_views or (observations := game.observations_from(np.stack(sight))) is None:
            histories = map(run.history, positions[:BACKGROUND_EPISODES])
            views = (view for history in histories for view in views_along(game, history, self._agent))
            features = np.vstack([self._extractor.read(view) for view in islice(views, BACKGROUND_VIEWS)])
        else:
            features = self._extractor.read(game.make_view(TimeStep.of(observations)))
        return features, np.resize([advised or 0 for advised in advice], len(features))

    def _trained(self, saved: Saved) -> TrainedAgent:
        trained = load_trained(saved, self._trusted)
        trained.require_feedforward("LIME")
        return trained

    def _teacher(self) -> Agent:
        """Make the teacher that the user named, or else the run's own."""
        spec = self._run.header.spec
        name = self._named_teacher or spec.teacher
        if not self._named_teacher and (needed := needs_naming(name, spec)):
            cure = (
                f"Name it again with --teacher {name}."
                if needed == base_of(name)
                else "Name a checkpoint, as in RUN@100."
            )
            raise InputError(f"This needs the run's teacher, {needed}, which a file never starts by itself. {cure}")
        return make_agent(name, self._game, spec.llm, attachments=self._run.attachments(), trusted=self._trusted)

    def checkpoints(self) -> list[Explanation]:
        """Explain the thesis's critical state, under the named checkpoint or else under each."""
        view = _critical_view(as_cage2(self._game, "Explaining with no --step"), bool(self._spec.policy.evidence))
        spec, advised = self._run.header.spec, None
        if self._spec.shows_advice and self._named_teacher == "none":
            raise InputError("This agent is shown its teacher's advice, so it cannot be explained without a teacher.")
        if self._spec.shows_advice and not self._named_teacher:
            teacher = self._trained(self._saved).teacher if self._only_played else self._teacher()
            advised = int(teacher.advise(view).argmax())
        elif (self._named_teacher or spec.teacher) != "none" and (
            self._named_teacher or not needs_naming(spec.teacher, spec)
        ):
            advised = int(self._teacher().advise(view).argmax())
        kept = [self._saved] if self._pinned else (Saved.in_run(self._run, n) for n in self._run.checkpoints())
        return [
            self._explain(self._trained(saved), saved.episodes, "checkpoint", view, advised, None) for saved in kept
        ]

    def step(self, position: Position) -> Explanation:
        """Explain a logged step, under the named checkpoint or else under the policy that played it."""
        decision, spec = decision_at(self._run, position, self._agent), self._run.header.spec
        if self._named_teacher not in (None, spec.teacher, self._spec.teacher):
            raise InputError(f"A logged step has the advice of the run's own teacher, {spec.teacher}. Drop --teacher.")
        view, episode, advised = view_at(self._run, position, self._agent), position.episode, decision.advised
        trained = self._trained(self._saved if self._pinned else Saved.in_run(self._run, episode))
        policy = f"checkpoint {trained.saved.episodes}"
        edits = ""
        if self._only_played and self._spec.shows_advice:  # it was shown its own teacher's advice, not the run's
            advised = int(trained.teacher.advise(view).argmax())
        if not self._pinned:
            done = self._run.batch_start(episode)
            trained.guidance = self._spec.guidance_after(done, self._game, self._run.script().weight_after(done))
            [inputs] = trained.guidance.observe(self._extractor.read(view), np.array([advised or 0]))
            if not gives(trained, inputs, decision):
                edits = self._rewind(trained, episode)
                policy = "the run, repeated up to this step"
            if not gives(trained, inputs, decision):
                cause = edits or "The run does not repeat exactly on this machine."
                raise InputError(
                    f"{self._run.path}: no checkpoint holds this step's policy, and repeating the run gives another. "
                    f"{cause} Name a checkpoint to explain the step under, as in RUN@{trained.saved.episodes}."
                )
        explanation = self._explain(trained, episode, policy, view, advised, decision)
        return structs.replace(explanation, step=position.step, note=f"{explanation.note} {edits}".strip())

    def _rewind(self, trained: TrainedAgent, episode: int) -> str:
        """Train the run again up to an episode. Return a sentence on each piece of its code that has been edited."""
        header, spec = self._run.header, self._run.header.spec
        require_among_named(code_in(spec), self._trusted, self._run.name)
        teaches = spec.techniques or kind_of(spec.teacher) == "operator"
        rewind(trained, self._run, episode, self._teacher() if teaches else None)
        edited = edited_code(header, [spec.game.red, spec.reward.function, spec.teacher if teaches else None])
        return " ".join(f"{part} has changed since {header.name} was played." for part in edited)

    def _explain(
        self,
        trained: TrainedAgent,
        episode: int,
        policy: str,
        view: View,
        advised: int | None,
        decision: Decision | None,
    ) -> Explanation:
        game, model, note = self._game, trained.model, ""
        [inputs] = trained.guidance.observe(self._extractor.read(view), np.array([advised or 0]))
        [probabilities] = model.assess(inputs[None])[0]
        pick = decision.proposed if decision else None
        if isinstance(model, QNetwork):
            # Exploration does not depend on the state, so only the greedy policy has anything to explain.
            model.epsilon, pick = 0.0, None
            greedy = int(model.assess(inputs[None])[0].argmax())
            if decision and decision.agent[decision.proposed] < 1 and decision.proposed != greedy:
                explored = decision.agent[decision.proposed] == decision.agent[decision.agent > 0].min()
                note = EXPLORED.format(game.action_names[decision.proposed]) if explored else ""
        else:
            greedy = int(probabilities.argmax())
        action = next(choice for choice in (self._action, pick, greedy) if choice is not None)
        background = trained.guidance.observe(self._background, self._background_advice)
        features = PlainFeatures(self._extractor.names, inputs, background)
        if isinstance(self._extractor, PerHostExtractor):
            features = PerHostFeatures(game, self._extractor, inputs, background)

        def predict(perturbed: Array) -> Array:
            return model.assess(features.to_inputs(perturbed))[0][:, action]

        weights, values = lime(predict, features.instance, features.background), features.values
        if not weights.any():
            note = f"{note} {UNMOVED.format(game.action_names[action])}".strip()
        order = np.argsort(-abs(weights), kind="stable")
        added = range(len(features.names), len(values))
        names = [*features.names, *(f"teacher {place}" for place in range(len(added)))]
        influences = {
            int(feature): Influence(names[feature], values[feature], float(weights[feature]), rank)
            for rank, feature in enumerate(order, 1)
        }
        one_hot = len(added) >= len(game.actions)
        return Explanation(
            episode=episode,
            policy=policy,
            action=game.action_names[action],
            probability=float(probabilities[action]),
            features=list(influences.values()),
            teacher_features=[influences[feature] for feature in added if values[feature] or not one_hot],
            recommendation=None if advised is None else game.action_names[advised],
            recommendation_rank=None if advised is None else 1 + int((probabilities > probabilities[advised]).sum()),
            note=note,
            agent=game.agents[self._agent],
        )


def _critical_view(game: Cage2, with_evidence: bool) -> View:
    """Return the state of the thesis's Figure 4.20: red holds B-line's first route, and has scanned the server.

    Its evidence is that scan, and the files that red has left on its route.
    """
    held = [game.scenario.number[stop.host] for stop in game.routes[0][:-1]]
    sight = np.zeros((1, game.hosts, len(SIGHT_COLUMNS)), np.uint8)
    sight[0, game.topology.critical, SIGHT_COLUMNS.index("activity")] = Activity.SCAN
    sight[0, held, SIGHT_COLUMNS.index("belief")] = Belief.PRIVILEGED
    observations = game.observations_from(sight)
    evidence = np.zeros((1, game.hosts, len(game.evidence_fields)), np.uint8)
    before = game.make_view(TimeStep.of(observations, evidence=evidence.copy()))
    if not with_evidence:
        return before
    for service in game.scenario.hosts[game.scenario.critical].services:
        evidence[0, game.topology.critical, RANK_OF_PORT.get(service.port, OTHER_PORTS)] += 1
    evidence[0, held, ESCALATE_FOUND] = 1
    return before.after(np.array([game.idle_action]), TimeStep.of(observations, evidence=evidence))
