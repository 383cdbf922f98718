"""The trials of a search, on the terminal and as a CSV file."""

import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import structs

from ...engine.experiments.statistics import Estimate
from ...engine.experiments.tuning import Trial
from .printing import print_table
from .tables import with_margin, write_csv

# How many of the best trials are printed.
SHOWN = 10


def write_trials(path: Path, keys: Sequence[str], trials: Sequence[Trial]) -> None:
    """Write a CSV file with a row for each trial. `keys` are the settings that were varied."""
    rows: list[Sequence[object]] = [("trial", *keys, "final", "final_low", "final_high")]
    for trial in trials:
        # In JSON a string starts with a quote, so no spreadsheet takes it for a formula.
        values = [json.dumps(value) for value in trial.settings.values()]
        rows.append((trial.number, *values, *structs.astuple(trial.final or Estimate(None))))
    write_csv(path, rows)


def print_trials(keys: Sequence[str], ranked: Sequence[Trial], measure: str) -> None:
    rows = [[str(trial.number), *map(str, trial.settings.values()), with_margin(trial.final)] for trial in ranked]
    print_table(["trial", *keys, f"final {measure} return"], rows[:SHOWN])


def train_command(preset: str, settings: Mapping[str, Any]) -> str:
    """Return the shell command that trains a preset with these settings."""
    words = ["watchfloor", "train", preset]
    for key, value in settings.items():
        text = value if isinstance(value, str) else json.dumps(value)
        words += ["--set", f"{key}={text}"]
    return shlex.join(words)


def caveat_on(ranked: Sequence[Trial], tied: Sequence[int], seeds: int) -> str:
    """Say how far the seeds can be trusted to have found the best trial."""
    first = f"Trial {ranked[0].number} has the highest mean"
    if seeds == 1:
        lead = f"{first}, but one seed cannot tell any trial from another. Use more --seeds."
    elif tied:
        others = "the other" if len(ranked) == 2 else f"{len(tied)} of the {len(ranked) - 1} others"
        lead = f"{first}, but {seeds} seeds cannot tell it from {others}, so it may not be the best. Use more --seeds."
    else:
        lead = f"{first}, and leads each of the others by more than the 95% interval of their difference."
    return f"{lead}\nThe top figure of a search is optimistic: confirm it on other seeds, with --seed."
