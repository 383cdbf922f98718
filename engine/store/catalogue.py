"""What the home folder holds: it names runs, and finds them by name or path."""

import os
import random
from contextlib import suppress
from pathlib import Path

from .. import paths
from ..errors import InputError, suggest
from .channel import Channel
from .reader import RunReader
from .tensor_file import SUFFIX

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


def run_file(name: str) -> Path:
    """Return where the home folder has the run of this name, or a link to it."""
    return paths.home() / f"{name}.db"


def agent_file(name: str) -> Path:
    """Return where the home folder keeps the agent of this name."""
    return paths.home() / "agents" / f"{name}{SUFFIX}"


def is_kept_agent(path: Path) -> bool:
    return path.suffix == SUFFIX and path == agent_file(path.stem)


def agent_files() -> list[Path]:
    return sorted((paths.home() / "agents").glob(f"*{SUFFIX}"))


def run_files() -> list[Path]:
    """Return the runs in the home folder, and the links to those made elsewhere with --out, with the newest first."""
    home, changed, renamed = paths.home(), {}, set()
    for entry in os.scandir(home) if home.is_dir() else ():
        with suppress(OSError):  # it has just been deleted
            if entry.name.endswith(".db") and entry.is_file():
                changed[entry.name] = entry.stat().st_mtime
                if entry.is_symlink():
                    renamed.add(str(Path(entry).readlink()))
    return [home / name for name in sorted(changed.keys() - renamed, key=lambda name: (-changed[name], name))]


def experiment_folders() -> list[Path]:
    return sorted(folder.parent for folder in (paths.home() / "experiments").glob("*/runs"))


def stamp() -> list[int]:
    """Return a value that changes when a run, an agent or an experiment comes or goes."""
    folders = (paths.home() / name for name in ("", "agents", "experiments"))
    return [folder.stat().st_mtime_ns for folder in folders if folder.exists()]


def has_control_folder(run: Path) -> bool:
    """Return whether a run is live, or its engine was killed. Only then does it have a control folder."""
    return Channel(run).folder.exists()


def is_taken(name: str) -> bool:
    return os.path.lexists(run_file(name)) or os.path.lexists(agent_file(name))


def unused_name() -> str:
    name = f"{random.choice(ADJECTIVES)}-{random.choice(ANIMALS)}"
    while is_taken(name):
        name += str(random.randrange(10))
    return name


def find_run(name: str, also: tuple[str, ...] = (), what: str = "run") -> RunReader:
    """Open a run by its name or its path. `also` are other names that the user may have meant."""
    listed = run_file(name), run_file(name.lower())
    for file in (paths.absolute(name), *listed, paths.absolute(f"{name}.db")):
        if file.is_file():
            return RunReader(file)
    if "/" in name or name.lower().endswith(".db"):
        raise InputError(f"{name}: there is no such file. `watchfloor runs` lists the runs.")
    names = [*also, *(file.stem for file in run_files())]
    raise InputError(f"There is no {what} named '{name}'. {suggest(name, names) if names else 'There are none yet.'}")


def find_parent(branch: RunReader) -> RunReader:
    """Find a branch's parent where it was then, or else under its name beside the branch or in the home folder."""
    if (parent := branch.header.parent) is None:
        raise InputError("This run is not a branch. Press b on a step to make one.")
    was = Path(parent.path)
    for path in (was, branch.path.with_name(was.name), paths.home() / was.name):
        if path.is_file() and (run := RunReader(path)).header.created == parent.created:
            return run
    raise InputError(f"The parent, {parent.name}, is no longer at {parent.path}.")
