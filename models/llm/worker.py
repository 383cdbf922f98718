"""The process that holds the model. llama.cpp may abort or stall here without taking the engine with it."""

import os
import sys
from collections.abc import Iterator
from functools import cached_property
from multiprocessing.connection import Connection

import llama_cpp
import msgspec
import numpy as np
from numpy.typing import NDArray

from .protocol import Choose, Chosen, Failed, ModelError, Prompt, Ready, Reply, Request, Write, Written

CONTEXT = 2048
# A rationale's prompt is read this many tokens at a time, so that a question for training never waits long.
SLICE = 16


class Context:
    """One key-value cache over the model's weights, which keeps the head of its latest prompt."""

    def __init__(self, path: str, threads: int) -> None:
        self.llm = llama_cpp.Llama(path, n_ctx=CONTEXT, n_threads=threads, n_threads_batch=threads, verbose=False)
        self._head: tuple[str, int] | None = None

    def tokens(self, text: str, special: bool = False) -> list[int]:
        return self.llm.tokenize(text.encode(), add_bos=False, special=special)

    def feed(self, tokens: list[int]) -> None:
        if self.llm.n_tokens + len(tokens) > CONTEXT:
            raise ModelError(f"the prompt does not fit the context of {CONTEXT} tokens")
        self.llm.eval(tokens)

    def read(self, prompt: Prompt, lead: str, at_once: int) -> Iterator[None]:
        """Evaluate a prompt, pausing after every `at_once` tokens."""
        if self._head is None or self._head[0] != prompt.head:
            self._head, self.llm.n_tokens = None, 0
            yield from self._feed_slices(self.tokens(prompt.head, special=True), at_once)
            self._head = prompt.head, self.llm.n_tokens
        self.llm.n_tokens = self._head[1]
        yield from self._feed_slices(self.tokens(prompt.body) + self.tokens(prompt.tail + lead, special=True), at_once)

    def _feed_slices(self, tokens: list[int], size: int) -> Iterator[None]:
        for start in range(0, len(tokens), size):
            self.feed(tokens[start : start + size])
            yield

    def logits(self) -> NDArray[np.float32]:
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(self.llm.ctx, -1), (self.llm.n_vocab(),))


class Worker:
    def __init__(self, path: str, threads: int) -> None:
        self._path, self._threads = path, threads
        self._chooser = Context(path, threads)

    @cached_property
    def _writer(self) -> Context:
        # It leaves a core to training.
        return Context(self._path, max(1, self._threads - 1))

    def ready(self) -> Ready:
        llm = self._chooser.llm
        if not (template := llm.metadata.get("tokenizer.chat_template")):
            raise ModelError("the file has no chat template")
        bos, eos = (
            llm.detokenize([t], special=True).decode() if t >= 0 else "" for t in (llm.token_bos(), llm.token_eos())
        )
        return Ready(template, bos, eos)

    def choose(self, request: Choose) -> Chosen:
        context, answers, word = self._chooser, list[tuple[float, ...]](), ""
        for field in request.fields:
            if answers:
                context.feed(context.tokens(word + field.lead))
            else:
                list(context.read(request.prompt, field.lead, CONTEXT))
            starts = [context.tokens(word)[0] for word in field.words]
            if len(set(starts)) < len(starts):
                raise ModelError(f"the answers {field.words} do not differ in their first token")
            scores = context.logits()[starts].astype(np.float64)
            odds = np.exp(scores - scores.max())
            if not np.isfinite(odds).all():
                raise ModelError("its logits are not numbers")
            answers.append(tuple((odds / odds.sum()).tolist()))
            word = field.words[odds.argmax()]
        return Chosen(tuple(answers))

    def write(self, request: Write) -> Iterator[Written | None]:
        """Greedy decoding, so a prompt always gives the same text."""
        context, written = self._writer, b""
        yield from context.read(request.prompt, "", SLICE)
        vocabulary = llama_cpp.llama_model_get_vocab(context.llm.model)
        for _ in range(request.max_tokens):
            token = int(context.logits().argmax())
            piece = context.llm.detokenize([token])
            if llama_cpp.llama_vocab_is_eog(vocabulary, token) or (b"\n" in piece and written.strip()):
                break
            written += piece
            yield Written(written.decode(errors="ignore"), done=False)
            context.feed([token])
        yield Written(written.decode(errors="replace"), done=True)


def serve(connection: Connection, path: str, threads: int) -> None:
    def send(reply: Reply) -> None:
        connection.send_bytes(msgspec.json.encode(reply))

    try:
        worker = Worker(path, threads)
        send(worker.ready())
        writing: Iterator[Written | None] | None = None
        while True:
            if writing is None or connection.poll():
                request = msgspec.json.decode(connection.recv_bytes(), type=Request)
                if isinstance(request, Choose):
                    send(worker.choose(request))
                else:
                    writing = worker.write(request)
            elif progress := next(writing):
                send(progress)
                writing = None if progress.done else writing
    except (EOFError, ConnectionError):
        return  # the engine has gone
    except (ModelError, ValueError, RuntimeError) as error:
        send(Failed(str(error)))


if __name__ == "__main__":
    os.nice(5)
    serve(Connection(int(sys.argv[1])), sys.argv[2], int(sys.argv[3]))
