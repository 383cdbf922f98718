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


def code_in(spec: RunSpec) -> list[str]:
    """Return the user's code that a run calls, other than as its agent or its teacher."""
    network = spec.policy.network if spec.learns else None
    names = spec.game.red, network, spec.reward.function, *spec.trust
    return [name for name in names if name and kind_of(name) == "code"]


def named_in(spec: RunSpec) -> list[str]:
    """Return all the code and the servers that a spec uses."""
    players = [name for player in (spec.teacher, spec.agent) if (name := needs_naming(player, spec))]
    return list(dict.fromkeys([*players, *code_in(spec), *spec.trust]))


def require_named(spec: RunSpec, named: Collection[str], run: str) -> None:
    require_among_named(named_in(spec), named, run)


def require_among_named(needed: Collection[str], named: Collection[str], user: str) -> None:
    """Refuse, unless the user has `named` all the code and the servers that a run or an agent needs."""
    allowed = {base_of(name) for name in named}
    if missing := [name for name in needed if name not in allowed]:
        options = " ".join(f"--trust {name}" for name in missing)
        raise InputError(
            f"{user} uses {' and '.join(missing)}. A file never runs code or calls a server by itself: on the command "
            f"line, add {options}"
        )
