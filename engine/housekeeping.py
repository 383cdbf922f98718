"""Changes to a run that has no engine: its name, its bookmarks, and its removal."""

import os
import re
from pathlib import Path

from msgspec import structs

from . import paths
from .channel import Channel
from .errors import InputError
from .launch import amending, discard
from .records import Position
from .spec import AGENTS, LEARNERS, TEACHERS
from .store.reader import RunReader


def check_name(name: str) -> Path:
    """Where a run of this name would be listed."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}", name):
        raise InputError("A name is up to 48 letters, digits, _ and -.")
    if name.lower() in (*AGENTS, *TEACHERS, *LEARNERS):
        raise InputError(f"{name} is the name of a built-in agent or teacher.")
    if os.path.lexists(listed := paths.home() / f"{name}.db"):
        raise InputError(f"There is already a run named {name}.")
    return listed


def rename(run: RunReader, name: str) -> Path:
    """A file that was made elsewhere with --out stays where it is, and only its link is renamed."""
    new, old = check_name(name), paths.home() / f"{run.name}.db"
    with amending(run) as writer:
        writer.header(structs.replace(run.header, name=name))
    if old.parent == new.parent and old.exists():
        return old.rename(new)
    new.parent.mkdir(parents=True, exist_ok=True)
    new.symlink_to(run.path.resolve())
    return new


def delete(path: Path) -> None:
    if Channel(path).engine_lives():
        raise InputError("This run is live. Stop it first.")
    try:
        discard(path.resolve())
    except OSError as error:
        raise InputError(f"{path} cannot be deleted: {error.strerror}.") from error


def bookmark(run: RunReader, position: Position, note: str | None) -> None:
    with amending(run) as writer:
        writer.bookmark(position, note)
