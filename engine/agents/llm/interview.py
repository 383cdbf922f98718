"""Puts a prompt's questions to a model, each distinct one only once, and keeps a record of every call."""

import hashlib
import json
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import structs

from ....models.llm.client import Answer, LanguageModel
from ....models.llm.fetch import Progress
from ....models.llm.forms import Rows, certain_of
from ....models.llm.protocol import Ask, Chat, Field, Passage, Said
from ....models.settings import LLMSettings
from ....prompts.advice import READING_LEAD, AdvicePrompt, Filled
from ....prompts.reading import Nearness, read_text
from ...store.records import LLMCall


class Reply(NamedTuple):
    """What was made of the model's answer to one question. `key` is the question's hash."""

    key: int
    filled: Filled | None  # None if the answer could not be read
    reading: str


class Interview:
    """Asks one model with one prompt. Each new call is added to the list `calls`, from which a log takes it."""

    def __init__(
        self, llm: LanguageModel, prompt: AdvicePrompt, settings: LLMSettings, calls: list[LLMCall], progress: Progress
    ) -> None:
        self._llm, self._prompt, self._settings = llm, prompt, settings
        self._calls, self._progress = calls, progress
        self._fields = tuple(Field(blank.name, blank.lead, blank.words) for blank in prompt.blanks)
        self._passage = None
        if prompt.reading_tokens:
            self._passage = Passage(READING_LEAD, prompt.reading_ends, settings.reading_tokens or prompt.reading_tokens)
        self.replies: dict[int, Reply] = {}

    def ask(self, questions: Sequence[str]) -> list[Reply]:
        """Return the reply to each question. Those that have not been asked before go to the model together."""
        new = [question for question in dict.fromkeys(questions) if question_key(question) not in self.replies]
        chats = [Chat(self._prompt.turns, self._prompt.preamble, question) for question in new]
        reader, max_tokens = self._settings.reader, self._settings.max_tokens
        requests = [Ask(chat, self._fields, reader, max_tokens, self._passage) for chat in chats]
        for chat, (answer, read) in zip(chats, self._llm.ask(requests, self._read), strict=True):
            self._note(chat, answer, *(read or (None, "failed")))
        return [self.replies[question_key(question)] for question in questions]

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

    def _note(self, chat: Chat, answer: Answer, rows: Rows | None, how: str) -> None:
        key, said = question_key(chat.question), answer.said
        filled: Filled = {field.name: row for field, row in zip(self._fields, rows or (), strict=False)}
        self.replies[key] = Reply(key, filled or None, said.reading)
        by_word = {
            field.name: dict(zip(map(str.strip, field.words), filled[field.name], strict=True))
            for field in (self._fields if filled else ())
        }
        call = call_record(self._llm, "advice", chat, answer, how, json.dumps(by_word or None))
        if self._passage:
            call = structs.replace(
                call,
                raw=said.verbatim or f"{READING_LEAD} {said.reading}\n{said.text.lstrip()}",
                reading=said.reading,
                inside=filled["inside"][0] if "inside" in filled else None,
                choice=self._prompt.kinds[int(np.argmax(filled["response"]))] if filled else None,
            )
        self._calls.append(call)


def call_record(llm: LanguageModel, purpose: str, chat: Chat, answer: Answer, how: str | None, read: str) -> LLMCall:
    """Return a call as the log keeps it. `read` is what was made of the answer, and `how` is the way it was read."""
    said, prompt = answer.said, llm.backend.transcribe(chat)
    return LLMCall(
        purpose=purpose,
        question=question_key(chat.question),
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
        given=chat.question,
    )


def question_key(question: str) -> int:
    """Return a hash of a question, which is never zero and fits an SQLite integer."""
    return int.from_bytes(hashlib.sha256(question.encode()).digest()[:8]) >> 1 | 1
