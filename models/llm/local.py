"""A GGUF file, served by llama.cpp in a worker process."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import msgspec
from msgspec import structs

from ..subprocesses import Died, Subprocess
from .messages import Decide, Decided, Failed, Load, Prompt, RationaleSoFar, Ready, Reply, Request, WriteRationale
from .protocol import Ask, Chat, ModelError, Said, Transcript, Write
from .thinking import after_thoughts, no_room_to_answer, no_room_to_write

Expected = TypeVar("Expected")
# A function that returns a prompt, given a chat template, turns of (role, text), and the BOS and EOS tokens.
ApplyTemplate = Callable[[str, Sequence[tuple[str, str]], str, str], str]

# Stands for the question, so that a chat is rendered only once for all the questions that follow it.
SLOT = "\0"


class Worker:
    """The engine's end of the worker process. It sends requests, and waits for replies up to a timeout."""

    def __init__(self, name: str, load: Load, timeout: float, waiting: Callable[[], None]) -> None:
        """`waiting` is called many times a second while the worker is busy."""
        self._name = name
        self._timeout = timeout
        self._waiting = waiting
        self._reply: Reply | None = None
        self._rationale: Said | None = None
        self._process = Subprocess(f"{__package__}.worker", msgspec.json.encode(load).decode())
        self.close = self._process.close
        self.ready = self._await(Ready)

    @contextmanager
    def _alive(self) -> Iterator[Subprocess]:
        """Yield the process, and turn its death into a `ModelError`."""
        try:
            yield self._process
        except Died as error:
            raise ModelError(f"The worker for {self._name} {error}") from error

    def send(self, request: Request) -> None:
        with self._alive() as process:
            process.send(request)

    def call(self, request: Request, expected: type[Expected]) -> Expected:
        self.send(request)
        return self._await(expected)

    def new_rationale(self) -> Said | None:
        """Return the rationale so far, or None if it has not grown since the last call."""
        while self._receive(0):
            pass
        news, self._rationale = self._rationale, None
        return news

    def _receive(self, seconds: float) -> bool:
        """Read one message and keep it, and return whether there was one.

        Rationales and answers are kept apart, since both can be awaited at the same time.
        """
        with self._alive() as process:
            if (message := process.receive(seconds)) is None:
                return False
        reply: Reply = msgspec.json.decode(message, type=Reply)
        if isinstance(reply, Failed):
            raise ModelError(f"The model {self._name} cannot be used: {reply.reason}.")
        if isinstance(reply, RationaleSoFar):
            self._rationale = reply.so_far
        else:
            self._reply = reply
        return True

    def _await(self, expected: type[Expected]) -> Expected:
        deadline = time.monotonic() + self._timeout
        while time.monotonic() < deadline:
            if not self._receive(0.01):
                self._waiting()
            if isinstance(reply := self._reply, expected):
                self._reply = None
                return reply
        raise ModelError(f"The model {self._name} gave no answer within llm.timeout = {self._timeout:g} s.")


class LocalModel:
    """The `Backend` for a GGUF file. It applies the model's chat template, and has the worker do the rest."""

    def __init__(
        self, name: str, sha256: str, former_sha256: str, worker: Worker, apply_template: ApplyTemplate
    ) -> None:
        self.name, self.sha256, self.former_sha256 = name, sha256, former_sha256
        self._worker = worker
        self._apply_template = apply_template
        self._frames: dict[Chat, tuple[str, str]] = {}
        if not worker.ready.chat_template:
            raise ModelError(f"The model {name} has no chat template. Use one that is tuned for chat or instructions.")

    def _prompt(self, chat: Chat) -> Prompt:
        """Return a chat's prompt, split into the text before the question, the question, and the text after it."""
        fixed = Chat(chat.turns, chat.preamble, SLOT)
        if fixed not in self._frames:
            head, slot, tail = self._render(fixed).partition(SLOT)
            if not slot:
                raise ModelError(f"The chat template of {self.name} drops the question.")
            self._frames[fixed] = head, tail
        head, tail = self._frames[fixed]
        return Prompt(head, chat.question, tail)

    def _render(self, chat: Chat) -> str:
        ready = self._worker.ready
        try:
            text = self._apply_template(ready.chat_template, chat.conversation, ready.bos_token, ready.eos_token)
        except ValueError as error:
            raise ModelError(f"The chat template of {self.name} fails: {error}.") from error
        # As in llama.cpp, a model that asks for a BOS token gets exactly one, whether or not its template writes it.
        return ready.bos_token + text.removeprefix(ready.bos_token) if ready.adds_bos else text

    def transcribe(self, chat: Chat) -> Transcript:
        prompt = self._prompt(chat)
        return Transcript(prompt.head, prompt.body + prompt.tail)

    def ask(self, requests: Sequence[Ask]) -> list[Said]:
        first = requests[0]
        prompts = tuple(self._prompt(request.chat) for request in requests)
        decide = Decide(prompts, first.fields, first.reader, first.max_tokens, first.reading)
        return [self._without_thoughts(said, first.max_tokens) for said in self._worker.call(decide, Decided).answers]

    def _without_thoughts(self, said: Said, max_tokens: int) -> Said:
        if (answer := after_thoughts(said.text)) is None:
            raise no_room_to_answer(self.name, max_tokens)
        return structs.replace(said, text=answer)

    def start_writing(self, request: Write) -> None:
        self._worker.send(WriteRationale(self._prompt(request.chat), request.max_tokens))

    def written(self) -> Said | None:
        if (said := self._worker.new_rationale()) and said.done and after_thoughts(said.text) is None:
            raise no_room_to_write(self.name)
        return said

    def close(self) -> None:
        self._worker.close()
