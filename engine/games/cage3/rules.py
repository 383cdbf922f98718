"""The scripted drones: `rules`, which reads the heartbeats, and `react`, which reads only its latest observation."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...protocols import View
from ..given_evidence import require_evidence
from .memory import Flag
from .terms import ACTIONS, ALLOW, BLOCKED_AT, DRONES, FLAGGED_AT, PROCESS_ALERT_AT, REMOVE, RETAKE, SLEEP
from .view import PART_ACTIONS

if TYPE_CHECKING:
    from .game import Cage3


class Rule(NamedTuple):
    """Play the action in this `place` of a part that has all the flags in `given`, and none of those in `unless`."""

    given: tuple[Flag, ...]
    unless: tuple[Flag, ...]
    place: int
    reason: str


_RETAKE, _REMOVE, _ALLOW = 0, 1, 2
RULES = (
    Rule(
        (Flag.PROCESS_ALERT,),
        (Flag.DRONE,),
        _REMOVE,
        "An exploit has opened a shell here, and Remove comes before the worm can seize the drone.",
    ),
    Rule(
        (Flag.MISSING, Flag.ON_DUTY),
        (Flag.RETAKEN,),
        _RETAKE,
        "{drone} is in reach but sent no heartbeat, and it is this drone's turn, by nearness, to retake it.",
    ),
    Rule(
        (Flag.BLOCKED,),
        (),
        _ALLOW,
        "This drone refuses the traffic of {drone}, which only loses messages.",
    ),
    Rule(
        (Flag.FLAGGED, Flag.CONNECTED),
        (Flag.HEARS, Flag.RETAKEN),
        _RETAKE,
        "No messages come, so an alert is the only sign of red, and traffic from {drone} has raised one.",
    ),
    Rule(
        (Flag.PATROLLED, Flag.NEAREST),
        (Flag.HEARS,),
        _RETAKE,
        "No messages come, so each drone is retaken in turn, by the one nearest to it. It is the turn of {drone}.",
    ),
    Rule(
        (Flag.ALLOWS_FIRST,),
        (Flag.DRONE,),
        _REMOVE,
        "Nothing else is due. Remove costs nothing, and it clears any shell that raised no alert.",
    ),
)


def _bits(flags: tuple[Flag, ...]) -> int:
    return sum(1 << flag for flag in flags)


class RulesTeacher:
    """Follows the first rule that fits. If it fits several drones, that with the lowest number is taken."""

    remembers = True
    reads_evidence = True
    needs_past = False
    max_envs = 4096

    def __init__(self, game: "Cage3") -> None:
        self.game = game
        self._given = np.array([_bits(rule.given) for rule in RULES])
        self._read = np.array([_bits(rule.given + rule.unless) for rule in RULES])
        self._places = np.array([rule.place for rule in RULES])

    def _choose(self, view: View) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        """Return each row's action, and the rule that gives it."""
        require_evidence(view, "The rules teacher")
        flags = view.part_flags(only_useful=True)
        filled = np.flatnonzero(flags)
        fits = flags.take(filled)[:, None] & self._read == self._given
        rules = np.full(flags.shape, len(RULES), np.int8)
        rules.put(filled, np.where(fits.any(axis=1), fits.argmax(axis=1), len(RULES)))
        parts = rules.argmin(axis=1)
        chosen = rules[np.arange(len(view)), parts].astype(np.intp)
        return PART_ACTIONS[parts, self._places[chosen]], chosen

    def advise(self, view: View) -> NDArray[np.float32]:
        return self.game.certain_of(self._choose(view)[0])

    def explain(self, action: int, view: View) -> str:
        [action], [rule] = self._choose(view)
        return RULES[rule].reason.format(drone=self.game.host_names[self.game.actions[action].host])


class ReactTeacher:
    """Removes on a process alert. Otherwise it retakes any flagged drone, or else lifts a block, or else sleeps."""

    remembers = False
    explores = True
    needs_past = False
    max_envs = 4096

    def __init__(self, game: "Cage3") -> None:
        self.game = game

    def advise(self, view: View) -> NDArray[np.float32]:
        observations, rows = view.observations, np.arange(len(view))
        alerted = observations[:, PROCESS_ALERT_AT] > 0
        suspects = (observations[:, FLAGGED_AT : FLAGGED_AT + DRONES] > 0) & ~alerted[:, None]
        suspects[rows, view.agents] = False
        blocked = observations[:, BLOCKED_AT : BLOCKED_AT + DRONES] > 0
        otherwise = np.select([alerted, blocked.any(axis=1)], [REMOVE, ALLOW + blocked.argmax(axis=1)], SLEEP)
        counts = suspects.sum(axis=1, dtype=np.float32)
        advice = np.zeros((len(view), ACTIONS), np.float32)
        advice[:, RETAKE : RETAKE + DRONES] = suspects / counts.clip(min=1)[:, None]
        advice[rows, otherwise] = counts == 0
        return advice

    def explain(self, action: int, view: View) -> str:
        drone = self.game.host_names[self.game.actions[action].host]
        return {
            "Remove": "This drone has had a process alert.",
            "Retake": f"Traffic from {drone} was flagged here.",
            "Allow": f"Nothing was flagged, and this drone refuses the traffic of {drone}.",
        }.get(self.game.actions[action].kind, "There is no alert, and no block to lift.")
