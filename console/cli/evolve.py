"""`watchfloor evolve`."""

import sys
from pathlib import Path
from typing import Any

import click

from .jobs import executor_options, open_executor
from .options import INTERRUPTED, game_option, gather_changes, json_option, model_option, print_json, set_option

# The best tree is scored again on this many new episodes, since its score in the search is optimistic.
CHECKING_EPISODES = 1000


@click.command()
@click.argument("preset", default="champion", metavar="[PRESET|FILE.toml]")
@click.option("--generations", type=click.IntRange(1, 10**6), default=30, show_default=True, metavar="N")
@click.option("--population", type=click.IntRange(4, 10**5), default=48, show_default=True, metavar="N")
@click.option(
    "--episodes", type=click.IntRange(1, 10**6), default=64, show_default=True, help="For each tree and generation."
)
@click.option(
    "--penalty", type=click.FloatRange(0, 10**6), default=0.05, show_default=True, help="Fitness lost for each node."
)
@click.option(
    "--leaf", "leaves", multiple=True, metavar="NODE", help="One more leaf to build with, as in 'Play! champion'."
)
@click.option(
    "--llm",
    type=click.Choice(["none", "first", "mutations", "both"], case_sensitive=False),
    default="none",
    help="What the language model proposes: some of the first trees, new rules, or both.",
)
@click.option("--evidence", is_flag=True, help="Also build with the conditions on blue's raw evidence.")
@click.option("--seed", type=int)
@game_option
@click.option("--scenario", metavar="NAME|FILE.yaml", help="The network.")
@click.option("--out", type=Path, metavar="FOLDER", help="Where the log and best.tree go.")
@model_option
@set_option
@executor_options
@json_option
def evolve(
    preset: str, generations: int, population: int, episodes: int, penalty: float, leaves: tuple[str, ...], llm: Any,
    evidence: bool, out: Path | None, changes: tuple[str, ...], jobs: int | None, cluster: str | None, as_json: bool,
    **fields: Any,
) -> None:  # fmt: skip
    """Find a behaviour tree for a preset's game by genetic programming.

    If you run the same command again, perhaps with more --generations, it carries on from where it stopped.
    """
    from ...engine import paths
    from ...engine.agents.loading import make_agent
    from ...engine.config.loading import load_spec
    from ...engine.experiments.evaluation import play_cell
    from ...engine.experiments.evolution import generations as evolution
    from ...engine.experiments.evolution.plan import plan_evolution
    from ..reports.evaluation import with_margin
    from ..text import inert_lines
    from .progress import Bar

    given = gather_changes(changes, fields)
    spec = load_spec(preset, given)
    with Bar() as bar:
        plan = plan_evolution(
            spec,
            given,
            population=population,
            episodes=episodes,
            penalty=penalty,
            leaves=leaves,
            llm=llm,
            evidence=evidence,
            on_cluster=bool(cluster),
            progress=bar.waiting,
        )
    game = plan.make_game()
    folder = paths.absolute(out or paths.home() / "evolutions" / f"{Path(preset).stem.lower()}-{plan.digest}")
    history = []
    try:
        with open_executor(jobs, cluster) as executor, Bar() as bar:
            for latest in evolution.evolve(plan, spec, game, folder, generations, executor, bar.waiting):
                history.append(latest)
                doing = f"generation {latest.generation}: {latest.best_return:.1f}, rules {latest.rules_return:.1f}"
                bar.show(doing, latest.generation, generations)
    except KeyboardInterrupt:
        click.echo("Interrupted. The same command carries on from here.", err=True)
        sys.exit(INTERRUPTED)
    tree = str(folder / "best.tree")
    best, rules = (
        play_cell(make_agent(name, game, spec.llm), spec.game.red, spec.game.steps, CHECKING_EPISODES, spec.seed)
        for name in (tree, "rules")
    )
    if as_json:
        print_json({"tree": tree, "fresh": best, "rules": rules, "generations": history})
        return
    scores = f"{with_margin(best.mean, best.margin)}, and rules {with_margin(rules.mean, rules.margin)}"
    summary = f"After {len(history)} generations and {history[-1].seconds:.0f} s, on fresh episodes it scores {scores}."
    click.echo(inert_lines(f"{history[-1].best}\n{summary}\nIt is in {tree}"))
