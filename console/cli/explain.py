"""`watchfloor explain`."""

import click

from ...engine.errors import InputError
from .options import for_option, json_option, parse_step, print_json, trust_option


@click.command()
@click.argument("run", metavar="RUN[@EPISODES]")
@click.option("--step", metavar="EPISODE:STEP", help="Explain this logged step.")
@click.option("--action", metavar="NAME", help="Explain this action instead of the agent's own.")
@click.option("--teacher", metavar="NAME", help="The teacher to ask; by default the run's, unless that is code.")
@click.option("--top", type=click.IntRange(1), help="How many features to list; by default 10, or all as JSON.")
@trust_option
@for_option
@json_option
def explain(
    run: str,
    step: str | None,
    action: str | None,
    teacher: str | None,
    top: int | None,
    trusted: tuple[str, ...],
    for_agent: str | None,
    as_json: bool,
) -> None:
    """Show, with LIME, which features lead a run's agent to its action.

    Without --step, it explains a critical state under each of the run's checkpoints, or under the one named.
    """
    place = parse_step(step) if step else None
    from msgspec import structs

    from ...engine.analysis.explanation import Explainer
    from ...models.llm.protocol import ModelError
    from ..reports.explanation import print_checkpoints, print_features
    from ..text import player_name

    explainer = Explainer(run, teacher, action, for_agent, trusted)
    try:
        explanations = [explainer.step(place)] if place else explainer.checkpoints()
    except ModelError as error:
        cure = "name a checkpoint, as in RUN@100" if place else "add --teacher none"
        raise InputError(f"{error} To do without it, {cure}.") from error
    if as_json:
        print_json([structs.replace(each, features=each.features[:top]) for each in explanations])
        return
    if not place:
        print_checkpoints(explanations)
    print_features(explanations[-1], player_name(run), top or 10)
