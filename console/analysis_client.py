"""Talks to the analysis worker, a process that runs the planner and LIME so that the console never has to."""

from collections.abc import Callable
from pathlib import Path

import msgspec
from textual.message_pump import MessagePump
from textual.timer import Timer

from ..engine.analysis import messages
from ..engine.analysis.messages import Finding, Refusal, Request
from ..models.subprocesses import Died, Subprocess

POLL_SECONDS = 0.004

Listener = Callable[[Finding], None]


class AnalysisClient:
    """Sends requests about one run to an analysis worker, and hands each answer to the listener that asked.

    One request is under way at a time. Behind it, only the newest request of each listener waits.
    """

    def __init__(self, run: Path, owner: MessagePump) -> None:
        """The `owner` runs the timer that looks for answers, so listeners are called on the console's own thread."""
        self._run = run
        self._owner = owner
        self._process: Subprocess | None = None
        self._waiting: dict[Listener, Request] = {}
        self._asker: Listener | None = None
        self._timer: Timer | None = None

    def start(self) -> Subprocess:
        """Return the worker's process, which is started if it is not running."""
        if self._process is None:
            self._process = Subprocess(f"{messages.__package__}.worker", str(self._run))
        return self._process

    def ask(self, request: Request, listener: Listener) -> None:
        self._waiting[listener] = request
        if self._timer is None:
            self._timer = self._owner.set_interval(POLL_SECONDS, self._poll)
        self._poll()

    def _poll(self) -> None:
        """Deliver an answer if one has come, and send the next request if the worker is free.

        If the worker has died, every listener that was waiting is told so.
        """
        answers: list[tuple[Listener, Finding]] = []
        try:
            if self._asker and (message := self.start().receive()):
                answers.append((self._asker, msgspec.json.decode(message, type=Finding)))
                self._asker = None
            if self._asker is None and self._waiting:
                self._asker = next(iter(self._waiting))
                self.start().send(self._waiting.pop(self._asker))
        except Died as error:
            unanswered = dict.fromkeys(filter(None, (self._asker, *self._waiting)))
            answers += [(listener, Refusal(f"The analysis worker {error}")) for listener in unanswered]
            self.close()
        if self._asker is None:
            self._stop_polling()
        for listener, finding in answers:
            listener(finding)

    def _stop_polling(self) -> None:
        if self._timer:
            self._timer.stop()
        self._timer = None

    def close(self) -> None:
        """Kill the worker and drop every request. A later request starts a new worker."""
        if self._process:
            self._process.close()
        self._process = None
        self._asker = None
        self._waiting.clear()
        self._stop_polling()
