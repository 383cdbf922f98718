"""Keeps an evolution's plan and each of its generations in SQLite, so that it can be resumed."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
from filelock import FileLock, Timeout
from msgspec import Struct
from sqlite_utils import Database

from ...agents.trees.grammar import Node
from ...agents.trees.text import parse
from ...errors import InputError
from ...games.cage2 import Cage2
from ...new_file import new_file
from .plan import Plan


class Generation(Struct, frozen=True):
    """The summary of one generation.

    The returns are raw means over episodes that are new in each generation. The rules teacher plays the same ones.
    """

    generation: int
    best_fitness: float
    best_return: float
    best_size: int
    mean_return: float
    rules_return: float
    seconds: float
    best: str


class Scored(NamedTuple):
    """A tree, and its mean return over its generation's episodes."""

    tree: Node
    raw_return: float

    def fitness(self, penalty: float) -> float:
        return self.raw_return - penalty * self.tree.size


class EvolutionLog:
    """An evolution's folder, which holds `evolution.db` and the latest generation's best tree as `best.tree`."""

    def __init__(self, folder: Path, db: Database) -> None:
        self._folder = folder
        self._db = db

    def generations(self) -> list[Generation]:
        return msgspec.convert(list(self._db.query("SELECT * FROM generations ORDER BY 1")), list[Generation])

    def population(self, generation: int, game: Cage2) -> list[Scored]:
        """Return a stored generation's trees, fittest first."""
        rows = self._db.execute("SELECT tree, raw_return FROM trees WHERE generation = ? ORDER BY place", [generation])
        return [Scored(parse(text, game, str(self._folder)), float(raw_return)) for text, raw_return in rows]

    def add(self, generation: Generation, population: Sequence[Scored]) -> None:
        """Store a generation with its trees, which come fittest first."""
        number = generation.generation
        rows = [(number, place, tree.text, raw_return) for place, (tree, raw_return) in enumerate(population)]
        with self._db.atomic():
            self._db.table("generations").insert(msgspec.structs.asdict(generation))
            self._db.conn.executemany("INSERT INTO trees VALUES (?, ?, ?, ?)", rows)
        with new_file(self._folder / "best.tree", replace=True) as draft:
            draft.write_text(f"# The best of generation {number}.\n{generation.best}", encoding="utf-8")


def _stored_plan(db: Database) -> Plan | None:
    """Return the plan in a log, or None if it cannot be read."""
    try:
        return msgspec.json.decode(db.execute("SELECT plan FROM plan").fetchone()[0], type=Plan)
    except (msgspec.DecodeError, TypeError):
        return None


@contextmanager
def open_log(folder: Path, plan: Plan) -> Iterator[EvolutionLog]:
    """Lock a folder and open its log, which is made if it is new. A log that has another plan is refused."""
    path = folder / "evolution.db"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock", timeout=0), closing(Database(path, execute_plugins=False)) as db:
            db.execute("PRAGMA trusted_schema = OFF")
            if not db.table_names():
                with db.atomic():
                    db.table("plan").insert({"plan": msgspec.json.encode(plan).decode()})
                    db.create_table("generations", Generation.__annotations__, pk="generation")
                    db.create_table("trees", {"generation": int, "place": int, "tree": str, "raw_return": float})
            # We make no views or triggers, so a file that has any is not one of our logs.
            if db.view_names() or db.triggers or _stored_plan(db) != plan:
                raise InputError(
                    f"{folder} holds an evolution with other settings, or whose files have changed. Repeat those, or "
                    "use --out."
                )
            yield EvolutionLog(folder, db)
    except Timeout:
        raise InputError(f"{folder}: another command is filling this folder. Wait, or use --out.") from None
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"{path} cannot be used: {getattr(error, 'strerror', error)}.") from error
