"""The decorators that compile a game's kernel with Numba, and the cache that keeps the compiled code."""

import hashlib
import platform
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding as llvm
from numba.core.caching import FunctionCache

from .. import paths

R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

# The kernel allocates nothing, so it can do without Numba's reference counts and their atomic operations.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
# LLVM turns some conditions into jumps, expecting the processor to predict them. A kernel's outcomes are random, so it
# is a tenth faster without. Each option has its value for a kernel, and LLVM's default.
_LLVM_OPTIONS = {
    "min-jump-table-entries": (1000, 4),
    "jump-is-expensive": (1, 0),
    "two-entry-phi-node-folding-threshold": (12, 4),
}
if platform.machine().lower() in ("x86_64", "amd64"):
    _LLVM_OPTIONS["x86-cmov-converter"] = (0, 1)


@cache
def _cache_folder(game: str) -> str:
    """Return a folder whose name depends on the sources of this game's kernel, and on those that all kernels share.

    Numba itself notices a change only in the file of an entry point, and not in the files of the rules that it calls.
    """
    games = Path(__file__).parent
    shared = ("jit.py", "rng.py", "sampling.py", "status.py", "vectors.py")
    own = (f"{game}/{pattern}" for pattern in ("kernel/*.py", "memory.py", "network.py", "state.py", "terms.py"))
    sources = sorted(source for pattern in (*shared, *own) for source in games.glob(pattern))
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    return str(paths.cache() / "kernel" / digest.hexdigest()[:16])


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache of one function, which compiles the function again if its files are damaged.

    Numba's own cache raises on a damaged file or a full disk. Compiling again gives the same code, and only takes time.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            if self._discard_damaged_files():
                return None
            return super().load_overload(signature, context)
        except Exception:  # unpickling can raise nearly anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)
            for file in self._code_files():
                file.with_suffix(".crc").write_text(_checksum(file))

    def _code_files(self) -> list[Path]:
        return list(Path(self._cache_path).glob(f"{self._impl.filename_base}.*.nbc"))

    def _discard_damaged_files(self) -> bool:
        """Delete the compiled files that fail their checksums, and return whether there were any.

        Damaged machine code would not raise. It would crash the process, or give wrong results.
        """
        damaged = [file for file in self._code_files() if _stored_checksum(file) != _checksum(file)]
        for file in damaged:
            file.unlink(missing_ok=True)
        return bool(damaged)


def _checksum(file: Path) -> str:
    return str(zlib.crc32(file.read_bytes()))


def _stored_checksum(file: Path) -> str:
    note = file.with_suffix(".crc")
    return note.read_text(errors="replace") if note.exists() else ""


def rule(function: F) -> F:
    """Compile a function that only other compiled functions call. It is inlined into them."""
    compiler = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
    return cast(F, compiler(function))


def macro(function: F) -> F:
    """Compile a function that is inlined before its types are inferred.

    Use it in place of `rule` to return a tuple that holds a record, which a `rule` cannot do.
    """
    return cast(F, numba.njit(inline="always", **_OPTIONS)(function))


@contextmanager
def _expecting_random_outcomes() -> Iterator[None]:
    """Set `_LLVM_OPTIONS`, and then put them back, since they would apply to the user's own compiled code too."""
    for option, (ours, _) in _LLVM_OPTIONS.items():
        llvm.set_option("watchfloor", f"-{option}={ours}")
    try:
        yield
    finally:
        for option, (_, default) in _LLVM_OPTIONS.items():
            llvm.set_option("watchfloor", f"-{option}={default}")


def entry_point(function: Callable[..., R]) -> Callable[..., R]:
    """Compile a function that Python calls, and cache the result on disk."""
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = _cache_folder(function.__module__.removeprefix(f"{__package__}.").split(".")[0])
    try:
        compiled = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
        compiled.compile = _expecting_random_outcomes()(compiled.compile)
        with suppress(RuntimeError):  # if no folder can be written, the function is compiled in each process
            compiled._cache = _Cache(function)
        return cast(Callable[..., R], compiled)
    finally:
        numba.config.CACHE_DIR = users_folder
