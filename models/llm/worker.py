"""The process that holds a local model. llama.cpp may abort or stall here without taking the engine with it."""

import os
import sys
from collections.abc import Iterator
from functools import cached_property
from multiprocessing.connection import Connection

import msgspec
import psutil

from ..cores import WINDOW_SECONDS, FreeCores, usable_cores
from .context import Context
from .messages import (
    Decide,
    Decided,
    Failed,
    Load,
    Probe,
    Probed,
    RationaleSoFar,
    Ready,
    Reply,
    Request,
    WriteRationale,
)
from .protocol import ModelError, Said

# A rationale's prompt is read this many tokens at a time, so that a question for training never waits long.
SLICE = 16
# A small model gains nothing from more threads than this.
MOST_THREADS = 8


class Worker:
    """Holds the model with two contexts, so that writing a rationale does not disturb the cache for questions."""

    def __init__(self, load: Load) -> None:
        self._load = load
        self._most_threads = min(usable_cores(), MOST_THREADS)
        self._free_cores = FreeCores()
        self._chooser = Context(load, self.threads)

    def threads(self) -> int:
        """Return how many threads to use. Unless the number is set, it is that of the free cores.

        llama.cpp's threads wait for each other at every layer, so one thread that shares its core stalls them all.
        """
        return self._load.threads or min(self._most_threads, self._free_cores.count())

    @cached_property
    def _writer(self) -> Context:
        """The context for rationales. It is made on first use, and leaves one core free for training."""
        return Context(msgspec.structs.replace(self._load, batch=1), lambda: max(1, self.threads() - 1))

    def ready(self) -> Ready:
        llm = self._chooser.llm

        def spelling(token: int) -> str:
            return llm.detokenize([token], special=True).decode() if token >= 0 else ""

        bos, eos = spelling(llm.token_bos()), spelling(llm.token_eos())
        return Ready(llm.metadata.get("tokenizer.chat_template", ""), bos, eos, self._chooser.adds_bos)

    def answer(self, request: Decide | Probe) -> Reply:
        context = self._chooser
        if isinstance(request, Probe):
            tokens = context.split(request.text)
            return Probed(tokens, context.logits_after(tokens).tolist())
        return Decided(context.answer(request))

    def write_rationale(self, request: WriteRationale) -> Iterator[Said | None]:
        return self._writer.stream(request.prompt, request.max_tokens, SLICE)


def serve(connection: Connection, load: Load) -> None:
    """Answer requests until the engine closes the connection. A rationale is written only while none is waiting."""

    def send(reply: Reply) -> None:
        connection.send_bytes(msgspec.json.encode(reply))

    try:
        worker = Worker(load)
        send(worker.ready())
        writing: Iterator[Said | None] | None = None
        while True:
            if connection.poll(WINDOW_SECONDS if writing is None else 0):
                request = msgspec.json.decode(connection.recv_bytes(), type=Request)
                if isinstance(request, WriteRationale):
                    writing = worker.write_rationale(request)
                else:
                    send(worker.answer(request))
            elif writing is None:
                worker.threads()  # this keeps the measure of the load fresh for the next question
            elif progress := next(writing):
                send(RationaleSoFar(progress))
                if progress.done:
                    writing = None
    except (EOFError, ConnectionError, psutil.NoSuchProcess):
        return  # the engine has gone
    except (ModelError, ValueError, RuntimeError) as error:
        send(Failed(str(error)))


if __name__ == "__main__":
    os.nice(5)
    serve(Connection(int(sys.argv[1])), msgspec.json.decode(sys.argv[2], type=Load))
