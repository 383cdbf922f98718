"""Fits a fix by DAgger, and scores the agent before and after on the same fresh episodes."""

from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
from msgspec import structs

from ....models import checkpoint
from ....models.dagger import DAgger
from ....models.dqn import QNetwork
from ....models.graph_policy import GraphActions
from ....models.intervals import margin_of_mean
from ....models.settings import DAggerSettings
from ...agents.attachments import self_contained
from ...agents.fingerprints import edited_code
from ...agents.history import view_at
from ...agents.loading import load_trained
from ...agents.trained import TrainedAgent
from ...config.trust import require_among_named
from ...errors import InputError
from ...protocols import Array
from ...store.commands import OperatorDecision
from ...store.decisions import decision_at
from ...store.reader import RunReader
from ...store.records import Parent
from ...store.saved import Saved
from ...training.callbacks import Callback
from ...training.rollout import Rollout
from ...user_code import is_code
from ..evaluation import play
from .learner import require_learner
from .messages import SIZES, Fix, Lesson, Mean, Preference, Progress, Report, Score

# The rest of the policy is held in place on this many states, from this many episodes against each attacker.
ANCHORS, ANCHOR_EPISODES = 2048, 64
# The graph network takes each of an anchor's hosts in turn, so its anchors hold no more than this many in all.
ANCHORED_HOSTS = 16_384
# The anchors' episodes have a seed that no evaluation can be given, so the score is never of episodes that were fitted.
ANCHOR_SEED = 1 << 63
SETTINGS = DAggerSettings(steps=500)
ACTIONS_LISTED = 12

Tell = Callable[[Progress], object]


class _Episodes(Callback):
    """Gathers an agent's returns, and its inputs in the first episodes. It tells of each step that is played."""

    def __init__(self, agent: TrainedAgent, on_steps: Callable[[int], None]) -> None:
        self._agent, self._on_steps = agent, on_steps
        self.returns: list[float] = []
        self.inputs: list[Array] = []

    def attending(self) -> bool:
        return True

    def review(self, rollout: Rollout) -> Sequence[OperatorDecision]:
        if not self.returns:
            view = rollout.view.only(slice(ANCHOR_EPISODES * rollout.agents))
            self.inputs.append(self._agent.inputs(view)[view.time_step.acting])
        self._on_steps(rollout.num_envs)
        return ()

    def played(self, rollout: Rollout) -> None:
        self.returns += rollout.returns().tolist()


def teach(run: RunReader, fix: Fix, tell: Tell = lambda _: None) -> Lesson:
    """Teach a fix to a copy of an agent. Nothing is written: the lesson holds the new agent, to keep or to drop."""
    saved = require_learner(run, fix.learner)()
    decision_at(run, fix.position, fix.agent_index, fix.action)
    if is_code(run.header.spec.game.red):  # the agent is scored against it
        require_among_named([run.header.spec.game.red], fix.trusted, run.name)
    with closing(load_trained(saved, fix.trusted)) as agent:
        agent.require_feedforward("Teaching a fix")
        agent.game = run.header.game  # Its own plays like this one, but may differ in green.
        state = agent.inputs(view_at(run, fix.position, fix.agent_index))
        _require_teachable(agent, state, fix.action)
        settings, policy_before = run.header.spec.game, _preferences(agent, state)

        def episodes(doing: str, shares: tuple[float, float], red: str, count: int, seed: int) -> _Episodes:
            gathered = _Episodes(agent, _counter(tell, doing, shares, count * settings.steps))
            play(agent, red, settings.steps, count, seed, gathered)
            return gathered

        before = episodes("Scoring the agent as it is", (0.2, 0.35), settings.red, fix.episodes, fix.seed)
        elsewhere = _other_than(state, np.vstack(before.inputs))
        picks_before = _picks(agent, elsewhere)
        attackers = dict.fromkeys([settings.red, *(red for red, _ in agent.game.evaluation_cells)])
        gathering = "Gathering states in which it should stay as it is"
        anchors = [episodes(gathering, (0.4, 0.4), red, ANCHOR_EPISODES, ANCHOR_SEED).inputs for red in attackers]
        on_steps = _counter(tell, "Fitting the fix", (0.45, 0.85), SETTINGS.steps)
        _fit(agent, state, fix.action, np.vstack([inputs for each in anchors for inputs in each]), on_steps)
        after = episodes("Scoring it with the fix", (0.85, 1.0), settings.red, fix.episodes, fix.seed)

        names = agent.game.action_names
        report = Report(
            learner=saved.name,
            run=run.header.name,
            position=fix.position,
            action=names[fix.action],
            learned=bool(_picks(agent, state)[0] == fix.action),
            measure="value" if isinstance(agent.model, QNetwork) else "probability",
            policy=_compared(names, fix.action, policy_before, _preferences(agent, state)),
            changed_elsewhere=float((_picks(agent, elsewhere) != picks_before).sum() / max(1, len(elsewhere))),
            score=_score(run, fix, np.array(before.returns), np.array(after.returns)),
            warnings=[
                f"{part} has changed since {run.header.name} was played, so these scores are against it as it is now."
                for part in edited_code(run.header, [settings.red])
            ],
        )
        return Lesson(report, _as_file(saved, agent, run, fix))


