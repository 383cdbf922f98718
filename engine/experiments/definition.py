"""Reads and checks an experiment's file, which lists variants of a spec to be run on the same seeds."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from .. import documents, paths
from ..agents.llm import require_used_by_llm
from ..config.loading import change_spec, dotted, load_spec, preset_for, require_teacher, users_keys
from ..config.spec import RunSpec, map_files
from ..config.unused_settings import require_guidance, require_used, teaches
from ..errors import InputError, suggest
from ..runs.preflight import check, game_of
from ..store.saved import split_checkpoint

BUILT_IN = Path(__file__).parent / "built_in"
MAX_SEEDS = 10_000
# A name that fits this pattern has no special meaning in a terminal, a figure, Markdown or a spreadsheet.
_NAME = r"[^\W_][\w ,.:+%=()-]{0,59}"

Settings = dict[str, Any]


class _File(Struct, frozen=True):
    """An experiment's file as it is written. `set` holds the settings that all its runs share."""

    variants: Annotated[dict[str, Settings], Meta(min_length=1)]
    preset: str = "thesis-baseline"
    seeds: Annotated[int, Meta(ge=1, le=MAX_SEEDS)] = 10
    set: Settings = {}
    first: dict[str, Settings] = {}


class Experiment(NamedTuple):
    """A checked experiment: the spec of each variant, and the seeds on which to run them.

    The runs in `first` are made once, before the variants. A variant names one as `@name` wherever it could name a run.
    """

    name: str
    seeds: range
    first: dict[str, RunSpec]
    variants: dict[str, RunSpec]


def load_experiment(name: str, seeds: int | None = None, changes: Mapping[str, Any] | None = None) -> Experiment:
    """Load a built-in experiment by name, or a file by path, and check all its specs.

    `changes` come from the command line, and apply to every variant. The seeds count up from the variants' own.
    """
    changes = changes or {}
    path = documents.locate(name, BUILT_IN, (".toml",), "experiment")
    file = documents.convert(documents.read_toml(path), _File, path)
    first: dict[str, RunSpec] = {}

    def load(section: str, label: str, table: Settings, later: Mapping[str, Any]) -> RunSpec:
        """Return one run's spec: its preset, changed by the file's [set], by its own table, and then by `later`."""
        _require_name(label, f"{path}: {section}")
        source = f"{path}: {section}.{label}"
        own = {key.lower(): value for key, value in table.items()}
        preset = preset_for(str(own.pop("preset", file.preset)), _of_game(file.set) | _of_game(own) | _of_game(later))
        if preset.lower().endswith(".toml"):
            preset = str(paths.absolute(preset, path.parent))
        written = {*users_keys(preset), *_of_game(file.set), *_of_game(own)}
        spec = change_spec(load_spec(preset), file.set, f"{path}: set", path.parent, users_keys(preset))
        spec = change_spec(spec, own, source, path.parent, written)
        final = change_spec(spec, later, "The command line", Path.cwd(), written)
        require_teacher(spec, [*file.set, *own, *changes], source)
        require_used([spec, final], own, source)
        # If --game chose another game, a variant that differs by a setting of the first would only repeat its control.
        require_used([final], _of_game(own), source)
        resolve(final, dict.fromkeys(first, Path()))  # this refuses an @name that no earlier run has
        if not needs_first_runs(final):
            check(final)
        if "teacher" in own:
            require_guidance(final, file.set | own | dict(later), source)
        return final

    # The first runs must play the same game as the variants, but they keep their own length and seed.
    for label, table in file.first.items():
        first[label] = load("first", label, table, _of_game(changes))
    variants = {label: load("variants", label, table, changes) for label, table in file.variants.items()}
    leading = next(iter(variants.values()))

    if not changes:
        require_used([*first.values(), *variants.values()], file.set, f"{path}: set")
    require_used(variants.values(), changes, "The command line")
    require_used_by_llm(variants.values(), game_of(leading), changes)
    if not any(teaches(spec) for spec in variants.values()):
        for label, spec in variants.items():
            given = {key.lower(): value for key, value in file.variants[label].items()}
            require_guidance(spec, file.set | given | dict(changes), str(path))
    refuse_mixed_games(variants, str(path))
    if any(spec.seed != leading.seed for spec in variants.values()):
        raise InputError(f"{path}: variants share their seeds, so that they are paired. Put `seed` under [set].")
    return Experiment(path.stem, range(leading.seed, leading.seed + (seeds or file.seeds)), first, variants)


def _of_game(changes: Mapping[str, Any]) -> Settings:
    return {key: value for key, value in dotted(changes) if key.partition(".")[0] == "game"}


def _require_name(label: str, source: str) -> None:
    if not re.fullmatch(f"({_NAME}/)?{_NAME}", label):
        raise InputError(
            f"{source}: {label[:80]!r} is not a name. Write name or panel/name, each starting with a "
            "letter or digit and made of letters, digits, spaces and , . : + % = ( ) _ -"
        )


def refuse_mixed_games(variants: Mapping[str, RunSpec], source: str) -> None:
    by_game = {game_of(spec).id: label for label, spec in variants.items()}
    if len(by_game) > 1:
        which = " and ".join(f"'{label}' plays {game}" for game, label in by_game.items())
        raise InputError(f"{source}: {which}. Their returns cannot be compared; give each game its own experiment.")


def resolve(spec: RunSpec, first: Mapping[str, Path]) -> RunSpec:
    """Return the spec with each `@name`, or `@name@EPISODES`, replaced by that run's file."""

    def file(_: str, name: str) -> str:
        if not name.startswith("@"):
            return name
        label, episodes = split_checkpoint(name[1:])
        if label not in first:
            cure = suggest(label, first) if first else ""
            raise InputError(f"{name}: the experiment has no [first.{label}] before this. {cure}".strip())
        return str(first[label]) if episodes is None else f"{first[label]}@{episodes}"

    return map_files(spec, file)


def needs_first_runs(spec: RunSpec) -> bool:
    """Return whether the spec names one of the experiment's first runs, as `@name`."""
    return spec != map_files(spec, lambda _, name: name.removeprefix("@"))
