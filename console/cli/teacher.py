"""`watchfloor teacher`: the commands that try out, compare and fetch language models and prompts."""

from __future__ import annotations

import time
from collections.abc import Iterable
from itertools import product
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from ...engine.errors import InputError
from .options import (
    for_option,
    game_option,
    gather_changes,
    json_option,
    llm_options,
    model_option,
    parse_step,
    print_json,
    set_option,
)

if TYPE_CHECKING:
    from ...engine.agents.agent import Agent
    from ...engine.config.spec import RunSpec
    from ...engine.protocols import View

_USABLE = ("seed", "game", "llm")
# These settings affect only the episodes that are played. The questions are drawn from episodes of their own.
_ONLY_FOR_EPISODES = ("game.red", "game.steps")

_preset_option = click.option("--preset", default="guided", metavar="PRESET|FILE.toml", help="Play this preset's game.")
_scenario_option = click.option("--scenario", metavar="NAME|FILE.yaml", help="The network.")
_seed_option = click.option("--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Chooses the questions.")


def _typed(*options: str) -> list[str]:
    """Return those of the command's options that the user gave, whatever their values."""
    source = click.get_current_context().get_parameter_source
    return [f"--{option}" for option in options if source(option) is not ParameterSource.DEFAULT]


def _keys_under(keys: Iterable[str], *tables: str) -> list[str]:
    """Return the dotted keys that are one of these settings, or lie inside one of these tables."""
    return [key for key in keys if any(f"{key.lower()}.".startswith(f"{table}.") for table in tables)]


def _refuse_any(given: list[str], reason: str) -> None:
    """Refuse the first of these options or settings, if there is any, because it would have no effect."""
    if given:
        raise InputError(f"{given[0]} would have no effect: {reason}.")


def _spec_for(preset: str, changes: dict[str, Any]) -> RunSpec:
    from ...engine.config.loading import load_spec

    return load_spec(preset, changes)


@click.group()
def teacher() -> None:
    """Try out and compare language models and prompts."""


@teacher.command()
@click.option("--model", "models", multiple=True, metavar="MODEL", help="Repeat it to compare models.")
@click.option("--prompt", "prompts", multiple=True, metavar="NAME|FILE.jinja", help="Repeat it to compare prompts.")
@click.option("--reader", "readers", multiple=True, metavar="HOW", help="logits, constrained or text; repeatable.")
@click.option("--questions", type=click.IntRange(1, 10_000), default=100, show_default=True, metavar="N")
@click.option(
    "--episodes", type=click.IntRange(0, 10**6), metavar="N", help="By default 200, or 2 for a whole-network prompt."
)
@click.option("--bertscore", is_flag=True, help="Also compare each answer's wording with the planner's action.")
@_preset_option
@game_option
@_scenario_option
@_seed_option
@set_option
@json_option
def bench(
    models: tuple[str, ...],
    prompts: tuple[str, ...],
    readers: tuple[str, ...],
    questions: int,
    episodes: int | None,
    bertscore: bool,
    preset: str,
    changes: tuple[str, ...],
    as_json: bool,
    **fields: Any,
) -> None:
    """Compare each model with each prompt, by regret against the planner, return, unread answers, tokens and time.

    In a game with no planner, the share of answers that are on target takes the place of the regret.
    """
    from ...engine.agents.llm import host_logs_of
    from ...engine.agents.llm.settings import require_honoured
    from ...engine.config.unused_settings import require_among
    from ...engine.experiments.llm_benchmark import Bench
    from ...engine.experiments.questions import draw_questions
    from ...engine.runs.preflight import game_of
    from ..reports.teacher import print_bench
    from .progress import Bar

    keys = list(gather_changes(changes, {}))
    require_among(gather_changes(changes, {}), _USABLE, "teacher bench")
    for setting, values in (("model", models), ("prompt", prompts), ("reader", readers)):
        if values:
            _refuse_any(_keys_under(keys, f"llm.{setting}"), f"--{setting} takes its place. Give each as a --{setting}")
    if episodes == 0:
        _refuse_any(_keys_under(keys, *_ONLY_FOR_EPISODES), "no episode is played. Leave it out, or raise --episodes")
    # Repeated values are dropped, and None leaves a setting as the preset has it.
    grid = product(*(dict.fromkeys(given or [None]) for given in (models, prompts, readers)))
    fields |= {"agent": "llm", "teacher": "none"}
    specs = [
        _spec_for(preset, gather_changes(changes, fields | {"model": model, "prompt": prompt, "reader": reader}))
        for model, prompt, reader in grid
    ]
    first = specs[0]
    game = game_of(first)
    host_logs_of(game)
    if bertscore and "planner" not in game.teachers:
        _refuse_any(["--bertscore"], f"it compares with the planner's action, and {game.describe()} has no planner")
    _refuse_any(_keys_under(keys, "llm.rationale"), "no rationale is written. Try one with `teacher ask --why`")
    require_honoured(game, [spec.llm for spec in specs], keys)
    with Bar() as bar:
        if not (drawn := draw_questions(game, questions, first.seed)):
            raise InputError("Play on this network gave no such question. Ask for more with --questions.")
        workbench = Bench(game, drawn, episodes, bar.waiting)
        for spec in specs:
            workbench.add_model(spec)
        for spec in {spec.llm.prompt: spec for spec in specs}.values():
            workbench.add_lookup(spec)
        workbench.add_baselines(first)
        rows = workbench.results(bertscore)
    if as_json:
        print_json({"questions": len(drawn), "seed": first.seed, "rows": rows})
    else:
        print_bench(rows, drawn, game)


