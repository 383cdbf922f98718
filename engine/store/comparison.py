"""Several runs, or an experiment's variants, made ready to stand on one plot."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ...models.intervals import margin_of_mean, standard_error
from ..config.unused_settings import describes_recording
from ..errors import InputError
from ..new_file import new_file
from . import overview
from .curve import running_mean
from .overview import Array, Sampling
from .reader import RunReader
from .records import RunHeader

# An experiment's folder keeps the runs of its earlier definitions too. This file says which belong to the latest.
VARIANTS_FILE = "variants.json"
FIGURE_FORMATS = ("png", "svg", "pdf", "csv")


class Band(NamedTuple):
    """A group's curve: at some episodes, the mean over its runs of their running means, and its standard error."""

    places: Array
    mean: Array
    error: Array

    @classmethod
    def of(cls, places: Array, curves: Array) -> "Band":
        error = curves.std(axis=0, ddof=1) / len(curves) ** 0.5 if len(curves) > 1 else np.zeros(len(places))
        return cls(places, curves.mean(axis=0), error)


class Group(NamedTuple):
    """One run, or one variant's seeds, with each run's final return. All of them have played as many `episodes`."""

    label: str
    game: str
    measure: str
    members: list[RunReader]
    episodes: int
    handover: int | None
    finals: Array
    settings: dict[str, str]

    def has_setting(self, key: str) -> bool:
        """Return whether a setting applies to these runs. Few of ours apply to a recorded one, and none of its own."""
        if self.members[0].header.spec.external:
            return key == "agent" or describes_recording(key)
        return not key.startswith("external")

    @property
    def runs(self) -> int:
        return len(self.finals)

    @property
    def final(self) -> float:
        return float(self.finals.mean())

    @property
    def final_error(self) -> float | None:
        return standard_error(self.finals)

    @property
    def final_margin(self) -> float | None:
        return margin_of_mean(self.finals)

    def sampled(self, sampling: Sampling) -> Band:
        """Return the curve at enough points for a screen. A run that has gone on since is cut where it then stood."""
        sampled = [
            overview.returns(run, sampling=sampling._replace(span=self._within(sampling))) for run in self.members
        ]
        curves = np.array([series.means[f"{self.measure}_return"] for series in sampled])
        return Band.of(sampled[0].places, curves)

    def whole(self, sampling: Sampling) -> Band:
        """Return the curve at every episode of the span."""
        first, last = self._within(sampling)
        returns = np.array([run.curve(limit=last).returns(self.measure) for run in self.members])
        curves = running_mean(returns, sampling.window(self.episodes))
        return Band.of(np.arange(first, last + 1.0), curves[:, first - 1 :])

    def _within(self, sampling: Sampling) -> tuple[int, int]:
        first, last = sampling.span or (1, self.episodes)
        return min(first, self.episodes), min(last, self.episodes)


class Comparison(NamedTuple):
    """Only the variants of one experiment can differ in their game, and then one game is shown at a time."""

    groups: list[Group]
    left_out: int = 0  # runs that cannot be read, or that are shorter than the others of their variant

    def differences(self) -> dict[str, list[str]]:
        keys = dict.fromkeys(key for group in self.groups for key in group.settings)
        return {
            key: [group.settings.get(key, "") if group.has_setting(key) else "" for group in self.groups]
            for key in keys
            if len({group.settings.get(key, "") for group in self.groups if group.has_setting(key)}) > 1
        }


def write_variants(folder: Path, files: Mapping[str, Sequence[str]]) -> None:
    """Note, by variant, the names of the files in an experiment's `runs` that its definition now stands for."""
    with new_file(folder / VARIANTS_FILE, replace=True) as draft:
        draft.write_bytes(msgspec.json.encode(files))


