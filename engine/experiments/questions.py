"""Draws questions for a teacher from real play, and has the planner grade the answers."""

from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ..agents.agent import Agent, Assessment
from ..agents.history import batch_views
from ..games.cage2 import BlueView, Cage2, RulesTeacher
from ..games.cage2.planner.belief import Filter
from ..games.cage2.planner.forecast import Forecast
from ..games.cage2.planner.lookahead import Lookahead
from ..protocols import View
from ..training.loop import Callback
from ..training.rollout import Rollout
from .evaluation import play

# For each difficulty: the fewest and the most hosts involved, and its share of the questions. See the thesis's 4.1.
DIFFICULTIES = {"easy": (1, 2, 0.2), "medium": (3, 7, 0.4), "hard": (8, 1 << 16, 0.4)}
STEPS = 64
EPISODES_A_QUESTION = 4


class Question(NamedTuple):
    """A state to ask a teacher about."""

    difficulty: str
    view: BlueView


class Careless(Agent):
    """An agent that reaches a wide range of states.

    It follows the rules teacher in the first row of a batch, plays at random in the last, and mixes the two in between.
    """

    explores = True

    def __init__(self, game: Cage2) -> None:
        super().__init__(game)
        self._rules = RulesTeacher(game)

    def assess(self, view: View) -> Assessment:
        carelessness = np.linspace(0, 1, len(view), dtype=np.float32)[:, None]
        return Assessment((1 - carelessness) * self._rules.advise(view) + carelessness / len(self.game.actions))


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


def draw_questions(game: Cage2, count: int, seed: int) -> list[Question]:
    """Draw up to `count` questions, easiest first. No two come from the same episode.

    A question's difficulty is set by how many hosts show activity, an intruder or isolation. If play rarely reaches a
    difficulty, as on a small network, there are fewer such questions than their share.
    """
    keeper = _Keeper()
    rng = np.random.default_rng(seed)
    episodes = max(256, EPISODES_A_QUESTION * count)
    play(Careless(game), "mixed" if game.has_routes else "meander", STEPS, episodes, seed, keeper)
    unused = [keeper.episodes[place] for place in rng.permutation(episodes)]
    ends = np.rint(np.cumsum([share for *_, share in DIFFICULTIES.values()]) * count).astype(int)
    counts = dict(zip(DIFFICULTIES, np.diff([0, *ends]), strict=True))
    questions: list[Question] = []
    # Hard states are the rarest, so they get the first choice of episodes.
    for name, wanted in reversed(counts.items()):
        fewest, most, _ = DIFFICULTIES[name]
        fitting = [place for place, (*_, hosts) in enumerate(unused) if ((hosts >= fewest) & (hosts <= most)).any()]
        for place in reversed(fitting[:wanted]):
            moves, observations, evidence, hosts = unused.pop(place)
            step = rng.choice(np.flatnonzero((hosts >= fewest) & (hosts <= most)))
            *_, view = batch_views(game, moves[:step, None], observations[:, None], evidence[:, None])
            questions.append(Question(name, cast(BlueView, view)))
    return questions[::-1]


class Examiner:
    """Grades answers by regret, which is how much more the planner expects one to cost than the best action."""

    def __init__(self, game: Cage2) -> None:
        self._filter = Filter(game)
        self._lookahead = Lookahead(self._filter)

    def mark(self, view: BlueView, answers: list[int]) -> tuple[Forecast, list[float]]:
        """Return the best action, among the planner's and the answers, and the regret of each answer."""
        known = self._filter.of_view(view)
        planners = self._lookahead.search(known)[0]
        given = self._lookahead.forecast(known, answers)
        best = min([planners, *given], key=lambda forecast: forecast.cost)
        return best, [forecast.cost - best.cost for forecast in given]
