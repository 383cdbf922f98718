"""Options, and ways of reporting, that several commands share."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

from ...engine.errors import InputError

if TYPE_CHECKING:
    from ...engine.protocols import Game
    from ...engine.store.records import Labels, Position

INTERRUPTED = 130

json_option = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
set_option = click.option(
    "--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change any setting, as in ppo.epochs=10."
)

Command = Callable[..., None]


def with_options(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Combine some of click's decorators into one. `--help` lists their options in this order."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


game_option = click.option("--game", metavar="NAME", help="The game: cage2, cage2-thesis, cage3 or cage4.")
for_option = click.option(
    "--for", "for_agent", metavar="AGENT", help="Which of the game's agents; by default the first that has the action."
)
emulate_option = click.option(
    "--emulate",
    is_flag=True,
    default=None,
    help="Play CAGE 2 on real processes, sockets and files. --set gap.KEY=VALUE adds a real network's faults.",
)
device_option = click.option("--device", metavar="cpu|cuda", help="Where the networks run.")
model_option = click.option(
    "--model", metavar="MODEL", help="The LLM: a GGUF file, a Llama folder, a name on Hugging Face, or a server's URL."
)
llm_options = with_options(
    model_option,
    click.option("--prompt", metavar="NAME|FILE.jinja", help="One that `teacher prompt` lists, or your own."),
    click.option("--reader", metavar="HOW", help="How answers are read: logits, constrained or text."),
)
headless_option = click.option(
    "--headless", is_flag=True, help="Stay in the foreground with a progress bar, and no console."
)
label_options = with_options(
    click.option("--name", metavar="NAME", help="What to call the run; by default a name is made up."),
    click.option("--tag", "tags", multiple=True, metavar="TAG", help="A word to find it by. Repeat it for more."),
    click.option("--note", metavar="TEXT", help="A line on what it is for."),
)
trust_option = click.option(
    "--trust", "trusted", multiple=True, metavar="NAME", help="Let a run or an agent use this code or server again."
)


def _complete_runs(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    from ...engine import paths

    names = [CompletionItem(file.stem) for file in paths.home().glob("*.db") if file.stem.startswith(typed)]
    return names or [CompletionItem(typed, type="file")]


run_argument = click.argument("run", shell_complete=_complete_runs)
# The dotted key of the setting that each of these options stands for.
KEYS = {
    "tensorboard": "log.tensorboard",
    "trusted": "trust",
    "red": "game.red",
    "scenario": "game.scenario",
    "model": "llm.model",
    "prompt": "llm.prompt",
    "reader": "llm.reader",
}


def parse_step(text: str) -> Position:
    """Read the value of `--step`, which is `EPISODE:STEP`."""
    from ...engine.store.records import Position

    if not (place := re.fullmatch(r"(\d{1,15}):(\d{1,15})", text.strip(), re.ASCII)):
        raise InputError(f"--step {text}: write the episode and the step, as in 41:12.")
    return Position(int(place[1]), int(place[2]))


def chosen_agent(game: Game, name: str | None, action: int | None) -> int:
    """Return the agent that `--for` names, or else the first that has the action among its own."""
    if name:
        return game.agent_named(name)
    agents = range(len(game.agents))
    able = [
        agent for agent in agents if action is None or game.own_actions is None or game.own_indices[agent, action] >= 0
    ]
    if len(able) > 1:
        click.echo(f"This is for {game.agents[able[0]]}. To choose another agent, add --for AGENT.", err=True)
    return next(iter(able), 0)


def take_labels(options: dict[str, Any]) -> Labels:
    """Take the values of `label_options` out of a command's options, and check them."""
    from ...engine.store.labels import make_labels, require_free

    name = options.pop("name")
    if name is not None and not name.strip():
        raise InputError("--name is empty. Give a name, or leave the option out.")
    labels = make_labels(name, options.pop("tags"), options.pop("note"))
    if labels.name:
        require_free(labels.name)
    return labels


def gather_changes(changes: Iterable[str], options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the changes to a spec by dotted key, from --game, from each --set, and from the other options."""
    from ...engine.config.loading import combine_changes, parse_change

    return combine_changes(
        dict(map(parse_change, changes)), {KEYS.get(key, key): value for key, value in options.items()}
    )


def print_json(report: object) -> None:
    import json

    import msgspec

    # Unlike msgspec's, the standard library's encoder escapes every character that could control a terminal.
    click.echo(json.dumps(msgspec.to_builtins(report), indent=2))
