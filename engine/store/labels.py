"""Checks the name, the tags and the note that a user gives to a run or to a kept agent."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..config.players import AGENTS, LEARNERS, TEACHERS
from ..errors import InputError
from .catalogue import agent_file, run_file
from .records import Labels

MOST_TAGS = 16
LONGEST_NOTE = 500


def make_labels(name: str | None = None, tags: Iterable[str] = (), note: str | None = None) -> Labels:
    """Check what was typed. Each of the `tags` may hold several, with commas or spaces between them."""
    name, note = (name or "").strip(), " ".join((note or "").split())
    if name:
        require_well_named(name)
    words = tuple(dict.fromkeys(word.removeprefix("#") for text in tags for word in text.replace(",", " ").split()))
    for word in words:
        if not re.fullmatch(r"\w[\w.=:/+-]{0,31}", word):
            raise InputError(f"'{word[:40]}' cannot be a tag. A tag is up to 32 letters, digits and _ . = : / + -")
    if len(words) > MOST_TAGS:
        raise InputError(f"There are {len(words)} tags, and a run takes at most {MOST_TAGS}.")
    if len(note) > LONGEST_NOTE:
        raise InputError(f"The note has {len(note)} characters, and a note takes at most {LONGEST_NOTE}.")
    if not note.isprintable():
        raise InputError("The note holds a character that cannot be printed.")
    return Labels(name, words, note)


def require_well_named(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}", name):
        raise InputError("A name is up to 48 letters, digits, _ and -.")
    if name.lower() in (*AGENTS, *TEACHERS, *LEARNERS):
        raise InputError(f"{name} is the name of a built-in agent or teacher.")


def require_free(name: str, owner: Path | None = None) -> None:
    """Refuse a name that a run or a kept agent has, other than the `owner`. Either can be named as an agent."""
    taken = {
        run_file(name): f"There is already a run named {name}, or one that had this name at first.",
        agent_file(name): f"There is already an agent named {name}.",
    }
    for path, refusal in taken.items():
        if os.path.lexists(path) and not (owner and path.resolve() == owner.resolve()):
            raise InputError(refusal)
