"""What differs between servers: how to identify their model, constrain its answer and keep it from thinking."""

import re
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import openai

from .connection import Connection, reason_of
from .logprobs import Token
from .protocol import Chat, ModelError

ALTERNATIVES = 20
TOKENS_TO_START_THINKING = 4
LOOPBACK = ("localhost", "127.0.0.1", "::1")
# No tokeniser packs a whole prompt more tightly than this.
MOST_CHARACTERS_A_TOKEN = 8

Checksum = Callable[[Path], str]


class Completion(NamedTuple):
    """A server's whole reply to one request."""

    text: str
    tokens: list[Token]  # empty unless log-probabilities were asked for and given
    thought: bool  # whether the server reported reasoning apart from the text
    cut: bool  # whether the answer stopped at the limit on tokens
    prompt_tokens: int
    answer_tokens: int
    reading: str = ""  # once it has been taken out of `text`
    verbatim: str = ""  # `text` as it was before that


class Piece(NamedTuple):
    """One part of a streamed reply."""

    text: str
    thought: bool


def _messages(chat: Chat) -> list[dict[str, str]]:
    return [{"role": role, "content": text} for role, text in chat.conversation]


def _tokens(steps: list[dict[str, Any]] | None) -> list[Token]:
    """Read the log-probabilities in a reply. The token that was written counts as one of its own alternatives."""
    tokens = []
    for step in steps or ():
        alternatives = {other["token"]: other["logprob"] for other in step.get("top_logprobs") or ()}
        alternatives[step["token"]] = step["logprob"]
        tokens.append(Token(step["token"], alternatives))
    return tokens


def _has_thoughts(message: dict[str, Any]) -> bool:
    return any((message.get(field) or "").strip() for field in ("reasoning", "reasoning_content", "thinking"))


def _without_context_size(meta: dict[str, Any] | None) -> dict[str, Any] | None:
    """Return a model's metadata without the size of its context, which the server chooses."""
    if meta is None:
        return None
    return {key: value for key, value in meta.items() if key != "n_ctx"}


class OpenAIDialect:
    """How to talk to any OpenAI-compatible server. Once it refuses a parameter by name, that is no longer sent."""

    takes_grammar = False

    def __init__(self, connection: Connection, card: dict[str, Any]) -> None:
        self._connection = connection
        self._card = card
        self._id = card["id"]
        self._refused: set[str] = set()
        self._old_schema = False

    def identity(self) -> object:
        """Return facts that change when the model does, and stay the same when the server is restarted."""
        return self._connection.url, self._id, _without_context_size(self._card.get("meta")), self._card.get("root")

    def _own_options(self, grammar: str | None) -> dict[str, Any]:
        """Return the parameters that only this kind of server takes."""
        return {}

    def _create(self, chat: Chat, max_tokens: int, logprobs: bool = False, **options: Any) -> Any:
        """Send a chat request. If the server refuses one of its parameters, send it again without that one."""
        wanted: dict[str, Any] = {"max_tokens": max_tokens, "temperature": 0, "reasoning_effort": "none"}
        if logprobs:
            wanted["logprobs"] = True
        while True:
            sent = {name: value for name, value in wanted.items() if name not in self._refused}
            if "max_tokens" in self._refused:
                options["max_completion_tokens"] = max_tokens
            alternatives = {"top_logprobs": ALTERNATIVES} if "logprobs" in sent else {}
            try:
                create: Any = self._connection.client.chat.completions.create
                return create(model=self._id, messages=_messages(chat), **sent, **alternatives, **options)
            except openai.APIStatusError as error:
                if not (refused := _refused_parameter(error, list(sent))):
                    raise
                self._refused.add(refused)

    def complete(self, chat: Chat, max_tokens: int, logprobs: bool = False, grammar: str | None = None) -> Completion:
        """Return the model's answer, which follows the `grammar` if this kind of server takes one."""
        return self._read(self._create(chat, max_tokens, logprobs, extra_body=self._own_options(grammar)))

    def complete_in_json(self, chat: Chat, max_tokens: int, schema: dict[str, Any]) -> Completion:
        """Return an answer that fits a JSON schema. llama-cpp-python's server takes a schema only in an older form."""
        if not self._old_schema:
            try:
                form = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}
                return self._read(self._create(chat, max_tokens, response_format=form))
            except openai.APIStatusError as error:
                if "json_object" not in reason_of(error):
                    raise
                self._old_schema = True
        return self._read(self._create(chat, max_tokens, response_format={"type": "json_object", "schema": schema}))

    @staticmethod
    def _read(reply: Any) -> Completion:
        body = reply.to_dict(warnings=False)
        choice, usage = body["choices"][0], body.get("usage") or {}
        hidden_thoughts = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
        return Completion(
            text=choice["message"].get("content") or "",
            tokens=_tokens((choice.get("logprobs") or {}).get("content")),
            thought=_has_thoughts(choice["message"]) or bool(hidden_thoughts),
            cut=choice.get("finish_reason") == "length",
            prompt_tokens=int(usage.get("prompt_tokens") or 0),
            answer_tokens=int(usage.get("completion_tokens") or 0),
        )

    def stream(self, chat: Chat, max_tokens: int) -> Generator[Piece, None, None]:
        """Yield the model's answer piece by piece."""
        with self._create(chat, max_tokens, stream=True, extra_body=self._own_options(None)) as chunks:
            for chunk in chunks:
                if chunk.choices:
                    delta = chunk.choices[0].delta.to_dict(warnings=False)
                    yield Piece(delta.get("content") or "", _has_thoughts(delta))


