"""Imports what `module:attribute` names, finds the files that it is made of, and says where in them it failed."""

import ast
import importlib
import inspect
import re
import sys
import sysconfig
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from .errors import InputError

_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
# A line in one of these packages never tells the user what to mend.
_NEVER_BLAMED = {"watchfloor", "torch", "numpy", *sys.stdlib_module_names}


def is_code(name: str) -> bool:
    """Return whether a name has the form `module:attribute`."""
    return bool(re.fullmatch(r"\w[\w.]*:\w+", name))


def name_of(code: object) -> str:
    """Return the `module:attribute` of a class or a function. Anything else is refused."""
    if not (inspect.isclass(code) or inspect.isfunction(code)):
        raise InputError(
            f"An instance of {type(code).__name__} cannot be used here. If it is your own code, pass the class itself, "
            "or put the object at the top level of a module and name it as 'module:attribute'."
        )
    module, name = code.__module__, code.__qualname__
    if getattr(sys.modules.get(module), name, None) is not code:
        raise InputError(f"{name} cannot be found by its name. Define it at the top level of a module.")
    return f"{module}:{name}"


def import_attribute(name: str) -> Any:
    """Return what `module:attribute` names. The module may be in the current folder."""
    module, _, attribute = name.partition(":")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    with blaming(f"{name} cannot be imported"):
        return getattr(importlib.import_module(module), attribute)


@contextmanager
def blaming(failure: str, cure: str = "") -> Iterator[None]:
    """Turn whatever the user's code raises into an `InputError` that gives the file and the line.

    What it prints goes to standard error, so that it cannot spoil a report in JSON. That holds only on the main
    thread, since two threads that took turns to swap `sys.stdout` could leave it swapped.
    """
    try:
        with redirect_stdout(sys.stderr) if threading.current_thread() is threading.main_thread() else nullcontext():
            yield
    except (Exception, SystemExit) as error:
        place = _place_of(error)
        if isinstance(error, InputError) and not place:
            raise
        problem = error.msg if isinstance(error, SyntaxError) else str(error)
        sentence = problem if problem.endswith("?") else f"{problem.rstrip('.')}."
        message = f"{failure}: {place}{type(error).__name__}: {sentence} {cure}"
        raise InputError(message.strip()) from error


def _place_of(error: BaseException) -> str:
    """Return the innermost line of the user's own files or, if the code is an installed package, of that."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}: "
    frames = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _NEVER_BLAMED
    ]
    own = [(file, line) for file, line in frames if _is_own(Path(file))][-1:]
    return "".join(f"{file}, line {line}: " for file, line in own or frames[:1])


def _is_own(file: Path) -> bool:
    in_library = any(folder in file.parts for folder in _LIBRARY_FOLDERS)
    return not in_library and not file.is_relative_to(sysconfig.get_path("stdlib"))


def own_sources(name: str) -> dict[str, bytes]:
    """Return, by module, the source of `module:attribute` and then of each module of the user's that it leads to.

    They are found by reading the import statements, so one inside a function counts too. Installed libraries do not.
    """
    import_attribute(name)
    first = name.partition(":")[0]
    files = {first: Path(sys.modules[first].__file__ or "")}
    sources: dict[str, bytes] = {}
    while unread := [module for module in files if module not in sources]:
        for module in unread:
            sources[module] = files[module].read_bytes() if files[module].is_file() else b""
            package = module if files[module].stem == "__init__" else module.rpartition(".")[0]
            for imported in (package, *_imported_names(sources[module], package)):
                files = files | {found: file for found, file in _files_of(imported) if found not in files}
    return sources


def _imported_names(source: bytes, package: str) -> Iterator[str]:
    with suppress(SyntaxError, ValueError, ImportError):  # a compiled module has no statements to read
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                origin = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{origin}.{alias.name}" for alias in node.names)


def _files_of(dotted: str) -> Iterator[tuple[str, Path]]:
    """Yield the user's packages and the module along a dotted name, without importing any of them."""
    parts, folders = dotted.split("."), sys.path
    for count, part in enumerate(parts, 1):
        if parts[0] in ("", "watchfloor") or (found := PathFinder.find_spec(part, folders)) is None:
            return
        if found.origin and _is_own(Path(found.origin)):
            yield ".".join(parts[:count]), Path(found.origin)
        folders = list(found.submodule_search_locations or ())
