"""Compares language models and prompts on the same questions, by the planner's regret or else by the truth."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ...models.intervals import margin_of_mean
from ...models.llm.hub import Progress
from ..agents.agent import Agent, Assessment, allowed_only
from ..agents.llm.agent import LLMAgent, LookupAgent
from ..agents.llm.briefing import Briefing
from ..agents.scripted import BuiltInAgent, RandomAgent
from ..config.spec import RunSpec
from ..games.cage2 import Cage2
from ..protocols import Array, Game
from .evaluation import play_cell
from .questions import DIFFICULTIES, Examiner, Question

# How many episodes each kind of prompt plays by default. A whole-network prompt asks the model at nearly every step.
EPISODES = {"log": 200, "host": 200, "network": 2}


class Contender(Struct):
    """The results of one model with one prompt and reader, or of one baseline.

    The tokens and seconds are those that the model took for each question, even if the answer came from the cache.
    """

    model: str
    prompt: str = ""
    reader: str = ""
    regret: dict[str, float] = {}  # by difficulty, and for all
    regret_margin: float | None = None
    on_target: dict[str, float] = {}  # in a game with no planner, this share of the answers takes the regret's place
    episodes: int = 0
    raw_return: float | None = None
    return_margin: float | None = None
    normalised_return: float | None = None
    asked: int = 0  # how many distinct questions the model was asked, including those in its episodes
    cached: int = 0
    read_by_meaning: int = 0
    unread: int = 0
    prompt_tokens: float | None = None
    answer_tokens: float | None = None
    seconds_a_question: float | None = None
    seconds_a_decision: float | None = None
    bertscore: dict[str, float] | None = None


class _Answers(NamedTuple):
    """The action that a contender chose for each question, and the words in which it gave it."""

    row: Contender
    actions: list[int]
    texts: list[str]


class Bench:
    """Puts the same questions to each contender that is added, and then grades all their answers."""

    def __init__(self, game: Game, questions: Sequence[Question], episodes: int | None, progress: Progress) -> None:
        self._game = game
        self._questions = questions
        self._episodes = episodes
        self._progress = progress
        self._answers: list[_Answers] = []

    def add_baselines(self, spec: RunSpec) -> None:
        self._examine(Contender("rules"), BuiltInAgent(self._game, "rules"), spec, EPISODES["host"])
        self._examine(Contender("random"), RandomAgent(self._game), spec, EPISODES["host"])

    def add_lookup(self, spec: RunSpec) -> None:
        """Add the control for a prompt: no model, but the answer of its nearest worked example, if it has any."""
        if Briefing(self._game, spec.llm).prompt.has_examples:
            with LookupAgent(self._game, spec.llm, self._progress) as control:
                self._examine(Contender("lookup", spec.llm.prompt), control, spec, EPISODES["host"])

    def add_model(self, spec: RunSpec) -> None:
        teacher = LLMAgent(self._game, spec.llm, self._progress)
        row = Contender(teacher.llm.backend.name, spec.llm.prompt, spec.llm.reader)
        with teacher:
            self._examine(row, teacher, spec, EPISODES[teacher.briefing.prompt.scope])
        calls = teacher.calls
        read = Counter(call.read_by for call in calls)
        row.asked = len(calls)
        row.read_by_meaning = read["meaning"]
        row.unread = read["failed"]
        row.cached = sum(call.cached for call in calls)
        row.prompt_tokens = fmean(call.prompt_tokens for call in calls)
        row.answer_tokens = fmean(call.answer_tokens for call in calls)
        row.seconds_a_question = fmean(call.model_seconds for call in calls)
        decisions = len(self._questions) + row.episodes * spec.game.steps * len(self._game.agents)
        row.seconds_a_decision = row.seconds_a_question * len(calls) / decisions

    def _examine(self, row: Contender, agent: Agent, spec: RunSpec, episodes: int) -> None:
        """Put the questions to an agent, and then let it play `episodes`, unless the bench has its own number."""
        answers, texts = [], []
        for done, question in enumerate(self._questions):
            self._progress(f"{row.model} {row.prompt}", done / len(self._questions))
            assessment = agent.assess(question.view)
            answers.append(int(agent.choose(allowed_only(assessment.probabilities, question.view))[0]))
            if isinstance(agent, LLMAgent) and agent.briefing.prompt.scope == "network":
                texts.append(_wording(agent, assessment))
            else:
                texts.append(self._game.action_names[answers[-1]])
        self._answers.append(_Answers(row, answers, texts))
        row.episodes = episodes if self._episodes is None else self._episodes
        if row.episodes:
            self._progress(f"{row.model} {row.prompt} plays", None)
            cell = play_cell(agent, spec.game.red, spec.game.steps, row.episodes, spec.seed)
            row.raw_return, row.return_margin = cell.mean, cell.margin
            row.normalised_return = float(self._game.normalise(np.array(cell.mean), spec.game.steps))

    def results(self, bertscore: bool) -> list[Contender]:
        """Grade every answer, and return a row for each contender."""
        if isinstance(self._game, Cage2):
            self._add_regrets(Examiner(self._game), bertscore)
        else:
            for row, actions, _ in self._answers:
                row.on_target = self._by_difficulty(np.array(list(map(Question.is_met_by, self._questions, actions))))
        return [given.row for given in self._answers]

    def _by_difficulty(self, marks: Array) -> dict[str, float]:
        """Return the mean of the questions' marks for each difficulty, and for all."""
        levels = np.array([question.difficulty for question in self._questions])
        means = {level: float(marks[levels == level].mean()) for level in DIFFICULTIES if level in levels}
        return means | {"all": float(marks.mean())}

    def _add_regrets(self, examiner: Examiner, bertscore: bool) -> None:
        best, regrets = [], []
        for place, question in enumerate(self._questions):
            self._progress("The planner grades the answers", place / len(self._questions))
            ideal, regret = examiner.mark(question.view, [given.actions[place] for given in self._answers])
            best.append(self._game.action_names[ideal.action])
            regrets.append(regret)
        for (row, *_), regret_of in zip(self._answers, np.array(regrets).T, strict=True):
            row.regret = self._by_difficulty(regret_of)
            row.regret_margin = margin_of_mean(regret_of)
        if bertscore:
            self._add_bertscores(best)

    def _add_bertscores(self, references: list[str]) -> None:
        """Score how near each contender's words are to the names of the planner's best actions."""
        from ...models.llm.meaning import BERTScore, Meaning

        meaning = Meaning("bertscore", self._progress)
        for row, _, texts in self._answers:
            scores = np.mean(list(map(meaning.bertscore, texts, references)), axis=0)
            row.bertscore = dict(zip(BERTScore._fields, scores.tolist(), strict=True))


def _wording(teacher: LLMAgent, assessment: Assessment) -> str:
    """Return the model's own answer, with the real names of actions and hosts in place of the prompt's words."""
    briefing, call = teacher.briefing, teacher.call_behind(assessment)
    words = [word.strip() for blank in briefing.prompt.blanks for word in blank.words]
    names = dict(zip(words, (*briefing.kinds, *teacher.game.host_names), strict=True))
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), call.raw) or " "
