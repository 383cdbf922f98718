"""Turns a run file's rows into records. The file may be anyone's, so whatever does not fit is a `ValueError`."""

import math
import sqlite3
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..games.events import RedMove
from ..games.status import DIGITS, HOST_COLUMNS, PATCH_UNIT, Access, Activity, Belief
from ..protocols import NOTHING, Game
from .by_action import unpack_mask, unpack_probabilities
from .records import Decision, Firewall, Outcome, Sighting, Truth

# The columns of an outcome that each agent has to itself.
MOVE_COLUMNS = ("action", "chosen_by", "steered", "familiarity", "acting")

_Text = str | None
_SHARED = tuple[int, int, str, bool, float, _Text, _Text, bool, _Text, _Text, _Text]
_RED_MOVES = msgspec.json.Decoder(dict[str, RedMove])
_NAMES = msgspec.json.Decoder(tuple[str, ...])
_Count = Annotated[int, msgspec.Meta(ge=0, le=255)]
_VALUES = np.full(256, 255, np.uint8)
_VALUES[list(DIGITS.encode())] = range(len(DIGITS))


def with_json(row: sqlite3.Row, columns: str) -> dict[str, Any]:
    """Return the row with these columns decoded from JSON. One that is null is left out, to take its default."""
    encoded = columns.split()
    plain = {name: value for name, value in dict(row).items() if name not in encoded}
    return plain | {name: msgspec.json.decode(row[name]) for name in encoded if row[name] is not None}


def digits(game: Game, texts: Sequence[str | None]) -> NDArray[np.uint8]:
    """Decode texts of one digit a host, as `[texts, hosts]`. A column that a game leaves out is all zeros."""
    joined = "".join("0" * game.hosts if text is None else text for text in texts)
    values: NDArray[np.uint8] = _VALUES[np.frombuffer(joined.encode(), np.uint8)]
    if (values >= len(DIGITS)).any():
        raise ValueError("a host's state is not a digit")
    return values.reshape(len(texts), game.hosts)


