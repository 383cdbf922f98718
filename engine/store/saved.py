"""Trained agents where they are kept: in a run's checkpoints, or in a file of their own."""

import hashlib
import os
import re
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from .. import paths
from ..config.players import AGENTS, CAGE2_PRETRAINED, NO_AGENT, PRETRAINED
from ..errors import InputError
from ..games import GameSettings
from ..protocols import Game
from .catalogue import agent_file, agent_files, find_run
from .reader import RunReader
from .records import NO_ATTACHMENTS, Attachments, RunHeader
from .tensor_file import SHIPPED, SUFFIX, pack, read_file, unpack

# No run is this long, so the checkpoint nearest to it is the latest.
LATEST = 1 << 62


class Misfit(InputError):
    """An agent was trained for another game."""


class _Card(msgspec.Struct):
    """What an agent's file says of it."""

    header: RunHeader
    episodes: int


class Saved(NamedTuple):
    """A trained agent, read whole, so that it no longer matters what becomes of its run or its file."""

    name: str  # it means this agent from any folder
    header: RunHeader
    episodes: int
    weights: bytes  # as safetensors
    sha256: str
    attachments: Attachments  # the files of the teacher or the detector, if their answers are among its inputs
    wanted_for: Game | None = None  # another network than its own, if its weights fit that too

    @property
    def game(self) -> Game:
        """The game that it is to play."""
        return self.wanted_for or self.header.game

    @property
    def usual_header(self) -> RunHeader:
        """Its header, for a user who names no game. An agent that trained on many networks plays the official one."""
        spec = self.header.spec
        if not spec.varies_scenario:
            return self.header
        settings = replace(spec.game, scenario=GameSettings().scenario)
        return replace(self.header, spec=replace(spec, game=settings), scenario=settings.load_scenario())

    @classmethod
    def in_run(cls, run: RunReader, near: int = LATEST) -> "Saved":
        """Read the checkpoint that is nearest to so many episodes."""
        if run.header.spec.external:
            raise InputError(f"{run.name}: {NO_AGENT} To use your model, name it as module:attribute.")
        if (checkpoint := run.checkpoint(near)) is None:
            yet = (
                "has not saved an agent yet" if run.header.spec.learns else "holds no trained agent, as it only played"
            )
            raise InputError(f"{run.path}: this run {yet}. Give one that `watchfloor train` has got further with.")
        spec = run.header.spec
        attachments = run.attachments() if spec.shows_advice or spec.policy.detector else NO_ATTACHMENTS
        return cls(f"{run.path.resolve()}@{checkpoint[0]}", run.header, *checkpoint, attachments)

    @classmethod
    def from_file(cls, name: str, content: bytes) -> "Saved":
        from safetensors.numpy import save

        card, tensors, attachments = unpack(content, name, "agent", _Card)
        weights = save(tensors)
        return cls(name, card.header, card.episodes, weights, hashlib.sha256(weights).hexdigest(), attachments)

    def as_file(self) -> bytes:
        from safetensors import SafetensorError
        from safetensors.numpy import load

        try:
            if hashlib.sha256(self.weights).hexdigest() != self.sha256:
                raise ValueError("its weights do not match their checksum")
            tensors = load(self.weights)
        except (ValueError, SafetensorError) as error:
            raise InputError(f"{self.name}: the agent is damaged: {error}.") from error
        return pack("agent", _Card(self.header, self.episodes), tensors, self.attachments)


def find_saved(
    name: str,
    game: Game | None = None,
    attachments: Attachments = NO_ATTACHMENTS,
    also: tuple[str, ...] = AGENTS,
    what: str = "agent",
) -> Saved:
    """Read a shipped or kept agent, an agent's file, `RUN` or `RUN@EPISODES`, if its actions mean the same in `game`.

    `also` are other names that the user may have meant, and `what` is the part that the agent is wanted for.
    """
    if name in attachments:
        saved = Saved.from_file(name, attachments[name])
    elif name in PRETRAINED:
        saved = Saved.from_file(name, read_file(SHIPPED / f"{name}{SUFFIX}"))
    elif name.lower().endswith(SUFFIX) or ("/" not in name and os.path.isfile(agent_file(name))):  # noqa: PTH113
        path = paths.absolute(name) if name.lower().endswith(SUFFIX) else agent_file(name)
        saved = Saved.from_file(str(path.resolve()), read_file(path))
    else:
        saved = _find_checkpoint(name, also, what)
    trained_on = saved.header.game
    if game and game.is_host_graph and game.id == trained_on.id and saved.header.spec.policy.network == "graph":
        return saved._replace(wanted_for=game)
    if game and not trained_on.plays_like(game):
        called = name.removeprefix(f"{SHIPPED}/").removesuffix(SUFFIX) if name.startswith(str(SHIPPED)) else name
        raise Misfit(f"The agent {called} was trained for {_misfit(called, saved, game)}")
    return saved


def _misfit(called: str, saved: Saved, game: Game) -> str:
    """Say what an agent was trained for, how `game` differs from that, and what would help."""
    trained_on, spec = saved.header.game, saved.header.spec
    cure = f" Add --game {spec.game.option}." if trained_on.id != game.id else ""
    if (version := f"{game.id.partition('-')[0]}-{called}") in PRETRAINED:
        cure = f" Use {version}, which is its version for this game."
    elif called in CAGE2_PRETRAINED and trained_on.id == game.id and game.is_host_graph:
        cure = " The agent generalist plays any network."
    if spec.policy.network == "graph":
        return f"any network of the game {spec.game.option}, not {game.describe()}.{cure}"
    return f"{trained_on.describe()}, {trained_on.contrast(game)}.{cure}"


def split_checkpoint(name: str) -> tuple[str, int | None]:
    """Split `RUN@EPISODES` into its parts. A bare `RUN` has no episodes."""
    wanted = re.fullmatch(r"(.+)@(\d{1,15})", name)
    return (wanted[1], int(wanted[2])) if wanted else (name, None)


def _find_checkpoint(name: str, also: tuple[str, ...], what: str) -> Saved:
    run_name, episodes = split_checkpoint(name)
    run = find_run(run_name, (*also, *(file.stem for file in agent_files())), f"{what} or run")
    saved = Saved.in_run(run, LATEST if episodes is None else episodes)
    if episodes not in (None, saved.episodes):
        kept = ", ".join(map(str, run.checkpoints()))
        raise InputError(f"{name}: this run has checkpoints only after episodes {kept}.")
    return saved
