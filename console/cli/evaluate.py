"""`watchfloor evaluate`."""

from itertools import product
from typing import Any

import click

from ...engine.errors import InputError
from .options import device_option, gather_changes, json_option, llm_options, print_json, set_option


@click.command()
@click.argument("agent")
@click.option("--episodes", type=click.IntRange(1, 10**9), default=1000, show_default=True, help="For each cell.")
@click.option("--preset", metavar="PRESET|FILE.toml", help="Play this preset's game instead of the nine cells.")
@click.option("--red", "reds", multiple=True, metavar="NAME", help="Play this attacker. Repeat it for more cells.")
@click.option("--steps", "lengths", type=int, multiple=True, help="Play episodes this long. Repeat it for more cells.")
@click.option("--scenario", metavar="NAME|FILE.yaml", help="The network.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, metavar="N", help="Chooses the episodes.")
@llm_options
@device_option
@set_option
@json_option
def evaluate(
    preset: str | None,
    reds: tuple[str, ...],
    lengths: tuple[int, ...],
    episodes: int,
    changes: tuple[str, ...],
    as_json: bool,
    **fields: Any,
) -> None:
    """Score AGENT on the challenge's nine cells, beside the leaderboard.

    AGENT is champion, tree, planner, llm, rules, random, sleep, a run, an agent or tree file, or module:attribute.
    """
    from ...engine.agents import make_agent
    from ...engine.experiments import evaluation
    from ...engine.preflight import game_of
    from ...engine.spec import load_spec
    from ...engine.store.saved import Misfit
    from ..reports.evaluation import print_evaluation
    from .progress import Bar

    given = gather_changes(changes, fields)
    spec = load_spec(preset or "champion", given)
    if spec.learns:
        raise InputError(f"{spec.agent} is a way to learn. Train with it, and then evaluate the run.")
    usual = ([spec.game.red], [spec.game.steps]) if preset else (evaluation.REDS, evaluation.LENGTHS)
    cells = []
    for red, steps in product(reds or usual[0], lengths or usual[1]):
        cell = load_spec(preset or "champion", given | {"game.red": red, "game.steps": steps})
        game = game_of(cell)
        cells.append((cell.game.red, steps))
    with Bar() as bar:
        try:
            player = make_agent(spec.agent, game, spec.llm, spec.device, bar.waiting)
        except Misfit as error:
            raise InputError(f"{error} Name its game with --preset or --scenario.") from None
        with player:
            report = evaluation.evaluate(
                player, cells, episodes, spec.seed, bar.counter("Playing", episodes * len(cells))
            )
    if as_json:
        print_json(report)
    else:
        print_evaluation(fields["agent"], report, evaluation.is_official(game, cells))
    if player.misread:
        click.echo(f"The model's answers: {player.misread}.", err=True)
