"""The checked spec, and the game, of a run that only plays."""

from collections.abc import Mapping
from typing import Any

import msgspec

from .preflight import check, pin, require_fit
from .sim.game import Game
from .spec import TREES, RunSpec, is_saved, load_spec
from .store.saved import find_saved


def spec_for_play(preset: str | None, changes: Mapping[str, Any]) -> tuple[RunSpec, Game]:
    """A preset's learner gives way to `rules`. With no preset, a trained agent brings its own game."""
    spec, defaults, scenario = load_spec(preset or "guided", changes), dict[str, Any](), None
    if spec.learns:
        defaults["agent"] = "champion" if preset == "champion" else "rules"
        defaults["log.steps_every"] = 1  # a thinned log suits only training
    if preset is None and (trained := next(filter(is_saved, (spec.agent, spec.teacher)), None)):
        header = find_saved(trained).header
        defaults["game"], scenario = msgspec.to_builtins(header.spec.game), header.scenario
    elif preset is None and {spec.agent, spec.teacher} & set(TREES):
        defaults["game"] = {"rules": "official", "red": "switch", "steps": 100}
    spec = load_spec(preset or "guided", defaults | dict(changes))
    if scenario is None or "game.scenario" in changes:
        return check(spec)
    require_fit(spec, game := spec.game.on(scenario))
    return pin(spec, game), game
