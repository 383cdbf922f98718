"""The thread that writes a recorded run. It stands in for the engine: it holds the lock and answers commands.

Ctrl-C reaches only the main thread, so it can never cut a write short.
"""

import os
import queue
import sqlite3
import threading
import time
from contextlib import ExitStack
from typing import Any, NamedTuple

from msgspec import structs

from ...config.spec import RunSpec, envs_that_fit
from ...errors import InputError
from ...games import MAX_STEPS
from ...protocols import Array
from ...store import tensorboard
from ...store.reader import RunReader
from ...store.writer import RunWriter
from ..controller import Controller
from ..launch import NewRun
from ..process import PATIENCE_SECONDS, versions_of
from .replay import Noted, tables_of

POLL_SECONDS = 0.1
# A batch costs much the same however few episodes it has. So writes are spaced out to take this share of the time,
# within these limits.
WRITING_SHARE = 0.015
LEAST_PAUSE, MOST_PAUSE = 0.5, 5.0
# The user's loop waits while so many steps are still to be written.
MOST_WAITING_STEPS = 1 << 21
MOST_ENVS = 4096


class End(NamedTuple):
    """How the user's loop ended."""

    state: str
    message: str = ""


# Episodes, a row of the table of updates, the spec as it is now known, or the end.
Message = list[Noted] | dict[str, Any] | RunSpec | End


class LogThread(threading.Thread):
    """Takes messages from the user's loop, and writes them in batches. If it fails, `error` holds the cause."""

    def __init__(self, run: NewRun, game_actions: Array) -> None:
        super().__init__(name="watchfloor.record", daemon=True)
        self._run, self._game_actions = run, game_actions
        self._messages = queue.SimpleQueue[Message]()
        self._urgent = threading.Event()
        self._steps_sent = self._steps_written = 0
        self._longest = 0
        self._speed_mark = 0.0, 0  # the seconds and the steps at the last write
        self.error: Exception | None = None

    def send(self, message: Message) -> None:
        self._messages.put(message)
        if isinstance(message, End):
            self._urgent.set()
        elif isinstance(message, list):
            self._steps_sent += sum(len(noted.shaped_rewards) for noted in message)
            while self._steps_sent - self._steps_written > MOST_WAITING_STEPS and self.is_alive():
                self._urgent.set()
                time.sleep(POLL_SECONDS)

    def run(self) -> None:
        with ExitStack() as cleanup:
            cleanup.callback(os.close, self._run.lock)
            try:
                self._reader = RunReader(self._run.path, whole=True)
                self._writer = RunWriter(self._run.path, PATIENCE_SECONDS)
                self._controller = Controller(self._reader, self._writer, lambda _: None)
                self._controller.end(*self._keep_log())
            except Exception as error:
                self.error = error

    def _keep_log(self) -> End:
        """Write until the user's loop ends, or until that fails. Return the state in which the run is left."""
        self._spec = self._reader.header.spec
        self._has_time_limit = self._spec.game.steps < MAX_STEPS
        try:
            with tensorboard.following(self._reader):
                self._amend(versions=versions_of(self._reader.header))
                return self._write_until_the_end()
        except Exception as error:
            self.error = error
            is_expected = isinstance(error, InputError | OSError | sqlite3.Error)
            return End("failed", str(error) if is_expected else repr(error))

    def _write_until_the_end(self) -> End:
        due = 0.0
        while True:
            urgent = self._urgent.wait(POLL_SECONDS)
            self._controller.attending()
            if (time.monotonic() < due and not urgent) or self._messages.empty():
                continue
            self._urgent.clear()
            began = time.thread_time()
            messages = [self._messages.get() for _ in range(self._messages.qsize())]
            self._write(messages)
            if ends := [message for message in messages if isinstance(message, End)]:
                return self._close(ends[0])
            due = time.monotonic() + min(max((time.thread_time() - began) / WRITING_SHARE, LEAST_PAUSE), MOST_PAUSE)

    def _write(self, messages: list[Message]) -> None:
        notes = [noted for message in messages if isinstance(message, list) for noted in message]
        self._learn_spec([message for message in messages if isinstance(message, RunSpec)], notes)
        size = envs_that_fit(MOST_ENVS, self._spec.game.steps, self._reader.header.game)
        for first in range(0, len(notes), size):
            self._write_episodes(notes[first : first + size])
        if updates := [message for message in messages if isinstance(message, dict)]:
            self._writer.rows("updates", updates)

    def _learn_spec(self, specs: list[RunSpec], notes: list[Noted]) -> None:
        """Bring the spec up to date. If only a wrapper knows the length of an episode, it is that of the longest."""
        spec = specs[-1] if specs else self._spec
        self._longest = max([self._longest, *(len(noted.shaped_rewards) for noted in notes)])
        if self._longest and not self._has_time_limit:
            spec = structs.replace(spec, game=structs.replace(spec.game, steps=self._longest))
        if spec != self._spec:
            self._spec = spec
            self._amend(spec=spec, preset=spec.agent_name)

    def _write_episodes(self, notes: list[Noted]) -> None:
        tables = tables_of(self._reader.header.game, self._spec.game, self._game_actions, notes)
        self._steps_written += sum(tables["episodes"]["steps"])
        news: dict[str, Any] = {"state": "running", "message": "", "episodes_done": notes[-1].number}
        if kept := [noted for noted in notes if noted.kept]:
            news |= {"episode": kept[-1].number, "step": len(kept[-1].shaped_rewards)}
        seconds, steps = self._speed_mark
        if notes[-1].seconds > seconds:
            news["steps_per_second"] = round((self._steps_written - steps) / (notes[-1].seconds - seconds))
            self._speed_mark = notes[-1].seconds, self._steps_written
        with self._writer.atomic():
            for table, columns in tables.items():
                self._writer.columns(table, columns)
            self._controller.publish(**news)

    def _close(self, end: End) -> End:
        """A run that is finished was as long as it was meant to be, whatever was expected of it."""
        done, external = self._controller.status.episodes_done, self._spec.external
        assert external is not None
        if end.state != "finished":
            return end
        if not done:
            return End("stopped", "The recording was closed before any episode had ended.")
        self._amend(spec=structs.replace(self._spec, episodes=done, external=structs.replace(external, expected=True)))
        return end

    def _amend(self, **changes: object) -> None:
        """The header is read again, since the operator may have changed its labels."""
        self._writer.header(structs.replace(self._reader.read_header(), **changes))
