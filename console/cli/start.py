"""The commands that start a run: `train`, `play`, `resume` and `branch`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...engine.errors import InputError
from .options import (
    chosen_agent,
    device_option,
    emulate_option,
    for_option,
    game_option,
    gather_changes,
    headless_option,
    json_option,
    label_options,
    llm_options,
    parse_step,
    run_argument,
    set_option,
    take_labels,
    trust_option,
    with_options,
)
from .terminal import open_console, prepare_console, require_terminal

if TYPE_CHECKING:
    from ...engine.runs.launch import NewRun
    from ...engine.runs.preflight import Checked
    from ...engine.store.records import Labels

_speed_option = click.option("--speed", type=click.FloatRange(0.01, 1000), metavar="N", help="Run at N steps a second.")
_paused_option = click.option("--paused", is_flag=True, help="Wait at the first step.")
_run_options = with_options(
    click.argument("preset", required=False, metavar="[PRESET|FILE.toml]"),
    click.option("--seed", type=int, help="The one seed that every random stream comes from."),
    click.option("--episodes", type=int, help="How many episodes to play."),
    click.option(
        "--teacher",
        metavar="NAME",
        help="llm, lookup, planner[@AGENT], rules, react, tree, a shipped agent such as champion, operator, none, "
        "a run, a file or module:attribute.",
    ),
    game_option,
    click.option("--red", metavar="NAME", help="The attacker: a built-in one such as meander, or module:attribute."),
    click.option("--scenario", metavar="NAME|FILE.yaml", help="The network."),
    click.option("--out", type=Path, metavar="FILE.db", help="Where the run goes. It is never overwritten."),
    label_options,
    click.option(
        "--tensorboard", is_flag=True, default=None, help="Write event files too, in a folder beside the run."
    ),
    click.option(
        "--monitor", metavar="FILE", help="Score each step with an OOD detector from `watchfloor fit monitor`."
    ),
    llm_options,
    device_option,
    set_option,
    trust_option,
    _speed_option,
    headless_option,
    json_option,
)


@click.command()
@_run_options
@_paused_option
@click.option("--emulate", is_flag=True, default=None, hidden=True)  # It is taken so as to say where it belongs.
def train(preset: str | None, changes: tuple[str, ...], **options: Any) -> None:
    """Train an agent, with the console attached.

    The presets are guided (the default), champion, forensic, generalist, sprint, double-dqn, thesis-baseline,
    thesis-llm, thesis-llm-long and distil for CAGE 2, and cage3-guided, cage3-champion, cage4-guided and
    cage4-champion. With --game cage3 or cage4, guided and champion stand for that game's own.
    """
    from ...engine.config.loading import preset_for
    from ...engine.runs.specs import spec_for_training

    how = {name: options.pop(name) for name in ("out", "speed", "paused", "headless", "as_json")}
    how["labels"] = take_labels(options)
    given = gather_changes(changes, options)
    preset = preset_for(preset or "guided", given)
    _start(spec_for_training(preset, given), preset, **how)


@click.command()
@_run_options
@click.option("--agent", metavar="AGENT", help="Any agent that `evaluate` takes; by default rules.")
@click.option(
    "--blind", is_flag=True, help="Withhold all that blue cannot know until the run ends. The seed is secret."
)
@emulate_option
def play(preset: str | None, changes: tuple[str, ...], speed: float | None, headless: bool, **options: Any) -> None:
    """Step episodes by hand, on a preset's game and with its teacher. Nothing is trained.

    With no preset, a trained agent plays the game that it was trained on, and your own code the official game.
    """
    from ...engine.config.loading import preset_for
    from ...engine.runs.specs import spec_for_play

    how = {name: options.pop(name) for name in ("out", "as_json", "blind")}
    how["labels"] = take_labels(options)
    unattended = headless and speed is None
    given = gather_changes(changes, options)
    spec = spec_for_play(preset, given, unattended, blind=how["blind"])
    if speed is None and not headless:
        speed = 1.0
    _start(spec, preset_for(preset or "play", given), speed=speed, paused=not headless, headless=headless, **how)


def _start(
    checked: Checked,
    preset: str,
    out: Path | None,
    speed: float | None,
    paused: bool,
    headless: bool,
    as_json: bool,
    labels: Labels,
    blind: bool = False,
) -> None:
    from ...engine.runs.launch import create_run
    from ...engine.store.records import Status

    _prepare_output(headless, as_json)
    run = create_run(checked, Path(preset).stem, Status(paused=paused, speed=speed), out, blind=blind, labels=labels)
    _follow(run, headless, as_json)


@click.command()
@run_argument
@click.option("--episodes", type=int, metavar="N", help="Extend the run, finished or not, to N episodes in all.")
@with_options(trust_option, _speed_option, _paused_option, headless_option, json_option)
def resume(
    run: str,
    episodes: int | None,
    trusted: tuple[str, ...],
    speed: float | None,
    paused: bool,
    headless: bool,
    as_json: bool,
) -> None:
    """Carry RUN on from its latest checkpoint. It plays the same episodes as if it had never stopped.

    With --episodes, it goes on beyond the end that it had.
    """
    from ...engine.runs.launch import reopen
    from ...engine.store.catalogue import find_run
    from ...engine.store.records import Breakpoints

    reader = find_run(run)
    reader.header.require_simulated("resumed or extended")
    _prepare_output(headless, as_json)
    if reader.header.blind and not reader.header.withheld and (episodes or reader.status().state != "finished"):
        click.echo(
            "This run's truth has been open since it stopped, so its next steps do not count as blind.", err=True
        )
    unattended = {"breakpoints": Breakpoints()} if headless else {}
    again = reopen(reader, trusted, episodes, paused=paused, speed=speed, **unattended)
    if episodes and not reader.has_resume_point():
        click.echo("This run has kept no state to go on from, so it first plays its episodes again.", err=True)
    _follow(again, headless, as_json)


@click.command()
@run_argument
@click.option("--step", required=True, metavar="EPISODE:STEP", help="Where to take another action.")
@click.option("--action", required=True, metavar="NAME", help="As in 'Restore Enterprise1' or 'Remove OPA-User2'.")
@click.option("--agent", metavar="AGENT", help="Who plays on; by default the run's own.")
@click.option("--out", type=Path, metavar="FILE.db", help="Where the new run goes.")
@label_options
@trust_option
@for_option
@headless_option
@json_option
def branch(
    run: str,
    step: str,
    action: str,
    agent: str | None,
    out: Path | None,
    trusted: tuple[str, ...],
    for_agent: str | None,
    headless: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Repeat an episode of RUN up to a step, take another action, and play on in a new run."""
    from ...engine.config.loading import load_spec
    from ...engine.runs.branch import create_branch, warnings_for
    from ...engine.store.catalogue import find_run
    from ..text import inert

    labels, parent = take_labels(options), find_run(run)
    parent.header.require_simulated("branched")
    position = parse_step(step)
    number = parent.header.game.action_named(action)
    if agent:
        agent = load_spec("guided", {"agent": agent}).agent  # this checks the name, and makes a path absolute
    agent_index = chosen_agent(parent.header.game, for_agent, number)
    _prepare_output(headless, as_json)
    warnings = warnings_for(parent, [*trusted, agent or ""])
    new = create_branch(parent, position, number, agent, trusted, out=out, agent_index=agent_index, labels=labels)
    for warning in warnings:
        click.echo(inert(warning), err=True)
    _follow(new, headless, as_json)


def _prepare_output(headless: bool, as_json: bool) -> None:
    """Check that the run can be shown as asked, before any file is made for it."""
    if as_json and not headless:
        raise InputError("--json reports at the end of a run, so it needs --headless.")
    if not headless:
        require_terminal("Or add --headless.")
        prepare_console()


def _follow(run: NewRun, headless: bool, as_json: bool) -> None:
    """Start a run's engine: in this process if it is headless, and otherwise detached, with the console on it."""
    from ...engine.config.trust import named_in
    from ...engine.runs.launch import detach
    from ...engine.store.reader import RunReader

    if headless:
        from .headless import run_headless

        run_headless(run, as_json)
    else:
        detach(run)
        reader = RunReader(run.path)
        open_console(reader, trusted=named_in(reader.header.spec))  # the run could not have started without them


def home() -> None:
    """Open the list of runs or, if there are none yet, the card that starts the first."""
    from ...engine.store.catalogue import run_files

    require_terminal("`watchfloor --help` lists the commands.")
    prepare_console()
    if run_files():
        open_console(None)
    else:
        from ..screens.welcome import WelcomeScreen

        open_console(WelcomeScreen)
