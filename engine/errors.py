"""Errors that reach the user as a message, not a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something the user gave is wrong. The message names the cause and the cure."""


def suggest(wrong: object, choices: Iterable[str]) -> str:
    """The cure for a name that is not among the choices."""
    by_case = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(str(wrong)[:100].casefold(), by_case, n=1):
        return f"Did you mean '{by_case[close[0]]}'?"
    names = list(by_case.values())
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."
