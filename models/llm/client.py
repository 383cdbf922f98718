"""The engine's handle on the model: starts its worker, frames prompts for it and caches its answers."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from typing import IO, NamedTuple

import msgspec
from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ..cores import usable_cores
from .answers import AnswerCache
from .fetch import ModelFile
from .protocol import Choose, Chosen, Failed, ModelError, Prompt, Ready, Reply, Request, Write, Written

PATIENCE_SECONDS = 300
# A small model gains nothing from more.
MOST_THREADS = 8


class Answer(NamedTuple):
    reply: Chosen | Written
    seconds: float
    cached: bool


class LanguageModel:
    def __init__(self, file: ModelFile, cache: AnswerCache, waiting: Callable[[], None], threads: int = 0) -> None:
        """`waiting` is called many times a second while the worker is busy. 0 threads means one for each core."""
        self.file = file
        self._cache, self._waiting = cache, waiting
        self._writing: tuple[Write, float] | None = None
        self._written: Answer | None = None
        self._reply: Ready | Chosen | None = None
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the worker
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            arguments = [str(theirs.fileno()), str(file.path), str(threads or min(usable_cores(), MOST_THREADS))]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.worker", *arguments],
                pass_fds=[theirs.fileno()],
                # On a busy machine, threads that spin for as long as OpenMP likes starve the one that they wait for.
                env={"GOMP_SPINCOUNT": "3000", **os.environ},
                stdin=subprocess.DEVNULL,
                stdout=self._errors,
                stderr=self._errors,
                process_group=0,  # Ctrl+C is for the engine, which then stops the worker
            )
        self.close = weakref.finalize(self, _stop, self._process, self._errors)
        ready = self._await_reply()
        assert isinstance(ready, Ready)
        self.ready = ready

    def frame(self, turns: Sequence[tuple[str, str]], question: str) -> Prompt:
        """A conversation and then a question, in the model's own chat format."""
        slot = "\0"
        try:
            template = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(
                self.ready.chat_template
            )
            text = template.render(
                messages=[{"role": role, "content": content} for role, content in (*turns, ("user", slot))],
                add_generation_prompt=True,
                bos_token=self.ready.bos_token,
                eos_token=self.ready.eos_token,
            )
        except TemplateError as error:
            raise ModelError(f"The chat template of {self.file.name} fails: {error}.") from error
        head, _, tail = text.partition(slot)
        return Prompt(head, question, tail)

    def choose(self, request: Choose) -> Answer:
        start = time.perf_counter()
        if known := self._cache.get(self.file.sha256, request):
            return Answer(known, time.perf_counter() - start, cached=True)
        self._send(request)
        reply = self._await_reply()
        assert isinstance(reply, Chosen)
        self._cache.put(self.file.sha256, request, reply)
        return Answer(reply, time.perf_counter() - start, cached=False)

    def start_writing(self, request: Write) -> None:
        """Returns at once; `written` then gives the text as it comes. One text is written at a time."""
        if known := self._cache.get(self.file.sha256, request):
            self._written = Answer(known, 0.0, cached=True)
        else:
            self._writing = request, time.perf_counter()
            self._send(request)

    def written(self) -> Answer | None:
        """The text so far, if it has grown since the last call. Never waits."""
        while self._writing and self._connection.poll():
            self._receive()
        news, self._written = self._written, None
        return news

    def _send(self, request: Request) -> None:
        try:
            self._connection.send_bytes(msgspec.json.encode(request))
        except ConnectionError as error:
            raise self._death() from error

    def _receive(self) -> None:
        """Read one message and file it: a rationale and an answer can be awaited at the same time."""
        try:
            reply: Reply = msgspec.json.decode(self._connection.recv_bytes(), type=Reply)
        except (EOFError, ConnectionError) as error:
            raise self._death() from error
        if isinstance(reply, Failed):
            raise ModelError(f"The model {self.file.name} cannot be used: {reply.reason}.")
        if isinstance(reply, Written) and self._writing:
            request, start = self._writing
            self._written = Answer(reply, time.perf_counter() - start, cached=False)
            if reply.done:
                self._cache.put(self.file.sha256, request, reply)
                self._writing = None
        elif not isinstance(reply, Written):
            self._reply = reply

    def _await_reply(self) -> Reply:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if self._connection.poll(0.01):
                self._receive()
            else:
                self._waiting()
            if self._reply is not None:
                reply, self._reply = self._reply, None
                return reply
        raise ModelError(f"The model {self.file.name} gave no answer in {PATIENCE_SECONDS} s.")

    def _death(self) -> ModelError:
        status = self._process.wait()
        self._errors.seek(0)
        last_words = " ".join(self._errors.read().decode(errors="replace").strip().splitlines()[-2:])
        return ModelError(f"The worker for {self.file.name} ended with status {status}. {last_words}".strip())


def _stop(process: subprocess.Popen[bytes], errors: IO[bytes]) -> None:
    process.kill()
    process.wait()
    errors.close()
