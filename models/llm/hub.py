"""Downloads from the Hugging Face hub, with progress."""

import io
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from .background import patiently
from .protocol import ModelError

# Told what is being done, and the share of it that is done, if that is known.
Progress = Callable[[str, float | None], None]

# No code and no pickles.
SOURCE_FILES = ("*config.json", "*token*.json", "model*.safetensors*", "chat_template.jinja", "vocab.txt")


def download_model(model: str, name: str, progress: Progress) -> Path:
    """`OWNER/REPO/FILE.gguf` or `OWNER/REPO:QUANTISATION` gives a file; `OWNER/REPO` a folder, or its one GGUF."""
    from huggingface_hub import hf_hub_download, list_repo_files
    from tqdm import tqdm

    bars: list[tqdm[Any]] = []

    class Bar(tqdm):  # type: ignore[type-arg]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            options.update(file=io.StringIO(), disable=False)
            super().__init__(*arguments, **options)
            bars.append(self)

    def download() -> Path:
        place, _, quantisation = model.partition(":")
        *repository_parts, file = (*place.split("/", 2), "")[:3]
        repository = "/".join(filter(None, repository_parts))
        try:
            files = [file] if file else _choose(list_repo_files(repository), quantisation)
            first, *_ = [Path(hf_hub_download(repository, wanted, tqdm_class=Bar)) for wanted in files]
        except Exception as error:  # the hub's client raises its HTTP library's errors too
            reason = str(error).strip().splitlines()[0].rstrip(".") if str(error).strip() else type(error).__name__
            raise ModelError(f"The model {model} cannot be downloaded: {reason}.") from None
        return first if first.suffix.lower() == ".gguf" else first.parent

    def report() -> None:
        largest = max(bars, key=lambda bar: bar.total or 0, default=None)
        progress(f"Downloading {name}", largest.n / largest.total if largest is not None and largest.total else 0.0)

    return patiently(download, report)


def source_folder(repository: str, name: str, progress: Progress) -> Path:
    """A one-file safetensors model's folder. Once it has been downloaded, this needs no network."""
    from huggingface_hub import try_to_load_from_cache

    held = [try_to_load_from_cache(repository, file) for file in ("model.safetensors", "config.json", "tokenizer.json")]
    return (
        Path(str(held[0])).parent
        if all(isinstance(file, str) for file in held)
        else download_model(repository, name, progress)
    )


def _choose(files: list[str], quantisation: str) -> list[str]:
    sources = [file for file in files if "/" not in file and any(fnmatch(file, wanted) for wanted in SOURCE_FILES)]
    if not quantisation and any(file.endswith(".safetensors") for file in sources):
        return sources
    ggufs = [file for file in files if fnmatch(file.lower(), "*.gguf")]
    if len(chosen := [file for file in ggufs if file.lower().endswith(f"{quantisation.lower()}.gguf")]) == 1:
        return chosen
    if ggufs:
        raise ModelError(f"add the name of one of its files, after a slash: {', '.join(ggufs[:20])}")
    raise ModelError("it holds neither GGUF files nor safetensors")
