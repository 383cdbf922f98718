"""Hashes of all that a player is made from, so that a change to any of it is noticed."""

import hashlib
from collections.abc import Iterable

from ...prompts.template import PARTS
from ..config.players import base_of, kind_of
from ..config.spec import RunSpec
from ..protocols import Game
from ..store.overrides import read_overrides
from ..store.records import NO_ATTACHMENTS, Attachments, RunHeader
from ..store.saved import find_saved
from ..store.tensor_file import read_file
from ..user_code import own_sources
from .llm.briefing import prompt_text
from .parts import locate_part
from .trees.grammar import LEARNED, Node
from .trees.text import read_tree


def fingerprints(name: str, spec: RunSpec, game: Game, attachments: Attachments) -> dict[str, str]:
    """Return a hash for the player under its own name, and one for each further thing that it is made from.

    Where a file is kept plays no part in a hash. That of `llm` is of its prompt, since a model has a hash of its own.
    """
    match kind_of(name):
        case "llm":
            parts = [(PARTS / part).read_bytes() for part in ("host.jinja", "state.jinja")]
            return {name: _hash([prompt_text(spec.llm.prompt, attachments, game).encode(), *parts])}
        case "planner" if name != base_of(name):
            return {name: _hash([b"planner"])} | fingerprints(base_of(name), spec, game, attachments)
        case "tree":
            return {name: tree_fingerprint(read_tree(name, game, attachments), attachments)}
        case "code":
            (_, source), *imported = own_sources(name).items()
            hashes = {f"The module {module}, which {name} imports,": _hash([text]) for module, text in imported}
            return {name: _hash([name.encode(), source])} | hashes
        case "trained":
            return {name: _hash([find_saved(name, attachments=attachments).sha256.encode()])}
        case "operator":
            overrides = read_overrides(name, game, attachments)
            otherwise = fingerprints(overrides.otherwise, spec, game, overrides.attachments).values()
            examples = [
                repr((history.moves.tolist(), history.sight.tolist(), agent, action))
                for history, agent, action in overrides.examples
            ]
            return {f"The run of {name}": _hash(text.encode() for text in (*examples, *otherwise))}
    return {name: _hash([name.encode()])}


def edited_since(header: RunHeader, name: str, attachments: Attachments) -> list[str]:
    """Return those of the things that `name` is made from which are no longer as a run or an agent knew them."""
    now = fingerprints(name, header.spec, header.game, attachments)
    return [part for part in now if header.fingerprints.get(part, now[part]) != now[part]]


def edited_code(header: RunHeader, names: Iterable[str | None]) -> list[str]:
    """Return the user's code, among these names and what they import, that has been edited since a run was played.

    This imports that code, so the user must have named it.
    """
    code = dict.fromkeys(base_of(name) for name in names if name and kind_of(base_of(name)) == "code")
    return [part for name in code for part in edited_since(header, name, NO_ATTACHMENTS)]


def tree_fingerprint(root: Node, attachments: Attachments = NO_ATTACHMENTS) -> str:
    """Return a hash of a tree's nodes and of the files that they name."""
    return _hash(_nodes(root, attachments))


def _nodes(root: Node, attachments: Attachments) -> Iterable[bytes]:
    for depth, node in root.walk():
        argument = node.argument.encode()
        if node.word in LEARNED:
            argument = read_file(locate_part(node.argument or LEARNED[node.word]), attachments)
        yield f"{depth} {node.word}".encode() + argument


def _hash(contents: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(contents)).hexdigest()