def _refused_parameter(error: openai.APIStatusError, sent: list[str]) -> str | None:
    """Return the parameter that an error refuses, if any. An error that names several is only quoting the request."""
    named = [name for name in sent if name in (error.param or reason_of(error))]
    if len(named) != 1 or error.status_code not in (400, 403, 422):
        return None
    if named == ["max_tokens"] and "max_completion_tokens" not in reason_of(error):
        return None  # the error is about the value, and not about the parameter's name
    return named[0]


class LlamaServerDialect(OpenAIDialect):
    """How to talk to llama.cpp's own server, which can follow a grammar."""

    takes_grammar = True

    def __init__(self, connection: Connection, card: dict[str, Any], checksum: Checksum) -> None:
        super().__init__(connection, card)
        self._checksum = checksum
        self._thinks_anyway: bool | None = None  # unknown until it has answered

    def identity(self) -> object:
        """Identify the model by the hash of its file, if that is on this machine. The server itself gives no hash."""
        connection = self._connection
        properties = connection.look_up("/props", model=self._id)  # a router loads the model, and then lists its meta
        facts = _without_context_size(connection.card(self._id).get("meta")), properties.get("chat_template")
        file = Path(properties.get("model_path") or "")
        if urlsplit(connection.url).hostname in LOOPBACK and file.is_absolute():
            with suppress(OSError):  # the server may be in a container or behind a tunnel
                if file.is_file():
                    return self._checksum(file), *facts
        return connection.url, self._id, *facts

    def _own_options(self, grammar: str | None) -> dict[str, Any]:
        options: dict[str, Any] = {"chat_template_kwargs": {"enable_thinking": False}}
        if self._thinks_anyway:
            # With a budget of 0, the server garbles the closing tag after a template that has opened the thoughts.
            options["thinking_budget_tokens"] = 1
        if grammar:
            options["grammar"] = grammar
        return options

    def complete(self, chat: Chat, max_tokens: int, logprobs: bool = False, grammar: str | None = None) -> Completion:
        """Return the model's answer. If it thinks although told not to, ask again with its thoughts cut short."""
        completion = super().complete(chat, max_tokens, logprobs, grammar)
        if self._thinks_anyway:
            return completion
        self._thinks_anyway = completion.thought
        return super().complete(chat, max_tokens, logprobs, grammar) if completion.thought else completion

    def stream(self, chat: Chat, max_tokens: int) -> Generator[Piece, None, None]:
        if self._thinks_anyway is None:
            self.complete(chat, TOKENS_TO_START_THINKING)
        return super().stream(chat, max_tokens)

    def _create(self, chat: Chat, max_tokens: int, logprobs: bool = False, **options: Any) -> Any:
        try:
            return super()._create(chat, max_tokens, logprobs, **options)
        except openai.BadRequestError as error:
            if error.type != "exceed_context_size_error":
                raise
            raise _too_long(self._id, "Start llama-server with a larger --ctx-size.") from None


