"""What the experiments that make no runs share: they study things in parallel, and report in tables."""

from collections.abc import Callable, Mapping
from operator import call
from typing import Any

from msgspec import Struct

from ..errors import InputError
from .evaluation import Advance
from .executors import Executor

Rows = list[tuple[str | float | None, ...]]


class Table(Struct, frozen=True):
    """One table of results, as plain values. The console prints it, and writes it as Markdown and CSV."""

    title: str
    headings: tuple[str, ...]
    rows: Rows


def run_studies(studies: Mapping[str, Callable[[], object]], executor: Executor, advance: Advance) -> dict[str, Any]:
    """Start the studies in their order, and return each one's result by its subject. `advance` hears of each end."""
    subjects, results = list(studies), {}
    for number, result in executor.each(call, [(study,) for study in studies.values()]):
        if isinstance(result, BaseException):
            raise InputError(f"The study of {subjects[number]} failed: {result}")
        results[subjects[number]] = result
        advance(1)
    return results
