"""`record` and `export_tensorboard`. Each imports what it needs when called, so importing Watchfloor stays quick."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any


def record(
    env: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    name: str | None = None,
    tags: Iterable[str] = (),
    note: str | None = None,
    learner: str | None = None,
    settings: Mapping[str, object] | None = None,
    episodes: int | None = None,
    steps_every: int = 16,
    tensorboard: bool = False,
) -> Any:
    """Wrap one of Watchfloor's environments, so that your own training loop on it is a run. Close it to end the run.

    `env` is a Gymnasium environment or vector environment, a Stable-Baselines3 `VecEnv` or a PettingZoo `ParallelEnv`,
    under any wrappers. The result is of the same kind, and its `recording` takes probabilities, values and losses.

    `out` is the run's file, which must not exist. By default it is made in the home folder. `name`, `tags` and `note`
    are those of `watchfloor train`. `learner` names your algorithm, `settings` are its hyperparameters, and `episodes`
    is how many you expect. Every episode's return is kept, and the steps of one in `steps_every`. With `tensorboard`,
    event files are written beside the run.
    """
    import gymnasium

    from .engine.runs.external import wrappers
    from .engine.runs.external.recording import Options

    options = Options(out, name, tags, note, learner, settings, episodes, steps_every, tensorboard)
    if isinstance(env, gymnasium.Env):
        return wrappers.RecordedEnv(env, options)
    if isinstance(env, gymnasium.vector.VectorEnv):
        return wrappers.RecordedVectorEnv(env, options)
    if (vec_env := sys.modules.get("stable_baselines3.common.vec_env")) and isinstance(env, vec_env.VecEnv):
        from .sb3 import RecordedVecEnv

        return RecordedVecEnv(env, options)
    if (pettingzoo := sys.modules.get("pettingzoo")) and isinstance(env, pettingzoo.ParallelEnv):
        from .engine.runs.external.parallel import RecordedParallelEnv

        return RecordedParallelEnv(env, options)
    raise wrappers.not_ours(env)


def export_tensorboard(run: str | os.PathLike[str], out: str | os.PathLike[str]) -> None:
    """Write the curves of a run, given by its name or its path, as TensorBoard's event files in a new folder."""
    from .engine.store.catalogue import find_run
    from .engine.store.tensorboard import export_events

    export_events(find_run(os.fspath(run)), Path(out))
