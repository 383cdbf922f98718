"""`watchfloor evaluate`."""

from typing import Any

import click

from .options import (
    device_option,
    emulate_option,
    game_option,
    gather_changes,
    json_option,
    llm_options,
    print_json,
    set_option,
    trust_option,
)


@click.command()
@click.argument("agent")
@click.option("--episodes", type=click.IntRange(1, 10**9), help="For each cell; by default 1,000, or 20 if emulated.")
@click.option("--preset", metavar="PRESET|FILE.toml", help="Play this preset's game instead of the nine cells.")
@click.option("--red", "reds", multiple=True, metavar="NAME", help="An attacker or module:attribute. Repeat for more.")
@click.option("--steps", "lengths", type=int, multiple=True, help="Play episodes this long. Repeat it for more cells.")
@game_option
@click.option("--scenario", metavar="NAME|FILE.yaml", help="The network.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Chooses the episodes.")
@emulate_option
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
    """Score AGENT as its challenge does, beside the published scores.

    AGENT is champion, forensic, generalist, cage3-champion, cage4-champion, tree, planner, llm, lookup, rules, react,
    random, sleep, a run, an agent or tree file, or module:attribute. planner@AGENT is the planner on top of any of the
    others. CAGE 2 has nine cells, each an attacker and a length. With --game cage4 there is one, of 498 steps, and with
    --game cage3 one of 500. For the terms of CAGE 3's leaderboard, add --set game.retake_bug=false.
    """
    from ...engine.experiments.evaluation_plan import plan_evaluation
    from ...engine.experiments.published import is_official, published_scores
    from ..reports.evaluation import print_evaluation
    from ..text import inert
    from .progress import Bar

    given, typed = gather_changes(changes, fields), gather_changes(changes, {})
    plan = plan_evaluation(given, typed, preset, reds, lengths, lambda notice: click.echo(inert(notice), err=True))
    with Bar() as bar, plan.make_agent(trusted, bar.waiting) as player:
        report = plan.play(
            player, bar.counter("Emulating" if plan.spec.emulate else "Playing", plan.episodes * len(plan.cells))
        )
    if as_json:
        print_json(report)
    else:
        official, published = is_official(plan.game, plan.cells), published_scores(plan.game, plan.cells)
        print_evaluation(plan.spec.agent, plan.game, report, official and not report.emulated, published)
    if player.misread:
        click.echo(f"The model's answers: {player.misread}.", err=True)
