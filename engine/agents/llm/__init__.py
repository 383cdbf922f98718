"""The language model as an agent or a teacher. Importing this package alone loads nothing heavy."""

from collections.abc import Iterable, Mapping
from typing import Any

from ....models.settings import LLMSettings
from ...config.loading import dotted
from ...config.players import kind_of
from ...config.spec import RunSpec
from ...errors import InputError
from ...protocols import Game, HostLogs


def host_logs_of(game: Game, cure: str = "") -> HostLogs:
    """Return the logs that a game shows a language model, or refuse a game that has none."""
    if game.host_logs is None:
        raise InputError(f"A language model cannot play {game.describe()}, which has no logs for it. {cure}".strip())
    return game.host_logs


def require_used_by_llm(specs: Iterable[RunSpec], game: Game, changes: Mapping[str, Any]) -> None:
    """Where a language model plays or advises, refuse the settings that its prompt, reader or server would not use."""
    keys = [key for key, _ in dotted(changes) if key.startswith("llm.")]
    players = {(name, spec.llm): None for spec in specs for name in spec.bases if kind_of(name) == "llm"}
    if not players or not (keys or any(settings != LLMSettings() for _, settings in players)):
        return
    from .settings import require_honoured, require_honoured_by_lookup  # it imports Jinja, which takes time

    if contenders := [settings for name, settings in players if name == "llm"]:
        require_honoured(game, contenders, keys)
    else:
        for _, settings in players:
            require_honoured_by_lookup(game, settings, keys)
