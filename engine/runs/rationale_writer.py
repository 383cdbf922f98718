"""Gets the teacher's rationale for the step on screen into the log as it is written, without ever waiting for it.

A model that writes its reading before it chooses needs none of this, since that is logged with its advice.
"""

from ...models.llm.protocol import ModelError
from ..agents.agent import Agent
from ..agents.history import view_at
from ..errors import InputError
from ..protocols import View
from ..store.reader import RunReader
from ..store.records import Position, Reason
from ..store.writer import RunWriter


class RationaleWriter:
    """Finishes the rationale that is under way, which is then cached, and goes on to the newest request."""

    def __init__(self, teacher: Agent, reader: RunReader, writer: RunWriter) -> None:
        self._teacher, self._reader, self._writer = teacher, reader, writer
        # Each is a step and an agent.
        self._wanted: tuple[Position, int] | None = None
        self._writing: tuple[Position, int] | None = None
        # The step that waits, with its agents' view. For any other step, the episode must be played again.
        self.waiting: tuple[Position, View] | None = None

    def request(self, position: Position, agent: int) -> None:
        self._wanted = position, agent

    def carry_on(self) -> None:
        """Start on the rationale that is wanted, or log what has been added to the one under way."""
        try:
            if self._wanted and not self._writing:
                wanted, self._wanted = self._wanted, None
                self._start(*wanted)
            reason = self._teacher.reason() if self._writing else None
        except (ModelError, InputError) as error:
            reason = Reason(f"No rationale: {error}", done=True)
        if reason and self._writing:
            position, agent = self._writing
            calls = self._teacher.calls
            written = [call for call in calls if call.purpose == "rationale"]
            calls[:] = [call for call in calls if call.purpose != "rationale"]
            with self._writer.atomic():
                self._writer.rationale(position, agent, reason)
                self._writer.llm_calls(position.episode, written)
            if reason.done:
                self._writing = None

    def _start(self, position: Position, agent: int) -> None:
        frame = self._reader.frame(position, agent)
        if frame is None or frame.reading or frame.decision is None or (advised := frame.decision.advised) is None:
            return
        if not (frame.rationale and frame.rationale.done):
            self._writing = position, agent
            self._teacher.explain(advised, self._view(position, agent))

    def _view(self, position: Position, agent: int) -> View:
        if self.waiting and self.waiting[0] == position:
            return self.waiting[1].only(slice(agent, agent + 1)).copy()
        return view_at(self._reader, position, agent)
