"""Blind play: what a reader withholds while a blind run lasts, which is all that blue cannot know.

SQLite itself gives null for these columns, through every view and in every query, so no screen can show them.
"""

import sqlite3

from msgspec import structs

from ..games.events import EVENT_COLUMNS
from ..games.status import Activity, Belief
from ..games.swarm_columns import TRUE_COLUMNS
from ..protocols import Game
from .records import WITHHELD, RunHeader, Sighting

# A run that is `lost` has not ended: its engine was killed, and it can go on blind.
ENDED = ("finished", "stopped", "failed")
# Blue is told the results of its own actions. Every other event is red's or green's.
_BLUES_EVENTS = {"decoy_placed", "files_found"}
HIDDEN_COLUMNS = {
    "states": {"seed", "access", "down", "written", "machines", *TRUE_COLUMNS},
    "decisions": {"shaped_reward"},
    "events": {"reward", "costs", *(EVENT_COLUMNS.keys() - _BLUES_EVENTS)},
    "episodes": {"raw_return", "normalised_return", "shaped_return", "seed", "red"},
    "resume_point": {"state", "sha256"},
}


def is_under_way(db: sqlite3.Connection) -> bool:
    """Return whether this is a blind run that has not ended."""
    blind, state = db.execute("SELECT blind, state FROM run, status").fetchone()
    return bool(blind) and state not in ENDED


def withhold(db: sqlite3.Connection) -> None:
    """Make every hidden column read as null on this connection."""

    def authorise(action: int, table: str | None, column: str | None, *_: object) -> int:
        hidden = action == sqlite3.SQLITE_READ and column in HIDDEN_COLUMNS.get(table or "", ())
        return sqlite3.SQLITE_IGNORE if hidden else sqlite3.SQLITE_OK

    db.set_authorizer(authorise)


def withheld_sightings(game: Game, sightings: tuple[Sighting, ...]) -> tuple[Sighting, ...]:
    """Leave out the hosts that no agent defends. Blue does not even know which of those slots are filled."""
    unseen = Sighting(Activity.NONE, Belief.NO, isolated=False, patch=0.0, absent=True)
    return tuple(seen if defended else unseen for seen, defended in zip(sightings, game.hosts_of(), strict=True))


def withheld_header(header: RunHeader) -> RunHeader:
    """Return a header without the seed, the attacker, or the preset's name, which may well name the attacker."""
    game = structs.replace(header.spec.game, red=WITHHELD)
    spec = structs.replace(header.spec, seed=0, game=game)
    return structs.replace(header, preset="blind", spec=spec, fingerprints={})  # they name an attacker that is code
