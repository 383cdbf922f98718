"""What one drone has noticed over an episode, as counts that fade. It is made from its own observations and moves."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...protocols import Array
from .terms import (
    BLOCKED_AT,
    DRONES,
    FLAGGED_AT,
    OBSERVATION_SIZE,
    OTHER_SIZE,
    OTHERS_AT,
    POSITION_AT,
    PROCESS_ALERT_AT,
    RESULT_AT,
    RETAKE,
    Result,
)

NEVER = math.inf
# For each event, the half-lives in steps of its counts. A count with a half-life of 0 holds only the latest step.
# These events concern one of the drones.
DRONE_EVENTS = {
    "flagged": (0, 1, 4, 16, 128),
    "flagged twice running": (2, 8, 32, 128),
    "flagged soon again": (4, 16, 64),
    "flagged again": (8, 64),
    "flags in the latest run": (NEVER,),
    "steps since a flag": (NEVER,),
    "steps since two flags running": (NEVER,),
    "steps since retaken": (NEVER,),
    "flagged with a process alert": (2, 16, 64),
    "flagged before the observer's loss": (8,),
    "flagged since retaken": (8,),
    "retaken": (0, 4, 32),
    "not retaken": (0, 4, 32),
    "not retaken since retaken": (NEVER,),
    "not retaken, with no drop": (4, 64),
    "out of sight": (4, 16, 64),
}
# These concern the observer, or the swarm as a whole.
SWARM_EVENTS = {
    "flags": (0, 8, 64),
    "flags twice running": (8, 64),
    "process alerts": (0, 32),
    "retakes": (8, 64),
    "failed retakes": (8, 64),
    "observer lost": (1, 16, 128),
}


class Observed(NamedTuple):
    """The parts of a batch of observations. An observer that red holds is shown nothing, and so `sees` nothing."""

    observer: NDArray[np.bool_]  # `[rows, drones]`, true at the row's own drone
    sees: NDArray[np.bool_]  # `[rows, drones]`, the drones whose positions are shown
    positions: NDArray[np.float32]  # `[rows, drones, 2]`
    flagged: NDArray[np.bool_]
    blocked: NDArray[np.bool_]
    process_alert: NDArray[np.bool_]
    result: Array

    @classmethod
    def of(cls, observations: Array) -> Self:
        others = observations[:, OTHERS_AT:OBSERVATION_SIZE].reshape(len(observations), DRONES - 1, OTHER_SIZE)
        # The others are listed in order, so the observer's number is the count of those that are listed in place.
        own = (others[:, :, 0] == np.arange(DRONES - 1)).sum(axis=1)
        is_own = own[:, None] == np.arange(DRONES)
        positions = np.zeros((len(observations), DRONES, 2), np.float32)
        positions[~is_own] = others[:, :, 1:3].reshape(-1, 2)
        positions[is_own] = observations[:, POSITION_AT:OTHERS_AT]
        observer = is_own & (others[:, -1, :1] > 0)
        return cls(
            observer=observer,
            sees=observer | (positions[:, :, 0] + positions[:, :, 1] > 0),
            positions=positions,
            flagged=observations[:, FLAGGED_AT : FLAGGED_AT + DRONES] > 0,
            blocked=observations[:, BLOCKED_AT : BLOCKED_AT + DRONES] > 0,
            process_alert=observations[:, PROCESS_ALERT_AT] > 0,
            result=observations[:, RESULT_AT],
        )

    @property
    def held(self) -> NDArray[np.bool_]:
        """Whether blue holds each row's own drone."""
        return np.asarray(self.observer.any(axis=1))

    @property
    def starting(self) -> NDArray[np.bool_]:
        """Which rows are at a reset. Only then does a process alert come without the flag of an exploit."""
        return np.asarray(self.process_alert & ~self.flagged.any(axis=1))