class OllamaDialect(OpenAIDialect):
    """How to talk to Ollama.

    Questions go to Ollama's own API, because its OpenAI-compatible one silently drops what does not fit the context.
    """

    CURE = "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or raise num_ctx in the model's Modelfile."

    def identity(self) -> object:
        """Identify the model by its Modelfile, which has the weights' hash. Lines on how to run it are left out."""
        modelfile = self._post("/api/show", {"model": self._id})["modelfile"]
        lines = re.sub(r"(?m)^(FROM|ADAPTER) .*(?=sha256)", r"\1 ", modelfile).splitlines()
        how_to_run = re.compile(r"PARAMETER (num_(ctx|thread|gpu|batch)|main_gpu|use_mmap) ")
        return self._id, sorted(line for line in lines if not how_to_run.match(line))  # parameters come in any order

    def _post(self, path: str, body: dict[str, Any]) -> Any:
        return self._connection.client.post(self._connection.root + path, cast_to=object, body=body)

    def _chat(self, chat: Chat, max_tokens: int, **options: Any) -> Completion:
        body = {"model": self._id, "messages": _messages(chat), "stream": False, "think": False}
        body |= {"truncate": False, "shift": False}
        # Ollama penalises repetition by default, which would count against every word that the examples use.
        body["options"] = {"temperature": 0, "repeat_penalty": 1, "num_predict": max_tokens}
        try:
            reply = self._post("/api/chat", body | options)
        except openai.BadRequestError as error:
            if "context length" not in reason_of(error):
                raise
            raise _too_long(self._id, self.CURE) from None
        cut = reply.get("done_reason") == "length"
        written = reply.get("eval_count", 0)
        if cut and written < max_tokens:
            raise _too_long(self._id, self.CURE)
        return Completion(
            text=reply["message"].get("content") or "",
            tokens=_tokens(reply.get("logprobs")),
            thought=_has_thoughts(reply["message"]),
            cut=cut,
            prompt_tokens=reply.get("prompt_eval_count", 0),
            answer_tokens=written,
        )

    def complete(self, chat: Chat, max_tokens: int, logprobs: bool = False, grammar: str | None = None) -> Completion:
        return self._chat(chat, max_tokens, logprobs=logprobs, top_logprobs=ALTERNATIVES if logprobs else 0)

    def complete_in_json(self, chat: Chat, max_tokens: int, schema: dict[str, Any]) -> Completion:
        return self._chat(chat, max_tokens, format=schema)

    def stream(self, chat: Chat, max_tokens: int) -> Generator[Piece, None, None]:
        # Asking for one token first refuses a prompt that does not fit. Ollama then reuses that work for the stream.
        self._chat(chat, 1)
        return super().stream(chat, max_tokens)


class GatewayToOllamaDialect(OpenAIDialect):
    """How to talk to Ollama through a gateway that passes on only its OpenAI-compatible API."""

    def identity(self) -> object:
        """Add the model's date of creation, which in Ollama changes with the weights. Other servers give today's."""
        return super().identity(), self._connection.card(self._id).get("created")

    def complete(self, chat: Chat, max_tokens: int, logprobs: bool = False, grammar: str | None = None) -> Completion:
        """Return the model's answer. If the server counts too few tokens for the prompt, it has cut it, so refuse."""
        completion = super().complete(chat, max_tokens, logprobs)
        characters = sum(len(message["content"]) for message in _messages(chat))
        if 0 < completion.prompt_tokens < characters / MOST_CHARACTERS_A_TOKEN:
            raise _too_long(self._id, OllamaDialect.CURE)
        return completion


def _too_long(model: str, cure: str) -> ModelError:
    return ModelError(f"The prompt and its answer do not fit the context that the server gives {model}. {cure}")


def dialect_of(connection: Connection, card: dict[str, Any], checksum: Checksum) -> OpenAIDialect:
    """Tell from a model's entry what kind of server has it, and return the dialect for that server."""
    if card.get("owned_by") == "llamacpp":
        return LlamaServerDialect(connection, card, checksum)
    tagged = ":" in card["id"] and not card.keys() & {"meta", "root"}
    if tagged and "version" in connection.look_up("/api/version"):
        return OllamaDialect(connection, card)
    return GatewayToOllamaDialect(connection, card) if tagged else OpenAIDialect(connection, card)
