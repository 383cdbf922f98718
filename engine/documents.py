"""Reads the TOML and YAML that people write into checked, frozen structs."""

import math
import re
import stat
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect

from . import paths
from .errors import InputError, suggest

MAX_BYTES = 1 << 20
MAX_DEPTH = 16
MAX_VALUES = 200_000

# What to add to msgspec's messages, by how they start.
_CURES = {
    "Expected `array`, got `str`": 'Write a list in brackets, as in ["one", "two"].',
    "Expected `float` <= 1.0": "Write a share or a chance as a number from 0 to 1, as in 0.2.",
}

T = TypeVar("T")


def locate(name: str, built_in: Path, suffixes: tuple[str, ...], what: str) -> Path:
    """Return the file of the built-in document with this name, or else the user's own file at this path."""
    known = {file.stem: file for file in sorted(built_in.glob(f"*{suffixes[0]}"))}
    if name.lower() in known:
        return known[name.lower()]
    path = paths.absolute(name)
    if path.suffix.lower() in suffixes or path.is_file():
        return path
    raise InputError(f"There is no {what} named '{name}'. {suggest(name, known)} Or give a {suffixes[0]} file.")


def read_named(name: str, built_in: Path, suffix: str, what: str, attachments: Mapping[str, bytes]) -> str:
    """Return a document's text: from its attached copy if there is one, and otherwise from its file."""
    if name in attachments:
        return attachments[name][:MAX_BYTES].decode(errors="replace")
    return read_text(locate(name, built_in, (suffix,), what))


def read_text(path: Path) -> str:
    """Return a UTF-8 file's text. A file that is too large or cannot be read raises `InputError`."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"{path}: this is not a plain file.")
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from error
    if len(text) > MAX_BYTES:
        raise InputError(f"{path}: the file is larger than the limit of 1 MiB.")
    return text


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: this is not valid TOML: {error}.") from error
    except RecursionError as error:
        raise InputError(f"{path}: values are nested too deeply.") from error


class _Loader(yaml.CSafeLoader):
    """A safe YAML loader that refuses a repeated key. The usual one silently keeps the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in keys:
                    raise yaml.MarkedYAMLError(problem=f"'{key.value}' appears twice", problem_mark=key.start_mark)
                keys.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    text = read_text(path)
    try:
        _check_size(yaml.parse(text, _Loader))
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: this is not valid YAML: {error.problem}.") from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: {error}") from error


def _check_size(events: Iterable[yaml.Event]) -> None:
    """Refuse a document that would be too large or too deep with its aliases expanded, before it is built."""
    total = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in events:
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        if len(opened) > MAX_DEPTH:
            raise ValueError(f"values are nested more than {MAX_DEPTH} deep.")
        if total > MAX_VALUES:
            raise ValueError(f"it holds more than the limit of {MAX_VALUES:,} values, with aliases expanded.")


def convert(data: Any, kind: type[T], source: object) -> T:
    """Check `data` and return it as a struct. Field names and fixed choices may be in any letter case."""
    try:
        return _convert(_tidy(data, inspect.type_info(kind), ""), kind, "")
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def convert_file(data: Any, kind: type[T], path: Path, source: object) -> T:
    """Do as `convert` does, for data that was read from `path`. An error then names the line too."""
    try:
        return convert(data, kind, source)
    except InputError as error:
        problem = str(error).removeprefix(f"{source}: ")
        line = _line_of(problem, read_text(path).split("\n"))
        place = f"{source}, line {line}" if line else source
        raise InputError(f"{place}: {problem}") from None


def _line_of(problem: str, lines: list[str]) -> int:
    """Return the number of the line that an error message is about, or 0 if it cannot be found.

    The search follows the message's dotted field down the file, key by key, and then looks for the value it quotes.
    """
    field, colon, rest = problem.partition(": ")
    keys = [key for key in re.split(r"[.\[\]]", field) if key and not key.isdigit()] if colon else []
    patterns = [rf"(?<![\w-]){re.escape(key).replace('_', '[_-]')}['\"]?\s*[:=.\]]" for key in keys]
    complaint = rest.partition("Did you")[0]
    if quoted := re.search(r"'([^']+)'", complaint):
        patterns.append(rf"(?<![\w-]){re.escape(quoted[1])}(?![\w-])")
    found = 0
    for pattern in patterns:
        search = re.compile(pattern, re.IGNORECASE).search
        for number in range(max(found, 1), len(lines) + 1):
            without_comment = lines[number - 1].partition("#")[0]
            if search(without_comment):
                found = number
                break
    return found


def _convert(data: Any, kind: type[T], field: str) -> T:
    """Convert data with msgspec, and reword its error so that it starts with the dotted name of the field."""
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        problem, _, inner = str(error).partition(" - at `$")
        problem = re.sub(r"^Object missing required field (.*)", r"The field \1 is missing; add it", problem)
        place = (field + inner[:-1]).lstrip(".")
        if not problem.endswith((".", "?")):
            problem += "."
        problem += next((f" {cure}" for start, cure in _CURES.items() if problem.startswith(start)), "")
        raise InputError(f"{place}: {problem}" if place else problem) from error


def _tidy(data: Any, info: inspect.Type, field: str) -> Any:
    """Return the data with its keys and choices spelt as the type spells them, and refuse any that are unknown."""
    match data, info:
        case dict(), inspect.StructType():
            return _tidy_struct(data, info, field)
        case dict(), inspect.UnionType():
            tagged = {str(member.tag): member for member in info.types if isinstance(member, inspect.StructType)}
            tag = next((value for key, value in data.items() if str(key).lower() == "kind"), "")
            return _tidy_struct(data, tagged[_choice(tag, tagged, f"{field}.kind")], field)
        case dict(), inspect.DictType(value_type=inspect.StructType() as entry):
            # The entries are converted one at a time, because msgspec's own messages leave the key out.
            places = {key: f"{field}.{key}" for key in data}
            return {key: _convert(_tidy(data[key], entry, at), entry.cls, at) for key, at in places.items()}
        case list() | tuple(), inspect.VarTupleType():
            return [_tidy(value, info.item_type, f"{field}.{place}") for place, value in enumerate(data)]
        case str(), inspect.LiteralType():
            return _choice(data, map(str, info.values), field)
        case float(), _ if not math.isfinite(data):
            raise InputError(f"{field}: {data} is not a usable number. Give a finite one.")
    return data


def _tidy_struct(data: dict[Any, Any], info: inspect.StructType, field: str) -> dict[str, Any]:
    types = {member.name: member.type for member in info.fields}
    if info.tag_field:
        types[info.tag_field] = inspect.LiteralType((str(info.tag),))
    tidied = {}
    for key, value in data.items():
        name = str(key).lower().replace("-", "_")
        place = f"{field}.{name}".lstrip(".")
        if name not in types:
            raise InputError(f"{place}: there is no such field. {suggest(name, types)}")
        if name in tidied:
            raise InputError(f"{place}: this field is given twice. Keep one.")
        tidied[name] = _tidy(value, types[name], place)
    return tidied


def _choice(value: object, choices: Iterable[str], field: str) -> str:
    known = list(choices)
    name = str(value).strip().lower().replace("-", "_")
    if name not in known:
        raise InputError(f"{field}: '{value}' is not a choice. {suggest(name, known)}")
    return name
