"""A model behind an OpenAI-compatible server, such as llama-server, Ollama or vLLM."""

import hashlib
import json
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

from msgspec import structs

from .. import background
from ..settings import LLMSettings
from . import forms
from .connection import Connection
from .dialects import Checksum, Completion, dialect_of
from .logprobs import read_fields, tokens_of_answer
from .protocol import Ask, Chat, ModelError, Said, Transcript, Write, transcript_of
from .thinking import after_thoughts, no_room_to_answer, no_room_to_write

# Room for the names, quotes and white space of an answer in JSON.
JSON_TOKENS = 64


class ServerModel:
    """The `Backend` for a server. Requests run on a thread, and `waiting` is called while one is under way."""

    def __init__(self, settings: LLMSettings, checksum: Checksum, waiting: Callable[[], None]) -> None:
        """`settings.model` is `URL`, or `URL#NAME` where the server has several models."""
        self._connection = Connection(settings)
        self._waiting = waiting
        self._writing: Future[None] | None = None
        self._written: list[Said] = []
        background.wait_for(lambda: self._identify(urlsplit(settings.model).fragment, checksum), waiting)

    def _identify(self, wanted: str, checksum: Checksum) -> None:
        """Find the model on the server, and set its dialect, name and hashes."""
        with self._connection.explained():
            card = self._connection.card(wanted)
            self._dialect = dialect_of(self._connection, card, checksum)
            self.name = self._connection.scrub(card["id"]).rpartition("/")[2].removesuffix(".gguf")
            self.sha256 = _hash(self._dialect.identity())
            self.former_sha256 = _hash((self._connection.url, card["id"], card.get("meta"), card.get("root")))

    def _require_same_model(self) -> None:
        """Refuse to go on if the server's model has changed, so that its answers reach neither log nor cache."""
        if _hash(self._dialect.identity()) != self.sha256:
            raise ModelError(f"The server's model {self.name} was changed while it was in use. Put it back as it was.")

    def transcribe(self, chat: Chat) -> Transcript:
        """Return the messages that the server is sent. It applies the chat template itself."""
        return transcript_of(chat)

    def ask(self, requests: Sequence[Ask]) -> list[Said]:
        return background.wait_for_all((partial(self._ask, request) for request in requests), self._waiting)

    def _ask(self, request: Ask) -> Said:
        """Let the model answer freely, and constrain it only if its answer does not have the form of the examples."""
        with self._connection.explained():
            free = self._dialect.complete(request.chat, request.all_tokens, logprobs=request.reader != "text")
            completion = self._choice_in(free, request)
            rows = None
            if request.reader == "logits":
                completion, rows = self._weigh(completion, request)
            elif request.reader == "constrained":
                completion, rows = self._constrain(completion, request)
            self._require_same_model()
        text, reading, verbatim = map(
            self._connection.scrub, (completion.text, completion.reading, completion.verbatim)
        )
        tokens = completion.prompt_tokens, completion.answer_tokens
        return Said(text, rows, *tokens, reading=reading, verbatim=verbatim)

    def _choice_in(self, completion: Completion, request: Ask) -> Completion:
        """Return the completion with only its choice as its text, and any reading set apart.

        An answer that ends without the choice's lead is searched for a choice as a whole.
        """
        completion = self._without_thoughts(completion, request)
        if not request.reading:
            return completion
        reading, choice = forms.split_reading(completion.text, request.reading, request.fields)
        if not choice and completion.cut:
            return self._choose_after(completion, request)._replace(reading=reading)
        tokens = tokens_of_answer(completion.tokens, choice or reading)
        return completion._replace(text=choice or reading, tokens=tokens, reading=reading, verbatim=completion.text)

    def _choose_after(self, cut_short: Completion, request: Ask) -> Completion:
        """Ask for the choice alone, after a reading that used up its tokens. A local model must choose then too."""
        turns = *request.chat.conversation, ("assistant", cut_short.text)
        chat = Chat(turns, "", f'Stop there. Give the rest of your answer, from "{request.fields[0].lead.strip()}" on.')
        answer = self._dialect.complete(chat, request.max_tokens, logprobs=request.reader != "text")
        choice = self._without_thoughts(answer, request)
        written = cut_short.answer_tokens + choice.answer_tokens
        return choice._replace(verbatim=f"{cut_short.text}\n{choice.text}", answer_tokens=written)

    def _without_thoughts(self, completion: Completion, request: Ask) -> Completion:
        """Return the completion without the model's thoughts. Raise if they left no room for an answer."""
        answer = after_thoughts(completion.text)
        thought = completion.thought or answer != completion.text
        if answer is None or (not answer.strip() and (thought or completion.cut)):
            raise no_room_to_answer(self.name, request.max_tokens)
        if thought and completion.cut and not forms.has_form(answer, request.fields):
            raise no_room_to_answer(self.name, request.max_tokens)
        return completion._replace(text=answer, tokens=tokens_of_answer(completion.tokens, answer))

    def _weigh(self, completion: Completion, request: Ask) -> tuple[Completion, forms.Rows | None]:
        """Read the probability of every allowed word, for `llm.reader=logits`."""
        if completion.text and not completion.tokens:
            raise ModelError(
                f"The server {self._connection.url} reports no log-probabilities, which llm.reader=logits needs. "
                "Set llm.reader=text."
            )
        if self._dialect.takes_grammar and not forms.has_form(completion.text, request.fields):
            completion = self._follow_grammar(request)
        return completion, _probabilities(completion, request)

    def _constrain(self, completion: Completion, request: Ask) -> tuple[Completion, forms.Rows | None]:
        """Get one allowed word for each field, for `llm.reader=constrained`.

        If the free answer has the right form, it is the one that constrained decoding would give. Otherwise this uses a
        grammar, the log-probabilities or a JSON schema, whichever the server offers first.
        """
        fields = request.fields
        chosen = forms.read_form(completion.text, fields)
        if certain := forms.certain_of(chosen, fields):
            return completion, certain
        if self._dialect.takes_grammar:
            completion = self._follow_grammar(request)
            chosen = forms.read_form(completion.text, fields)
        elif rows := _probabilities(completion, request):
            chosen = [row.index(max(row)) for row in rows]
        else:
            chat = forms.with_examples_in_json(request.chat, fields, request.reading)
            if completion.reading:  # the choice must still follow from what the model has written
                chat = structs.replace(chat, question=f"{chat.question}\n{completion.reading}")
            room = request.max_tokens + JSON_TOKENS
            in_json = self._dialect.complete_in_json(chat, room, forms.schema(fields, settled=chosen))
            completion = in_json._replace(reading=completion.reading)
            chosen = forms.read_json(after_thoughts(completion.text) or "", fields)
        return completion, forms.certain_of(chosen, fields)

    def _follow_grammar(self, request: Ask) -> Completion:
        grammar = forms.grammar(request.fields, request.reading)
        completion = self._dialect.complete(request.chat, request.all_tokens, logprobs=True, grammar=grammar)
        return self._choice_in(completion, request)

    def start_writing(self, request: Write) -> None:
        written: list[Said] = []
        self._written = written
        self._writing = background.start(lambda: self._write(request, written))

    def _write(self, request: Write, written: list[Said]) -> None:
        """Stream the first line of the model's answer, and append the text so far to `written` as it grows."""
        if not request.max_tokens:
            written.append(Said(""))
            return
        text = line = ""
        count = 0
        thought = False
        with self._connection.explained():
            with closing(self._dialect.stream(request.chat, request.max_tokens)) as pieces:
                for piece in pieces:
                    text += piece.text
                    answer = after_thoughts(self._connection.scrub(text))
                    thought = thought or piece.thought or answer is None
                    if piece.text and answer:
                        line, ended, _ = answer.lstrip().partition("\n")
                        count += 1
                        written.append(Said(line, answer_tokens=count, done=False))
                        if ended:
                            break
            self._require_same_model()
        if thought and not line:
            raise no_room_to_write(self.name)
        written.append(Said(line, answer_tokens=count))

    def written(self) -> Said | None:
        if self._writing and self._writing.done():
            ended, self._writing = self._writing, None
            ended.result()  # this raises the thread's error, if it had one
        news = None
        while self._written:
            news = self._written.pop(0)
        return news

    def close(self) -> None:
        self._connection.client.close()


def _probabilities(completion: Completion, request: Ask) -> forms.Rows | None:
    """Return the probability of each word of each field, or None if the answer has not chosen.

    An answer that leaves the form may put several words level, such as all that begin with `host`. That is no choice.
    """
    rows = read_fields(completion.tokens, request.fields)
    if rows is None or forms.has_form(completion.text, request.fields):
        return rows
    return rows if all(row.count(max(row)) == 1 for row in rows) else None


def _hash(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()
