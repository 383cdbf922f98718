"""A prompt's Jinja file: its variables, checked, and its macros."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from jinja2 import FileSystemLoader, StrictUndefined, TemplateError, TemplateSyntaxError
from jinja2.runtime import Macro

from .sandbox import Sandbox, limited

BUILT_IN = Path(__file__).parent / "templates"
# What a prompt can import.
PARTS = BUILT_IN / "parts"
MOST_CHARACTERS = 1 << 20

Settings = TypeVar("Settings", bound=msgspec.Struct)


class PromptError(ValueError):
    """The message names the file, and the line if there is one."""


class Template:
    def __init__(self, source: str, origin: str) -> None:
        self.source, self.origin = source, origin
        sandbox = Sandbox(loader=FileSystemLoader(PARTS), undefined=StrictUndefined)
        with self._running():
            self._names: dict[str, Any] = vars(sandbox.from_string(source).module)

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with limited():
                yield
        except TemplateError as error:
            line = error.lineno if isinstance(error, TemplateSyntaxError) else _line_of(error)
            place = f"{self.origin}, line {line}" if line else self.origin
            raise PromptError(f"{place}: {str(error.message).rstrip('.')}.") from None

    def settings(self, kind: type[Settings]) -> Settings:
        """The file's top-level variables, as far as `kind` has fields for them."""
        try:
            with self._running():
                given = msgspec.to_builtins({k: v for k, v in self._names.items() if k in kind.__struct_fields__})
            return msgspec.convert(given, kind)
        except msgspec.ValidationError as error:
            raise PromptError(f"{self.origin}: {str(error).replace('$.', '')}.") from None

    def has(self, macro: str) -> bool:
        return isinstance(self._names.get(macro), Macro)

    def call(self, macro: str, *arguments: object) -> str:
        if not self.has(macro):
            raise PromptError(f"{self.origin}: it needs a macro named {macro}.")
        with self._running():
            text = str(self._names[macro](*arguments))
        if len(text) > MOST_CHARACTERS or "\0" in text:
            raise PromptError(f"{self.origin}: {macro} must give text, of at most {MOST_CHARACTERS:,} characters.")
        return text


def _line_of(error: TemplateError) -> int | None:
    """The innermost line of the file itself, rather than of a part that it imports."""
    line = None
    for frame, number in traceback.walk_tb(error.__traceback__):
        if (template := frame.f_globals.get("__jinja_template__")) and template.name is None:
            line = template.get_corresponding_lineno(number)
    return line
