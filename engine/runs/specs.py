"""The checked spec of a run that the user starts: to train, or only to play."""

import secrets
from collections.abc import Mapping
from typing import Any

import msgspec

from ..agents.llm import require_used_by_llm
from ..config.loading import dotted, load_spec, preset_for, settings_in
from ..config.players import LEARNERS, PRETRAINED, TREES, base_of, kind_of
from ..config.spec import RunSpec, envs_that_fit
from ..config.unused_settings import require_guidance, require_used
from ..errors import InputError
from ..games.emulation import EMULATED_EPISODES
from ..store.saved import find_saved
from .preflight import NO_EMULATED_TRAINING, Checked, check

UNATTENDED_GAMES = 128
# A secret seed is too long to search for, and short enough for every reader of JSON to keep exact.
SECRET_SEED_BITS = 53


def spec_for_training(preset: str, changes: Mapping[str, Any]) -> Checked:
    """Return a preset or a TOML file with the user's changes, each of which must have an effect."""
    preset = preset_for(preset, changes)
    spec, written = load_spec(preset, changes), settings_in(preset)
    if spec.emulate:
        raise InputError(NO_EMULATED_TRAINING)
    checked = check(spec)
    require_used([spec], changes, "The command line")
    require_used_by_llm([spec], checked.game, changes)
    require_guidance(spec, written | dict(changes), preset)
    # A file may hold settings for several agents or teachers, if it says which of them it means.
    if not {"agent", "teacher"} & {key for key, _ in dotted(written | dict(changes))}:
        require_used([spec, load_spec(preset)], written, preset)
    return checked


def spec_for_play(preset: str | None, changes: Mapping[str, Any], unattended: bool, blind: bool = False) -> Checked:
    """Return a run that only plays. A preset's learner gives way to `rules`. With none, the players set the game.

    A `blind` run that is given no seed draws a secret one, or else any open run would show its episodes.
    """
    given = dict(dotted(changes))
    if str(given.get("agent")).lower() in LEARNERS:
        raise InputError(f"{given['agent']} is a way to learn, and `play` trains nothing. Use `train`.")
    preset = preset and preset_for(preset, changes)
    spec, defaults, scenario = load_spec(preset or "guided", changes), dict[str, Any](), None
    if spec.learns:
        defaults["agent"] = str(preset).lower() if str(preset).lower() in PRETRAINED else "rules"
    written = settings_in(preset or "guided")
    if blind and "seed" not in written:
        defaults["seed"] = secrets.randbits(SECRET_SEED_BITS)
    if written.get("agent", "ppo") in LEARNERS:
        defaults["log.steps_every"] = 1  # a thinned log suits only training
    if spec.emulate and (written.get("agent", "ppo") in LEARNERS or "episodes" not in written):
        defaults["episodes"] = EMULATED_EPISODES
    trained = [name for name in spec.bases if kind_of(name) == "trained"]
    header = find_saved(trained[0]).usual_header if preset is None and trained else None
    if header and ("game.name" not in given or spec.game.name == header.spec.game.name):
        defaults["game"], scenario = msgspec.to_builtins(header.spec.game), header.scenario
        if kind_of(red := header.spec.game.red) == "code" and "game.red" not in given and red not in spec.trust:
            raise InputError(
                f"This agent was trained against {red}, and a file never runs code by itself. Name it again with "
                f"--red {red}, or name another attacker."
            )
    elif preset is None and "game.name" not in given and set(spec.bases) & set(TREES):
        defaults["game"] = {"rules": "official", "red": "switch", "steps": 100}
    elif (
        preset is None
        and kind_of(base_of(spec.agent)) in ("code", "tree")
        and "game.name" not in given
        and str(given.get("game.rules")).lower() != "thesis"
    ):
        defaults["game"] = {"rules": "official", "steps": 100}  # as for `evaluate`, `load_agent` and Cage2-v0
    spec = load_spec(preset or "guided", defaults | dict(changes))
    require_used([spec], changes, "The command line")
    if scenario is None or "game.scenario" in given:
        scenario = spec.game.load_scenario()
    game = spec.game.on(scenario)
    require_used_by_llm([spec], game, changes)
    if unattended and spec.games == 1 and "games" not in given and _gains_from_batches(spec):
        spec = msgspec.structs.replace(spec, games=envs_that_fit(UNATTENDED_GAMES, spec.game.steps, game))
    return check(spec, scenario)


def _gains_from_batches(spec: RunSpec) -> bool:
    """Return whether the game and both players gain from batches. A batch only delays one that works row by row."""
    if spec.emulate:
        return False
    one_by_one = {"planner", "code"} | (set() if spec.llm.prompt in ("analyst", "per-host") else {"llm"})
    return not one_by_one & {kind_of(spec.agent), kind_of(spec.teacher)}
