"""The engine's handle on a model, local or behind a server: it times its answers and keeps them."""

import time
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from ..cores import usable_cores
from ..settings import LLMSettings
from .answers import AnswerCache
from .fetch import Progress, obtain
from .local import ApplyTemplate, LocalModel, Worker
from .messages import Load
from .protocol import Ask, Backend, Said, Write

# A small model gains nothing from more.
MOST_THREADS = 8


class Answer(NamedTuple):
    said: Said
    seconds: float
    cached: bool


class LanguageModel:
    def __init__(self, settings: LLMSettings, folder: Path, apply_template: ApplyTemplate, progress: Progress) -> None:
        """`folder` is the cache, which holds converted models and past answers."""
        self.backend = _connect(settings, folder / "models", apply_template, progress)
        self._cache = AnswerCache(folder / "answers" if settings.cache else None, self.backend.sha256)
        self._writing: tuple[Write, float] | None = None
        self._known: Answer | None = None

    def ask(self, request: Ask) -> Answer:
        start = time.perf_counter()
        if known := self._cache.get(request):
            return Answer(known, time.perf_counter() - start, cached=True)
        return self._keep(request, self.backend.ask(request), start)

    def _keep(self, request: Ask | Write, said: Said, start: float) -> Answer:
        said = structs.replace(said, seconds=time.perf_counter() - start)
        if said.done:
            self._cache.put(request, said)
        return Answer(said, said.seconds, cached=False)

    def start_writing(self, request: Write) -> None:
        """Returns at once; `written` then gives the text as it comes. One text is written at a time."""
        if request.max_tokens and (known := self._cache.get(request)):
            self._known = Answer(known, 0.0, cached=True)
        else:
            self._writing = request, time.perf_counter()
            self.backend.start_writing(request)

    def written(self) -> Answer | None:
        """The text so far, if it has grown since the last call. Never waits."""
        if self._known or not self._writing or (said := self.backend.written()) is None:
            known, self._known = self._known, None
            return known
        request, start = self._writing
        if said.done:
            self._writing = None
        return self._keep(request, said, start)


def _connect(settings: LLMSettings, folder: Path, apply_template: ApplyTemplate, progress: Progress) -> Backend:
    if settings.is_server:
        from .server import ServerModel

        return ServerModel(settings, lambda: progress("Asking the server", None))
    name, path, sha256 = obtain(settings.model, folder, progress)
    threads = settings.threads or min(usable_cores(), MOST_THREADS)
    load = Load(str(path), threads, settings.context, settings.gpu_layers, settings.reuse_prefix)
    worker = Worker(name, load, settings.timeout, lambda: progress(f"Asking {name}", None))
    return LocalModel(name, sha256, worker, apply_template)
