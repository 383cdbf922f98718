"""Where runs and caches live."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """The folder of runs."""
    return absolute(os.environ.get("WATCHFLOOR_HOME") or platformdirs.user_data_path("watchfloor"))


def cache() -> Path:
    """The folder of what can be made again: models, their answers and the compiled kernel."""
    return absolute(os.environ.get("WATCHFLOOR_CACHE") or platformdirs.user_cache_path("watchfloor"))


def models() -> Path:
    return cache() / "models"


def absolute(path: str | Path, folder: Path = Path()) -> Path:
    """A path as the user typed it. Unlike pathlib's, this expansion leaves an unknown `~name` as it is."""
    return (folder / os.path.expanduser(path)).absolute()  # noqa: PTH111
