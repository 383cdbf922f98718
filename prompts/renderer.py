"""The process that runs templates: Jinja's own sandbox, under limits on time and memory."""

import json
import pickle
import re
import resource
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, NoReturn

import jinja2
import msgspec
from jinja2.ext import Extension, loopcontrols
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.runtime import Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment, SandboxedEnvironment

from . import reports
from .sandbox import (
    MOST_BYTES,
    MOST_CHARACTERS,
    PARTS,
    SECONDS,
    TOO_SLOW,
    CallMacro,
    ListMacros,
    ReadVariables,
    RenderChat,
    Reply,
    Request,
)


class _OutOfTime(BaseException):
    """A template has run for too long. This is not an `Exception`, since Jinja swallows those in constant folding."""


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's words for training. It changes nothing in the text."""

    tags = {"generation"}  # noqa: RUF012 - Jinja declares it so

    def parse(self, parser: Parser) -> list[Node]:
        parser.stream.expect("name:generation")
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _plain_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Write JSON as chat templates expect of `tojson`. Jinja's own filter sorts the keys and escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


_PROMPTS = ImmutableSandboxedEnvironment(loader=jinja2.FileSystemLoader(PARTS), undefined=jinja2.StrictUndefined)
# Chat templates change lists in place. They are only ever given copies.
_CHATS = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag])
_CHATS.filters["tojson"] = _plain_json
_CHATS.globals["raise_exception"] = _refuse
# Today's date would defeat the cache of answers.
_CHATS.globals["strftime_now"] = lambda form: time.strftime(form, time.gmtime(0))


@lru_cache(32)
def _names_in(prompt: str) -> dict[str, Any]:
    """Run a prompt's template, and return the variables and macros that it defines."""
    return vars(_PROMPTS.from_string(prompt).module)


_chat_template = lru_cache(8)(_CHATS.from_string)


def _carry_out(request: Request) -> object:
    match request:
        case ListMacros(source):
            return [name for name, value in _names_in(source).items() if isinstance(value, Macro)]
        case ReadVariables(source, names):
            return {name: value for name, value in _names_in(source).items() if name in names}
        case CallMacro(source, macro, arguments):
            return str(_names_in(source)[macro](*arguments))
        case RenderChat(source, variables):
            return _chat_template(source).render(variables)


@contextmanager
def _time_limit() -> Iterator[None]:
    """Limit the processor time that the block may take.

    The first timer raises an exception, which shows the template's line. If a single operation never returns, that
    exception cannot be raised, and the second timer ends the process.
    """
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    signal.setitimer(signal.ITIMER_VIRTUAL, 2 * SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _run_out_of_time(*_: object) -> NoReturn:
    raise _OutOfTime


def _answer(request: Request) -> bytes:
    """Carry out a request, and return the encoded `Reply`. A template's failure is reported in the reply."""
    try:
        with _time_limit():
            reply = msgspec.json.encode(Reply(_carry_out(request)))
            if len(reply.decode()) > MOST_CHARACTERS:
                _refuse(f"giving more than {MOST_CHARACTERS:,} characters is not allowed")
        return reply
    except (Exception, _OutOfTime) as error:  # a template can raise anything
        problem = _describe(error)[:500].encode(errors="replace").decode()
        return msgspec.json.encode(Reply(problem=problem, line=_line_of(error)))


_REPORT_LACKS = rf"'{reports.__name__}\.(\w+) object' has no attribute ('\w+')"


def _describe(error: BaseException) -> str:
    if isinstance(error, _OutOfTime):
        return TOO_SLOW
    if isinstance(error, MemoryError):
        return f"using more than {MOST_BYTES >> 20} MiB of memory is not allowed"
    if isinstance(error, jinja2.UndefinedError) and (report := re.match(_REPORT_LACKS, str(error.message))):
        return f"the report has no attribute {report[2]}. It has: {', '.join(getattr(reports, report[1])._fields)}"
    if isinstance(error, jinja2.TemplateError):
        return str(error.message).rstrip(".")
    return f"{type(error).__name__}: {error}".rstrip(".")


def _line_of(error: BaseException) -> int | None:
    """Return the innermost line of the template itself, rather than of a part that it imports."""
    if isinstance(error, jinja2.TemplateSyntaxError):
        return error.lineno
    line = None
    for frame, number in traceback.walk_tb(error.__traceback__):
        if (template := frame.f_globals.get("__jinja_template__")) and template.name is None:
            line = template.get_corresponding_lineno(number)
        elif frame.f_code.co_filename == "<template>":  # `render` has put the template's own lines in the traceback
            line = number
    return line


def serve() -> None:
    """Limit this process's memory, and then answer requests from stdin until the parent closes it."""
    _, ceiling = resource.getrlimit(resource.RLIMIT_AS)
    most = MOST_BYTES if ceiling == resource.RLIM_INFINITY else min(MOST_BYTES, ceiling)
    resource.setrlimit(resource.RLIMIT_AS, (most, most))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPROF, _run_out_of_time)
    with suppress(EOFError):  # the parent has gone
        while True:
            sys.stdout.buffer.write(_answer(pickle.load(sys.stdin.buffer)) + b"\n")
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
