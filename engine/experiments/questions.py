"""Draws questions for a teacher from real play, and grades the answers by the planner, or else by the truth."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ..agents.agent import Agent, Assessment
from ..agents.history import batch_views
from ..agents.llm import host_logs_of
from ..agents.scripted import BuiltInAgent
from ..games.cage2 import BlueView, Cage2
from ..games.cage2.planner.belief import Filter
from ..games.cage2.planner.forecast import Forecast
from ..games.cage2.planner.lookahead import Lookahead
from ..games.cage3.host_logs import NEAR
from ..games.status import Access
from ..protocols import Array, Env, Game, View
from ..training.callbacks import Callback
from ..training.rollout import Rollout
from .evaluation import play

# For each difficulty: the fewest and the most hosts involved, and its share of the questions. See the thesis's 4.1.
DIFFICULTIES = {"easy": (1, 2, 0.2), "medium": (3, 7, 0.4), "hard": (8, 1 << 16, 0.4)}
STEPS = 64
EPISODES_A_QUESTION = 4
FEWEST_EPISODES = 12


class Question(NamedTuple):
    """A state to ask a teacher about. The truth in the last two fields is kept only if there is no planner."""

    difficulty: str
    view: View
    held: frozenset[int] = frozenset()  # the hosts that red is on
    shows_intruder: bool = False  # one of those has an entry in this agent's logs

    def is_met_by(self, action: int) -> bool:
        """Return whether an answer is on target: an eviction where red is, or none if red shows nowhere."""
        answer = self.view.game.actions[action]
        return answer.host in self.held if answer.family in evictions(self.view.game) else not self.shows_intruder


def evictions(game: Game) -> tuple[str, ...]:
    """Return the kinds of action that say that red is on a host. A drone's Remove is free, so it is only routine."""
    return ("Retake",) if game.is_swarm else ("Remove", "Restore")


class Careless(Agent):
    """An agent that reaches a wide range of states.

    It follows the rules teacher in the first row of a batch, plays at random in the last, and mixes the two in between.
    """

    explores = True

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self._rules = BuiltInAgent(game, "rules")

    def assess(self, view: View) -> Assessment:
        carelessness = np.linspace(0, 1, len(view), dtype=np.float32)[:, None]
        mask = view.time_step.action_mask
        choices = len(self.game.actions) if mask is None else mask.sum(axis=1, keepdims=True, dtype=np.float32)
        return Assessment((1 - carelessness) * self._rules.advise(view) + carelessness / choices)


class _Keeper(Callback):
    """Keeps each episode's moves, observations and evidence, and the number of hosts involved at each step."""

    def __init__(self) -> None:
        self.episodes: list[tuple[NDArray[Any], ...]] = []

    def played(self, rollout: Rollout) -> None:
        states = (rollout.env.hosts(rollout.snapshot(step)) for step in range(rollout.played))
        involved = np.count_nonzero([seen["activity"] | seen["belief"] | seen["isolated"] for seen in states], axis=2)
        evidence = rollout.evidence()
        assert evidence is not None
        by_step = rollout.actions, rollout.observations, evidence, involved
        self.episodes += zip(*(array.swapaxes(0, 1) for array in by_step), strict=True)


def draw_questions(game: Game, count: int, seed: int) -> list[Question]:
    """Draw up to `count` questions, easiest first. No two come from the same episode.

    A question's difficulty is set by how many hosts show something. If play rarely reaches a difficulty, as on a small
    network, there are fewer such questions than their share.
    """
    return (_from_observations(game, count, seed) if isinstance(game, Cage2) else _from_logs(game, count, seed))[::-1]


def _pick(involved: Array, count: int, rng: np.random.Generator) -> Iterator[tuple[str, int, int]]:
    """Yield each question's difficulty, episode and moment, given the hosts involved as `[episodes, moments]`."""
    unused = rng.permutation(len(involved)).tolist()
    ends = np.rint(np.cumsum([share for *_, share in DIFFICULTIES.values()]) * count).astype(int)
    counts = dict(zip(DIFFICULTIES, np.diff([0, *ends]), strict=True))
    # Hard states are the rarest, so they get the first choice of episodes.
    for name, wanted in reversed(counts.items()):
        fewest, most, _ = DIFFICULTIES[name]
        fits = (involved >= fewest) & (involved <= most)
        for episode in reversed([episode for episode in unused if fits[episode].any()][:wanted]):
            unused.remove(episode)
            yield name, episode, int(rng.choice(np.flatnonzero(fits[episode])))


