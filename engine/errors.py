"""Errors that reach the user as a message, not a traceback."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

OUT_OF_MEMORY = (
    "There is not enough memory. Free some, or ask for fewer environments, steps or hosts, or smaller networks."
)
# How many choices an error message lists.
MOST_LISTED = 20


class InputError(ValueError):
    """Something that the user gave is wrong. The message says what, and how to put it right."""


class RunFailed(RuntimeError):
    """A run that a program was waiting for has failed. Its file holds all that was played."""


@contextmanager
def speaking_python() -> Iterator[None]:
    """Reword an error that was written for the command line, so that it advises keywords in place of options."""

    def as_keyword(options: re.Match[str]) -> str:
        names = options[0].split()[1::2]
        return f"trust={names if len(names) > 1 else names[0]!r}"

    try:
        yield
    except InputError as error:
        message = str(error).removeprefix("The command line: ").replace("on the command line, add", "add")
        message = message.replace(", or --teacher where a command has no --trust.", "")
        error.args = (re.sub(r"--trust \S+( --trust \S+)*", as_keyword, message),)
        if "--" in str(error):
            error.add_note("In Python an option is a keyword: --game NAME is game='NAME', and --set is settings.")
        raise


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether memory ran out. NumPy and SQLite then raise a `MemoryError`, but torch a `RuntimeError`."""
    return isinstance(error, MemoryError) or any(words in str(error) for words in ("allocate memory", "out of memory"))


def listed(words: Sequence[str]) -> str:
    """Join words as a sentence does, with commas and a last "and"."""
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def suggest(wrong: object, choices: Iterable[str]) -> str:
    """Return a sentence for an error message, which offers the closest of the choices or else lists them."""
    by_case = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(str(wrong)[:100].casefold(), by_case, n=1):
        return f"Did you mean '{by_case[close[0]]}'?"
    names = list(by_case.values())
    if len(names) > MOST_LISTED:
        names[MOST_LISTED:] = ["..."]
    return f"Choose from: {', '.join(names)}."
