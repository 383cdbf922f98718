"""The one way in which the engine talks to a language model, whether that is local or on a server."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from msgspec import structs

from ..settings import LLMSettings
from .answers import AnswerCache
from .fetch import Progress, checksum, file_checksum, obtain
from .local import ApplyTemplate, LocalModel, Worker
from .messages import Load
from .protocol import Ask, Backend, Said, Write
from .shards import shards_of

Result = TypeVar("Result")


class Answer(NamedTuple):
    """What the model said, its share of the time that the caller waited, and whether it came from the cache."""

    said: Said
    seconds: float
    cached: bool


class LanguageModel:
    """A model that the engine can question. It times each answer, and keeps it in the cache."""

    def __init__(self, backend: Backend, cache_folder: Path | None = None, batch: int = 1) -> None:
        """Up to `batch` new questions go to the model at once. With no `cache_folder`, no answer is kept."""
        self.backend = backend
        self._cache = AnswerCache(cache_folder, backend)
        self._batch = batch
        self._writing: tuple[Write, float] | None = None
        self._known: Answer | None = None

    @classmethod
    def connect(cls, settings: LLMSettings, folder: Path, apply_template: ApplyTemplate, progress: Progress) -> Self:
        """Load or reach the model. `folder` is Watchfloor's cache, which holds converted models and past answers."""
        backend = _connect(settings, folder / "models", apply_template, progress)
        return cls(backend, folder / "answers" if settings.cache else None, settings.batch)

    def ask(self, requests: Sequence[Ask], read: Callable[[Said], Result | None]) -> list[tuple[Answer, Result | None]]:
        """Return each answer, and what `read` makes of it. The questions that the cache lacks are asked together.

        An answer that `read` cannot read is never put in the cache, and never taken from it.
        """
        answers: dict[Ask, tuple[Answer, Result | None]] = {}
        for request in requests:
            start = time.perf_counter()
            if (known := self._cache.get(request)) and (result := read(known)) is not None:
                answers[request] = Answer(known, time.perf_counter() - start, cached=True), result
        new = [request for request in requests if request not in answers]
        for first in range(0, len(new), self._batch):
            batch, start = new[first : first + self._batch], time.perf_counter()
            replies = self.backend.ask(batch)
            seconds = (time.perf_counter() - start) / len(batch)
            for request, said in zip(batch, replies, strict=True):
                answer, result = _timed(said, seconds), read(said)
                answers[request] = answer, result
                if result is not None:
                    self._cache.put(request, answer.said)
        return [answers[request] for request in requests]

    def start_writing(self, request: Write) -> None:
        """Ask for a text, and return at once. `written` gives the text as it grows. Only one is written at a time."""
        if request.max_tokens and (known := self._cache.get(request)):
            self._known = Answer(known, 0.0, cached=True)
        else:
            self._writing = request, time.perf_counter()
            self.backend.start_writing(request)

    def written(self) -> Answer | None:
        """Return the text so far, or None if it has not grown since the last call. This never waits."""
        if known := self._known:
            self._known = None
            return known
        if not self._writing or (said := self.backend.written()) is None:
            return None
        request, start = self._writing
        answer = _timed(said, time.perf_counter() - start)
        if said.done:
            self._writing = None
            if said.text.strip():
                self._cache.put(request, answer.said)
        return answer


def model_hash(settings: LLMSettings, folder: Path, progress: Progress) -> str:
    """Return the hash that changes when the model does. A local model is fetched for this, but not loaded."""
    if not settings.is_server:
        return obtain(settings.model, folder, progress).sha256
    with closing(_connect_to_server(settings, folder, progress)) as server:
        return server.sha256


def _timed(said: Said, seconds: float) -> Answer:
    return Answer(structs.replace(said, seconds=seconds), seconds, cached=False)


def _connect_to_server(settings: LLMSettings, folder: Path, progress: Progress) -> Backend:
    from .server import ServerModel

    return ServerModel(settings, partial(checksum, folder=folder), lambda: progress("Asking the server", None))


def _connect(settings: LLMSettings, folder: Path, apply_template: ApplyTemplate, progress: Progress) -> Backend:
    if settings.is_server:
        return _connect_to_server(settings, folder, progress)
    name, path, sha256 = obtain(settings.model, folder, progress)
    load = Load(
        str(path), settings.threads, settings.context, settings.gpu_layers, settings.reuse_prefix, settings.batch
    )
    worker = Worker(name, load, settings.timeout, lambda: progress(f"Asking {name}", None))
    # Release 0.2.0 hashed only the first shard of a split model.
    former_sha256 = file_checksum(path, folder) if len(shards_of(path.name)) > 1 else sha256
    return LocalModel(name, sha256, former_sha256, worker, apply_template)
