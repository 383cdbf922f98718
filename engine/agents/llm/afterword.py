"""Has the model write a rationale after its choice, for the prompts that ask for no reading before it."""

from ....models.llm.client import Answer, LanguageModel
from ....models.llm.protocol import Chat, Said, Write
from ....prompts.rationale import RationalePrompt
from ....prompts.reports import HostReport
from ...store.records import LLMCall, Reason
from .interview import call_record, question_key

RATIONALE_TOKENS = 60


class Afterword:
    """Streams one rationale at a time, and never waits for the model. Each call is added to the list `calls`."""

    def __init__(self, llm: LanguageModel, prompt: RationalePrompt, calls: list[LLMCall]) -> None:
        self._llm, self._prompt, self._calls = llm, prompt, calls
        self._writing: tuple[Chat, Answer] | None = None  # the rationale under way, as far as it has got
        self._queued: Write | None = None  # its request, while that waits for the warm-up to end
        self._warming_up = False

    def warm_up(self) -> None:
        """Have the model read the rationale's examples now, so that the first rationale starts sooner."""
        self._warming_up = True
        self._llm.start_writing(Write(Chat(self._prompt.turns, "", ""), 0))

    def start(self, name: str, host: HostReport, kind: str) -> None:
        """Start on the rationale for an action of this kind on the named host."""
        chat = Chat(self._prompt.turns, "", self._prompt.question(name, host, kind))
        self._writing = chat, Answer(Said("", done=False), seconds=0.0, cached=False)
        self._queued = Write(chat, RATIONALE_TOKENS)
        self._start_queued()

    def _start_queued(self) -> None:
        """Send the queued rationale's request once the warm-up is over. The model writes only one text at a time."""
        self._warming_up = self._warming_up and self._llm.written() is None
        if self._queued and not self._warming_up:
            self._llm.start_writing(self._queued)
            self._queued = None

    def news(self) -> Reason | None:
        """Return the rationale so far, if it has grown since the last call."""
        self._start_queued()
        if self._writing is None or self._queued or (answer := self._llm.written()) is None:
            return None
        chat, _ = self._writing
        self._writing = chat, answer
        if answer.said.done:
            self.end()
        return Reason(answer.said.text.strip(), answer.said.done, question_key(chat.question))

    def end(self) -> None:
        """Log the rationale under way, whether or not it is finished."""
        if self._writing:
            chat, answer = self._writing
            self._writing = None
            self._calls.append(call_record(self._llm, "rationale", chat, answer, None, answer.said.text))
