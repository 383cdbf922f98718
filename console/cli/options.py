"""Options, and ways of reporting, that several commands share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import click

INTERRUPTED = 130

json_option = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
set_option = click.option(
    "--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change any setting, as in ppo.epochs=10."
)

Command = Callable[..., None]


def with_options(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


def gather_changes(changes: Iterable[str], options: Mapping[str, Any]) -> dict[str, Any]:
    """The spec's changes by dotted key: those of --set, then those of the options that were given."""
    from ...engine.spec import parse_change

    return dict(map(parse_change, changes)) | {key: value for key, value in options.items() if value is not None}


def print_json(report: object) -> None:
    import json

    import msgspec

    # The standard library's encoder escapes every control character.
    click.echo(json.dumps(msgspec.to_builtins(report), indent=2))
