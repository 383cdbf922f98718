"""Watchfloor's public API. Importing it registers the Gymnasium ids; the rest loads on first use."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .recording import export_tensorboard, record
from .registration import register

if TYPE_CHECKING:
    from .api.arguments import Name, Trust
    from .api.run import Run, list_runs, open_run
    from .api.scoring import Evaluation, evaluate
    from .api.starting import play, train
    from .engine.agents.agent import Agent
    from .engine.agents.drone_detector import DroneDetector
    from .engine.errors import InputError, RunFailed
    from .engine.games.parallel import CageParallelEnv

__all__ = [
    "Evaluation",
    "InputError",
    "Run",
    "RunFailed",
    "evaluate",
    "export_tensorboard",
    "list_runs",
    "load_agent",
    "load_detector",
    "open_run",
    "parallel_env",
    "play",
    "record",
    "train",
]
# The module that each of these names is imported from when it is first used.
_LAZY = {
    **dict.fromkeys(("Run", "list_runs", "open_run"), ".api.run"),
    **dict.fromkeys(("Evaluation", "evaluate"), ".api.scoring"),
    **dict.fromkeys(("play", "train"), ".api.starting"),
    **dict.fromkeys(("InputError", "RunFailed"), ".engine.errors"),
}

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'watchfloor' has no attribute {name!r}")
        return getattr(import_module(_LAZY[name], __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


register()


def load_agent(
    agent: Name | type,
    *,
    game: str | None = None,
    rules: str | None = None,
    scenario: Name | None = None,
    trust: Trust = (),
) -> Agent:
    """Load a built-in agent such as `champion`, a run, an agent's or a tree's file, or `module:attribute`.

    A trained agent plays the game it was trained on; the others play the official CAGE 2, or the `game` that is named.
    An agent's file never runs code or calls a server by itself. If the agent has your own network, or was trained to
    see the advice of your code or of a server, name each of those in `trust`.
    """
    from .api.arguments import names, plain
    from .engine.agents.loading import load_agent
    from .engine.errors import speaking_python

    with speaking_python():
        return load_agent(plain(agent), rules, plain(scenario), names(trust), game)


def load_detector(detector: Name = "drone-detector") -> DroneDetector:
    """Load the shipped detector of CAGE 3's compromised drones, or a file that `watchfloor fit detector` wrote."""
    from .api.arguments import plain
    from .engine.agents.drone_detector import load_drone_detector

    return load_drone_detector(str(plain(detector)))


def parallel_env(game: str, **keywords: Any) -> CageParallelEnv:
    """Make a PettingZoo `ParallelEnv` of `cage3`, `cage4`, `cage2` or `cage2-thesis`.

    It takes the keywords of the game's Gymnasium id. With `pad_spaces=True`, all agents have the largest spaces.
    """
    from .engine.games.parallel import CageParallelEnv

    return CageParallelEnv(game, **keywords)
