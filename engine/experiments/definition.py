"""An experiment's file: variants of a spec, each to be run on the same seeds."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct, structs

from .. import documents
from ..errors import InputError, suggest
from ..preflight import game_of
from ..spec import RunSpec, change_spec, load_spec, require_teacher

BUILT_IN = Path(__file__).parent / "built_in"
MAX_SEEDS = 10_000
# Such a name is inert in a terminal, a figure, Markdown and a spreadsheet.
_NAME = r"[^\W_][\w ,.:+%=()-]{0,59}"

Settings = dict[str, Any]


class _File(Struct, frozen=True):
    variants: Annotated[dict[str, Settings], Meta(min_length=1)]
    preset: str = "thesis-baseline"
    seeds: Annotated[int, Meta(ge=1, le=MAX_SEEDS)] = 10
    set: Settings = {}
    first: dict[str, Settings] = {}


class Experiment(NamedTuple):
    """`first` are runs made once, before the rest; a variant names one as `@name` where it would name a run."""

    name: str
    seeds: range
    first: dict[str, RunSpec]
    variants: dict[str, RunSpec]


def load_experiment(name: str, seeds: int | None = None, changes: Mapping[str, Any] | None = None) -> Experiment:
    """`changes` apply to every variant. Seeds count up from the first variant's own."""
    path = documents.locate(name, BUILT_IN, (".toml",), "experiment")
    file = documents.convert(documents.read_toml(path), _File, path)

    def specs(section: str, tables: dict[str, Settings]) -> Iterator[tuple[str, RunSpec]]:
        for label, table in tables.items():
            if not re.fullmatch(f"({_NAME}/)?{_NAME}", label):
                raise InputError(
                    f"{path}: {section}: {label[:80]!r} is not a name. Write name or panel/name, each starting with a "
                    "letter or digit and made of letters, digits, spaces and , . : + % = ( ) _ -"
                )
            own = {key.lower(): value for key, value in table.items()}
            preset = str(own.pop("preset", file.preset))
            spec = load_spec(str(path.parent / preset) if preset.lower().endswith(".toml") else preset)
            spec = change_spec(spec, file.set, f"{path}: set", path.parent)
            spec = change_spec(spec, own, source := f"{path}: {section}.{label}", path.parent)
            require_teacher(spec, [*file.set, *own, *(changes or ())], source)
            yield label, spec

    # The runs that the variants lean on must play the same game, but keep their own length and seed.
    of_game = {key: value for key, value in (changes or {}).items() if key.lower().partition(".")[0] == "game"}
    first = {
        label: change_spec(spec, of_game, "The command line", Path.cwd()) for label, spec in specs("first", file.first)
    }
    variants = {
        label: change_spec(spec, changes or {}, "The command line", Path.cwd())
        for label, spec in specs("variants", file.variants)
    }
    for spec in variants.values():
        resolve(spec, dict.fromkeys(first, Path()))
    refuse_mixed_rules(variants, str(path))
    start = next(iter(variants.values())).seed
    if any(spec.seed != start for spec in variants.values()):
        raise InputError(f"{path}: variants share their seeds, so that they are paired. Put `seed` under [set].")
    return Experiment(path.stem, range(start, start + (seeds or file.seeds)), first, variants)


def refuse_mixed_rules(variants: Mapping[str, RunSpec], source: str) -> None:
    by_rules = {game_of(spec).rules: label for label, spec in variants.items()}
    if len(by_rules) > 1:
        which = " and ".join(f"'{label}' plays the {rules} rules" for rules, label in by_rules.items())
        raise InputError(f"{source}: {which}. Their returns cannot be compared; give each rule set its own experiment.")


def resolve(spec: RunSpec, first: Mapping[str, Path]) -> RunSpec:
    """The spec with each `@name` replaced by that run's file."""

    def file(name: str) -> str:
        if name.startswith("@") and name[1:] not in first:
            raise InputError(
                f"{name}: the experiment has no [first.{name[1:]}]. {suggest(name[1:], first) if first else ''}"
            )
        return str(first[name[1:]]) if name.startswith("@") else name

    ppo = structs.replace(spec.ppo, critic_from=spec.ppo.critic_from and file(spec.ppo.critic_from))
    return structs.replace(spec, agent=file(spec.agent), teacher=file(spec.teacher), ppo=ppo)
