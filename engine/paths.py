"""Where runs and caches live."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """The folder of runs."""
    return Path(os.environ.get("WATCHFLOOR_HOME") or platformdirs.user_data_path("watchfloor")).expanduser().absolute()


def cache() -> Path:
    """The folder of what can be made again: models, their answers and the compiled kernel."""
    chosen = os.environ.get("WATCHFLOOR_CACHE") or platformdirs.user_cache_path("watchfloor")
    return Path(chosen).expanduser().absolute()
