"""What a file may not start by itself. Whoever opens it must name these again."""

from collections.abc import Collection

from ..errors import InputError
from .players import base_of, kind_of
from .spec import RunSpec


def needs_naming(player: str, spec: RunSpec) -> str | None:
    """Return a player's name if it is code, or its URL if it is a server, which would be sent the API key."""
    player = base_of(player)
    if kind_of(player) == "code":
        return player
    return spec.llm.model if player == "llm" and spec.llm.is_server else None


def unnamed(player: str, spec: RunSpec, named: Collection[str]) -> str | None:
    """Return the code or the server that a player needs, unless it is among those that the user has `named`."""
    needed = needs_naming(player, spec)
    return None if needed in {base_of(name) for name in named} else needed


def named_in(spec: RunSpec) -> list[str]:
    """Return the code and the servers that the spec's own agent and teacher use."""
    return [name for player in (spec.teacher, spec.agent) if (name := needs_naming(player, spec))]


def require_named(spec: RunSpec, named: Collection[str], run: str) -> None:
    for player in (spec.teacher, spec.agent):
        if name := unnamed(player, spec, named):
            raise InputError(
                f"{run} uses {name}. A file never runs code or calls a server by itself: on the command line, add "
                f"--trust {name}"
            )
