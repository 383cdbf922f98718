"""How the kernel is compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from ... import paths

R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

# The kernel allocates nothing, so it can do without Numba's reference counts and their atomic operations.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def _cache_folder() -> str:
    """Numba notices a change only in an entry point's own file, so the folder is keyed on all the sources."""
    kernel = Path(__file__).parent
    sources = [
        *sorted(kernel.glob("*.py")),
        *(kernel.parent / f"{name}.py" for name in ("network", "state", "terms", "view")),
    ]
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    return str(paths.cache() / "kernel" / digest.hexdigest()[:16])


_CACHE_FOLDER = _cache_folder()


def rule(function: F) -> F:
    """A part of the kernel, inlined into its callers."""
    compiler = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
    return cast(F, compiler(function))


def macro(function: F) -> F:
    """A part that is inlined before it is typed. Only so can it return a tuple that holds a record."""
    return cast(F, numba.njit(inline="always", **_OPTIONS)(function))


def entry_point(function: Callable[..., R]) -> Callable[..., R]:
    """A function that Python calls, compiled once and cached."""
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER
    try:
        return cast(Callable[..., R], numba.njit(cache=True, no_cfunc_wrapper=True, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = users_folder
