"""Runs Jinja templates that come from outside: prompts, and models' chat templates."""

import sys
import time
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from typing import Any

from jinja2.exceptions import SecurityError, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

SECONDS = 1.0
MOST_ITEMS = 1 << 20
# These make text of any length out of one number.
UNBOUNDED_FILTERS = ("center", "indent", "format", "batch", "slice", "wordwrap")
UNBOUNDED_METHODS = ("center", "ljust", "rjust", "zfill", "expandtabs", "format", "format_map", "to_bytes")


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**", "%"))

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        del self.globals["lipsum"]
        for name in UNBOUNDED_FILTERS:
            del self.filters[name]

    def getattr(self, obj: Any, attribute: str) -> Any:
        if attribute in UNBOUNDED_METHODS and isinstance(obj, str | int):
            raise SecurityError(f"'{attribute}' is not allowed")
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        by_name = isinstance(obj, str | int) and isinstance(argument, str)
        return self.getattr(obj, argument) if by_name else super().getitem(obj, argument)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(side) if isinstance(side, Sized) else abs(side) for side in (left, right)]
        if operator == "**" or (operator == "%" and isinstance(left, str)) or sizes[0] * sizes[1] > MOST_ITEMS:
            raise SecurityError(f"this use of '{operator}' is not allowed")
        return super().call_binop(context, operator, left, right)


@contextmanager
def limited() -> Iterator[None]:
    """Whatever a template does wrong in here, running on for too long included, is a `TemplateError`."""
    deadline = time.thread_time() + SECONDS

    def watch(frame: Any, *_: object) -> Any:
        if time.thread_time() > deadline:
            raise TemplateError(f"it runs for more than {SECONDS:g} s")
        return watch if "__jinja_template__" in frame.f_globals else None

    before = sys.gettrace()
    sys.settrace(watch)
    try:
        yield
    except TemplateError:
        raise
    except Exception as error:
        raise TemplateError(f"{type(error).__name__}: {error}").with_traceback(error.__traceback__) from error
    finally:
        sys.settrace(before)
