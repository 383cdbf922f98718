"""A hash of all that a run reads besides its spec, so that a change to one of those files is noticed."""

import hashlib
from collections.abc import Iterator

from ..prompts.template import PARTS
from .sim.game import Game
from .spec import RunSpec, is_saved, is_tree, names_code
from .store.parts import locate_part
from .store.saved import find_saved
from .teachers.briefing import load_template
from .teachers.policy import source_of
from .trees.grammar import LEARNED
from .trees.text import read_tree


def fingerprint(name: str, spec: RunSpec, game: Game) -> str:
    """Of an agent or a teacher. Where it is kept plays no part. An LLM's is of its prompt; its model has its own."""
    return hashlib.sha256(b"\0".join(_contents(name, spec, game))).hexdigest()


def _contents(name: str, spec: RunSpec, game: Game) -> Iterator[bytes]:
    if name == "llm":
        yield load_template(spec.llm.prompt).source.encode()
        yield from ((PARTS / part).read_bytes() for part in ("host.jinja", "state.jinja"))
    elif is_tree(name):
        for depth, node in read_tree(name, game).walk():
            part = node.word in LEARNED and locate_part(node.argument or LEARNED[node.word])
            yield f"{depth} {node.word}".encode() + (part.read_bytes() if part else node.argument.encode())
    elif names_code(name):
        yield from (name.encode(), source_of(name))
    else:
        yield (find_saved(name).weights()[1] if is_saved(name) else name).encode()
