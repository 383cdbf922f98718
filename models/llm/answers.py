"""A model's past answers, kept across runs as one small file each."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from .protocol import Ask, Said, Write


class AnswerCache:
    """Files, not a database: many runs share the folder at once, often over a network file system."""

    def __init__(self, folder: Path | None, model_sha256: str) -> None:
        """With no folder, nothing is kept."""
        self._folder, self._model = folder, model_sha256

    def _file(self, request: Ask | Write) -> Path | None:
        key = hashlib.sha256(msgspec.json.encode((self._model, request))).hexdigest()
        return self._folder and self._folder / f"{key}.json"

    def get(self, request: Ask | Write) -> Said | None:
        if file := self._file(request):
            with suppress(OSError, msgspec.DecodeError):  # the model is asked again
                return msgspec.json.decode(file.read_bytes(), type=Said)
        return None

    def put(self, request: Ask | Write, said: Said) -> None:
        if file := self._file(request):
            with suppress(OSError):  # an answer that cannot be kept is just as good, and the log marks it uncached
                file.parent.mkdir(parents=True, exist_ok=True)
                draft = file.with_suffix(f".{os.getpid()}")
                draft.write_bytes(msgspec.json.encode(said))
                draft.replace(file)
