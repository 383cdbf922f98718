"""The language model as an agent or a teacher. Importing this package alone loads nothing heavy."""

from collections.abc import Iterable, Mapping
from typing import Any

from ....models.settings import LLMSettings
from ...config.loading import dotted
from ...config.spec import RunSpec
from ...games.cage2 import as_cage2
from ...protocols import Game


def require_used_by_llm(specs: Iterable[RunSpec], game: Game, changes: Mapping[str, Any]) -> None:
    """Where a language model plays or advises, refuse the settings that its prompt, reader or server would not use."""
    contenders = list(dict.fromkeys(spec.llm for spec in specs if "llm" in spec.bases))
    keys = [key for key, _ in dotted(changes) if key.startswith("llm.")]
    if contenders and (keys or contenders != [LLMSettings()]):
        from .settings import require_honoured  # it imports Jinja, which the usual run need not wait for

        require_honoured(as_cage2(game, "The language model"), contenders, keys)