class FadingCounts:
    """Counts of some events, as `[counts, ...]`. Each event has one count for each of its half-lives."""

    def __init__(self, events: Mapping[str, tuple[float, ...]], shape: tuple[int, ...]) -> None:
        self._half_lives = events
        self._events = [event for event, half_lives in events.items() for _ in half_lives]
        kept = [0.5 ** (1 / half_life) if half_life else 0 for lives in events.values() for half_life in lives]
        self._kept = np.array(kept, np.float32).reshape(-1, *(1 for _ in shape))
        self.counts = np.zeros((len(kept), *shape), np.float32)

    def add(self, happened: Mapping[str, Array | int]) -> None:
        """Let the counts fade by one step, and add that step's events."""
        self.counts *= self._kept
        for count, event in zip(self.counts, self._events, strict=True):
            count += happened[event]

    def count(self, event: str, half_life: float) -> Array:
        return np.asarray(self.counts[self._events.index(event) + self._half_lives[event].index(half_life)])

    def clear(self, event: str, where: NDArray[np.bool_]) -> None:
        """Set the count of an event that has only one back to zero, in these places."""
        self.counts[self._events.index(event)] *= ~where


def count_names(events: Mapping[str, tuple[float, ...]]) -> tuple[str, ...]:
    """Return the name of each of the counts that are kept of these events."""
    endings = {0: "now", NEVER: "in all"}
    return tuple(
        f"{event}, {endings.get(half_life, f'half-life {half_life}')}"
        for event, half_lives in events.items()
        for half_life in half_lives
    )


class Traces:
    """The history of a batch of rows. No row is touched by another's, and a row starts afresh at a reset."""

    def __init__(self, rows: int) -> None:
        self.steps = np.zeros(rows, np.int64)
        self.of_drones = FadingCounts(DRONE_EVENTS, (rows, DRONES))
        self.of_swarm = FadingCounts(SWARM_EVENTS, (rows,))
        self.latest = Observed.of(np.zeros((rows, OBSERVATION_SIZE), np.int8))

    def add(self, actions: Array, observations: Array) -> None:
        """Take in one step: each row's action, and the observation that followed."""
        before, now = self.latest, Observed.of(observations)
        lost = ~now.held
        tried = (actions[:, None] == RETAKE + np.arange(DRONES)) & before.held[:, None]
        retaken = tried & (now.result == Result.TRUE)[:, None]
        failed = tried & ((now.result == Result.FALSE) & ~lost)[:, None]
        flagged = now.flagged & ~now.observer
        twice = flagged & before.flagged
        # A Retake that is dropped raises no flag, so one that the observer flags itself was not dropped.
        flagged_itself = (now.flagged & now.observer).any(axis=1, keepdims=True)
        self.of_drones.clear("flags in the latest run", flagged & ~twice)
        self.of_drones.add(
            {
                "flagged": flagged,
                "flagged twice running": twice,
                # These two weigh a flag by the earlier ones, since green's flags seldom come close together.
                "flagged soon again": flagged * self.of_drones.count("flagged", 4),
                "flagged again": flagged * self.of_drones.count("flagged", 16),
                "flags in the latest run": flagged,
                "steps since a flag": 1,
                "steps since two flags running": 1,
                "steps since retaken": 1,
                "flagged with a process alert": flagged & now.process_alert[:, None],
                "flagged before the observer's loss": before.flagged & lost[:, None],
                "flagged since retaken": flagged,
                "retaken": retaken,
                "not retaken": failed,
                "not retaken since retaken": failed,
                "not retaken, with no drop": failed & flagged_itself,
                "out of sight": ~now.sees & ~lost[:, None],
            }
        )
        self.of_drones.clear("steps since a flag", flagged)
        self.of_drones.clear("steps since two flags running", twice)
        self.of_drones.clear("steps since retaken", retaken)
        self.of_drones.clear("flagged since retaken", retaken)
        self.of_drones.clear("not retaken since retaken", retaken)
        self.of_swarm.add(
            {
                "flags": flagged.sum(axis=1),
                "flags twice running": twice.sum(axis=1),
                "process alerts": now.process_alert,
                "retakes": retaken.any(axis=1),
                "failed retakes": failed.any(axis=1),
                "observer lost": lost,
            }
        )
        self.latest = now
        self.steps += 1
        starting = now.starting
        self.steps[starting] = 0
        self.of_drones.counts[:, starting] = 0
        self.of_swarm.counts[:, starting] = 0