@teacher.command()
@click.option("--run", metavar="RUN", help="Take the state, and the game, from this run.")
@click.option("--step", default="1:1", show_default=True, metavar="EPISODE:STEP", help="The step of --run.")
@for_option
@click.option(
    "--difficulty",
    type=click.Choice(["easy", "medium", "hard"], case_sensitive=False),
    default="easy",
    show_default=True,
    help="How hard the seeded question is.",
)
@click.option("--why", is_flag=True, help="Give the rationale too. A reading is always shown.")
@llm_options
@_preset_option
@game_option
@_scenario_option
@_seed_option
@set_option
@json_option
def ask(
    run: str | None,
    step: str,
    for_agent: str | None,
    difficulty: str,
    why: bool,
    preset: str,
    changes: tuple[str, ...],
    as_json: bool,
    **fields: Any,
) -> None:
    """Show one state's prompt and the model's answer. The state is a seeded question, or a step of a run."""
    from ...engine.agents.history import view_at
    from ...engine.agents.llm import host_logs_of
    from ...engine.agents.llm.agent import LLMAgent
    from ...engine.agents.llm.settings import require_honoured
    from ...engine.config.unused_settings import require_among
    from ...engine.experiments.questions import Marked, draw_questions
    from ...engine.runs.preflight import game_of
    from ...engine.store.catalogue import find_run
    from ..reports.teacher import Asked, print_asked
    from .progress import Bar

    keys = list(gather_changes(changes, {}))
    require_among(gather_changes(changes, {}), _USABLE, "teacher ask")
    if run is None:
        _refuse_any(_typed("step"), "it names a step of a run. Add --run RUN")
        _refuse_any(["--for"] if for_agent else [], "it names an agent of a run. Add --run RUN")
        _refuse_any(_keys_under(keys, *_ONLY_FOR_EPISODES), "a seeded question does not depend on it. Leave it out")
    else:
        of_the_game = _typed("preset", "game", "scenario", "difficulty", "seed") + _keys_under(keys, "game", "seed")
        _refuse_any(of_the_game, "--run gives the game and the state. Leave out one of the two")
    if not why:
        _refuse_any(_keys_under(keys, "llm.rationale"), "no rationale is asked for. Add --why")
    spec = _spec_for(preset, gather_changes(changes, fields))
    reader = None if run is None else find_run(run)
    game = reader.header.game if reader else game_of(spec)
    host_logs_of(game)
    if reader:
        agent = game.agent_named(for_agent) if for_agent else 0
        view = view_at(reader, parse_step(step), agent)
        if len(game.agents) > 1 and not view.time_step.acting[0]:
            raise InputError(f"{game.agents[agent]} has no choice to make at {step}. Choose another --step or --for.")
    elif fitting := [asked for asked in draw_questions(game, 5, spec.seed) if asked.difficulty == difficulty]:
        view = fitting[0].view
    else:
        raise InputError(f"Play on this network gave no {difficulty} question. Choose another --difficulty.")
    require_honoured(game, [spec.llm], keys)
    with Bar() as bar, LLMAgent(game, spec.llm, bar.waiting) as model:
        assessment = model.assess(view)
        [advice] = assessment.probabilities
        call = model.call_behind(assessment)
        action = int(advice.argmax())
        rationale = _write_rationale(model, action, view) if why else None
    asked = Asked.of(view, call, advice, Marked.of(view, action), rationale)
    if as_json:
        print_json(asked.as_report())
    else:
        print_asked(asked)


def _write_rationale(model: Agent, action: int, view: View) -> str:
    """Ask the model why it chose an action, and wait for its whole answer."""
    model.explain(action, view)
    while not ((reason := model.reason()) and reason.done):
        time.sleep(0.01)
    return reason.text


@teacher.command()
@click.argument("name", required=False)
@game_option
def prompt(name: str | None, game: str | None) -> None:
    """List the built-in prompts, or print one to copy and edit. With --game, it describes that game's actions."""
    from ...engine.agents.llm.briefing import load_template, prompts_for
    from ...engine.runs.preflight import game_of
    from ..text import inert_lines

    played = game_of(_spec_for("guided", gather_changes((), {"game": game}))) if game else None
    offered = prompts_for(played)
    if name is None:
        click.echo("\n".join(offered))
        return
    if played and name not in offered and name in prompts_for(None):
        raise InputError(f"The prompt {name} is only for CAGE 2, not for {played.describe()}. Use {offered[0]}.")
    click.echo(inert_lines(load_template(name, game=played).source))


@teacher.command()
@model_option
@click.option("--meaning", is_flag=True, help="Also fetch the encoders that --reader text and --bertscore use.")
@json_option
def pull(meaning: bool, as_json: bool, **fields: Any) -> None:
    """Fetch and convert a model now, so that later runs need no network."""
    from ...engine import paths
    from ...engine.config.loading import load_spec
    from ...models.llm.fetch import obtain
    from ..text import inert
    from .progress import Bar

    settings = load_spec("guided", gather_changes((), fields)).llm
    if settings.is_server:
        raise InputError("A server keeps its own models, so there is nothing to fetch. Leave out --model.")
    with Bar() as bar:
        name, path, sha256 = obtain(settings.model, paths.models(), bar.waiting)
        if meaning:
            from ...models.llm.meaning import Meaning

            Meaning("embedding", bar.waiting)
            Meaning("bertscore", bar.waiting)
    if as_json:
        print_json({"name": name, "path": str(path), "sha256": sha256})
    else:
        click.echo(inert(f"{name} is ready, in {path}"))
