"""What the engine and a local model's worker say to each other."""

from msgspec import Struct

from .protocol import Field, Passage, Reader, Said


class Prompt(Struct, frozen=True):
    """A prompt in three parts.

    `head` is shared by many prompts, and is evaluated only once. Special tokens in `body` are read as plain text.
    """

    head: str
    body: str
    tail: str


class Load(Struct, frozen=True):
    """Tells the worker which model to load, and how to run it."""

    path: str
    threads: int  # 0 takes as many as other programs leave free
    context: int
    gpu_layers: int = 0
    reuse_prefix: bool = True
    batch: int = 1  # the most prompts in one request


class Decide(Struct, frozen=True, tag=True):
    """Asks for an answer that fills the fields, to each of some prompts with one head. The reply is a `Decided`."""

    prompts: tuple[Prompt, ...]
    fields: tuple[Field, ...]
    reader: Reader
    max_tokens: int
    reading: Passage | None = None


class WriteRationale(Struct, frozen=True, tag=True):
    """Asks for a line of text, which comes back as a series of `RationaleSoFar`."""

    prompt: Prompt
    max_tokens: int


class Probe(Struct, frozen=True, tag=True):
    """Asks how a text is split, and for the logits that follow it."""

    text: str


class Ready(Struct, frozen=True, tag=True):
    """Says that the model has loaded, and how its prompts must be written."""

    chat_template: str
    bos_token: str
    eos_token: str
    adds_bos: bool  # the file asks for every prompt to start with `bos_token`


class Decided(Struct, frozen=True, tag=True):
    answers: list[Said]


class RationaleSoFar(Struct, frozen=True, tag=True):
    so_far: Said


class Probed(Struct, frozen=True, tag=True):
    tokens: list[int]
    logits: list[float]


class Failed(Struct, frozen=True, tag=True):
    reason: str


Request = Decide | WriteRationale | Probe
Reply = Ready | Decided | RationaleSoFar | Probed | Failed
