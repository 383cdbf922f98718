"""The language model as an agent or a teacher. Each distinct question is asked once, and logged."""

import hashlib
import json
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ....models.llm.client import Answer, LanguageModel
from ....models.llm.fetch import Progress
from ....models.llm.forms import certain_of
from ....models.llm.protocol import Ask, Chat, Field, Said, Write
from ....models.settings import LLMSettings
from ....prompts.advice import host_odds, network_odds
from ....prompts.chat import apply_chat_template
from ....prompts.reading import Nearness, read_text
from ... import paths
from ...games.cage2 import BlueView, Cage2
from ...protocols import NOTHING, View
from ...store.records import NO_ATTACHMENTS, Attachments, LLMCall, Reason
from ..agent import Agent, Assessment
from .briefing import SITUATIONS, Briefing, blaming_the_file

RATIONALE_TOKENS = 60

Rows = Sequence[Sequence[float]]


class _Reading(NamedTuple):
    """What was made of the model's answer to one question. `key` is the question's hash."""

    key: int
    rows: Rows | None  # a probability for each word of each blank, if the answer could be read


class LLMAgent(Agent):
    """Asks a language model, about one host at a time or about the whole network, and weighs its answers."""

    game: Cage2

    def __init__(
        self, game: Cage2, settings: LLMSettings, progress: Progress, attachments: Attachments = NO_ATTACHMENTS
    ) -> None:
        super().__init__(game)
        self._settings = settings
        self._progress = progress
        self.briefing = Briefing(game, settings, attachments)
        self._prompt = prompt = self.briefing.prompt
        self._fields = tuple(Field(blank.name, blank.lead, blank.words) for blank in prompt.blanks)
        self.remembers = prompt.scope == "network" or "Decoy" in prompt.kinds
        self.deliberates = prompt.scope == "network"
        self.llm = LanguageModel(settings, paths.cache(), apply_chat_template, progress)
        self.llm_identity = self.llm.backend.name, self.llm.backend.sha256
        self.former_sha256 = self.llm.backend.former_sha256
        self._asked: dict[int, _Reading] = {}
        # For a prompt about one host: each situation's log-odds, and its question's key, or 0 until it is asked.
        self._odds = np.zeros((np.prod(SITUATIONS), len(prompt.kinds)))
        self._keys = np.zeros(len(self._odds), np.int64)
        self._writing: tuple[Chat, Answer] | None = None  # the rationale under way, as far as it has got
        self._queued: Write | None = None  # its request, while that waits for the warm-up to end
        self._warming_up = False

    def assess(self, view: View) -> Assessment:
        ask = self._by_host if self._prompt.scope == "host" else self._by_network
        with blaming_the_file():
            return ask(cast(BlueView, view))

    def _by_host(self, view: BlueView) -> Assessment:
        """Ask about each situation that a host is in for the first time, and combine the answers over the hosts."""
        situations = self.briefing.situations(view)
        for situation in set(situations[self._keys[situations] == 0].tolist()):
            known = self._ask(self._prompt.question(self.briefing.host(situation)))
            self._odds[situation] = self._weigh(known, host_odds)
            self._keys[situation] = known.key
        advice = self.briefing.advice(view, self._odds[situations])
        hosts = self.game.action_hosts[advice.argmax(axis=1)]
        return Assessment(advice, questions=self._keys[situations[np.arange(len(view)), hosts]])

    def _by_network(self, view: BlueView) -> Assessment:
        """Ask one question about the whole network for each row."""
        answers = [self._ask(self._prompt.question(self.briefing.network(view, row))) for row in range(len(view))]
        odds = np.empty((len(view), self.game.hosts, len(self._prompt.kinds)))
        for row, known in enumerate(answers):
            odds[row] = self._weigh(known, network_odds)
        return Assessment(self.briefing.advice(view, odds), questions=np.array([known.key for known in answers]))

    def _weigh(self, known: _Reading, odds: Callable[..., NDArray[np.float64]]) -> NDArray[np.float64] | float:
        """Return an answer's log-odds. If it could not be read, they are minus infinity, so it advises nothing."""
        return -np.inf if known.rows is None else odds(*known.rows, self._settings.temperature)

    def _ask(self, question: str) -> _Reading:
        """Return the reading of a question's answer. Only the first time is the model asked, and the call logged."""
        key = _key(question)
        if key not in self._asked:
            chat = Chat(self._prompt.turns, self._prompt.preamble, question)
            request = Ask(chat, self._fields, self._settings.reader, self._settings.max_tokens)
            answer, reading = self.llm.ask(request, self._read)
            rows, how = reading or (None, "failed")
            self._asked[key] = _Reading(key, rows)
            self._log("advice", chat, answer, how, json.dumps(self._by_name(rows) if rows else None))
        return self._asked[key]

    def _by_name(self, rows: Rows) -> dict[str, dict[str, float]]:
        """Return the probabilities by field and by word, as the log keeps them."""
        return {
            field.name: dict(zip(map(str.strip, field.words), row, strict=True))
            for field, row in zip(self._fields, rows, strict=True)
        }

    def call_behind(self, assessment: Assessment) -> LLMCall:
        """Return the call behind the first row of an assessment, provided that no log has taken it."""
        assert assessment.questions is not None
        return next(call for call in reversed(self.calls) if call.question == assessment.questions[0])

    def _read(self, said: Said) -> tuple[Rows, str] | None:
        """Return the probabilities in an answer and how they were read, or None if it cannot be read."""
        if said.probabilities:
            return said.probabilities, self._settings.reader
        # The lambda puts off loading the encoder until an answer needs it.
        chosen, how = read_text(said.text, self._prompt.blanks, lambda *texts: self._nearness(*texts))
        rows = certain_of(chosen or (), self._fields)
        return (rows, how) if rows else None

    @cached_property
    def _nearness(self) -> Nearness:
        from ....models.llm.meaning import Meaning

        return Meaning(self._settings.meaning, self._progress).nearness

    def get_ready(self) -> None:
        """Have the model read the rationale's examples now, so that the first rationale starts sooner."""
        self._warming_up = True
        self.llm.start_writing(Write(Chat(self.briefing.rationale.turns, "", ""), 0))

    def explain(self, action: int, view: View) -> None:
        """Start writing the rationale for an action. `reason` then gives its text as it grows."""
        kind, host = self.game.actions[action].kind, self.game.actions[action].host
        if host == NOTHING:
            self._reason = Reason("The model chose no action, or none that could be read.", done=True)
            return
        situation = self.briefing.situations(cast(BlueView, view))[0, host]
        report = self.briefing.host(situation)
        prompt = self.briefing.rationale
        with blaming_the_file():
            chat = Chat(prompt.turns, "", prompt.question(self.game.scenario.host_names[host], report, kind))
        self._writing = chat, Answer(Said("", done=False), seconds=0.0, cached=False)
        self._queued = Write(chat, RATIONALE_TOKENS)
        self._start_queued()

    def _start_queued(self) -> None:
        """Send the queued rationale's request once the warm-up is over. The model writes only one text at a time."""
        self._warming_up = self._warming_up and self.llm.written() is None
        if self._queued and not self._warming_up:
            self.llm.start_writing(self._queued)
            self._queued = None

    def reason(self) -> Reason | None:
        self._start_queued()
        if self._writing is None or self._queued or (answer := self.llm.written()) is None:
            return super().reason()
        chat, _ = self._writing
        self._writing = chat, answer
        if answer.said.done:
            self._end_rationale()
        return Reason(answer.said.text.strip(), answer.said.done, _key(chat.question))

    def close(self) -> None:
        self._end_rationale()
        self.llm.backend.close()

    def _end_rationale(self) -> None:
        """Log the rationale under way, whether or not it is finished."""
        if self._writing:
            chat, answer = self._writing
            self._writing = None
            self._log("rationale", chat, answer, None, answer.said.text)

    def _log(self, purpose: str, chat: Chat, answer: Answer, how: str | None, read: str) -> None:
        said = answer.said
        prompt = self.llm.backend.transcribe(chat)
        call = LLMCall(
            purpose=purpose,
            question=_key(chat.question),
            head=prompt.head,
            rest=prompt.rest,
            raw=said.text,
            answer=read,
            read_by=how,
            seconds=answer.seconds,
            cached=answer.cached,
            model_seconds=said.seconds,
            prompt_tokens=said.prompt_tokens,
            answer_tokens=said.answer_tokens,
        )
        self.calls.append(call)


def _key(question: str) -> int:
    """Return a hash of a question, which is never zero and fits an SQLite integer."""
    return int.from_bytes(hashlib.sha256(question.encode()).digest()[:8]) >> 1 | 1
