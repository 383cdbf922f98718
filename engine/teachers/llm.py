"""The language model as a teacher. It is asked about one host at a time, so the cost does not grow with the network."""

import json

import numpy as np
from numpy.typing import NDArray

from ...models.llm.answers import AnswerCache
from ...models.llm.client import Answer, LanguageModel
from ...models.llm.fetch import Progress, obtain
from ...models.llm.protocol import Choose, Chosen, Field, Prompt, Write, Written
from ...prompts.per_host import AdvicePrompt, HostReport, RationalePrompt, host_odds
from .. import paths
from ..records import Sighting
from ..sim.game import Game
from ..sim.terms import Activity, Belief
from ..sim.view import BlueView
from ..spec import LLMSettings
from .teacher import Advice, LLMCall, Reason, Teacher

RATIONALE_TOKENS = 60
TIERS = ("user", "enterprise", "operational", "none", "critical")
# All that a question can depend on: tier, activity, belief and isolation.
SITUATIONS = (len(TIERS), len(Activity), len(Belief), 2)


class LLMTeacher(Teacher):
    def __init__(self, game: Game, settings: LLMSettings, progress: Progress) -> None:
        super().__init__(game)
        file = obtain(settings.model, paths.models(), progress)
        cache = AnswerCache(paths.cache() / "answers" if settings.cache else None)
        self.llm = LanguageModel(file, cache, lambda: progress(f"Asking {file.name}", None), settings.threads)
        self.model = file.name, file.sha256
        self._temperature = settings.temperature
        self._advice_prompt, self._rationale_prompt = AdvicePrompt(game.first_actions), RationalePrompt()
        hosts = game.scenario.hosts.values()
        self._tiers = np.array([TIERS.index("critical" if host.critical else host.tier) for host in hosts])
        self._actions = np.add.outer(
            np.arange(game.hosts), [game.first_actions[kind] for kind in self._advice_prompt.kinds]
        )
        self._odds = np.zeros((np.prod(SITUATIONS), len(self._advice_prompt.kinds)))
        self._known = np.zeros(len(self._odds), np.bool_)
        self._asked: dict[str, NDArray[np.float64]] = {}
        self._writing: tuple[Prompt, Answer] | None = None

    def advise(self, view: BlueView) -> Advice:
        situations = np.ravel_multi_index((self._tiers, view.activity, view.belief, view.isolated), SITUATIONS)
        for situation in set(situations[~self._known[situations]].tolist()):
            question = self._advice_prompt.question(_report(*map(int, np.unravel_index(situation, SITUATIONS))))
            if question not in self._asked:
                self._asked[question] = self._ask(question)
            self._odds[situation], self._known[situation] = self._asked[question], True
        odds = self._odds[situations]
        weights = np.exp(odds - odds.max(axis=(1, 2), keepdims=True))
        advice = np.zeros((len(odds), len(self.game.actions)), np.float32)
        advice[:, self._actions] = weights / weights.sum(axis=(1, 2), keepdims=True)
        return advice

    def _ask(self, question: str) -> NDArray[np.float64]:
        fields = tuple(Field(lead, words) for lead, words in self._advice_prompt.fields)
        prompt = self.llm.frame(self._advice_prompt.turns, question)
        answer = self.llm.choose(Choose(prompt, fields))
        assert isinstance(answer.reply, Chosen)
        named = {
            field.lead.strip(): dict(zip(map(str.strip, field.words), probabilities, strict=True))
            for field, probabilities in zip(fields, answer.reply.probabilities, strict=True)
        }
        self._log("advice", prompt, json.dumps(named), answer)
        responses, threats = answer.reply.probabilities
        return host_odds(responses, threats, self._temperature)

    def explain(self, action: int, host: Sighting) -> None:
        kind, _, number, *_ = self.game.actions[action]
        report = _report(self._tiers[number], host.activity, host.belief, host.isolated)
        question = self._rationale_prompt.question(self.game.scenario.host_names[number], report, kind)
        prompt = self.llm.frame(self._rationale_prompt.turns, question)
        self.llm.start_writing(Write(prompt, RATIONALE_TOKENS))
        self._writing = prompt, Answer(Written("", done=False), 0.0, cached=False)

    def reason(self) -> Reason | None:
        if self._writing is None or (answer := self.llm.written()) is None:
            return None
        assert isinstance(answer.reply, Written)
        self._writing = self._writing[0], answer
        if answer.reply.done:
            self._end_rationale()
        return Reason(answer.reply.text.strip(), answer.reply.done)

    def close(self) -> None:
        self._end_rationale()
        self.llm.close()

    def _end_rationale(self) -> None:
        if self._writing:
            (prompt, answer), self._writing = self._writing, None
            assert isinstance(answer.reply, Written)
            self._log("rationale", prompt, answer.reply.text, answer)

    def _log(self, purpose: str, prompt: Prompt, text: str, answer: Answer) -> None:
        self.calls.append(LLMCall(purpose, prompt.head, prompt.body + prompt.tail, text, answer.seconds, answer.cached))


def _report(tier: int, activity: int, belief: int, isolated: int) -> HostReport:
    return HostReport(TIERS[tier], Activity(activity).name.lower(), Belief(belief).name.lower(), bool(isolated))
