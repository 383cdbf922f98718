"""Names runs, and finds them by name or path."""

import os
import random
import re
from pathlib import Path
from typing import NamedTuple

from .. import paths
from ..errors import InputError, suggest
from ..sim.game import Game
from ..spec import AGENTS
from .reader import RunReader

# fmt: off
ADJECTIVES = (
    "amber", "bold", "brisk", "calm", "clever", "crisp", "dapper", "eager", "fleet", "gentle", "hardy", "jolly",
    "keen", "lively", "lucid", "mellow", "nimble", "plucky", "quiet", "rapid", "rustic", "sharp", "silent", "sleek",
    "snowy", "spry", "steady", "sunny", "swift", "tidy", "vivid", "wary",
)
ANIMALS = (
    "badger", "bison", "crane", "dingo", "egret", "falcon", "ferret", "finch", "gecko", "hare", "heron", "ibex",
    "jackal", "koala", "lemur", "lynx", "marten", "mole", "newt", "okapi", "osprey", "otter", "owl", "panda",
    "puffin", "raven", "seal", "stoat", "tapir", "vole", "walrus", "wren",
)
# fmt: on


def run_files() -> list[Path]:
    """The runs in the home folder, and links to those made elsewhere with --out; the newest first."""
    files = [file for file in paths.home().glob("*.db") if file.is_file()]
    return sorted(files, key=lambda file: file.stat().st_mtime, reverse=True)


def unused_name() -> str:
    name = f"{random.choice(ADJECTIVES)}-{random.choice(ANIMALS)}"
    while os.path.lexists(paths.home() / f"{name}.db"):
        name += str(random.randrange(10))
    return name


def find_run(name: str, also: tuple[str, ...] = (), what: str = "run") -> RunReader:
    """`also` are other names that the user may have meant."""
    for file in (paths.absolute(name), paths.home() / f"{name}.db", paths.home() / f"{name.lower()}.db"):
        if file.is_file():
            return RunReader(file)
    if "/" in name or name.lower().endswith(".db"):
        raise InputError(f"{name}: there is no such file. `watchfloor runs` lists the runs.")
    names = [*also, *(file.stem for file in run_files())]
    raise InputError(f"There is no {what} named '{name}'. {suggest(name, names) if names else 'There are none yet.'}")


class Checkpoint(NamedTuple):
    run: RunReader
    episodes: int

    @property
    def name(self) -> str:
        """A name that means this checkpoint from anywhere."""
        return f"{self.run.path.resolve()}@{self.episodes}"


def find_checkpoint(
    name: str, game: Game | None = None, also: tuple[str, ...] = AGENTS, what: str = "agent"
) -> Checkpoint:
    """`RUN` for its latest agent, or `RUN@EPISODES`, provided that its actions mean the same in `game`."""
    wanted = re.fullmatch(r"(.+)@(\d{1,15})", name)
    run = find_run(wanted[1] if wanted else name, also, f"{what} or run")
    if not (kept := run.checkpoints()):
        raise InputError(f"{run.path}: this run holds no trained agent. Give one made by `watchfloor train`.")
    if wanted and int(wanted[2]) not in kept:
        raise InputError(f"{name}: this run has checkpoints only after episodes {', '.join(map(str, kept))}.")
    if not wanted and run.status().live:  # its latest will soon be replaced
        kept = [episodes for episodes in kept if episodes in run.header.spec.log.checkpoints]
    if not kept:
        raise InputError(f"{name} is still running, and has no lasting checkpoint yet. Stop it first.")
    trained_on = run.header.game
    if game and (trained_on.rules, trained_on.action_names) != (game.rules, game.action_names):
        raise InputError(
            f"The agent {name} was trained for {trained_on.describe()}, so it cannot play {game.describe()}."
        )
    return Checkpoint(run, int(wanted[2]) if wanted else kept[-1])
