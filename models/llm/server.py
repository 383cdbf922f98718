"""A model behind an OpenAI-compatible server, such as llama-server, Ollama or vLLM."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import openai

from ..settings import LLMSettings
from . import background
from .logprobs import Token, read_fields
from .protocol import Ask, Chat, ModelError, Said, Transcript, Write

KEY_VARIABLE = "WATCHFLOOR_API_KEY"
ALTERNATIVES = 20
# Room for the names, quotes and white space of an answer in JSON.
JSON_TOKENS = 64


class ServerModel:
    def __init__(self, settings: LLMSettings, waiting: Callable[[], None]) -> None:
        """`settings.model` is `URL`, or `URL#NAME` where the server has several models."""
        parts = urlsplit(settings.model)
        self._url = parts._replace(path=parts.path.rstrip("/") or "/v1", fragment="").geturl()
        self._key, self._waiting = os.environ.get(KEY_VARIABLE, "").strip(), waiting
        if not self._key.isascii() or not self._key.isprintable():
            raise ModelError(f"{KEY_VARIABLE} holds characters that cannot be sent.")
        # The key is always given, so that one meant for OpenAI is never sent to another server.
        self._client = openai.OpenAI(
            base_url=self._url, api_key=self._key or "none", timeout=settings.timeout, max_retries=settings.retries
        )
        self._old_schema = False
        self._writing: Future[None] | None = None
        self._written: list[Said] = []
        card = background.patiently(lambda: self._find(parts.fragment), waiting)
        self._id: str = card["id"]
        self.name = self._id.rpartition("/")[2].removesuffix(".gguf")
        identity = self._url, self._id, card.get("meta"), card.get("root")
        self.sha256 = hashlib.sha256(json.dumps(identity).encode()).hexdigest()

    def _scrub(self, text: str) -> str:
        return text.replace(self._key, f"${KEY_VARIABLE}") if self._key else text

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except openai.APITimeoutError:
            raise ModelError(f"The server {self._url} gave no answer within llm.timeout.") from None
        except openai.APIConnectionError as error:
            raise ModelError(self._scrub(f"The server {self._url} cannot be reached: {error.__cause__}.")) from None
        except (openai.AuthenticationError, openai.PermissionDeniedError):
            raise ModelError(f"The server {self._url} refuses access. Put its key in {KEY_VARIABLE}.") from None
        except ModelError:
            raise
        except Exception as error:  # the client does not check the shape of what comes back
            problem = self._scrub(str(error))[:300]
            raise ModelError(f"The server {self._url} did not answer as expected: {problem}.") from None

    def _find(self, wanted: str) -> dict[str, Any]:
        with self._explained():
            cards = {self._scrub(card.id): card.to_dict(warnings=False) for card in self._client.models.list().data}
        if wanted in cards or (not wanted and len(cards) == 1):
            return cards[wanted or next(iter(cards))]
        raise ModelError(f"Name a model of the server, as in {self._url}#NAME. It has: {', '.join(cards)[:600]}.")

    def transcribe(self, chat: Chat) -> Transcript:
        """The server applies the chat template, so this is the messages that it is sent."""
        turns = "".join(f"[{role}]\n{text}\n" for role, text in chat.turns)
        return Transcript(f"{turns}[user]\n{chat.preamble}", chat.question)

    def _complete(self, chat: Chat, **options: Any) -> Any:
        turns = *chat.turns, ("user", chat.preamble + chat.question)
        messages: Any = [{"role": role, "content": text} for role, text in turns]
        return self._client.chat.completions.create(model=self._id, messages=messages, temperature=0, **options)

    def ask(self, request: Ask) -> Said:
        return background.patiently(lambda: self._ask(request), self._waiting)

    def _ask(self, request: Ask) -> Said:
        with self._explained():
            if request.reader == "constrained":
                completion = self._constrained(request)
            else:
                weighed = {"logprobs": True, "top_logprobs": ALTERNATIVES} if request.reader == "logits" else {}
                completion = self._complete(request.chat, max_tokens=request.max_tokens, **weighed)
            choice, usage = completion.choices[0], completion.usage
            text, rows = self._scrub(choice.message.content or ""), None
            if request.reader == "logits" and text:
                rows = read_fields(self._tokens(choice.logprobs), request.fields)
            elif request.reader == "constrained":
                rows = _read_json(text, request)
            return Said(text, rows, *((int(usage.prompt_tokens), int(usage.completion_tokens)) if usage else (0, 0)))

    def _tokens(self, logprobs: Any) -> list[Token]:
        if not (logprobs and logprobs.content):
            raise ModelError(f"The server {self._url} reports no log-probabilities. Set llm.reader=constrained.")
        return [
            Token(step.token, {other.token: other.logprob for other in (*step.top_logprobs, step)})
            for step in logprobs.content
        ]

    def _constrained(self, request: Ask) -> Any:
        """A JSON schema is the one constraint that all servers take. llama-cpp-python's knows only its older form."""
        words = {field.name: {"type": "string", "enum": [w.strip() for w in field.words]} for field in request.fields}
        schema = {"type": "object", "properties": words, "required": list(words), "additionalProperties": False}
        if not self._old_schema:
            try:
                form = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}
                return self._complete(request.chat, max_tokens=JSON_TOKENS, response_format=form)
            except openai.APIStatusError as error:
                if "json_object" not in str(error):
                    raise
                self._old_schema = True
        form = {"type": "json_object", "schema": schema}
        return self._complete(request.chat, max_tokens=JSON_TOKENS, response_format=form)

    def start_writing(self, request: Write) -> None:
        self._written = []
        self._writing = background.start(lambda: self._write(request, self._written))

    def _write(self, request: Write, written: list[Said]) -> None:
        text, count = "", 0
        if request.max_tokens:
            with self._explained(), self._complete(request.chat, max_tokens=request.max_tokens, stream=True) as stream:
                for chunk in stream:
                    if chunk.choices and (piece := chunk.choices[0].delta.content):
                        text, ended, _ = self._scrub(text + piece).lstrip().partition("\n")
                        written.append(Said(text, answer_tokens=(count := count + 1), done=False))
                        if ended:
                            break
        written.append(Said(text, answer_tokens=count))

    def written(self) -> Said | None:
        if self._writing and self._writing.done():
            ended, self._writing = self._writing, None
            ended.result()
        news = None
        while self._written:
            news = self._written.pop(0)
        return news

    def close(self) -> None:
        self._client.close()


def _read_json(text: str, request: Ask) -> tuple[tuple[float, ...], ...] | None:
    with suppress(ValueError, LookupError, TypeError):
        answer = json.loads(text)
        rows = tuple(tuple(float(w.strip() == answer[field.name]) for w in field.words) for field in request.fields)
        return rows if all(map(any, rows)) else None
    return None
