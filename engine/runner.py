"""The engine: takes one run from its spec to its end, and records why if it ends early."""

import platform
import signal
import sqlite3
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib import metadata
from pathlib import Path

from msgspec import structs

from ..models.llm.protocol import ModelError
from .desk import Desk, Stopped
from .errors import InputError
from .narrator import Narrator
from .records import Status
from .store.reader import RunReader
from .store.writer import RunWriter
from .teachers import Teacher, make_teacher

PACKAGES = ("watchfloor", "numpy", "numba", "torch", "llama-cpp-python", "sqlite-utils")


class Engine:
    """The caller holds the run's lock. An `attended` engine waits for an operator where the other would give up."""

    def __init__(self, path: Path, attended: bool, on_status: Callable[[Status], None] = lambda _: None) -> None:
        self._reader, self._writer = RunReader(path), RunWriter(path)
        self._header, self._attended = self._reader.header, attended
        self.desk = Desk(self._reader, self._writer, on_status)
        self.error: Exception | None = None

    @contextmanager
    def stopping_on_signals(self) -> Iterator[None]:
        """A signal stops the run at its next step, with all that was played in the file. A second one kills it."""

        def stop(number: int, _: object) -> None:
            self.desk.stopping = True
            signal.signal(number, signal.SIG_DFL)

        with ExitStack() as handlers:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                    before = signal.signal(number, stop)
                    handlers.callback(signal.signal, number, before)
            yield

    def run(self) -> Status:
        state, message = "finished", ""
        try:
            with ExitStack() as cleanup:
                self._play(cleanup)
        except Stopped:
            state = "stopped"
        except (InputError, ModelError, FloatingPointError, OSError, sqlite3.OperationalError) as error:
            state, message, self.error = "failed", str(error), error
        except Exception as error:
            state, message, self.error = "failed", traceback.format_exc(), error
        try:
            self.desk.publish(state=state, message=message, progress=None)
        except sqlite3.OperationalError as error:  # as on a full disk; the error log stays, and says so
            print(f"{self._reader.path}: the run's end could not be recorded: {error}. {message}", file=sys.stderr)
            self._writer.close()
        else:
            self._writer.seal()
            self._reader.channel.remove()
        return self.desk.status

    def _play(self, cleanup: ExitStack) -> None:
        versions = {"python": platform.python_version(), "sqlite": sqlite3.sqlite_version}
        self._amend(versions=versions | {name: metadata.version(name) for name in PACKAGES})
        teachers = self._hire_teachers(cleanup)
        self.desk.busy("Loading the simulator and the agent", None)
        # These take seconds to import, so the status and the model's download come first.
        from .recorder import Recorder
        from .session import Session

        session = Session(self._header.spec, self._header.game, teachers)
        recorder = Recorder(session, self._writer, self.desk)
        if session.teacher:
            self.desk.narrator = Narrator(session.teacher, self._reader, self._writer)
        self.desk.begin()
        try:
            session.run(recorder)
        finally:
            cleanup.close()
            recorder.llm_calls(self.desk.status.episode)
            if not isinstance(sys.exception(), FloatingPointError):
                recorder.checkpoint(session.episodes_done)

    def _hire_teachers(self, cleanup: ExitStack) -> dict[str, Teacher]:
        """The run's teacher, and its agent if that is a teacher too, by name."""
        spec = self._header.spec
        teachers = {}
        try:
            for name in ({spec.teacher} - {"none"}) | ({spec.agent} & {"llm", "rules"}):
                teacher = cleanup.enter_context(
                    closing(make_teacher(name, self._header.game, spec.llm, self.desk.busy))
                )
                teachers[name] = teacher
                if teacher.model:
                    self._amend(model=teacher.model[0], model_sha256=teacher.model[1])
        except ModelError as error:
            if not self._attended or spec.agent == "llm":
                raise
            self.desk.offer_rules(str(error))
            self._amend(spec=structs.replace(spec, teacher="rules"))
            return self._hire_teachers(cleanup)
        return teachers

    def _amend(self, **changes: object) -> None:
        self._header = structs.replace(self._header, **changes)
        self._writer.header(self._header)


if __name__ == "__main__":
    engine = Engine(Path(sys.argv[1]), attended=True)
    with engine.stopping_on_signals():
        engine.run()
