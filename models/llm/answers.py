"""The model's past answers, kept across runs as one small file each."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from .protocol import Chosen, Request, Written


class AnswerCache:
    """Files, not a database: many runs share the folder at once, often over a network file system."""

    def __init__(self, folder: Path | None) -> None:
        """With no folder, nothing is kept."""
        self._folder = folder

    def _file(self, model: str, request: Request) -> Path | None:
        key = hashlib.sha256(msgspec.json.encode((model, request))).hexdigest()
        return self._folder and self._folder / f"{key}.json"

    def get(self, model: str, request: Request) -> Chosen | Written | None:
        if file := self._file(model, request):
            try:
                known: Chosen | Written = msgspec.json.decode(file.read_bytes(), type=Chosen | Written)
            except (OSError, msgspec.DecodeError):
                return None  # the model is asked again
            return known
        return None

    def put(self, model: str, request: Request, reply: Chosen | Written) -> None:
        if file := self._file(model, request):
            with suppress(OSError):  # an answer that cannot be kept is just as good, and the log marks it uncached
                file.parent.mkdir(parents=True, exist_ok=True)
                draft = file.with_suffix(f".{os.getpid()}")
                draft.write_bytes(msgspec.json.encode(reply))
                draft.replace(file)