def _from_observations(game: Cage2, count: int, seed: int) -> list[Question]:
    """A host is involved if the observation shows activity, an intruder or isolation there."""
    keeper, episodes = _Keeper(), max(256, EPISODES_A_QUESTION * count)
    play(Careless(game), "mixed" if game.has_routes else "meander", STEPS, episodes, seed, keeper)
    involved = np.array([hosts for *_, hosts in keeper.episodes])
    questions = []
    for name, episode, step in _pick(involved, count, np.random.default_rng(seed)):
        moves, observations, evidence, _ = keeper.episodes[episode]
        *_, view = batch_views(game, moves[:step, None], observations[:, None], evidence[:, None])
        questions.append(Question(name, view))
    return questions


def _from_logs(game: Game, count: int, seed: int) -> list[Question]:
    """A host is involved if its log has an entry. The episodes are played twice, since they are too large to keep."""
    logs, agents = host_logs_of(game), len(game.agents)
    has_entry = np.array([*(bool(situation.lines) for situation in logs.situations), False])  # the last is NOTHING's
    calls_for_answer, least_access = has_entry, Access.USER
    if game.is_swarm:  # Only a drone that is lost can be retaken, and only the nearest should try.
        calls_for_answer = np.array([*(situation.tier == NEAR for situation in logs.situations), False])
        least_access = Access.PRIVILEGED
    episodes = max(FEWEST_EPISODES, count + count // 4)
    involved = np.stack([has_entry[logs.of(view)].sum(axis=1) for view, _ in _careless(game, episodes, seed)], axis=1)
    picks = list(_pick(involved.reshape(episodes, -1), count, np.random.default_rng(seed)))
    by_step = defaultdict(list)
    for place, (name, episode, moment) in enumerate(picks):
        agent, step = divmod(moment, involved.shape[1])
        by_step[step].append((place, name, episode, episode * agents + agent))
    questions = {}
    for view, env in _careless(game, episodes, seed):
        for place, name, episode, row in by_step[view.step]:
            own = view.only(np.array([row]))
            held = frozenset(np.flatnonzero(env.hosts(env.snapshot())["access"][episode] >= least_access).tolist())
            shown = logs.hosts(own)[calls_for_answer[logs.of(own)]].tolist()
            questions[place] = Question(name, own, held, not held.isdisjoint(shown))
    return [questions[place] for place in range(len(picks))]


def _careless(game: Game, episodes: int, seed: int) -> Iterator[tuple[View, Env]]:
    """Yield the view and the environment at each step of a batch of careless play."""
    agent, (red, steps) = Careless(game), game.evaluation_cells[0]
    agent.reset(seed)
    with closing(game.make_env(episodes, red, steps)) as env:
        view = game.make_view(env.reset(agent.rng.integers(1 << 62, size=episodes)), keeps_past=False)
        for _ in range(steps):
            yield view, env
            actions = agent.choose(agent.advise(view))
            view = view.after(actions, env.step(actions))


class Examiner:
    """Grades answers by regret, which is how much more the planner expects one to cost than the best action."""

    def __init__(self, game: Cage2) -> None:
        self._filter = Filter(game)
        self._lookahead = Lookahead(self._filter)

    def mark(self, view: View, answers: list[int]) -> tuple[Forecast, list[float]]:
        """Return the best action, among the planner's and the answers, and the regret of each answer."""
        known = self._filter.of_view(cast(BlueView, view))
        planners = self._lookahead.search(known)[0]
        given = self._lookahead.forecast(known, answers)
        best = min([planners, *given], key=lambda forecast: forecast.cost)
        return best, [forecast.cost - best.cost for forecast in given]


class Marked(NamedTuple):
    """The planner's best action and an answer's regret. In a game with no planner, it is just what `rules` advises."""

    best: int
    regret: float | None

    @classmethod
    def of(cls, view: View, answer: int) -> "Marked":
        if not isinstance(view.game, Cage2):
            return cls(int(BuiltInAgent(view.game, "rules").advise(view).argmax()), None)
        best, [regret] = Examiner(view.game).mark(view, [answer])
        return cls(best.action, regret)
