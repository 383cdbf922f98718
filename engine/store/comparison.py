"""Several runs, or an experiment's variants, made ready to stand on one plot."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..curve import MEASURES
from ..errors import InputError
from . import overview
from .overview import Array
from .reader import RunReader


class Group(NamedTuple):
    """One run, or one variant's seeds, with the standard error between them."""

    label: str
    runs: int
    places: Array
    mean: Array
    error: Array
    settings: dict[str, str]


class Comparison(NamedTuple):
    measure: str
    groups: list[Group]
    left_out: int = 0  # runs that cannot be read, or that are shorter than the others of their variant

    def differences(self) -> dict[str, list[str]]:
        keys = dict.fromkeys(key for group in self.groups for key in group.settings)
        values = {key: [group.settings.get(key, "") for group in self.groups] for key in keys}
        return {key: row for key, row in values.items() if len(set(row)) > 1}


def flatten(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """A spec's settings by the dotted keys that --set takes."""
    tables = isinstance(value, list | tuple) and any(isinstance(item, dict) for item in value)
    if isinstance(value, dict) or tables:
        for name, inner in enumerate(value) if tables else value.items():
            yield from flatten(inner, f"{key}.{name}".lstrip("."))
    else:
        yield key, value


def compare(paths: Sequence[Path]) -> Comparison:
    """A path is a run, or an experiment's folder. Returns are raw unless all the runs have the thesis's rules."""
    members: dict[tuple[Path, str], list[RunReader]] = defaultdict(list)
    unread = 0
    for path in paths:
        for file in sorted((path / "runs").glob("*.db")) if path.is_dir() else [path]:
            try:
                run = RunReader(file)
            except InputError:
                if not path.is_dir():
                    raise
                unread += 1
                continue
            members[path, run.header.preset if path.is_dir() else run.header.name].append(run)
    rules = {run.header.spec.game.rules for runs in members.values() for run in runs}
    measure = MEASURES["thesis" if rules == {"thesis"} else "official"]
    groups = [group for (_, label), runs in members.items() if (group := _group(label, runs, f"{measure}_return"))]
    if not groups:
        raise InputError("There is nothing to compare yet: none of these runs has finished an episode.")
    return Comparison(measure, groups, unread + sum(map(len, members.values())) - sum(g.runs for g in groups))


def _group(label: str, runs: list[RunReader], measure: str) -> Group | None:
    sampled = [overview.returns(run, overview.POINTS // 2) for run in runs]
    longest = max(sampled, key=lambda series: series.last)
    whole = [
        (run, series.means[measure])
        for run, series in zip(runs, sampled, strict=True)
        if np.array_equal(series.places, longest.places)
    ]
    curves = np.array([curve for _, curve in whole])
    if not longest.last or not np.isfinite(curves).all():
        return None
    error = curves.std(axis=0, ddof=1) / len(curves) ** 0.5 if len(curves) > 1 else np.zeros(curves.shape[1])
    settings: dict[str, set[str]] = defaultdict(set)
    for run, _ in whole:
        for key, value in flatten(msgspec.to_builtins(run.header.spec)):
            settings[key].add(Path(value).name if isinstance(value, str) and value.startswith("/") else str(value))
    shown = {key: min(values) if len(values) == 1 else f"{len(values)} values" for key, values in settings.items()}
    return Group(label, len(whole), longest.places, curves.mean(axis=0), error, shown)
