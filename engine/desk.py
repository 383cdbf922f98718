"""The engine's side of the operator's desk: it takes commands, keeps the pace and publishes the status."""

import time
from collections.abc import Callable
from typing import Any

from msgspec import structs

from .channel import Channel
from .commands import (
    Accept,
    Adjustment,
    Bookmark,
    Command,
    Explain,
    HoldWeight,
    Override,
    Pause,
    Ruling,
    Run,
    SaveCheckpoint,
    SetBreakpoints,
    SetSpeed,
    Step,
    Stop,
    TakeAgent,
    UseRules,
)
from .narrator import Narrator
from .records import Position, Status
from .store.reader import RunReader
from .store.writer import RunWriter

POLL_SECONDS = 0.004


class Stopped(Exception):
    """The operator, or a signal, has ended the run."""


class Desk:
    def __init__(self, reader: RunReader, writer: RunWriter, on_status: Callable[[Status], None]) -> None:
        self._channel: Channel = reader.channel
        self._reader, self._writer, self._on_status = reader, writer, on_status
        self.status: Status = reader.status()
        self.narrator: Narrator | None = None
        self.stopping = self.wants_checkpoint = False
        self._wants_rules = False
        self._steps_allowed = 0
        self._open_step: Position | None = None
        self._ruling: Ruling | None = None
        self._polled = 0.0

    def publish(self, **changes: Any) -> None:
        if (status := structs.replace(self.status, **changes)) != self.status:
            self.status = status
            self._writer.status(status)
            self._on_status(status)

    def begin(self) -> None:
        self.publish(state="paused" if self.status.paused else "running", message="", progress=None)

    def break_off(self, reason: str) -> None:
        self.publish(paused=True, state="paused", stopped_by=reason)

    def busy(self, message: str, progress: float | None) -> None:
        """Say what the engine is waiting for, and stay open to commands meanwhile."""
        self.publish(message=message, progress=progress and round(progress, 2))
        self._poll()

    def attending(self) -> bool:
        if time.monotonic() - self._polled > POLL_SECONDS:
            self._poll()
        return self.status.paused or self.status.speed is not None

    def await_ruling(self, position: Position) -> Ruling | None:
        """Hold a step until its time is up or, if paused, until the operator moves."""
        self._open_step, self._ruling, shown = position, None, time.monotonic()
        while True:
            self._poll()
            if self._open_step is None:
                break
            speed = self.status.speed
            if self.status.paused and self._steps_allowed:
                self._steps_allowed -= 1
                break
            if self.status.paused:
                shown = time.monotonic()
            elif speed is None or time.monotonic() >= shown + 1 / speed:
                break
            time.sleep(POLL_SECONDS)
        self._open_step = None
        self.publish(stopped_by=None)
        return self._ruling

    def offer_rules(self, why: str) -> None:
        """Returns if the operator takes the `rules` teacher in place of a model that cannot be had."""
        self.publish(state="no_model", message=why, progress=None)
        while not self._wants_rules:
            self._poll()
            time.sleep(POLL_SECONDS)
        self.publish(state="starting", message="")

    def _poll(self) -> None:
        self._polled = time.monotonic()
        if received := self._channel.receive():
            sender, command = received
            with self._writer.atomic():
                self._writer.command(sender, command, self.status, refused=self._obey(command))
            self._polled = 0.0  # there may be more
        if self.stopping:
            raise Stopped
        if self.narrator:
            self.narrator.carry_on()

    def _obey(self, command: Command) -> str | None:
        """Returns the reason for a refusal."""
        match command:
            case Step() if self.status.paused:
                self._steps_allowed += 1
            case Pause() | Step() | Run():
                self._steps_allowed = 0
                self.publish(paused=not isinstance(command, Run))
                if self.status.state in ("paused", "running"):
                    self.begin()
            case SetSpeed(speed):
                self.publish(speed=speed)
            case Accept() | TakeAgent() | Override():
                return self._rule(command)
            case HoldWeight() | SaveCheckpoint() | SetBreakpoints() | Bookmark():
                return self._adjust(command)
            case Explain(position) if self.narrator:
                self.narrator.request(position)
            case Explain():
                return "This run has no teacher."
            case UseRules() if self.status.state == "no_model":
                self._wants_rules = True
            case UseRules():
                return "The teacher can be changed only when its model cannot be had."
            case Stop():
                self.stopping = True
        return None

    def _adjust(self, command: Adjustment) -> str | None:
        header = self._reader.header
        match command:
            case HoldWeight() if not any(technique.fade for technique in header.spec.techniques):
                return "This run has no guidance whose weight could be set."
            case HoldWeight(weight):
                self.publish(held_weight=weight)
            case SaveCheckpoint() if not header.spec.learns:
                return "This run trains nothing, so it has no agent to save."
            case SaveCheckpoint():
                self.wants_checkpoint = True
            case SetBreakpoints(wanted) if max(wanted.hosts, default=0) >= header.game.hosts:
                return f"There is no host {max(wanted.hosts)}."
            case SetBreakpoints(wanted) if wanted.disagreement and header.spec.teacher == "none":
                return "This run has no teacher to disagree with."
            case SetBreakpoints(wanted) if wanted.unfamiliar and self._reader.read_header().threshold is None:
                return "This run has no monitor. Start one with --monitor."
            case SetBreakpoints(wanted):
                self.publish(breakpoints=wanted)
            case Bookmark(position, note):
                self._writer.bookmark(position, note)
        return None

    def _rule(self, ruling: Ruling) -> str | None:
        if ruling.position != self._open_step:
            return "Too late: episode {}, step {} is not the step that is waiting.".format(*ruling.position)
        if isinstance(ruling, Accept) and self.narrator is None:
            return "This run has no teacher."
        if isinstance(ruling, Override) and not 0 <= ruling.action < len(self._reader.header.game.actions):
            return f"There is no action {ruling.action}."
        self._open_step, self._ruling = None, ruling
        return None
