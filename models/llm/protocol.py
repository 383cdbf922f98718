"""What the engine and the model's worker say to each other."""

from msgspec import Struct


class ModelError(RuntimeError):
    """The language model cannot be had, or stopped answering. The message says why."""


class Prompt(Struct, frozen=True):
    """Text in three parts. `head` is shared by many prompts and evaluated once; `body` can hold no special tokens."""

    head: str
    body: str
    tail: str


class Field(Struct, frozen=True):
    """A blank in the model's answer: `lead` is written for it, and then one of `words` must follow."""

    lead: str
    words: tuple[str, ...]


class Choose(Struct, frozen=True, tag=True):
    """Asks for the probability of each word of each field. Later fields see the likeliest word of earlier ones."""

    prompt: Prompt
    fields: tuple[Field, ...]


class Write(Struct, frozen=True, tag=True):
    """Asks for free text, up to the end of a line. It gives way to any `Choose`."""

    prompt: Prompt
    max_tokens: int


class Ready(Struct, frozen=True, tag=True):
    chat_template: str
    bos_token: str
    eos_token: str


class Chosen(Struct, frozen=True, tag=True):
    probabilities: tuple[tuple[float, ...], ...]


class Written(Struct, frozen=True, tag=True):
    """All the text so far."""

    text: str
    done: bool


class Failed(Struct, frozen=True, tag=True):
    reason: str


Request = Choose | Write
Reply = Ready | Chosen | Written | Failed
