"""The spec of a run that only plays."""

from collections.abc import Mapping
from typing import Any

import msgspec

from .spec import RunSpec, is_saved, load_spec
from .store.saved import find_saved


def spec_for_play(preset: str | None, changes: Mapping[str, Any]) -> RunSpec:
    """A preset's learner gives way to `rules`. With no preset, a trained agent brings its own game."""
    spec, defaults = load_spec(preset or "guided", changes), dict[str, Any]()
    if spec.learns:
        defaults["agent"] = "champion" if preset == "champion" else "rules"
        defaults["log.steps_every"] = 1  # a thinned log suits only training
    if preset is None and (trained := next(filter(is_saved, (spec.agent, spec.teacher)), None)):
        defaults["game"] = msgspec.to_builtins(find_saved(trained).header.spec.game)
    return load_spec(preset or "guided", defaults | dict(changes))
