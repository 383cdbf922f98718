"""The emulator, as the packages above the games know it. Only CAGE 2 has one."""

from functools import cache

from ..errors import InputError
from ..protocols import Env, Game
from .cage2 import as_cage2, emulator
from .cage2.emulator import Gap, RangeError, why_unavailable
from .cage2.emulator.log_columns import EMULATOR_COLUMNS, Measured, faults_in, read_measured, record_lines

__all__ = [
    "EMULATED_EPISODES",
    "EMULATOR_COLUMNS",
    "Gap",
    "Measured",
    "RangeError",
    "faults_in",
    "make_emulator",
    "read_measured",
    "record_lines",
    "require_emulated",
    "require_namespaces",
    "why_unavailable",
]

# The emulator is far slower than the simulator, so this many episodes are played unless the user says otherwise.
EMULATED_EPISODES = 20


def require_emulated(game: Game) -> None:
    """Refuse a game that has no emulator, or a network that the emulator cannot build."""
    emulator.require_fit(as_cage2(game, "--emulate", "Leave it out to play on the simulator."))


@cache  # A refusal is not cached, so the user can allow namespaces and try again.
def require_namespaces() -> None:
    """Refuse a system on which no range starts, and say how to put that right."""
    if reason := why_unavailable():
        raise InputError(reason)


def make_emulator(game: Game, red: str, steps: int, gap: Gap) -> Env:
    """Start a range, and return the one environment that is played on it."""
    from .cage2.emulator.env import EmulatedEnv  # it imports Numba

    return EmulatedEnv(as_cage2(game, "--emulate"), 1, red, steps, gap)
