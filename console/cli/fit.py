"""`watchfloor fit`, which makes OOD detectors, classifiers of attackers and detectors of compromised drones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...engine.errors import InputError
from .options import game_option, gather_changes, json_option, print_json, set_option, trust_option, with_options

if TYPE_CHECKING:
    from ...engine.agents.agent import Agent
    from ...engine.config.spec import RunSpec
    from ...engine.protocols import Game
    from .progress import Bar

# The settings that have an effect on fitting.
USABLE = (
    "seed",
    "device",
    "trust",
    "game.name",
    "game.rules",
    "game.scenario",
    "game.steps",
    "game.green",
    "game.block",
    "game.retake_bug",
    "game.messages",
    "llm",
)
OFFICIAL_PRESET = "double-dqn"
_out_option = click.option(
    "--out", type=Path, required=True, metavar="FILE.safetensors", help="It is never overwritten."
)
_seed_option = click.option("--seed", type=click.IntRange(0, 2**60), metavar="N")
_options = with_options(
    _out_option,
    click.option(
        "--preset",
        default=OFFICIAL_PRESET,
        metavar="PRESET|FILE.toml",
        help="Play this preset's game; by default the official one.",
    ),
    game_option,
    click.option("--scenario", metavar="NAME|FILE.yaml", help="The network."),
    _seed_option,
    set_option,
    trust_option,
)


@click.group()
def fit() -> None:
    """Fit an out-of-distribution (OOD) detector, a classifier of attackers or a detector of compromised drones."""


@contextmanager
def _fitting(
    names: Sequence[str],
    reds: Sequence[str],
    require_game: Callable[[Game, str], object],
    out: Path,
    preset: str,
    changes: tuple[str, ...],
    as_json: bool = False,
    **fields: Any,
) -> Iterator[tuple[list[Agent], RunSpec, Path, Bar]]:
    """Check the options, and yield the named agents, their spec, the draft of the file to write, and a progress bar."""
    from ...engine.agents.llm import require_used_by_llm
    from ...engine.agents.loading import make_agent
    from ...engine.config.loading import change_spec, load_spec
    from ...engine.config.unused_settings import require_among, require_used
    from ...engine.new_file import new_file
    from ...engine.runs.preflight import check
    from ..text import inert
    from .progress import Bar

    if out.suffix.lower() != ".safetensors":
        raise InputError(f"{out}: the name must end in .safetensors, so that other commands know it.")
    given = gather_changes(changes, fields)
    settings = load_spec(preset, given).game
    require_game(settings.on(settings.load_scenario()), f"`fit {click.get_current_context().info_name}`")
    require_among(gather_changes(changes, fields | {"game": None}), USABLE, "fit")  # --game brings its own attacker
    plans = []
    for red, name in product(reds, names):
        playing = load_spec(preset, given | {"agent": name, "teacher": "none"})
        plans.append(check(change_spec(playing, {"game.red": red}, "--red", Path())))
    require_used([plan.spec for plan in plans], given, "The command line")
    require_used_by_llm([plan.spec for plan in plans], plans[0].game, given)
    with new_file(out) as draft, Bar() as bar, ExitStack() as stack:
        agents = [
            stack.enter_context(
                make_agent(spec.agent, game, spec.llm, bar.waiting, attachments, spec.trust, spec.device)
            )
            for spec, game, attachments, _ in plans[: len(names)]
        ]
        yield agents, plans[0].spec, draft, bar
    click.echo(inert(f"Wrote {out}."), err=as_json)


@fit.command()
@click.argument("agent")
@click.option(
    "--red",
    "reds",
    multiple=True,
    default=("b_line", "meander"),
    show_default=True,
    help="An attacker that should be familiar.",
)
@click.option("--episodes", type=click.IntRange(1, 10**8), default=10_000, show_default=True, help="For each attacker.")
@click.option(
    "--threshold", type=click.FloatRange(0, 1), help="By default, one that gives a false alarm in 1% of episodes."
)
@_options
def monitor(agent: str, reds: tuple[str, ...], episodes: int, threshold: float | None, **options: Any) -> None:
    """Fit an OOD detector, which learns which transitions are familiar to AGENT.

    Use its file with --monitor, or after ID? and OOD? in a tree.
    """
    from ...engine.config.loading import tidy_attacker
    from ...engine.experiments.fitting import fit_ood_detector, held_out_episodes
    from ...engine.games.cage2 import as_cage2
    from ..text import player_name

    with _fitting([agent], reds, as_cage2, **options) as ([player], spec, draft, bar):
        held_out = held_out_episodes(episodes) if threshold is None else 0
        advance = bar.counter("Playing", len(reds) * (episodes + held_out))
        reds = tuple(map(tidy_attacker, reds))
        fitted = fit_ood_detector(player, reds, spec.game.steps, episodes, spec.seed, threshold, advance)
        draft.write_bytes(fitted.as_file(f"{player_name(agent)} against {', '.join(reds)}, {episodes} episodes each"))
    click.echo(f"A transition is unfamiliar if its probability is at most {fitted.threshold:.2g}.")


@fit.command()
@click.argument("agents", nargs=-1, required=True)
@click.option(
    "--episodes", type=click.IntRange(1, 10**6), default=1500, show_default=True, help="For each agent and attacker."
)
@_options
def classifier(agents: tuple[str, ...], episodes: int, **options: Any) -> None:
    """Learn to tell B-line, Meander and the switch apart while AGENTS play, for Recognise! and DetectSwitch!."""
    from ...engine.experiments.fitting import fit_classifier
    from ...engine.games.cage2 import as_cage2
    from ..text import player_name

    with _fitting(agents, ["switch"], as_cage2, **options) as (players, spec, draft, bar):
        advance = bar.counter("Playing", 3 * len(players) * episodes)
        fitted = fit_classifier(players, spec.game.steps, episodes, spec.seed, advance)
        draft.write_bytes(fitted.as_file(", ".join(map(player_name, agents))))


@fit.command()
@click.argument("agents", nargs=-1, required=True)
@_out_option
@click.option("--test-on", multiple=True, metavar="AGENT", help="Score it under this agent too. Repeat it for more.")
@click.option(
    "--episodes", type=click.IntRange(1, 10**6), default=800, show_default=True, help="To train on, for each agent."
)
@click.option(
    "--test-episodes",
    type=click.IntRange(1, 10**6),
    default=200,
    show_default=True,
    help="To score on, for each agent. Half as many more are played to set the thresholds.",
)
@click.option("--epochs", type=click.IntRange(1, 100), default=1, show_default=True, help="Passes over the graphs.")
@click.option("--graphs", type=Path, metavar="FILE.npz", help="Also write all the graphs, with their labels.")
@click.option("--game", default="cage3", metavar="NAME", help="The game, which can only be cage3.")
@_seed_option
@set_option
@trust_option
@json_option
def detector(
    agents: tuple[str, ...],
    test_on: tuple[str, ...],
    episodes: int,
    test_episodes: int,
    epochs: int,
    graphs: Path | None,
    **options: Any,
) -> None:
    """Learn which of CAGE 3's drones red holds, from one blue drone's view while AGENTS defend.

    It trains a graph convolutional network, and scores it under each agent on other episodes, beside its baselines.
    Try `react`. Use the file with --set policy.detector=FILE, or with watchfloor.load_detector.
    """
    from ...engine.games.cage3 import as_cage3
    from ...engine.games.cage3.terms import ATTACKERS
    from ...engine.new_file import new_file
    from ..text import inert, player_name

    names = [*agents, *test_on]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{repeated[0]} is named twice. Each agent that it trains on is tested on as well.")
    if graphs and graphs.suffix.lower() != ".npz":
        raise InputError(f"--graphs {graphs}: the name must end in .npz.")
    short = [player_name(name) for name in names]
    titles = short if len(set(short)) == len(short) else names
    with (
        _fitting(names, ATTACKERS, as_cage3, preset=OFFICIAL_PRESET, **options) as (players, spec, draft, bar),
        new_file(graphs) if graphs else nullcontext() as graphs_draft,
    ):
        from ...engine.experiments.detection.study import Plan, run_study  # torch takes seconds to import

        policies = list(zip(titles, players, strict=True))
        plan = Plan(episodes, test_episodes, epochs, spec.game.steps, spec.seed)
        study = run_study(dict(policies[: len(agents)]), dict(policies[len(agents) :]), plan, bar.counter)
        draft.write_bytes(study.detector.as_file())
        if graphs_draft:
            study.examples.export(graphs_draft, titles)
    if graphs:
        click.echo(inert(f"Wrote {graphs}."), err=options["as_json"])
    if options["as_json"]:
        print_json(study.report)
    else:
        from ..reports.detection import print_detection

        print_detection(study.report)
