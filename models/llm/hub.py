"""Downloads from the Hugging Face hub, with progress. What the hub's cache already holds needs no network."""

import io
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from ..background import wait_for
from .names import HubName, parse_hub_name
from .protocol import ModelError
from .shards import shards_of

# A function that is told what is being done, and what share of it is done if that is known.
Progress = Callable[[str, float | None], None]

# The files to download for a safetensors model. Code and pickles are never downloaded.
SOURCE_FILES = ("*config.json", "*token*.json", "model*.safetensors*", "chat_template.jinja", "vocab.txt")
# These GGUF files come with a model, but are not models themselves.
COMPANIONS = ("*mmproj*", "*imatrix.gguf")
# The hub's client gives each download a new name, so it never resumes or removes one that was cut off.
PARTIAL_FILES = "*.*.incomplete"


class _Unsuitable(Exception):
    """The repository does not hold exactly one model that fits the name."""


def download_model(
    model: str, name: str, progress: Progress, check_config: Callable[[Path], None] = lambda _: None
) -> Path:
    """Download a model, and return its GGUF file or its folder of safetensors.

    `check_config` is called with that folder once its config has come, so it can refuse a model before the weights do.
    """
    if (wanted := parse_hub_name(model)) is None:
        raise ModelError(f"The model {model} is neither a file here nor a name on the hub, such as OWNER/REPO:Q4_K_M.")
    download = _Download(wanted, check_config)

    def run() -> Path:
        try:
            return download.run()
        except ModelError:
            raise
        except Exception as error:  # the hub's client raises its HTTP library's errors too
            raise ModelError(f"The model {model} cannot be downloaded: {_explain(error, wanted)}.") from None

    try:
        return wait_for(run, lambda: progress(f"Downloading {name}", download.share_done()))
    except BaseException:
        download.abandon()
        raise


def source_folder(repository: str, name: str, progress: Progress) -> Path:
    """Return the folder of a model whose weights are one safetensors file. It is downloaded only the first time."""
    from huggingface_hub import try_to_load_from_cache

    held = [try_to_load_from_cache(repository, file) for file in ("model.safetensors", "config.json", "tokenizer.json")]
    if all(isinstance(file, str) for file in held):
        return Path(str(held[0])).parent
    return download_model(repository, name, progress)


class _Download:
    """The download of one model. One thread runs it, while another may read its progress or abandon it."""

    def __init__(self, wanted: HubName, check_config: Callable[[Path], None]) -> None:
        from huggingface_hub.constants import HF_HUB_CACHE
        from huggingface_hub.file_download import repo_folder_name

        self._wanted = wanted
        self._check_config = check_config
        folder = repo_folder_name(repo_id=wanted.repository, repo_type="model")
        self._blobs = Path(HF_HUB_CACHE, folder, "blobs")
        self._locks = Path(HF_HUB_CACHE, ".locks", folder)
        self._bars: list[Any] = []
        self._abandoned = threading.Event()
        self._offline = False

    def run(self) -> Path:
        self._clear_cut_downloads()
        wanted = self._wanted
        files = shards_of(wanted.file) if wanted.file else _choose(self._list_files(), wanted.quantisation)
        if "config.json" in files:
            self._check_config(self._fetch("config.json").parent)
        first, *_ = [self._fetch(file) for file in files]
        return first if first.suffix.lower() == ".gguf" else first.parent

    def _list_files(self) -> list[str]:
        """Return the repository's files. If the hub is out of reach, return the cached ones if they hold the model."""
        from huggingface_hub import list_repo_files

        try:
            return list_repo_files(self._wanted.repository, revision=self._wanted.revision)
        except Exception:  # the hub's own client also falls back to its cache after any error
            if not (held := _cached_files(self._wanted)):
                raise
            with suppress(_Unsuitable):
                _choose(held, self._wanted.quantisation)
                self._offline = True
                return held
            raise

    def _fetch(self, file: str) -> Path:
        from huggingface_hub import hf_hub_download
        from tqdm import tqdm

        bars, abandoned = self._bars, self._abandoned

        class Bar(tqdm):  # type: ignore[type-arg]
            """A progress bar that draws nothing. It lets us read the progress, and stop the download."""

            def __init__(self, *arguments: Any, **options: Any) -> None:
                options.update(file=io.StringIO(), disable=False)
                super().__init__(*arguments, **options)
                bars.append(self)

            def update(self, n: float = 1) -> bool | None:
                if abandoned.is_set():
                    raise ModelError("The download was stopped.")
                return super().update(n)

        repository, revision, *_ = self._wanted
        return Path(
            hf_hub_download(repository, file, revision=revision, local_files_only=self._offline, tqdm_class=Bar)
        )

    def share_done(self) -> float:
        """Return what share of the current file has been downloaded."""
        latest = self._bars[-1] if self._bars else None
        return latest.n / latest.total if latest is not None and latest.total else 0.0

    def _clear_cut_downloads(self) -> None:
        """Remove what killed processes left. The hub's client holds a file's lock for as long as it downloads it."""
        from filelock import FileLock

        for partial in self._blobs.glob(PARTIAL_FILES):
            lock = self._locks / f"{partial.name.partition('.')[0]}.lock"
            with suppress(OSError), FileLock(lock, timeout=0):  # its Timeout is an OSError
                partial.unlink()

    def abandon(self) -> None:
        """Stop the download and remove its file, since the process may end before the download's thread can."""
        import psutil

        self._abandoned.set()
        ours = {Path(file.path) for file in psutil.Process().open_files()}
        for partial in ours.intersection(self._blobs.resolve().glob(PARTIAL_FILES)):
            partial.unlink(missing_ok=True)


