"""Errors that reach the user as a message, not a traceback."""

from collections.abc import Iterable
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


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether memory ran out. NumPy and SQLite then raise a `MemoryError`, but torch a `RuntimeError`."""
    return isinstance(error, MemoryError) or any(words in str(error) for words in ("allocate memory", "out of memory"))


def suggest(wrong: object, choices: Iterable[str]) -> str:
    """Return a sentence for an error message, which offers the closest of the choices or else lists them."""
    by_case = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(str(wrong)[:100].casefold(), by_case, n=1):
        return f"Did you mean '{by_case[close[0]]}'?"
    names = list(by_case.values())
    if len(names) > MOST_LISTED:
        names[MOST_LISTED:] = ["..."]
    return f"Choose from: {', '.join(names)}."
