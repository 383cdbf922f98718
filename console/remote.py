"""Sends the operator's commands to a run's engine and collects its verdicts."""

import os
import time
from typing import Protocol

from ..engine.errors import InputError
from ..engine.store.commands import Command, Explain, Pause, Run, RunOn, SetSpeed, Step, why_not_steerable
from ..engine.store.reader import RunReader
from ..engine.store.records import Status

SPEEDS = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
DEFAULT_SPEED = 1.0
# For this long after a command, the console looks for its effect as often as it can.
EAGER_SECONDS = 0.3


class Send(Protocol):
    """A function that sends a command to the engine, and shows the notice if the command could be sent."""

    def __call__(self, command: Command, notice: str = "") -> None: ...


def next_speed(speed: float | None, direction: int) -> float | None:
    """Return the speed that is one notch faster or slower. None means flat out, which is the fastest."""
    if direction > 0:
        return next((notch for notch in SPEEDS if speed is not None and notch > speed), None)
    return next((notch for notch in reversed(SPEEDS) if speed is None or notch < speed), SPEEDS[0])


class Remote:
    """The console's remote control for one run's engine.

    Until the engine has answered, `paused` and `speed` hold what was asked for, so that a key shows its effect at once.
    """

    def __init__(self, reader: RunReader, status: Status) -> None:
        self._reader = reader
        self._last_verdict = reader.last_command()
        self._unanswered = 0
        self._sent_at = 0.0
        self.paused = status.paused
        self.speed = status.speed

    @property
    def flat_out(self) -> bool:
        return not self.paused and self.speed is None

    @property
    def eager(self) -> bool:
        """Whether a command was sent just now, so that its effect is expected."""
        return time.monotonic() - self._sent_at < EAGER_SECONDS

    def require_steerable(self, command: type[Command]) -> None:
        """Refuse a key before it opens anything, if its command would be refused. The app shows this as a notice."""
        if refusal := why_not_steerable(self._reader.header, command):
            raise InputError(refusal)

    def send(self, command: Command) -> str | None:
        """Send a command. Return None, or the reason why it could not be sent."""
        if refusal := why_not_steerable(self._reader.header, type(command)):
            return refusal
        try:
            self._reader.channel.send(command)
        except PermissionError:
            return "Only the run's owner can steer it."
        except FileNotFoundError:
            return "The run has ended."
        except OSError as error:
            return f"The command could not be sent: {error.strerror}."
        self._unanswered += 1
        if not isinstance(command, Explain):
            self._sent_at = time.monotonic()
        if isinstance(command, Pause | Step | Run | RunOn):
            self.paused = isinstance(command, Pause | Step)
        elif isinstance(command, SetSpeed):
            self.speed = command.speed
        return None

    def refusals(self, status: Status) -> list[str]:
        """Return the reasons for which the engine has refused this console's commands since the last call.

        Read `status` before calling this, so that it is never taken for newer than the verdicts.
        """
        if not self._unanswered:
            self.paused = status.paused
            self.speed = status.speed
            return []
        verdicts = self._reader.verdicts(os.getpid(), self._last_verdict)
        self._unanswered = max(0, self._unanswered - len(verdicts))
        self._last_verdict = max((number for number, _ in verdicts), default=self._last_verdict)
        return [why for _, why in verdicts if why]
