"""`watchfloor evaluate`."""

from __future__ import annotations

from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...engine.errors import InputError
from .options import (
    device_option,
    game_option,
    gather_changes,
    json_option,
    llm_options,
    print_json,
    set_option,
    trust_option,
)

if TYPE_CHECKING:
    from ...engine.config.spec import RunSpec
    from ...engine.protocols import Game

EPISODES = 1000


@click.command()
@click.argument("agent")
@click.option("--episodes", type=click.IntRange(1, 10**9), help=f"For each cell; by default {EPISODES:,}.")
@click.option("--preset", metavar="PRESET|FILE.toml", help="Play this preset's game instead of the nine cells.")
@click.option("--red", "reds", multiple=True, metavar="NAME", help="Play this attacker. Repeat it for more cells.")
@click.option("--steps", "lengths", type=int, multiple=True, help="Play episodes this long. Repeat it for more cells.")
@game_option
@click.option("--scenario", metavar="NAME|FILE.yaml", help="The network.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Chooses the episodes.")
@llm_options
@device_option
@set_option
@trust_option
@json_option
def evaluate(
    preset: str | None,
    reds: tuple[str, ...],
    lengths: tuple[int, ...],
    changes: tuple[str, ...],
    trusted: tuple[str, ...],
    as_json: bool,
    **fields: Any,
) -> None:
    """Score AGENT on the challenge's nine cells, beside the leaderboard.

    AGENT is champion, forensic, tree, planner, llm, rules, random, sleep, a run, an agent or tree file, or
    module:attribute. planner@AGENT is the planner on top of any of the others.
    """
    from msgspec import structs

    from ...engine.agents.attachments import attach
    from ...engine.agents.llm import require_used_by_llm
    from ...engine.agents.loading import make_agent
    from ...engine.config.loading import load_spec
    from ...engine.config.spec import PolicySettings
    from ...engine.config.unused_settings import require_among, require_used
    from ...engine.experiments import evaluation
    from ...engine.store.saved import Misfit
    from ...models.settings import PPOSettings
    from ..reports.evaluation import print_evaluation
    from .progress import Bar

    given = gather_changes(changes, fields)
    typed = gather_changes(changes, {})  # only those that were given with --set
    spec = load_spec(preset or "champion", given)
    if spec.learns:
        raise InputError(f"{spec.agent} is a way to learn. Train with it, and then evaluate the run.")
    require_among(given, ("agent", "episodes", "seed", "device", "game", "llm"), "evaluate")
    # Only the agent plays, in batches of a size that the evaluation chooses.
    spec = structs.replace(spec, teacher="none", monitor=None, games=1, policy=PolicySettings(), ppo=PPOSettings())
    require_used([spec], given, "The command line")
    names_game = bool(preset or given.keys() & {"game.name", "game.rules", "game.scenario", "game.block", "game.green"})
    game = _game_for(spec, names_game)
    for option, key, listed in (("--red", "game.red", reds), ("--steps", "game.steps", lengths)):
        if listed and key in typed:
            raise InputError(f"{option} and --set {key} say the same thing. Keep one.")
    # Without --red or --steps, a preset or a --set decides. Otherwise the game's own cells are played.
    reds = reds or ((spec.game.red,) if preset or "game.red" in typed else ())
    lengths = lengths or ((spec.game.steps,) if preset or "game.steps" in typed else ())
    episodes = spec.episodes if "episodes" in given else EPISODES
    cells = _checked_cells(spec, game, reds, lengths)
    require_used_by_llm([spec], game, given)
    with Bar() as bar:
        try:
            spec, attachments = attach(spec, game)
        except Misfit as error:
            raise InputError(f"{error} With no option that names a game, an agent plays its own.") from None
        with make_agent(spec.agent, game, spec.llm, bar.waiting, attachments, trusted, spec.device) as player:
            advance = bar.counter("Playing", episodes * len(cells))
            report = evaluation.evaluate(player, cells, episodes, spec.seed, advance)
    if as_json:
        print_json(report)
    else:
        print_evaluation(spec.agent, report, evaluation.is_official(game, cells))
    if player.misread:
        click.echo(f"The model's answers: {player.misread}.", err=True)


def _game_for(spec: RunSpec, names_game: bool) -> Game:
    """Return the spec's game. If the user named none, a trained agent that cannot play it is given its own."""
    from ...engine.config.players import base_of, kind_of
    from ...engine.store.saved import find_saved
    from ..text import inert

    game = spec.game.on(spec.game.load_scenario())
    if names_game or kind_of(base_of(spec.agent)) != "trained":
        return game
    own = find_saved(base_of(spec.agent)).header.game
    if own.plays_like(game):
        return game
    click.echo(inert(f"This agent plays the game that it was trained on: {own.describe()}."), err=True)
    return own


def _checked_cells(spec: RunSpec, game: Game, reds: tuple[str, ...], lengths: tuple[int, ...]) -> list[tuple[str, int]]:
    """Return the game's cells, with any attackers and lengths that were chosen in place of their own, once checked."""
    from ...engine.config.footprint import require_memory
    from ...engine.config.loading import change_spec

    cells = []
    own_reds, own_lengths = zip(*game.evaluation_cells, strict=True)
    for red, steps in product(reds or own_reds, lengths or own_lengths) if reds or lengths else game.evaluation_cells:
        cell = change_spec(spec, {"game.red": red, "game.steps": steps}, "The command line", Path.cwd())
        game.require_attacker(cell.game.red)
        game.require_length(steps)
        require_memory(cell, game)
        cells.append((cell.game.red, steps))
    return list(dict.fromkeys(cells))