def sight(values: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Check each host's activity, belief, isolation and patch score, which stand along the last axis."""
    if (values > (max(Activity), max(Belief), 1, PATCH_UNIT)).any():
        raise ValueError("it holds an observation that the game cannot give")
    return values


def hosts(game: Game, row: sqlite3.Row) -> tuple[tuple[Sighting, ...], tuple[Truth, ...]]:
    """Return what blue saw of each host in a frame, and how each truly stood."""
    columns = {name: digits(game, [row[name]])[0].tolist() for name in HOST_COLUMNS}
    sightings, truths = [], []
    for activity, belief, isolated, patch, decoys, blocks, access, down, absent in zip(*columns.values(), strict=True):
        seen = Activity(activity), Belief(belief), bool(isolated), patch / PATCH_UNIT
        sightings.append(Sighting(*seen, decoys, blocks, bool(absent)))
        truths.append(Truth(Access(access), bool(down)))
    return tuple(sightings), tuple(truths)


def evidence(game: Game, texts: Sequence[str | None]) -> NDArray[np.uint8] | None:
    """Decode the evidence of some states, as `[states, hosts, fields]`. Return None if any of them has none."""
    counts = np.zeros((len(texts), game.hosts, len(game.evidence_fields)), np.uint8)
    for state, text in enumerate(texts):
        if text is None:
            return None
        for host, fields in msgspec.json.decode(text, type=dict[str, dict[str, _Count]]).items():
            for field, count in fields.items():
                counts[state, game.host_numbers[host], game.evidence_fields.index(field)] = count
    return counts


def evidence_lines(game: Game, text: str | None, agent: int) -> dict[str, list[str]]:
    """Put into words the records that a state has of one agent's hosts."""
    counts = evidence(game, [text])
    return {} if counts is None else game.evidence_lines(counts[0] * game.hosts_of(agent)[:, None])


def decision(game: Game, row: sqlite3.Row) -> Decision:
    def probabilities(blob: bytes) -> NDArray[np.float32]:
        values = unpack_probabilities(game, blob)
        if not ((values >= 0) & (values <= 1)).all():
            raise ValueError("it holds probabilities that are not between 0 and 1")
        return values

    return Decision(
        probabilities(row["agent_probs"]),
        None if row["masked_probs"] is None else probabilities(row["masked_probs"]),
        None if row["teacher_probs"] is None else probabilities(row["teacher_probs"]),
        None if row["value"] is None else finite(row["value"]),
        share(row["teacher_weight"]) or 0.0,
        action(game, row["proposed"]),
        None if row["advised"] is None else action(game, row["advised"]),
        None if row["tree_path"] is None else str(row["tree_path"]),
        None if row["allowed"] is None else unpack_mask(game, row["allowed"]),
    )


def outcome(game: Game, row: sqlite3.Row) -> Outcome:
    """Return what one agent did in a step, from a row that has both its move and the step's events."""
    return with_move(game, events(row), *(row[name] for name in MOVE_COLUMNS))


def events(row: sqlite3.Row) -> Outcome:
    """Return all of a step's outcome that its agents share. `with_move` adds the rest."""
    red = row["red_move"], row["red_target"], bool(row["red_success"]), row["red_exploit"]
    fields = row["step"], NOTHING, "", False, finite(row["reward"] or 0.0), *red, row["trace"], row["green_target"]
    several = _red_moves(row["red_moves"] or "{}"), _NAMES.decode(row["phished"] or "[]")
    trojan = msgspec.convert(row["trojan"], _Text)
    return Outcome._make((*msgspec.convert(fields, _SHARED), None, False, *several, trojan))


def with_move(
    game: Game, shared: Outcome, played: object, chosen_by: object, steered: object, familiarity: Any, acting: object
) -> Outcome:
    """Add one agent's move, which is given as its `MOVE_COLUMNS`, to a step's `events`."""
    return shared._replace(
        action=action(game, played),
        chosen_by=chooser(chosen_by),
        steered=bool(steered),
        familiarity=None if familiarity is None else finite(familiarity),
        acting=bool(acting),
    )


@lru_cache(maxsize=1024)
def _red_moves(text: str) -> tuple[RedMove, ...]:
    return tuple(msgspec.structs.replace(move, agent=agent) for agent, move in _RED_MOVES.decode(text).items())


def phase(game: Game, number: object) -> int:
    if game.mission is None or number is None:
        return 0
    if not isinstance(number, int) or not 0 <= number < len(game.mission.phases):
        raise ValueError("it holds a phase that the game does not have")
    return number


@lru_cache(maxsize=1024)
def firewall(game: Game, text: str | None) -> Firewall:
    by_zone = msgspec.json.decode(text or "{}", type=dict[str, list[str]])
    blocks = frozenset((zone, source) for zone, sources in by_zone.items() for source in sources)
    if not game.topology.subnets.keys() >= {subnet for block in blocks for subnet in block}:
        raise ValueError("its firewall names a subnet that the game does not have")
    return blocks


def action(game: Game, number: object) -> int:
    if not isinstance(number, int) or not 0 <= number < len(game.actions):
        raise ValueError(f"there is no action {str(number)[:20]}")
    return number


def chooser(name: object) -> str:
    if name not in ("agent", "teacher", "operator"):
        raise ValueError("a step was chosen by no one that is known")
    return str(name)


def finite(number: Any) -> float:
    if not math.isfinite(number):
        raise ValueError("it holds a number that is not finite")
    return float(number)


def share(number: Any) -> float | None:
    if number is not None and not 0 <= number <= 1:
        raise ValueError("it holds a share that is not between 0 and 1")
    return None if number is None else float(number)


def red_moves(game: Game, events: Sequence[sqlite3.Row]) -> tuple[int, ...]:
    """Return, for each step and each red agent, its move as an index into `red_actions`. One with no job sleeps."""
    moves = []
    for row in events:
        if len(game.red_agents) == 1:
            moves.append((str(row["red_move"]), str(row["red_target"] or "")))
            continue
        jobs = msgspec.json.decode(str(row["red_moves"]), type=dict[str, RedMove])
        moves += [(job.move, job.target) if job else ("sleep", "") for job in map(jobs.get, game.red_agents)]
    names = [f"{move.title().replace('_', '')} {target}".strip() for move, target in moves]
    return tuple(map(game.red_action_names.index, names))
