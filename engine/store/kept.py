"""Agents that are kept in the home folder under a name, as those that were taught a fix are."""

import re
from itertools import count
from pathlib import Path

from msgspec import structs

from ..new_file import new_file
from .catalogue import agent_file, is_taken
from .labels import require_free, require_well_named
from .records import Labels
from .saved import Saved, find_saved


def unused_agent_name(taught: str) -> str:
    """Suggest a name for an agent that was taught from the one of this name."""
    stem = re.sub(r"-fix\d*$", "", re.sub(r"[^A-Za-z0-9]+", "-", taught.partition("@")[0]).strip("-"))[:40] or "agent"
    names = (f"{stem}-fix{number if number > 1 else ''}" for number in count(1))
    return next(name for name in names if not is_taken(name))


def keep(content: bytes, labels: Labels) -> Path:
    """Keep the content of an agent's file under a name that nothing has yet. Return where it went."""
    require_well_named(labels.name)
    require_free(labels.name)
    return _write(Saved.from_file(labels.name, content), labels, replace=False)


def relabel_agent(path: Path, labels: Labels) -> None:
    """Change a kept agent's labels. The runs that used it hold their own copies, so its file can move."""
    require_well_named(labels.name)
    require_free(labels.name, owner=path)
    stays = agent_file(labels.name).exists()
    _write(find_saved(str(path)), labels, replace=stays)
    if not stays:
        path.unlink()


def _write(saved: Saved, labels: Labels, replace: bool) -> Path:
    path = agent_file(labels.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with new_file(path, replace) as draft:
        draft.write_bytes(saved._replace(header=structs.replace(saved.header, **structs.asdict(labels))).as_file())
    return path
