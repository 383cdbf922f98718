"""Starts runs from a program, by the same checks as `watchfloor train` and `watchfloor play`."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from ..engine.config.loading import preset_for
from ..engine.config.trust import named_in
from ..engine.errors import InputError, speaking_python
from ..engine.runs import launch
from ..engine.runs.preflight import Checked
from ..engine.runs.specs import spec_for_play, spec_for_training
from ..engine.store.labels import make_labels
from ..engine.store.records import Labels, Status
from .arguments import Name, Settings, Trust, as_list, changes_from, names
from .run import Run, start


def train(
    preset: Name = "guided",
    settings: Settings | None = None,
    *,
    seed: int | None = None,
    episodes: int | None = None,
    teacher: Name | type | None = None,
    game: str | None = None,
    scenario: Name | None = None,
    name: str | None = None,
    tags: str | Iterable[str] = (),
    note: str | None = None,
    out: Name | None = None,
    trust: Trust = (),
    wait: bool = True,
    progress: bool = True,
) -> Run:
    """Train an agent from a preset or a TOML file, and return the run.

    `settings` are those of `--set`, as in `{"ppo.epochs": 10}`. The keywords are the options of `watchfloor train`.
    The run has a process of its own, so `watchfloor attach` can watch it. With `wait=False` this returns at once, and
    the run outlives your program. Otherwise an interrupt stops it, and a failure raises `RunFailed`.
    """
    with speaking_python():
        labels, preset = make_labels(name, as_list(tags), note), os.fspath(preset)
        changes = changes_from(
            settings, seed=seed, episodes=episodes, teacher=teacher, game=game, scenario=scenario, trust=names(trust)
        )
        return start(
            _create(spec_for_training(preset, changes), preset_for(preset, changes), out, labels), wait, progress
        )


def play(
    agent: Name | type,
    settings: Settings | None = None,
    *,
    preset: Name | None = None,
    seed: int | None = None,
    episodes: int | None = None,
    teacher: Name | type | None = None,
    game: str | None = None,
    scenario: Name | None = None,
    emulate: bool = False,
    name: str | None = None,
    tags: str | Iterable[str] = (),
    note: str | None = None,
    out: Name | None = None,
    trust: Trust = (),
    wait: bool = True,
    progress: bool = True,
) -> Run:
    """Have an agent play episodes, with nothing trained, and return the run that logs them.

    This is `watchfloor play --headless`, and `emulate` is its --emulate. The other arguments are as for `train`.
    """
    with speaking_python():
        labels, chosen = make_labels(name, as_list(tags), note), None if preset is None else os.fspath(preset)
        options = {"agent": agent, "seed": seed, "episodes": episodes, "teacher": teacher, "game": game}
        changes = changes_from(settings, **options, scenario=scenario, emulate=emulate or None, trust=names(trust))
        checked = spec_for_play(chosen, changes, unattended=True)
        return start(_create(checked, preset_for(chosen or "play", changes), out, labels), wait, progress)


def _create(checked: Checked, preset: str, out: Name | None, labels: Labels) -> launch.NewRun:
    if getattr(sys.modules["__main__"].__spec__, "name", None) == launch.ENGINE:
        raise InputError(
            "Importing this file starts a run, and a run has imported it. Put the code that the run names in a module "
            "of its own."
        )
    for name in named_in(checked.spec):
        if name.startswith("__main__:"):
            raise InputError(
                f"{name.partition(':')[2]} is defined in this notebook or script, where the run's own process cannot "
                "find it. Put it in a module, as with %%writefile mine.py, and import it from there."
            )
    return launch.create_run(checked, Path(preset).stem, Status(), None if out is None else Path(out), labels=labels)
