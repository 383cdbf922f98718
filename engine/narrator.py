"""Gets the teacher's rationale for the step on screen into the log as it is written, without ever waiting for it."""

from ..models.llm.protocol import ModelError
from .errors import InputError
from .records import Position
from .store.reader import RunReader
from .store.writer import RunWriter
from .teachers.teacher import Reason, Teacher


class Narrator:
    """It finishes the rationale under way, which is then cached, and goes on to the newest request."""

    def __init__(self, teacher: Teacher, reader: RunReader, writer: RunWriter) -> None:
        self._teacher, self._reader, self._writer = teacher, reader, writer
        self._wanted: Position | None = None
        self._writing: Position | None = None

    def request(self, position: Position) -> None:
        self._wanted = position

    def carry_on(self) -> None:
        try:
            if self._wanted and not self._writing:
                position, self._wanted = self._wanted, None
                self._start(position)
            reason = self._teacher.reason() if self._writing else None
        except (ModelError, InputError) as error:
            reason = Reason(f"No rationale: {error}", done=True)
        if reason and self._writing:
            with self._writer.atomic():
                self._writer.rationale(self._writing, reason)
                written = [call for call in self._teacher.calls if call.purpose == "rationale"]
                self._teacher.calls[:] = [call for call in self._teacher.calls if call.purpose != "rationale"]
                self._writer.llm_calls(self._writing.episode, written)
            if reason.done:
                self._writing = None

    def _start(self, position: Position) -> None:
        from .recollection import view_at

        frame = self._reader.frame(position)
        if frame is None or frame.decision is None or (advised := frame.decision.advised) is None:
            return
        if not (frame.rationale and frame.rationale.step == position.step and frame.rationale.done):
            self._writing = position
            self._teacher.explain(advised, view_at(self._reader, position))
