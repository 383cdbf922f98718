"""Reads a run file, live or finished, and never changes it."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from .. import paths
from ..errors import InputError
from ..games import Scenario
from ..games.status import SIGHT_COLUMNS
from ..user_code import is_code
from . import blind, decoding, pieces
from .channel import Channel
from .curve import FINAL, Curve
from .format import ADDED, APPLICATION_ID, FORMAT_VERSION, IMPLIED
from .frames import read_frame, read_readings
from .records import (
    Attachments,
    Frame,
    History,
    LLMCall,
    Position,
    Reading,
    RunHeader,
    Script,
    Scripted,
    Status,
)

MOST_NAMED = 6  # of the logged episodes, in an error
QUERY_SECONDS = 1.5
# Weights, a replay buffer and a whole batch of steps take longer to read.
BULK_SECONDS = 60
# A tree can name a file in each of its nodes, and a run can have two trees.
MOST_ATTACHMENTS = 1024
# No value in a run is longer; weights come nearest.
MOST_BYTES = (1 << 30) - 1

_CALL_COLUMNS = ", ".join(set(LLMCall.__struct_fields__) - {"head"})
_CALLS = f"SELECT text AS head, {_CALL_COLUMNS} FROM llm_log JOIN prompt_heads ON sha256 = llm_log.head"

ResumePoint = tuple[int, dict[str, NDArray[Any]]]


def is_listed_as(name: str, run: Path, home: Path) -> bool:
    """Return whether this name in the home folder leads to the run."""
    try:
        return "/" not in name and os.path.samefile(f"{home}/{name}.db", run)  # noqa: PTH121 - it is twice as fast
    except (OSError, ValueError):
        return False


@lru_cache(maxsize=16)
def _scenario_from(text: str) -> Scenario | None:
    """Most runs are played on the same few networks, and checking one is half the work of opening a run."""
    scenario: Scenario | None = msgspec.convert(msgspec.json.decode(text), Scenario | None)
    return scenario


class RunReader:
    """Reads one run. It holds the file open only while it reads, so that it never stands in the writer's way.

    Until a blind run ends, it withholds all that blue cannot know. Only the engine, and whatever else must play the
    run's episodes again, asks for it `whole`.
    """

    def __init__(self, path: Path, whole: bool = False, held_by: ExitStack | None = None) -> None:
        """With `held_by`, all reading is of one snapshot, which that stack closes. The reader is no use after that."""
        self.path = path
        self._held: sqlite3.Connection | None = None
        self._may_withhold = False
        self._withholding = False  # in the snapshot that was opened last
        self.channel = Channel(path)
        self._files = path, Path(f"{self.channel.folder.with_suffix('')}-wal")
        if held_by is not None:
            self._held = held_by.enter_context(self.open())
        with self.open() as db:
            if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise InputError(f"{path}: this is not a Watchfloor run.")
            self.has_wal = db.execute("PRAGMA journal_mode").fetchone()[0] == "wal"  # when it was first opened
            self.header = self._header_in(db)
        if self.header.blind and not whole:
            if held_by is not None:  # that snapshot withholds nothing
                self._held = None
                held_by.close()
            self._may_withhold = True
            self.header = self.read_header()

    def require_revealed(self, what: str) -> None:
        """Refuse something that needs the truth, if this is a blind run that has not ended."""
        if self._may_withhold:
            self.status()  # this brings the header up to date
        if self.header.withheld:
            raise InputError(f"{what} must wait until {self.header.name} ends, since it is being played blind.")

    @property
    def name(self) -> str:
        """The text that finds this run on a command line: its name if the home folder lists it, or else its path."""
        for name in (self.header.name, self.path.stem):
            if is_listed_as(name, self.path, paths.home()):
                return name
        return str(self.path)

    @contextmanager
    def open(self, seconds: float = QUERY_SECONDS) -> Iterator[sqlite3.Connection]:
        """Open one snapshot in today's format, which must be read within so many seconds of processor time."""
        if self._held:
            yield self._held
            return
        try:
            with closing(sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=ro", uri=True, timeout=30)) as db:
                db.row_factory = sqlite3.Row
                db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(MOST_BYTES, self.size() + (1 << 20)))
                db.executescript("PRAGMA trusted_schema = OFF; BEGIN")
                deadline = time.thread_time() + seconds
                db.set_progress_handler(lambda: time.thread_time() > deadline, 100_000)
                self._modernise(db)
                self._withholding = self._may_withhold and blind.is_under_way(db)
                if self._withholding:
                    blind.withhold(db)
                yield db
        except InputError:
            raise
        except (sqlite3.Error, ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            reason = "a query on it does not end" if str(error) == "interrupted" else error
            raise InputError(f"{self.path}: this cannot be read as a Watchfloor run: {reason}.") from error

    def size(self) -> int:
        size = 0
        for file in self._files:
            with suppress(OSError):
                size += file.stat().st_size
        return size

    def _modernise(self, db: sqlite3.Connection) -> None:
        """Hide an older file's tables behind temporary views that add what it lacks."""
        self.format = db.execute("PRAGMA user_version").fetchone()[0]
        if self.format > FORMAT_VERSION:
            raise InputError(
                f"{self.path}: a newer Watchfloor wrote this run (format {self.format}). Upgrade to open it."
            )
        lacking: dict[str, list[str]] = {}
        for version in range(max(self.format, 1) + 1, FORMAT_VERSION + 1):
            for table, (_, columns) in ADDED[version].items():
                lacking.setdefault(table, []).extend(f"{IMPLIED.get(column, 'NULL')} AS {column}" for column in columns)
        for table, nulls in lacking.items():
            if db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone():
                db.execute(f"CREATE TEMP VIEW {table} AS SELECT *, {', '.join(nulls)} FROM main.{table}")
            else:
                db.execute(f"CREATE TEMP VIEW {table} AS SELECT {', '.join(nulls)} WHERE 0")

    def read_header(self) -> RunHeader:
        with self.open() as db:
            return self._header_in(db)

    def _header_in(self, db: sqlite3.Connection) -> RunHeader:
        row = decoding.with_json(
            db.execute("SELECT * FROM run").fetchone(), "spec versions parent fingerprints tree tags"
        )
        row["scenario"] = row["scenario"] and _scenario_from(row["scenario"])
        # Overrides did not teach PPO before format 2, nor DQN before format 3. The run must repeat as it went.
        if self.format < (3 if row["spec"]["agent"] == "dqn" else 2):
            row["spec"]["corrections"] = {"steps": 0}
        if "llm" in row["spec"]:  # format 1 had only one prompt, and did not name it
            row["spec"]["llm"] = {"prompt": "per-host"} | row["spec"]["llm"]
        header = msgspec.convert(row | {"blind": bool(row["blind"]), "note": row["note"] or ""}, RunHeader)
        return blind.withheld_header(header) if self._withholding else header

    def status(self) -> Status:
        # In this order: an engine that ends in between has written its last status by then.
        lives = self.channel.engine_lives()
        with self.open() as db:
            row = decoding.with_json(db.execute("SELECT * FROM status").fetchone(), "breakpoints answers answered")
            status = msgspec.convert(row, Status, strict=False)
        if self._may_withhold and self.header.withheld != self._withholding:  # it has ended, or has been resumed
            self.header = self.read_header()
        if status.live and not lives:
            words = self.channel.last_words()
            return structs.replace(status, state="failed" if words else "lost", message=words)
        return status

    def frame(self, position: Position, agent: int = 0) -> Frame | None:
        """Return a step as one agent met it, or None if the step was not logged."""
        with self.open() as db:
            return read_frame(db, self.header, position, agent, self._withholding)

    def readings(self, position: Position, agent: int = 0, count: int = 8) -> list[Reading]:
        """Return the model's latest readings before a step in its episode, newest first, and each host's only once."""
        distinct: dict[tuple[str | None, str], Reading] = {}
        with self.open() as db:
            for reading in read_readings(db, position, agent, "<"):
                distinct.setdefault((reading.host, reading.given), reading)
        return list(distinct.values())[:count]

    def history(self, position: Position) -> History:
        """Return blue's moves before a step, and what it saw up to that step."""
        game, settings = self.header.game, self.header.spec.game
        agents, columns = len(game.agents), ", ".join(SIGHT_COLUMNS)
        with self.open() as db:
            sql = f"SELECT action, evidence, {columns} FROM frames WHERE episode = ? AND step <= ? ORDER BY step, agent"
            rows = db.execute(sql, position).fetchall()
            if len(rows) != position.step * agents or not rows:
                raise self.not_logged(position)
            sight = [decoding.digits(game, [row[column] for row in rows[::agents]]) for column in SIGHT_COLUMNS]
            # An agent that has left the game has no move.
            actions = (game.idle_action if row["action"] is None else row["action"] for row in rows[:-agents])
            moves = np.array([decoding.action(game, action) for action in actions], np.int64).reshape(-1, agents)
            seed = self._seed(db, position.episode) or 0
            evidence = decoding.evidence(game, [row["evidence"] for row in rows[::agents]])
        seen = decoding.sight(np.stack(sight, axis=2))
        return History(seed, settings.red, settings.steps, moves, seen, evidence, self.red_moves(position))

    def red_moves(self, position: Position) -> tuple[int, ...]:
        """Return red's moves up to and in a step, if the user's code chose them. A built-in attacker needs no list."""
        if not is_code(self.header.spec.game.red):
            return ()
        with self.open() as db:
            sql = "SELECT red_move, red_target, red_moves FROM events WHERE episode = ? AND step <= ? ORDER BY step"
            return decoding.red_moves(self.header.game, db.execute(sql, position).fetchall())

    def episode_seed(self, episode: int) -> int:
        self.require_revealed("Playing an episode again")
        with self.open() as db:
            if (seed := self._seed(db, episode)) is None:
                raise InputError(f"{self.path}: the seed of episode {episode} was not logged.")
            return seed

    @staticmethod
    def _seed(db: sqlite3.Connection, episode: int) -> int | None:
        """Format 1 has the seed only once the episode is over."""
        sql = """SELECT coalesce((SELECT seed FROM frames WHERE episode = :episode AND step = 1),
                                 (SELECT seed FROM episodes WHERE episode = :episode))"""
        seed = db.execute(sql, {"episode": episode}).fetchone()[0]
        return seed if isinstance(seed, int) and seed >= 0 else None

    def exchanges(self, position: Position, agent: int = 0) -> list[LLMCall]:
        """Return the call behind a step's advice, and the one that wrote its rationale, as far as they were logged."""
        sql = f"""{_CALLS}
                  WHERE question = (SELECT question FROM {{}} WHERE (episode, step, agent) = (:episode, :step, :agent))
                  ORDER BY {{}} LIMIT 1"""
        place = position._asdict() | {"agent": agent}
        with self.open() as db:
            orders = ("frames", "id"), ("rationales", "episode != :episode, id DESC")
            rows = [db.execute(sql.format(*order), place).fetchone() for order in orders]
            return [msgspec.convert(dict(row), LLMCall, strict=False) for row in rows if row]

    def llm_calls(self) -> list[LLMCall]:
        """Return every call that was logged with its question, which they are from format 4 on."""
        with self.open(BULK_SECONDS) as db:
            rows = db.execute(f"{_CALLS} WHERE given NOT NULL ORDER BY id")
            return [msgspec.convert(dict(row), LLMCall, strict=False) for row in rows]

    def handover(self) -> int | None:
        """Return how many episodes were over when the teacher left, if there was one and it has."""
        sql = """SELECT episode FROM episodes WHERE teacher_weight > 0 ORDER BY episode DESC LIMIT 1"""
        with self.open(BULK_SECONDS) as db:
            guided = db.execute(sql).fetchone()
            played = db.execute("SELECT max(episode) FROM episodes").fetchone()[0]
            return int(guided[0]) if guided and guided[0] < played else None

    def nearest(self, position: Position, forward: bool) -> Position | None:
        """Return `position` if it was logged, or else the closest logged step in that direction."""
        sign, order = (">=", "ASC") if forward else ("<=", "DESC")
        sql = f"SELECT episode, step FROM frames WHERE (episode, step) {sign} (?, ?)"
        with self.open() as db:
            row = db.execute(f"{sql} ORDER BY 1 {order}, 2 {order} LIMIT 1", position).fetchone()
            return None if row is None else Position(*map(int, row))

    def not_logged(self, position: Position) -> InputError:
        """Return the error for a step that is not in the log, which says what is."""
        missing = "{}: episode {}, step {} was not logged.".format(self.path, *position)
        with self.open() as db:
            sql = "SELECT max(step) FROM frames WHERE episode = ? AND proposed NOT NULL"
            if last := db.execute(sql, [position.episode]).fetchone()[0]:
                return InputError(f"{missing} The last choice logged in that episode is at step {last}.")
        episodes = [0]
        while len(episodes) <= MOST_NAMED + 1 and (found := self.nearest(Position(episodes[-1] + 1, 0), forward=True)):
            episodes.append(found.episode)
        if not (named := [str(episode) for episode in episodes[1:]]):
            return InputError(f"{missing} The run has no steps.")
        if len(named) > MOST_NAMED and (final := self.nearest(Position(1 << 62, 0), forward=False)):
            named[MOST_NAMED - 1 :] = "...", str(final.episode)
        which = f"only episode {named[0]}" if len(named) == 1 else f"episodes {', '.join(named)}"
        every = self.header.spec.log.steps_every
        why = f" It keeps one episode in {every}; a lower log.steps_every keeps more." if every > 1 else ""
        if self.header.spec.varies_scenario:
            why += " It keeps no steps from other networks than its own."
        return InputError(f"{missing} The run has the steps of {which}.{why}")

    def curve(self, after: int = 0, limit: int = 20_000) -> Curve:
        self.require_revealed("The curve")
        sql = f"SELECT {', '.join(Curve._fields)} FROM episodes WHERE episode > ? ORDER BY episode LIMIT ?"
        with self.open(QUERY_SECONDS * max(1, limit / 200_000)) as db:
            db.row_factory = None
            curve = Curve(
                *np.array(db.execute(sql, (after, limit)).fetchall(), float).reshape(-1, len(Curve._fields)).T
            )
            if not np.isfinite([curve.raw_return, curve.normalised_return, curve.teacher_weight]).all():
                raise ValueError("it holds returns that are not numbers")
            return curve

    def recent(self) -> tuple[float | None, float | None, float | None]:
        """Return the seconds taken so far, and the final raw and normalised returns."""
        sql = """SELECT max(coalesce((SELECT seconds FROM updates ORDER BY id DESC), 0), max(seconds)) + 0.0,
                        avg(raw_return), avg(normalised_return)
                 FROM (SELECT * FROM episodes ORDER BY episode DESC LIMIT ?)"""
        with self.open() as db:
            seconds, raw, normalised = db.execute(sql, [FINAL]).fetchone()
            return seconds, raw, normalised

    def verdicts(self, sender: int, after: int) -> list[tuple[int, str | None]]:
        """Return the ids of a process's commands that the engine has dealt with, and why it refused any."""
        with self.open() as db:
            rows = db.execute("SELECT id, refused FROM commands WHERE id > ? AND sender = ?", (after, sender))
            return [(int(number), refused and str(refused)) for number, refused in rows]

    def last_command(self) -> int:
        with self.open() as db:
            return int(db.execute("SELECT coalesce(max(id), 0) FROM commands").fetchone()[0])

    def sample_steps(self, count: int, agent: int = 0) -> list[tuple[Position, NDArray[np.uint8], int | None]]:
        """Return what blue saw, and what an agent was advised, at steps spread over the run at which it acted."""
        game = self.header.game
        with self.open() as db:
            states = "states" if self.format >= 3 else "main.frames"
            last = db.execute(f"SELECT coalesce(max(rowid), 0) FROM {states}").fetchone()[0]
            sql = f"""SELECT * FROM frames WHERE agent = ? AND proposed NOT NULL
                      AND (episode, step) >= (SELECT episode, step FROM {states} WHERE rowid >= ? ORDER BY rowid)
                      ORDER BY episode, step LIMIT 1"""
            samples = []
            for rowid in np.random.default_rng(0).integers(last + 1, size=count).tolist():
                if row := db.execute(sql, [agent, rowid]).fetchone():
                    sight = decoding.sight(decoding.digits(game, [row[column] for column in SIGHT_COLUMNS]).T)
                    advised = None if row["advised"] is None else decoding.action(game, row["advised"])
                    samples.append((Position(int(row["episode"]), int(row["step"])), sight, advised))
            return samples

    def batch_start(self, episode: int) -> int:
        """Return how many episodes were over when this one's batch began."""
        sql = """SELECT CASE episode WHEN :episode THEN batch - 1 ELSE episode END
                 FROM episodes WHERE episode <= :episode"""
        with self.open() as db:
            row = db.execute(f"{sql} ORDER BY episode DESC", {"episode": episode}).fetchone()
            return int(row[0]) if row else 0

    def script(self) -> Script:
        """Return what the operator decided. Going by the commands spares a scan of every step."""
        sql = """SELECT episode, step, agent, action, chosen_by FROM frames
                 WHERE (episode, step) IN (SELECT episode, step FROM commands) AND steered"""
        with self.open() as db:
            moves: dict[Position, dict[int, Scripted]] = {}
            for episode, step, agent, action, chosen_by in db.execute(sql):
                move = Scripted(decoding.action(self.header.game, action), decoding.chooser(chosen_by), steered=True)
                moves.setdefault(Position(episode, step), {})[range(len(self.header.game.agents))[agent]] = move
            held = db.execute("SELECT episodes, weight FROM held_weights")
            return Script(moves, {int(episodes): decoding.share(weight) for episodes, weight in held})

    def checkpoints(self) -> list[int]:
        with self.open() as db:
            return [int(episodes) for (episodes,) in db.execute("SELECT episodes FROM checkpoints ORDER BY 1")]

    def checkpoint(self, near: int) -> tuple[int, bytes, str] | None:
        """Return the episodes, the weights and their SHA-256 at the checkpoint that is nearest to so many episodes."""
        sql = """SELECT episodes, weights, sha256 FROM checkpoints
                 WHERE episodes = (SELECT episodes FROM checkpoints ORDER BY abs(episodes - ?), episodes LIMIT 1)"""
        with self.open(BULK_SECONDS) as db:
            row = db.execute(sql, [near]).fetchone()
            return row and (int(row["episodes"]), bytes(memoryview(row["weights"])), str(row["sha256"]))

    def attachments(self) -> Attachments:
        """Return the run's copies of the files that it depends on. A run from before format 3 has none."""
        with self.open() as db:
            rows = db.execute("SELECT name, content FROM attachments LIMIT ?", [MOST_ATTACHMENTS])
            return {str(name): bytes(memoryview(content)) for name, content in rows}

    def has_resume_point(self) -> bool:
        with self.open() as db:
            return db.execute("SELECT 1 FROM resume_point").fetchone() is not None

    def resume_point(self) -> ResumePoint | None:
        """Return the episodes done and the loop's state, at the latest checkpoint."""
        with self.open(BULK_SECONDS) as db:
            if (row := db.execute("SELECT episodes FROM resume_point").fetchone()) is None:
                return None
            state = pieces.join(db.execute("SELECT state, sha256 FROM resume_point ORDER BY rowid"))
            return int(row["episodes"]), state

    def logged(self, table: str, first: int, last: int) -> list[dict[str, Any]]:
        """Return the table's rows for these episodes, as they are stored."""
        with self.open(BULK_SECONDS) as db:
            return list(map(dict, db.execute(f"SELECT * FROM {table} WHERE episode BETWEEN ? AND ?", [first, last])))
