"""`watchfloor fit`, which makes the OOD detectors and classifiers that trees use."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...engine.errors import InputError
from .options import game_option, gather_changes, set_option, trust_option, with_options

if TYPE_CHECKING:
    from ...engine.agents.agent import Agent
    from ...engine.config.spec import RunSpec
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
    "llm",
)
_options = with_options(
    click.option("--out", type=Path, required=True, metavar="FILE.safetensors", help="It is never overwritten."),
    click.option(
        "--preset",
        default="double-dqn",
        metavar="PRESET|FILE.toml",
        help="Play this preset's game; by default the official one.",
    ),
    game_option,
    click.option("--scenario", metavar="NAME|FILE.yaml", help="The network."),
    click.option("--seed", type=click.IntRange(0, 2**60), metavar="N"),
    set_option,
    trust_option,
)


@click.group()
def fit() -> None:
    """Fit an out-of-distribution (OOD) detector, or a classifier of attackers, on an agent's play."""


@contextmanager
def _fitting(
    names: Sequence[str], reds: Sequence[str], out: Path, preset: str, changes: tuple[str, ...], **fields: Any
) -> Iterator[tuple[list[Agent], RunSpec, Path, Bar]]:
    """Check the options, and yield the named agents, their spec, the draft of the file to write, and a progress bar."""
    from ...engine.agents.llm import require_used_by_llm
    from ...engine.agents.loading import make_agent
    from ...engine.config.loading import change_spec, load_spec
    from ...engine.config.unused_settings import require_among, require_used
    from ...engine.games.cage2 import as_cage2
    from ...engine.new_file import new_file
    from ...engine.runs.preflight import check
    from ..text import inert
    from .progress import Bar

    if out.suffix.lower() != ".safetensors":
        raise InputError(f"{out}: the name must end in .safetensors, so that other commands know it.")
    given = gather_changes(changes, fields)
    settings = load_spec(preset, given).game
    as_cage2(settings.on(settings.load_scenario()), "`fit`")
    require_among(given, USABLE, "fit")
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
    click.echo(inert(f"Wrote {out}."))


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
    from ...engine.experiments.fitting import fit_detector, held_out_episodes
    from ..text import player_name

    with _fitting([agent], reds, **options) as ([player], spec, draft, bar):
        held_out = held_out_episodes(episodes) if threshold is None else 0
        advance = bar.counter("Playing", len(reds) * (episodes + held_out))
        reds = tuple(map(tidy_attacker, reds))
        fitted = fit_detector(player, reds, spec.game.steps, episodes, spec.seed, threshold, advance)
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
    from ..text import player_name

    with _fitting(agents, ["switch"], **options) as (players, spec, draft, bar):
        advance = bar.counter("Playing", 3 * len(players) * episodes)
        fitted = fit_classifier(players, spec.game.steps, episodes, spec.seed, advance)
        draft.write_bytes(fitted.as_file(", ".join(map(player_name, agents))))
