"""Turns Python's values into settings, and draws the progress of what they start."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from numbers import Number
from typing import Any, NoReturn

import numpy as np
from tqdm import tqdm

from ..engine.config.loading import combine_changes
from ..engine.errors import InputError
from ..engine.user_code import name_of

# A name or a file. A `Run` stands for its file.
Name = str | os.PathLike[str]
# Changes to a spec, by dotted key or in nested dictionaries, as a preset's TOML has them.
Settings = Mapping[str, Any]
# The code and the servers that the user names again, so that a file may use them.
Trust = str | Callable[..., Any] | Iterable[str | Callable[..., Any]]


def changes_from(settings: Settings | None, **options: Any) -> dict[str, Any]:
    """Return the changes to a spec, just as the command line's options and `--set` would give them."""
    if not isinstance(settings, Mapping | None):
        raise InputError('settings: give a dictionary, as in {"ppo.epochs": 10}.')
    options["game.scenario"] = options.pop("scenario", None)
    return combine_changes(plain(settings or {}), {key: plain(value) for key, value in options.items()})


def names(trust: Trust) -> tuple[str, ...]:
    """Return the names that a `trust` argument holds."""
    return tuple(str(name) for name in as_list(trust) if name)


def _is_several(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def plain(value: Any) -> Any:
    """Return a value as TOML could hold it. A class or a function becomes its `module:attribute`."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {str(key): plain(part) for key, part in value.items()}
    if isinstance(value, tuple) and not value:
        return value
    if isinstance(value, list | tuple | range):
        return [plain(part) for part in value]
    return value if isinstance(value, str | Number | None) else name_of(value)


def as_list(value: Any) -> list[Any]:
    """Return the values of an argument that takes none, one or several."""
    if value is None:
        return []
    return [plain(part) for part in (value if _is_several(value) else [value])]


def progress_bar(doing: str, total: int, shown: bool) -> "tqdm[NoReturn]":
    """Return a bar, which is drawn only in a notebook or on a terminal."""
    is_watched = "ipykernel" in sys.modules or sys.stderr.isatty()
    return tqdm(desc=doing, total=total, unit=" episodes", leave=False, disable=not (shown and is_watched))
