"""Reads a run file, live or finished, and never changes it."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from .. import paths
from ..channel import Channel
from ..curve import FINAL, Curve
from ..errors import InputError
from ..records import Decision, Frame, Outcome, Position, Rationale, RunHeader, Sighting, Status, Truth
from ..sim.game import Game
from ..sim.terms import PATCH_UNIT, Access, Activity, Belief
from .format import APPLICATION_ID, DIGITS, FORMAT_VERSION, PROBABILITY

HISTORY = 64
QUERY_SECONDS = 1.5


class RunReader:
    """It holds the file open only while it reads, so that it never stands in the writer's way."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.channel = Channel(path)
        with self._open() as db:
            if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise InputError(f"{path}: this is not a Watchfloor run.")
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                raise InputError(f"{path}: a newer Watchfloor wrote this run (format {version}). Upgrade to open it.")
        self.header = self.read_header()

    @property
    def name(self) -> str:
        """What finds this run on the command line: its name if the home folder lists it, or else its path."""
        for name in (self.path.stem, self.header.name):
            if (listed := paths.home() / f"{name}.db").is_file() and listed.samefile(self.path):
                return name
        return str(self.path)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=ro", uri=True, timeout=30)) as db:
                db.row_factory = sqlite3.Row
                db.executescript("PRAGMA trusted_schema = OFF; BEGIN")
                deadline = time.process_time() + QUERY_SECONDS
                db.set_progress_handler(lambda: time.process_time() > deadline, 100_000)
                yield db
        except InputError:
            raise
        except (sqlite3.Error, ValueError, TypeError, LookupError) as error:
            raise InputError(f"{self.path}: this cannot be read as a Watchfloor run: {error}.") from error

    def read_header(self) -> RunHeader:
        with self._open() as db:
            row = dict(db.execute("SELECT * FROM run").fetchone())
            decoded = {name: msgspec.json.decode(row[name]) for name in ("spec", "scenario", "versions")}
            return msgspec.convert(row | decoded, RunHeader)

    def status(self) -> Status:
        # In this order: an engine that ends in between has written its last status by then.
        lives = self.channel.engine_lives()
        with self._open() as db:
            status = msgspec.convert(dict(db.execute("SELECT * FROM status").fetchone()), Status, strict=False)
        return structs.replace(status, state="lost") if status.live and not lives else status

    def frame(self, position: Position) -> Frame | None:
        game = self.header.game
        with self._open() as db:
            row = db.execute("SELECT * FROM frames WHERE episode = ? AND step = ?", position).fetchone()
            if row is None:
                return None
            before = "FROM frames WHERE episode = ? AND step < ?"
            history = db.execute(
                f"SELECT {', '.join(Outcome._fields)} {before} ORDER BY step DESC LIMIT {HISTORY}", position
            )
            outcomes = tuple(_outcome(game, step) for step in history)[::-1]
            rationale = db.execute(
                "SELECT step, text, done FROM rationales WHERE episode = ? AND step <= ? ORDER BY step DESC", position
            ).fetchone()
            return Frame(
                position,
                *_hosts(game, row),
                None if row["proposed"] is None else _decision(game, row),
                None if row["action"] is None else _outcome(game, row),
                outcomes,
                db.execute(f"SELECT total(reward) {before}", position).fetchone()[0],
                rationale and Rationale(int(rationale["step"]), str(rationale["text"]), bool(rationale["done"])),
            )

    def nearest(self, position: Position, forward: bool) -> Position | None:
        """The recorded frame at `position`, or else the closest one in that direction."""
        sign, order = (">=", "ASC") if forward else ("<=", "DESC")
        sql = f"SELECT episode, step FROM frames WHERE (episode, step) {sign} (?, ?) ORDER BY 1 {order}, 2 {order}"
        with self._open() as db:
            row = db.execute(f"{sql} LIMIT 1", position).fetchone()
            return None if row is None else Position(*map(int, row))

    def curve(self, after: int = 0, limit: int = 20_000) -> Curve:
        sql = f"SELECT {', '.join(Curve._fields)} FROM episodes WHERE episode > ? ORDER BY episode LIMIT ?"
        with self._open() as db:
            db.row_factory = None
            return Curve(*np.array(db.execute(sql, (after, limit)).fetchall(), float).reshape(-1, len(Curve._fields)).T)

    def recent(self) -> tuple[float | None, float | None, float | None]:
        """The seconds taken so far, and the mean raw and normalised return of the final episodes."""
        sql = """SELECT max(coalesce((SELECT seconds FROM updates ORDER BY id DESC), 0), max(seconds)) + 0.0,
                        avg(raw_return), avg(normalised_return)
                 FROM (SELECT * FROM episodes ORDER BY episode DESC LIMIT ?)"""
        with self._open() as db:
            seconds, raw, normalised = db.execute(sql, [FINAL]).fetchone()
            return seconds, raw, normalised

    def verdicts(self, sender: int, after: int) -> list[tuple[int, str | None]]:
        """The ids of a process's commands that the engine has dealt with, and why it refused any."""
        with self._open() as db:
            rows = db.execute("SELECT id, refused FROM commands WHERE id > ? AND sender = ?", (after, sender))
            return [(int(number), refused and str(refused)) for number, refused in rows]

    def last_command(self) -> int:
        with self._open() as db:
            return int(db.execute("SELECT coalesce(max(id), 0) FROM commands").fetchone()[0])

    def sample_steps(self, count: int) -> list[tuple[tuple[Sighting, ...], int | None]]:
        """What blue saw, and what it was advised, at steps spread over the run."""
        game = self.header.game
        with self._open() as db:
            last = db.execute("SELECT coalesce(max(rowid), 0) FROM frames").fetchone()[0]
            ids = np.random.default_rng(0).integers(last + 1, size=count).tolist()
            sql = "SELECT * FROM frames WHERE rowid >= ? AND proposed IS NOT NULL ORDER BY rowid LIMIT 1"
            rows = [row for rowid in ids if (row := db.execute(sql, [rowid]).fetchone())]
            return [(_hosts(game, row)[0], row["advised"] and _action(game, row["advised"])) for row in rows]

    def batch_start(self, episode: int) -> int:
        """How many episodes were over when this one's batch began."""
        sql = "SELECT iif(episode = :episode, batch - 1, episode) FROM episodes WHERE episode <= :episode"
        with self._open() as db:
            row = db.execute(f"{sql} ORDER BY episode DESC", {"episode": episode}).fetchone()
            return int(row[0]) if row else 0

    def steered(self) -> dict[Position, int]:
        """The action of each step that the operator decided. Going by the commands spares a scan of every step."""
        sql = "SELECT episode, step, action FROM commands CROSS JOIN frames USING (episode, step) WHERE steered"
        with self._open() as db:
            return {Position(*row[:2]): _action(self.header.game, row["action"]) for row in db.execute(sql)}

    def checkpoints(self) -> list[int]:
        with self._open() as db:
            return [int(episodes) for (episodes,) in db.execute("SELECT episodes FROM checkpoints ORDER BY 1")]

    def weights(self, episodes: int) -> tuple[bytes, str]:
        with self._open() as db:
            weights, sha256 = db.execute(
                "SELECT weights, sha256 FROM checkpoints WHERE episodes = ?", [episodes]
            ).fetchone()
            return bytes(memoryview(weights)), str(sha256)


