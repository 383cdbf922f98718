"""The engine's side of the operator's controls."""

import sqlite3
import time
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import structs

from ..errors import InputError
from ..protocols import TimeStep, View
from ..store.channel import Channel
from ..store.commands import (
    Accept,
    AcceptAll,
    Adjustment,
    Bookmark,
    Command,
    Explain,
    HoldWeight,
    OperatorDecision,
    Override,
    Pause,
    Relabel,
    Run,
    RunOn,
    SaveCheckpoint,
    SetBreakpoints,
    SetSpeed,
    Step,
    Stop,
    TakeAgent,
    UseRules,
    why_not_steerable,
)
from ..store.reader import RunReader
from ..store.records import Breakpoints, Position, Status
from ..store.writer import RunWriter
from .rationale_writer import RationaleWriter

POLL_SECONDS = 0.004


class Stopped(Exception):
    """The operator, or a signal, has ended the run."""


class Controller:
    """Takes the operator's commands, keeps the run's pace, and publishes its status."""

    def __init__(self, reader: RunReader, writer: RunWriter, on_status: Callable[[Status], None]) -> None:
        self._channel: Channel = reader.channel
        self._reader, self._writer, self._on_status = reader, writer, on_status
        self.status: Status = reader.status()
        self.rationale_writer: RationaleWriter | None = None
        self.stopping = self.wants_checkpoint = False
        self._wants_rules = False
        self._steps_allowed = 0
        self._open_step: Position | None = None
        self._time_step: TimeStep | None = None
        self._decisions: dict[int, OperatorDecision] = {}
        self._deciding_since = 0.0
        self._polled = 0.0

    def publish(self, **changes: Any) -> None:
        if (status := structs.replace(self.status, **changes)) != self.status:
            self.status = status
            self._writer.status(status)
            self._on_status(status)

    def begin(self) -> None:
        self.publish(state="paused" if self.status.paused else "running", message="", progress=None)

    def end(self, state: str, message: str, is_finished_after_all: Callable[[], bool] = lambda: False) -> Status:
        """Write the run's last status, close its file and give up its control folder. Return that status.

        `is_finished_after_all` is called in the same transaction, and may change the file.
        """
        try:
            # What a failed transaction published was never written.
            self.status = self._reader.status()
            with self._writer.atomic():
                if is_finished_after_all():
                    state = "finished"
                self.publish(state=state, message=message, progress=None)
        except (sqlite3.OperationalError, InputError):  # as on a full disk
            self.status = structs.replace(self.status, state=state, message=message)
            self._channel.leave_last_words(message)
            self._writer.close()
        else:
            self._writer.shrink()
            self._writer.seal()
            self._channel.remove()
        return self.status

    def break_off(self, reason: str) -> None:
        """Pause at a breakpoint."""
        self.publish(paused=True, state="paused", stopped_by=reason, breakpoints=self._breakpoints(running_on=False))

    def _breakpoints(self, running_on: bool) -> Breakpoints:
        return structs.replace(self.status.breakpoints, running_on=running_on)

    def busy(self, message: str, progress: float | None) -> None:
        """Say what the engine is waiting for, and stay open to commands meanwhile."""
        self.report(message, progress)
        self._poll()

    def linger(self, until: float) -> None:
        """Wait until this time on the monotonic clock, unless the operator pauses or sets a pace."""
        while self.status.touring and not self.status.paused and time.monotonic() < until:
            self._poll()
            time.sleep(POLL_SECONDS)

    def report(self, message: str, progress: float | None) -> None:
        """Say what the engine is doing, at a point where it cannot stop."""
        self.publish(message=message, progress=None if progress is None else round(progress, 2))

    def attending(self) -> bool:
        """Look for commands, and return whether the run is paused or paced."""
        if time.monotonic() - self._polled > POLL_SECONDS:
            self._poll()
        return self.status.paused or self.status.speed is not None

    def await_decisions(self, position: Position, view: View) -> list[OperatorDecision]:
        """Hold a step until the operator has decided it for each acting agent, or steps on, or its time is up.

        `view` is that of the watched environment's agents.
        """
        time_step = view.time_step
        if self.rationale_writer:
            self.rationale_writer.waiting = position, view
        self._open_step, self._time_step, self._decisions = position, time_step, {}
        shown = self._deciding_since = time.monotonic()
        while True:
            self._poll()
            if self._open_step is None:
                break
            speed = self.status.speed
            if self.status.paused and self._steps_allowed:
                self._steps_allowed -= 1
                self._log_decision_time(position, set(time_step.acting.nonzero()[0].tolist()) - self._decisions.keys())
                break
            if self.status.paused:
                shown = time.monotonic()
            elif speed is None or self.status.breakpoints.running_on or time.monotonic() >= shown + 1 / speed:
                break
            time.sleep(POLL_SECONDS)
        self._open_step = None
        if self.rationale_writer:
            self.rationale_writer.waiting = None
        self.publish(stopped_by=None, answered=())
        return list(self._decisions.values())

    def _log_decision_time(self, position: Position, agents: Iterable[int]) -> None:
        """Log how long the operator took: since the step was put up, or since the answer for another agent."""
        now = time.monotonic()
        for agent in agents:
            self._writer.decision_time(position, agent, now - self._deciding_since)
        self._deciding_since = now

    def offer_rules(self, why: str) -> None:
        """Wait until the operator takes the `rules` teacher in place of a model that cannot be had, or stops."""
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
        if self.rationale_writer:
            self.rationale_writer.carry_on()

    def _obey(self, command: Command) -> str | None:
        """Carry out a command, or return why it is refused."""
        if refusal := why_not_steerable(self._reader.header, type(command)):
            return refusal
        match command:
            case Step() if self.status.paused:
                self._steps_allowed += 1
            case Pause() | Step() | Run() | RunOn():
                self._steps_allowed = 0
                breakpoints = self._breakpoints(running_on=isinstance(command, RunOn))
                self.publish(paused=isinstance(command, Pause | Step), breakpoints=breakpoints)
                if self.status.state in ("paused", "running"):
                    self.begin()
            case SetSpeed(speed):
                self.publish(speed=speed, touring=False)
            case Accept() | TakeAgent() | Override():
                return self._decide(command)
            case AcceptAll(position):
                return self._accept_all(position)
            case HoldWeight() | SaveCheckpoint() | SetBreakpoints() | Bookmark() | Relabel():
                return self._adjust(command)
            case Explain(_, agent) if not 0 <= agent < len(self._reader.header.game.agents):
                return f"There is no agent {agent}."
            case Explain(position, agent) if self.rationale_writer:
                self.rationale_writer.request(position, agent)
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
                return "This run has no OOD detector. Start one with --monitor."
            case SetBreakpoints(wanted) if wanted.phase and header.game.mission is None:
                return "This game has no phases."
            case SetBreakpoints(wanted):
                self.publish(breakpoints=structs.replace(wanted, running_on=self.status.breakpoints.running_on))
            case Bookmark(position, note):
                self._writer.bookmark(position, note)
            case Relabel(labels):
                self._writer.labels(labels)
        return None

    def _accept_all(self, position: Position) -> str | None:
        acting = [] if self._time_step is None else self._time_step.acting.nonzero()[0].tolist()
        # If none is left, the step has gone by, and `_decide` says so.
        for agent in [agent for agent in acting if agent not in self._decisions] or [0]:
            if refusal := self._decide(Accept(position, agent)):
                return refusal
        return None

    def _decide(self, decision: OperatorDecision) -> str | None:
        """Take the operator's decision for one agent, or return why it is refused."""
        game, waiting = self._reader.header.game, self._time_step
        if decision.position != self._open_step or waiting is None:
            return "Too late: episode {}, step {} is not the step that is waiting.".format(*decision.position)
        if not 0 <= decision.agent < len(game.agents):
            return f"There is no agent {decision.agent}."
        if not waiting.acting[decision.agent]:
            return f"{game.agents[decision.agent]} does not act at this step."
        if isinstance(decision, Accept) and self.rationale_writer is None:
            return "This run has no teacher."
        if isinstance(decision, Override):
            if not 0 <= decision.action < len(game.actions):
                return f"There is no action {decision.action}."
            if waiting.action_mask is not None and not waiting.action_mask[decision.agent, decision.action]:
                return f"{game.action_names[decision.action]} is not allowed at this step."
        self._decisions[decision.agent] = decision
        self._log_decision_time(decision.position, [decision.agent])
        if decision.plays_step or len(self._decisions) == waiting.acting.sum():
            self._open_step = None
        else:
            self.publish(answered=tuple(sorted(self._decisions)))
        return None
