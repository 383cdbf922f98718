"""Trained agents where they are kept: in a run's checkpoints, or in a file of their own."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import structs

from .. import paths
from ..errors import InputError
from ..records import RunHeader
from ..sim.game import Game
from ..spec import AGENTS, RunSpec
from .catalogue import find_run
from .reader import RunReader
from .tensor_file import SHIPPED, SUFFIX, pack, unpack

CHAMPION = SHIPPED / f"champion{SUFFIX}"


class Misfit(InputError):
    """An agent was trained for another game."""


class Saved(NamedTuple):
    path: Path
    header: RunHeader
    episodes: int
    weights: Callable[[], tuple[bytes, str]]  # as safetensors, and their SHA-256
    run: RunReader | None = None

    @classmethod
    def in_run(cls, run: RunReader, episodes: int) -> "Saved":
        return cls(run.path, run.header, episodes, lambda: run.weights(episodes), run)

    @property
    def name(self) -> str:
        """A name that means this agent from anywhere."""
        if self.path == CHAMPION:
            return self.path.stem
        return f"{self.path.resolve()}@{self.episodes}" if self.run else str(self.path.resolve())


class _Card(msgspec.Struct):
    """What an agent's file says of it."""

    header: RunHeader
    episodes: int


def find_saved(name: str, game: Game | None = None, also: tuple[str, ...] = AGENTS, what: str = "agent") -> Saved:
    """`champion`, an agent's file, `RUN` or `RUN@EPISODES`, provided that its actions mean the same in `game`."""
    if name == "champion":
        saved = read_agent_file(CHAMPION)
    elif name.lower().endswith(SUFFIX):
        saved = read_agent_file(paths.absolute(name))
    else:
        saved = _find_checkpoint(name, also, what)
    trained_on = saved.header.game
    if game and not trained_on.plays_like(game):
        called = saved.path.stem if saved.path.parent == SHIPPED else name
        raise Misfit(
            f"The agent {called} was trained for {trained_on.describe()}, so it cannot play {game.describe()}."
        )
    return saved


def _find_checkpoint(name: str, also: tuple[str, ...], what: str) -> Saved:
    wanted = re.fullmatch(r"(.+)@(\d{1,15})", name)
    run = find_run(wanted[1] if wanted else name, also, f"{what} or run")
    if not (kept := run.checkpoints()):
        raise InputError(f"{run.path}: this run holds no trained agent. Give one made by `watchfloor train`.")
    if wanted and int(wanted[2]) not in kept:
        raise InputError(f"{name}: this run has checkpoints only after episodes {', '.join(map(str, kept))}.")
    if not wanted and not (kept := lasting_checkpoints(run)):
        raise InputError(f"{name} is still running, and has no lasting checkpoint yet. Stop it first.")
    return Saved.in_run(run, int(wanted[2]) if wanted else kept[-1])


def lasting_checkpoints(run: RunReader) -> list[int]:
    """A live run's latest will soon be replaced."""
    kept = run.checkpoints()
    if not run.status().live:
        return kept
    lasting = {*run.header.spec.log.checkpoints, *run.checkpoints(asked_for=True)}
    return [episodes for episodes in kept if episodes in lasting]


def agent_file(saved: Saved) -> bytes:
    from safetensors import SafetensorError
    from safetensors.numpy import load

    weights, sha256 = saved.weights()
    try:
        if hashlib.sha256(weights).hexdigest() != sha256:
            raise ValueError("its weights do not match their checksum")
        tensors = load(weights)
    except (ValueError, SafetensorError) as error:
        raise InputError(f"{saved.path}: the agent is damaged: {error}.") from error
    header = structs.replace(saved.header, spec=_without_folders(saved.header.spec))
    return pack("agent", _Card(header, saved.episodes), tensors)


def _without_folders(spec: RunSpec) -> RunSpec:
    """The files that training started from keep only their names: the agent is whole without them."""

    def name(path: str | None) -> str | None:
        return path and Path(path).name

    return structs.replace(
        spec,
        game=structs.replace(spec.game, scenario=name(spec.game.scenario)),
        policy=structs.replace(spec.policy, start_from=name(spec.policy.start_from)),
        ppo=structs.replace(spec.ppo, critic_from=name(spec.ppo.critic_from)),
    )


def read_agent_file(path: Path) -> Saved:
    from safetensors.numpy import save

    card, tensors = unpack(path, "agent", _Card)
    weights = save(tensors)
    return Saved(path, card.header, card.episodes, lambda: (weights, hashlib.sha256(weights).hexdigest()))
