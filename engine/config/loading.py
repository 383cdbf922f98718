"""Loads a spec from a preset or a TOML file, and changes its settings by their dotted keys."""

import os
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from ...models.llm.names import is_hub_name
from ...models.settings import NETWORKS, LLMSettings
from .. import documents, paths
from ..errors import InputError
from ..games import GameSettings, find_game
from .players import AGENTS, LEARNERS, ON_TOP, PRETRAINED, TEACHERS, kind_of
from .spec import RunSpec, map_files

PRESETS = Path(__file__).parent / "presets"


def load_spec(name: str, changes: Mapping[str, Any] | None = None) -> RunSpec:
    """Load a preset by name or a TOML file by path, and apply the command line's `changes`.

    If those choose a game for which the preset has a version of its own, that version is loaded.
    """
    name = preset_for(name, changes or {})
    path = documents.locate(name, PRESETS, (".toml",), "preset")
    source = name if path.parent == PRESETS else path
    if not (data := documents.read_toml(path)):
        raise InputError(f"{path}: the file holds no settings. Add some, or name a preset.")
    written = _anchor(documents.convert_file(data, RunSpec, path, source), path.parent)
    spec = change_spec(written, changes or {}, "The command line", Path.cwd(), kept=users_keys(name))
    # A game's own attacker cannot come along into another game.
    own_attacker = find_game(written.game.name).settings.get("red")
    if spec.game.name != written.game.name and spec.game.red == written.game.red == own_attacker:
        raise InputError(
            f"{source}: this preset is for the game {written.game.name}, not {spec.game.option}. Leave the game as it "
            "is, or start from a preset for that one, such as guided or champion."
        )
    require_teacher(spec, [*(changes or ()), *(data if written.guidance else ())], source)
    return spec


def preset_for(name: str, changes: Mapping[str, Any]) -> str:
    """Return the preset's own version for the game that the changes choose, if it has one, or else the preset itself.

    So `guided` stands for `cage4-guided` where the game is CAGE 4.
    """
    version = f"{dict(dotted(changes)).get('game.name')}-{name}".lower()
    return version if version in {path.stem for path in PRESETS.glob("*.toml")} else name


def settings_in(name: str) -> dict[str, Any]:
    """Return the settings that a preset or a TOML file writes out, as opposed to those that it leaves at defaults."""
    return documents.read_toml(documents.locate(name, PRESETS, (".toml",), "preset"))


def users_keys(name: str) -> set[str]:
    """Return the dotted keys that a user's own TOML file sets. A built-in preset has none."""
    built_in = documents.locate(name, PRESETS, (".toml",), "preset").parent == PRESETS
    return set() if built_in else set(dict(dotted(settings_in(name))))


def require_teacher(spec: RunSpec, keys: Iterable[str], source: object) -> None:
    """Refuse guidance with no teacher, unless the `keys` that came with it or after it ask for no teacher."""
    if spec.guidance and spec.teacher == "none" and "teacher" not in map(str.lower, keys):
        raise InputError(f"{source}: there is guidance but no teacher. Set teacher, to llm or rules for example.")


def change_spec(
    spec: RunSpec, changes: Mapping[str, Any], source: str, folder: Path, kept: Collection[str] = ()
) -> RunSpec:
    """Apply `changes` by dotted key. They come from `source`, and file names in them count from `folder`.

    Another game brings its own attacker and length, unless these changes set those, or their keys are to be `kept`.
    A reward function takes the place of `reward.credit` and `reward.without`, unless these changes set those too.
    """
    game_before = spec.game.name
    for key, value in dotted(changes):
        spec = _anchor(_change(spec, key, value, source), folder)
    given = dict(dotted(changes))
    if spec.game.name != game_before:
        usual = find_game(spec.game.name).settings
        brought = {name: usual[name] for name in usual if f"game.{name}" not in (*given, *kept) and name != "rules"}
        spec = structs.replace(spec, game=structs.replace(spec.game, **brought))
    if given.get("reward.function") and "reward.credit" not in given:
        spec = structs.replace(spec, reward=structs.replace(spec.reward, credit="team"))
    if given.get("reward.function") and "reward.without" not in given:
        spec = structs.replace(spec, reward=structs.replace(spec.reward, without=()))
    return spec


def dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each setting that a table names, by its dotted key. A table with a `kind` is one whole technique.

    A plain name for `game` stands for the settings that choose that game.
    """
    for key, value in table.items():
        if prefix + key.lower() == "game" and isinstance(value, str):
            yield from dotted(find_game(value.lower()).settings, "game.")
        elif (
            isinstance(value, dict) and "kind" not in map(str.lower, value) and prefix.count(".") < documents.MAX_DEPTH
        ):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key.lower().replace("-", "_"), value


def combine_changes(settings: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the changes to a spec by dotted key. `options` hold those that have an option or a keyword of their own.

    An option that was left out is None or (). A setting that is given two different values is refused.
    """
    given = {key: value for key, value in options.items() if value not in (None, ())}
    changed = dict(dotted(settings))
    of_game = dict(dotted({"game": given.pop("game")})) if "game" in given else {}
    given |= {key: value for key, value in of_game.items() if key in ("game.name", "game.rules")}
    for key in given.keys() & changed.keys():
        if given[key] != changed[key]:
            raise InputError(f"{key} is given twice, as {given[key]} and as {changed[key]}. Keep one.")
    return changed | given


def parse_change(text: str) -> tuple[str, Any]:
    """Split `dotted.key=value`. The value is read as TOML, and a bare word or path is a string."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise InputError(f"--set {text}: write it as dotted.key=value, as in --set ppo.epochs=10.")
    return key, parse_value(value)


def parse_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text.lower() if text.lower() in ('true', 'false') else text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text


def _change(spec: RunSpec, key: str, value: Any, source: str) -> RunSpec:
    data = msgspec.json.decode(msgspec.json.encode(spec))
    *parents, last = key.split(".")
    try:
        table = data
        for part in parents:
            table = table[int(part)] if isinstance(table, list) else table.setdefault(part, {})
        place = int(last) if isinstance(table, list) else last
        table[place] = value
    except (ValueError, IndexError, TypeError, AttributeError):
        raise InputError(
            f"{source}: {key}: there is no such setting. Lists count from 0, as in guidance.0.hold."
        ) from None
    return documents.convert(data, RunSpec, source)


def _anchor(spec: RunSpec, folder: Path) -> RunSpec:
    """Make the spec's file names absolute, so that it means the same from anywhere, and its names lower case."""

    built_in = {"agent": (*LEARNERS, *AGENTS), "teacher": TEACHERS, "policy.start_from": PRETRAINED}

    def anchored(key: str, name: str) -> str:
        if name.lower() in built_in.get(key, ()):
            return name.lower()
        if key in ("agent", "teacher") and kind_of(name) == "planner":
            return ON_TOP + anchored("agent", name[len(ON_TOP) :])
        if key in ("agent", "teacher") and kind_of(name) == "operator":
            return "operator@" + anchored("", name.partition("@")[2])
        is_file = re.search(r"\.(ya?ml|jinja|tree|safetensors|db(@\d+)?)$", name, re.IGNORECASE)
        return str(paths.absolute(name, folder)) if is_file else name

    llm = structs.replace(spec.llm, model=_anchor_model(spec.llm, folder))
    network = spec.policy.network
    policy = structs.replace(spec.policy, network=network.lower() if network.lower() in NETWORKS else network)
    return map_files(structs.replace(spec, llm=llm, policy=policy, game=_tidy_game(spec.game)), anchored)


def tidy_attacker(name: str) -> str:
    """Return a built-in attacker's name as its game has it. The name of a user's code keeps its case."""
    return name.strip() if ":" in name else name.strip().lower().replace("-", "_")


def _tidy_game(settings: GameSettings) -> GameSettings:
    """Put names in lower case, and let a name such as `cage2-thesis` stand for the settings that it means."""
    tidy = structs.replace(settings, name=settings.name.lower(), red=tidy_attacker(settings.red))
    meant = find_game(tidy.name).settings
    return tidy if meant["name"] == tidy.name else structs.replace(tidy, **meant)


def _anchor_model(llm: LLMSettings, folder: Path) -> str:
    """Return the model's name. It is taken for a path if that exists, or if it could be no name on the hub."""
    path = paths.absolute(llm.model, folder)
    on_hub = is_hub_name(llm.model)
    return llm.model if llm.is_server or (on_hub and not os.path.exists(path)) else str(path)  # noqa: PTH110
