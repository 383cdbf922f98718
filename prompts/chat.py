"""Puts a conversation into a model's own chat format."""

import time
from collections.abc import Sequence

from jinja2 import TemplateError

from .sandbox import Sandbox, limited


def apply_chat_template(template: str, turns: Sequence[tuple[str, str]], bos_token: str, eos_token: str) -> str:
    """Where the format has no system role, the user speaks those words. A template that fails is a `ValueError`."""
    try:
        with limited():
            sandbox = Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
            return sandbox.from_string(template).render(
                messages=[{"role": role, "content": content} for role, content in turns],
                add_generation_prompt=True,
                bos_token=bos_token,
                eos_token=eos_token,
                raise_exception=_refuse,
                strftime_now=lambda form: time.strftime(form, time.gmtime(0)),  # today's date would defeat the cache
            )
    except _Refused as error:
        if turns[0][0] != "system":
            raise ValueError(str(error)) from error
    except TemplateError as error:
        raise ValueError(str(error)) from error
    (_, system), (role, first), *rest = turns
    return apply_chat_template(template, [(role, f"{system}\n\n{first}"), *rest], bos_token, eos_token)


class _Refused(TemplateError):
    pass


def _refuse(message: str) -> None:
    raise _Refused(message)