def _hosts(game: Game, row: sqlite3.Row) -> tuple[tuple[Sighting, ...], tuple[Truth, ...]]:
    def digits(*columns: str) -> Iterator[tuple[int, ...]]:
        return zip(range(game.hosts), *(map(DIGITS.index, row[column]) for column in columns), strict=True)

    return (
        tuple(
            Sighting(Activity(activity), Belief(belief), bool(isolated), patch / PATCH_UNIT, decoys, blocks)
            for _, activity, belief, isolated, patch, decoys, blocks in digits(
                "activity", "belief", "isolated", "patch", "decoys", "blocks"
            )
        ),
        tuple(Truth(Access(access), bool(down)) for _, access, down in digits("access", "down")),
    )


def _decision(game: Game, row: sqlite3.Row) -> Decision:
    def probabilities(blob: bytes) -> NDArray[np.float32]:
        values = np.frombuffer(blob, PROBABILITY).reshape(len(game.actions))
        if not ((values >= 0) & (values <= 1)).all():
            raise ValueError("it holds probabilities that are not between 0 and 1")
        return values

    return Decision(
        probabilities(row["agent_probs"]),
        row["masked_probs"] and probabilities(row["masked_probs"]),
        row["teacher_probs"] and probabilities(row["teacher_probs"]),
        None if row["value"] is None else float(row["value"]),
        float(row["teacher_weight"]),
        _action(game, row["proposed"]),
        None if row["advised"] is None else _action(game, row["advised"]),
    )


def _outcome(game: Game, row: sqlite3.Row) -> Outcome:
    fields = {name: row[name] for name in Outcome._fields}
    fields |= {name: bool(row[name]) for name in ("steered", "red_success")} | {"action": _action(game, row["action"])}
    return msgspec.convert(tuple(fields.values()), Outcome)


def _action(game: Game, number: object) -> int:
    if not isinstance(number, int) or not 0 <= number < len(game.actions):
        raise ValueError(f"there is no action {number}")
    return number
