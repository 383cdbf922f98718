"""Gets a model as a GGUF file: the user's own, or one downloaded from Hugging Face and converted once."""

import hashlib
import io
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, NamedTuple

from .protocol import ModelError

SOURCE_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")

# Told what is being done, and the share of it that is done, if that is known.
Progress = Callable[[str, float | None], None]


class ModelFile(NamedTuple):
    name: str
    path: Path
    sha256: str


def obtain(model: str, folder: Path, progress: Progress) -> ModelFile:
    """`model` is the path of a GGUF file or the name of a repository. `folder` holds converted models."""
    try:
        if model.lower().endswith(".gguf"):
            path = Path(model)
            return ModelFile(path.stem, path, _sha256(path))
        name = model.rpartition("/")[2]
        path = folder / f"{model.replace('/', '--')}.q8_0.gguf"
        checksum = path.with_suffix(".sha256")
        if not path.exists() or not checksum.exists():
            _make(model, name, path, checksum, progress)
        return ModelFile(name, path, checksum.read_text())
    except OSError as error:
        raise ModelError(f"The model {model} cannot be had: {error.strerror} ({error.filename}).") from error


def _make(repository: str, name: str, path: Path, checksum: Path, progress: Progress) -> None:
    from filelock import FileLock, Timeout

    from .convert import convert

    progress(f"Looking for {name}", None)
    source = _download(repository, lambda share: progress(f"Downloading {name}", share))
    path.parent.mkdir(parents=True, exist_ok=True)
    while not path.exists() or not checksum.exists():
        try:
            with FileLock(path.with_suffix(".lock"), timeout=0):
                draft = path.with_suffix(".draft")
                convert(source, draft, lambda share: progress(f"Converting {name} to GGUF", share))
                checksum.write_text(_sha256(draft))
                draft.replace(path)
        except Timeout:
            progress(f"Waiting for another run to convert {name}", None)
            time.sleep(0.2)


def _download(repository: str, report: Callable[[float], None]) -> Path:
    """The download has a thread of its own, so that `report` runs in the caller's and may raise to give up."""
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    bars: list[tqdm[Any]] = []

    class Bar(tqdm):  # type: ignore[type-arg]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            options.update(file=io.StringIO(), disable=False)
            super().__init__(*arguments, **options)
            bars.append(self)

    outcome: Future[Path] = Future()

    def download() -> None:
        try:
            files = [hf_hub_download(repository, name, tqdm_class=Bar) for name in SOURCE_FILES]
            outcome.set_result(Path(files[0]).parent)
        except Exception as error:  # the hub's client raises its HTTP library's errors too
            reason = str(error).strip().splitlines()[0].rstrip(".") if str(error).strip() else type(error).__name__
            outcome.set_exception(ModelError(f"The model {repository} cannot be downloaded: {reason}."))

    threading.Thread(target=download, daemon=True).start()
    while not wait([outcome], timeout=0.1).done:
        largest = max(bars, key=lambda bar: bar.total or 0, default=None)
        report(largest.n / largest.total if largest is not None and largest.total else 0.0)
    return outcome.result()


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