def compare(paths: Sequence[Path]) -> Comparison:
    """Compare runs and experiments' folders. Those whose returns are from different games are refused."""
    groups: list[Group] = []
    expected = 0
    for path in dict.fromkeys(paths):
        members, count = _variants(path) if path.is_dir() else _alone(RunReader(path))
        expected += count
        groups += [group for label, runs in members if (group := _group(label, runs))]
    if not groups:
        raise InputError("There is nothing to compare yet: none of these runs has finished an episode.")
    if len(set(paths)) > 1 and (other := next((group for group in groups if group.game != groups[0].game), None)):
        raise InputError(
            f"{groups[0].label} plays {groups[0].game}, but {other.label} plays {other.game}. Returns from different "
            "games cannot be compared. To set two agents side by side, `evaluate` both on one game."
        )
    return Comparison(groups, expected - sum(group.runs for group in groups))


def common_sampling(groups: Sequence[Group], sampling: Sampling) -> Sampling:
    """Settle the span and the smoothing, so that groups of different lengths are smoothed in the same way."""
    episodes = max(group.episodes for group in groups)
    return sampling._replace(span=sampling.span or (1, episodes), smoothing=sampling.window(episodes))


Members = list[tuple[str, list[RunReader]]]


def _alone(run: RunReader) -> tuple[Members, int]:
    run.require_revealed("A comparison")
    return [(run.header.name, [run])], 1


def _variants(folder: Path) -> tuple[Members, int]:
    """Return a folder's runs by variant, and how many there should be. Only runs that differ by seed go together."""
    files: list[tuple[str | None, Path]] = [(None, file) for file in sorted((folder / "runs").glob("*.db"))]
    if (listing := folder / VARIANTS_FILE).is_file():
        try:
            listed = msgspec.json.decode(listing.read_bytes(), type=dict[str, list[str]])
        except (OSError, msgspec.DecodeError) as error:
            raise InputError(f"{listing} is damaged: {error}. Run the experiment again to mend it.") from error
        files = [(label, folder / "runs" / Path(name).name) for label, names in listed.items() for name in names]
    alike: dict[tuple[str, bytes], list[RunReader]] = defaultdict(list)
    for label, file in files:
        try:
            run = RunReader(file)
        except InputError:
            continue
        header = run.header
        version = msgspec.structs.replace(header.spec, seed=0), repr(header.scenario), header.fingerprints
        alike[(label, b"") if label else (header.preset, msgspec.json.encode(version))].append(run)
    members: Members = []
    seen = Counter[str]()
    for (label, _), runs in alike.items():
        seen[label] += 1
        members.append((label if seen[label] == 1 else f"{label} ({seen[label]})", runs))
    return members, len(files)


def _game_of(header: RunHeader) -> str:
    """Describe all that a return depends on besides blue's play, so that two games are alike if their words are."""
    game, settings = header.game, header.spec.game
    # Its JSON would not do, since that may or may not spell out the defaults.
    network = hashlib.sha256(repr(header.scenario).encode()).hexdigest()[:6]
    green = "with" if game.has_green else "without"
    described = f"{game.describe()} against {settings.red} for {settings.steps} steps"
    if game.terms:
        described += ", with " + " and ".join(f"{name}={str(value).lower()}" for name, value in game.terms.items())
    return f"{described}, {green} green (network {network})" if header.scenario else described


def _without_folders(setting: str) -> str:
    """Shorten a path to its file's name, whether it stands alone or after `operator@`."""
    return re.sub(r"^(operator@)?/.*/", r"\1", setting)


def _group(label: str, runs: list[RunReader]) -> Group | None:
    measure = runs[0].header.game.measure
    lengths = [overview.returns(run, points=1).last for run in runs]
    whole = [run for run, length in zip(runs, lengths, strict=True) if length == max(lengths)]
    finals = np.array([run.recent()[1 if measure == "raw" else 2] for run in whole], float)
    if not max(lengths) or not np.isfinite(finals).all():
        return None
    handover = whole[0].handover() if whole[0].header.spec.techniques else None
    settings: dict[str, set[str]] = defaultdict(set)
    for run in whole:
        for key, value in (run.header.spec.by_dotted_key() | {"agent": run.header.spec.agent_name}).items():
            settings[key].add(_without_folders(str(value)))
    shown = {key: min(values) if len(values) == 1 else f"{len(values)} values" for key, values in settings.items()}
    return Group(label, _game_of(runs[0].header), measure, whole, max(lengths), handover, finals, shown)
