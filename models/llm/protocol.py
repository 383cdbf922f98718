"""What a language model is asked and what it answers, wherever it runs."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

# How an answer is read: as the probability of every allowed word, as the likeliest allowed word, or as free text.
Reader = Literal["logits", "constrained", "text"]


class ModelError(RuntimeError):
    """The language model cannot be fetched or loaded, or has stopped answering. The message says why."""


class Chat(Struct, frozen=True):
    """A conversation: turns of (role, text), followed by the user's last turn, which is `preamble + question`.

    Only the question changes during a run.
    """

    turns: tuple[tuple[str, str], ...]
    preamble: str
    question: str

    @property
    def conversation(self) -> tuple[tuple[str, str], ...]:
        """All the turns, with the user's last one among them."""
        return (*self.turns, ("user", self.preamble + self.question))


class Field(Struct, frozen=True):
    """A blank in the model's answer, which it fills with one of `words` after the text `lead`."""

    name: str
    lead: str
    words: tuple[str, ...]


class Passage(Struct, frozen=True):
    """The model's own words before it chooses. They follow `lead`, and end at `until` or after so many `tokens`."""

    lead: str
    until: str
    tokens: int


class Ask(Struct, frozen=True, tag=True):
    """Asks the model to fill some fields. Each is read after its reading, and the likeliest words of those before."""

    chat: Chat
    fields: tuple[Field, ...]
    reader: Reader
    max_tokens: int
    reading: Passage | None = None

    @property
    def all_tokens(self) -> int:
        """The limit on the reading and the choice together."""
        return self.max_tokens + (self.reading.tokens if self.reading else 0)


class Write(Struct, frozen=True, tag=True):
    """Asks for a line of text, which is streamed. An `Ask` that comes meanwhile is answered first."""

    chat: Chat
    max_tokens: int


class Said(Struct, frozen=True, tag=True):
    """What the model answered.

    `probabilities` has a row for each field. It is None if the answer was free text, or did not have the fields' form.
    """

    text: str
    probabilities: tuple[tuple[float, ...], ...] | None = None
    prompt_tokens: int = 0
    answer_tokens: int = 0
    done: bool = True
    seconds: float = 0.0  # how long the model took, even if this answer now comes from the cache
    reading: str = ""  # what it wrote before `text`, if it was asked for a reading
    verbatim: str = ""  # a server's answer as it came, if a reading was then taken out of it


class Transcript(NamedTuple):
    """A prompt exactly as the model gets it. Many prompts share the same `head`."""

    head: str
    rest: str


def transcript_of(chat: Chat) -> Transcript:
    """Return a chat's messages as plain text, for a back end that applies no chat template here."""
    turns = "".join(f"[{role}]\n{text}\n" for role, text in chat.turns)
    return Transcript(f"{turns}[user]\n{chat.preamble}", chat.question)


class Backend(Protocol):
    """A language model, whether it runs locally or on a server."""

    name: str
    sha256: str  # changes when the model does
    former_sha256: str  # the hash that release 0.2.0 stored in its runs for the same model

    def transcribe(self, chat: Chat) -> Transcript:
        """Return the prompt that the model gets for this chat."""

    def ask(self, requests: Sequence[Ask]) -> list[Said]:
        """Put some questions to the model at once, and wait for its answers. They differ only in `chat.question`."""

    def start_writing(self, request: Write) -> None:
        """Ask for a text, and return at once. Only one text is written at a time."""

    def written(self) -> Said | None:
        """Return the text so far, or None if it has not grown since the last call. This never waits."""

    def close(self) -> None: ...
