"""Puts scenes into the log's words: the phase, the firewall, blue's jobs, red's moves and the phishes."""

from functools import lru_cache

import msgspec
import numpy as np

from ...protocols import NOTHING, Array
from ..events import RedMove, named, texts
from .game import Cage4
from .state import Table
from .terms import RED_AGENTS, SLOTS, Exploit, Move, Outcome, Status, Subnet, phase_starts

_RED_FIELDS = "move", "target", "outcome", "steps_left", "exploit"
_STATUSES = [None if status == Status.UNKNOWN else status.name.lower() for status in Status]


def situation(scenes: Table, steps: int) -> dict[str, Array]:
    """A scene has the phase of the step that was just played, but the log gives that of the next."""
    phases = np.searchsorted(phase_starts(steps), scenes["step"].clip(max=steps - 1), side="right")
    return {"phase": phases, "firewall": texts(_firewall, scenes["blocked"])}


def jobs(scenes: Table) -> dict[str, Array]:
    blue = scenes["blue_jobs"]
    messages = texts(_message, blue["message"].reshape(-1, blue["message"].shape[-1]))
    return {
        "steps_left": blue["steps_left"],
        "job_status": named(_STATUSES, blue["status"]),
        "message": messages.reshape(blue.shape),
    }


def events(scenes: Table) -> dict[str, Array]:
    red = scenes["red_jobs"]
    fields = np.stack([red[field] for field in _RED_FIELDS], axis=2, dtype=np.int16)
    return {"red_moves": texts(_red_moves, fields), "phished": texts(_phished, scenes["phished"])}


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


@lru_cache(maxsize=1024)
def _firewall(blocked: bytes) -> str:
    by_zone = zip(Subnet, np.frombuffer(blocked, np.int16).tolist(), strict=True)
    return _json({zone.name: [each.name for each in Subnet if bits >> each & 1] for zone, bits in by_zone if bits})


def _message(bits: bytes) -> str | None:
    return "".join(map(str, bits)) if any(bits) else None


def _phished(slots: bytes) -> str | None:
    hosts = np.flatnonzero(np.frombuffer(slots, np.uint16)[:, None] >> np.arange(SLOTS) & 1)
    return _json([Cage4.host_names[host] for host in hosts]) if len(hosts) else None


def _red_moves(fields: bytes) -> str:
    moves = (_red_move(*job) for job in np.frombuffer(fields, np.int16).reshape(RED_AGENTS, -1).tolist())
    return _json({name: move for name, move in zip(Cage4.red_agents, moves, strict=True) if move})


@lru_cache(maxsize=8192)
def _red_move(move: int, target: int, outcome: int, steps_left: int, exploit: int) -> RedMove | None:
    """Return None for an agent that has no job."""
    if outcome == Outcome.NOT_DUE and not steps_left:
        return None
    return RedMove(
        Move(move).name.lower(),
        Subnet(target).name if move == Move.SWEEP else Cage4.host_names[target],
        ("in_progress", "dropped", "failed", "succeeded")[outcome],
        steps_left,
        None if exploit == NOTHING else Exploit(exploit).name.lower(),
    )
