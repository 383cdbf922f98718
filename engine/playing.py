"""The checked spec, and the game, of a run that only plays."""

from collections.abc import Mapping
from typing import Any

import msgspec

from ..models.settings import LLMSettings
from .preflight import pin, require_fit
from .sim.game import Game
from .sim.scenarios import load_scenario
from .spec import TREES, RunSpec, games_that_fit, is_saved, load_spec, names_code
from .store.saved import find_saved

UNATTENDED_GAMES = 128


def spec_for_play(preset: str | None, changes: Mapping[str, Any], unattended: bool) -> tuple[RunSpec, Game]:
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
        scenario = load_scenario(spec.game.scenario)
    game = spec.game.on(scenario)
    if unattended and spec.games == 1 and "games" not in map(str.lower, changes) and _gains_from_batches(spec):
        spec = msgspec.structs.replace(spec, games=games_that_fit(UNATTENDED_GAMES, spec.game.steps, game))
    require_fit(spec, game)
    return pin(spec, game), game


def _gains_from_batches(spec: RunSpec) -> bool:
    """The others work game by game, so a batch would only put off their first episode."""
    asks_afresh = spec.llm.prompt != LLMSettings().prompt
    return not spec.learns and not any(
        name == "planner" or names_code(name) or (name == "llm" and asks_afresh) for name in (spec.agent, spec.teacher)
    )