def _require_teachable(agent: TrainedAgent, state: Array, action: int) -> None:
    space, name = agent.model.action_space, agent.game.action_names[action]
    actions = agent.saved.header.spec.policy.actions
    if action not in space.actions:
        raise InputError(f"This agent has no output for {name}, since it was trained with policy.actions = {actions}.")
    [column] = space.columns(np.array([action]), state)
    if isinstance(space, GraphActions) and column and space.actions[column] != action:
        next_decoy = agent.game.action_names[space.actions[column]]
        raise InputError(f"This agent lays a host's decoys in a fixed order. Teach it the next one, {next_decoy}.")
    if action not in _outputs(agent, state):
        raise InputError(f"This agent never plays {name} in this state, since its mask rules it out as of no use.")
    if _picks(agent, state)[0] == action:
        raise InputError(
            f"As it now stands, the agent already plays {name} in this state, so there is nothing to teach."
        )


def _counter(tell: Tell, doing: str, shares: tuple[float, float], total: int) -> Callable[[int], None]:
    """Return a function that hears of more steps, and tells how far the work has got between two shares of it."""
    done = 0

    def advance(steps: int) -> None:
        nonlocal done
        before, done = done, done + steps
        if 100 * before // total < 100 * done // total:
            tell(Progress(doing, float(np.interp(done, (0, total), shares))))

    tell(Progress(doing, shares[0]))
    return advance


def _fit(agent: TrainedAgent, state: Array, action: int, played: Array, on_steps: Callable[[int], None]) -> None:
    count = ANCHORS
    if agent.saved.header.spec.policy.network == "graph":
        count = min(ANCHORS, ANCHORED_HOSTS // agent.game.hosts)
    anchors = played[np.random.default_rng(0).permutation(len(played))[:count]]
    dagger = DAgger(agent.model, SETTINGS, thorough=True)
    dagger.add(state, np.array([action]))
    dagger.fit(anchors, lambda: on_steps(1))


def _other_than(state: Array, inputs: Array) -> Array:
    return np.asarray(inputs[(inputs != state).any(axis=1)])


def _picks(agent: TrainedAgent, inputs: Array) -> Array:
    return np.asarray(agent.model.assess(inputs)[0].argmax(axis=1))


def _preferences(agent: TrainedAgent, state: Array) -> dict[int, float]:
    """Return the probability, or DQN's value, of each action that the agent could play in a state."""
    model, outputs = agent.model, _outputs(agent, state)
    if isinstance(model, QNetwork):
        figures = model.action_values(model.q.tensor(state)).numpy(force=True)[0, list(outputs.values())]
    else:
        figures = model.assess(state)[0][0, list(outputs)]
    return dict(zip(outputs, figures.tolist(), strict=True))


def _outputs(agent: TrainedAgent, state: Array) -> dict[int, int]:
    """Return the network's output for each action that the agent could play in a state."""
    space = agent.model.action_space
    columns = space.columns(space.actions, state.repeat(len(space.actions), axis=0))
    # The idle action's output also stands in for every action that is masked.
    is_idle = space.actions == agent.game.idle_action
    is_open = is_idle | (columns != columns[is_idle])
    return dict(zip(space.actions[is_open].tolist(), columns[is_open].tolist(), strict=True))


def _compared(names: Sequence[str], taught: int, before: dict[int, float], after: dict[int, float]) -> list[Preference]:
    order = sorted(before, key=lambda action: (action != taught, -max(before[action], after[action])))
    return [Preference(names[action], before[action], after[action]) for action in order[:ACTIONS_LISTED]]


def _score(run: RunReader, fix: Fix, before: Array, after: Array) -> Score:
    def mean(samples: Array) -> Mean:
        return Mean(float(samples.mean()) + 0.0, margin_of_mean(samples) or 0.0)

    def by_size(changes: Array) -> list[int]:
        return [int(count) for count in np.bincount(np.digitize(changes, SIZES), minlength=len(SIZES) + 1)]

    settings, gains = run.header.spec.game, (after - before).round(6)
    return Score(
        red=settings.red,
        steps=settings.steps,
        episodes=fix.episodes,
        seed=fix.seed,
        before=mean(before),
        after=mean(after),
        difference=mean(gains),
        better=int((gains > 0).sum()),
        worse=int((gains < 0).sum()),
        gained=by_size(gains[gains > 0]),
        lost=by_size(-gains[gains < 0]),
        of_emulated_run=run.header.spec.emulate,
    )


def _as_file(saved: Saved, agent: TrainedAgent, run: RunReader, fix: Fix) -> bytes:
    """Return the taught agent's file, which names the run and the step that it was taught from."""
    origin = Parent(run.header.name, str(run.path.resolve()), run.header.created, *fix.position)
    header = structs.replace(saved.header, created=datetime.now(UTC), parent=origin, tags=(), note="")
    weights, sha256 = checkpoint.save(agent.model.networks)
    return self_contained(saved._replace(header=header, weights=weights, sha256=sha256)).as_file()
