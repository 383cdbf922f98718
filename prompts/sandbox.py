"""Runs Jinja templates that come from outside: prompts, and models' chat templates."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from jinja2.exceptions import SecurityError, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

SECONDS = 1.0
# The clock is read between operations, so no one operation may be handed, or make, more items than this.
MOST_ITEMS = 1 << 19
# These make text of any length out of one number.
UNBOUNDED_FILTERS = ("center", "indent", "format", "batch", "slice", "wordwrap", "round", "urlize", "pprint", "sum")
UNBOUNDED_METHODS = ("center", "ljust", "rjust", "zfill", "expandtabs", "format", "format_map", "to_bytes", "translate")


def _bulk(value: Any) -> int:
    """The items and characters in a value, with each repeat counted again."""
    total, waiting = 0, [value]
    while waiting:
        item = waiting.pop()
        if type(item) in (list, tuple, dict, Namespace):
            inner = item._Namespace__attrs if isinstance(item, Namespace) else item
            waiting += [*inner, *inner.values()] if isinstance(inner, dict) else inner
        total += 1 + (len(item) if isinstance(item, str | range) else 0)
        _require_small(total + len(waiting))
    return total


def _require_small(items: float) -> None:
    if items > MOST_ITEMS:
        raise SecurityError(f"a value of more than {MOST_ITEMS:,} items is not allowed")


def _require_small_product(name: str, values: tuple[Any, ...]) -> None:
    """Replacing and joining repeat one value for each part of another."""
    if name == "replace" and len(values) > 2:
        _require_small(str(values[0]).count(str(values[1])) * _bulk(values[2]))
    elif name == "join" and len(values) > 1:
        _require_small(len(values[0]) * len(values[1]))


def _bounded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def bounded(context: Any, value: Any, *arguments: Any, **options: Any) -> Any:
        value = list(value) if name == "join" else value
        _require_small_product(name, (value, *arguments, *options.values()))
        return function(context, value, *arguments, **options)

    return bounded


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**", "%"))

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        del self.globals["lipsum"]
        for name in UNBOUNDED_FILTERS:
            del self.filters[name]
        self.filters.update({name: _bounded(name, self.filters[name]) for name in ("replace", "join")})
        # Otherwise filters on constants would run while compiling.
        self.optimized = False

    def getattr(self, obj: Any, attribute: str) -> Any:
        if attribute in UNBOUNDED_METHODS and isinstance(obj, str | int):
            raise SecurityError(f"'{attribute}' is not allowed")
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        by_name = isinstance(obj, str | int) and isinstance(argument, str)
        return self.getattr(obj, argument) if by_name else super().getitem(obj, argument)

    def call(self, context: Any, function: Any, /, *arguments: Any, **options: Any) -> Any:
        if isinstance(text := vars(type(function)).get("__self__") and function.__self__, str):
            arguments = tuple(map(list, arguments)) if function.__name__ == "join" else arguments
            _require_small_product(function.__name__, (text, *arguments))
        return super().call(context, function, *arguments, **options)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" or (operator == "%" and isinstance(left, str)):
            raise SecurityError(f"this use of '{operator}' is not allowed")
        sizes = [abs(side) if isinstance(side, int | float) else _bulk(side) for side in (left, right)]
        _require_small(sizes[0] * sizes[1])
        return super().call_binop(context, operator, left, right)


@contextmanager
def limited() -> Iterator[None]:
    """Whatever a template does wrong in here, growing or running on for too long included, is a `TemplateError`."""
    deadline, measured = time.thread_time() + SECONDS, dict[int, object]()

    def watch(frame: Any, *_: object) -> Any:
        if time.thread_time() > deadline:
            raise TemplateError(f"it runs for more than {SECONDS:g} s")
        if "__jinja_template__" not in frame.f_globals:
            return None
        for value in frame.f_locals.values():
            if type(value) is Namespace or (type(value) in (str, list, tuple, dict) and id(value) not in measured):
                measured[id(value)] = value
                _bulk(value)
        return watch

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