def _cached_files(wanted: HubName) -> list[str]:
    from huggingface_hub import CacheNotFound, scan_cache_dir

    with suppress(CacheNotFound):
        for repository in scan_cache_dir().repos:
            if (repository.repo_type, repository.repo_id) == ("model", wanted.repository):
                for held in repository.revisions:
                    if (wanted.revision or "main") in (held.commit_hash, *held.refs):
                        return sorted(str(file.file_path.relative_to(held.snapshot_path)) for file in held.files)
    return []


def _choose(files: list[str], quantisation: str | None) -> list[str]:
    """Return the files to download: safetensors if there are any and no quantisation is named, or else one GGUF."""
    sources = [file for file in files if "/" not in file and any(fnmatch(file, wanted) for wanted in SOURCE_FILES)]
    if not quantisation and any(file.endswith(".safetensors") for file in sources):
        return sources
    ggufs = [file for file in files if file.lower().endswith(".gguf")]
    models = sorted({shards_of(file)[0] for file in ggufs if not _is_companion(file)})
    if not models:
        raise _Unsuitable("it holds no GGUF file" if quantisation else "it holds neither GGUF files nor safetensors")
    chosen = _quantised_as(quantisation, models) if quantisation else models
    if len(chosen) != 1:
        listed = ", ".join((chosen or models)[:30])
        raise _Unsuitable(f"add one of its quantisations after a colon, or one of its files after a slash: {listed}")
    return shards_of(chosen[0])


def _is_companion(file: str) -> bool:
    return any(fnmatch(file.lower(), pattern) for pattern in COMPANIONS)


def _quantised_as(quantisation: str, models: list[str]) -> list[str]:
    """Return the models that have this quantisation.

    It must match as a whole word, so F16 does not match BF16, and Q2_K does not match Q2_K_L. Q4_K_M matches UD-Q4_K_M
    only if nothing else does.
    """
    whole_word = re.compile(rf"(?<![^-._/]){re.escape(quantisation)}(?![^-./])", re.IGNORECASE)
    fitting = [file for file in models if whole_word.search(file)]
    return [file for file in fitting if f"ud-{quantisation.lower()}" not in file.lower()] or fitting


def _explain(error: BaseException, wanted: HubName) -> str:
    """Return why a download failed, and what to do about it."""
    from huggingface_hub import constants, errors

    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    log_in = "log in with `hf auth login`, or set HF_TOKEN"
    match error:
        case errors.GatedRepoError():
            return f"it is gated. Accept its terms at {constants.ENDPOINT}/{wanted.repository}, and then {log_in}"
        case errors.RepositoryNotFoundError():
            return f"the hub has no repository {wanted.repository}. Check the name or, if it is private, {log_in}"
        case errors.RevisionNotFoundError():
            return f"it has no branch, tag or commit {wanted.revision}"
        case errors.OfflineModeIsEnabled():
            return "HF_HUB_OFFLINE is set, and the hub's cache lacks it. Unset that, and run `watchfloor teacher pull`"
        case errors.LocalEntryNotFoundError():
            return "the hub is out of reach, and its cache holds only a part. Run `watchfloor teacher pull` online"
    return " ".join(str(error).split())[:600].rstrip(".") or type(error).__name__
